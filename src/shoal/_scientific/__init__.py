"""SciPy's routines and NumPy's larger ones, written in Python for the front end to trace.

Each module below is imported when a kernel first calls into its package, and then enters its
routines in the front end's registry. So none costs anything before that, and SciPy is optional.
"""

from shoal._frontend.registry import ON_DEMAND

_MODULES = {
    "numpy": "numpy_helpers",
    "numpy.linalg": "linalg",
    "numpy.polynomial": "polynomials",
    "scipy.integrate": "integrate",
    "scipy.interpolate": "interpolate",
    "scipy.linalg": "linalg.scipy_names",
    "scipy.optimize": "optimize",
    "scipy.special": "special.entries",
    "scipy.stats": "stats",
    "statistics": "standard.summaries",
    **dict.fromkeys(("_bisect", "collections", "heapq", "itertools"), "standard.sequences"),
    **dict.fromkeys(("_struct", "datetime", "decimal"), "standard.quantities"),
}
ON_DEMAND.update({package: f"{__name__}.{module}" for package, module in _MODULES.items()})
