"""`scipy.optimize`."""

from shoal._scientific.optimize import scalar, vector

__all__ = ["scalar", "vector"]
