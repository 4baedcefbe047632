"""`scipy.special`. Only `entries` needs SciPy: the other modules are functions of one number."""

from shoal._scientific.special import entries, numpy_entries

__all__ = ["entries", "numpy_entries"]
