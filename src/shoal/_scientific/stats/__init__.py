"""`scipy.stats`."""

from shoal._scientific.stats import entries

__all__ = ["entries"]
