"""Roots and minima of functions of one number."""
