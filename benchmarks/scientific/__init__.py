"""SciPy's routines inside a kernel, against a loop over the same function in Python."""
