"""The functions of math, cmath and NumPy, and the methods of arrays and numbers."""

from shoal._frontend.builtins.numeric import (
    algebra,
    arranging,
    creation,
    einsum,
    grids,
    matmul,
    members,
    reducing,
    scattering,
    standard,
    ufuncs,
)

__all__ = [
    "algebra",
    "arranging",
    "creation",
    "einsum",
    "grids",
    "matmul",
    "members",
    "reducing",
    "scattering",
    "standard",
    "ufuncs",
]
