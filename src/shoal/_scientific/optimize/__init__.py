"""`scipy.optimize`."""

from shoal._scientific.optimize import results, scalar, vector

__all__ = ["results", "scalar", "vector"]
