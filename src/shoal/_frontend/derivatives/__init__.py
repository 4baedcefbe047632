"""Derivatives of functions inside a kernel. The passes in `_passes/derivatives` do the work."""
