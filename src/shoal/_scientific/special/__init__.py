"""`scipy.special`. Only `entries` needs SciPy: the other modules are functions of one number."""

from shoal._scientific.special import entries

__all__ = ["entries"]
