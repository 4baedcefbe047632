"""The operators that a kernel's own code applies to numbers."""

from shoal._frontend.scalars import binary, unary

__all__ = ["binary", "unary"]
