"""SciPy's sparse matrices. SciPy itself works on constants, and the rest is compiled."""
