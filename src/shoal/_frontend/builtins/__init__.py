"""The meanings of built-in functions and methods. Importing this fills the registry."""

from shoal._frontend.builtins import intrinsics, numeric, python, sample
from shoal._frontend.derivatives import rules
from shoal._frontend.sparse import operations

__all__ = ["intrinsics", "numeric", "operations", "python", "rules", "sample"]
