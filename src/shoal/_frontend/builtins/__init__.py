"""The meanings of built-in functions and methods. Importing this fills the registry."""

from shoal._frontend.builtins import intrinsics, numeric, python, sample

__all__ = ["intrinsics", "numeric", "python", "sample"]
