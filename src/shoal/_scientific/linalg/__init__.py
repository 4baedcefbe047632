"""Eigenvalues, least squares and the matrix exponential."""
