"""Roots, minima and fits of functions of a vector."""
