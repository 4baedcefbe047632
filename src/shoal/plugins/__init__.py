"""Compiled kernels that travel without their source. Loading a bundle runs native code."""

from shoal._errors import BundleError
from shoal.plugins._abi import get_include
from shoal.plugins._export import export
from shoal.plugins._registry import Registry

__all__ = ["BundleError", "Registry", "export", "get_include"]
