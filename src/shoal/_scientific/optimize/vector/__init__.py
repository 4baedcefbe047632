"""Roots, minima and fits of functions of a vector."""

from shoal._scientific.optimize.vector import curves, fits, minima, roots, rosenbrock

__all__ = ["curves", "fits", "minima", "roots", "rosenbrock"]
