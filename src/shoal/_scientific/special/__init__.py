"""`scipy.special`. Only `entries` needs SciPy: the other modules are functions of one number."""
