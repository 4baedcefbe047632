"""NumPy's helpers for building and broadcasting arrays."""
