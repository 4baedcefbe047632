"""Solvers at equal error, beside CuBIE, diffrax, heyoka, CVODE and SciPy."""
