"""The meanings of built-in functions and methods. Importing this fills the registry."""

from shoal._frontend.builtins import intrinsics, numeric, python, sample
from shoal._frontend.derivatives import rules

__all__ = ["intrinsics", "numeric", "python", "rules", "sample"]
