"""NumPy's less basic functions, mostly as plain Python over the front end's own."""

# Their functions name plain NumPy as their package too: np.polyfit, np.poly1d and np.i0.
import shoal._scientific.polynomials
import shoal._scientific.special.numpy_entries  # noqa: F401
from shoal._scientific.numpy_helpers import (
    applying,
    building,
    differences,
    fourier,
    long_forms,
    picking,
    products,
    selecting,
    shaping,
    summaries,
)

__all__ = [
    "applying",
    "building",
    "differences",
    "fourier",
    "long_forms",
    "picking",
    "products",
    "selecting",
    "shaping",
    "summaries",
]
