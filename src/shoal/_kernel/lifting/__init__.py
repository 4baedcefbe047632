"""Floats from outside a kernel that keep changing, which become parameters of its launch."""
