"""Python's own functions, and the methods of its containers."""

from shoal._frontend.builtins.python import (
    containers,
    iterators,
    notes,
    numbers,
    objects,
    reductions,
)

__all__ = ["containers", "iterators", "notes", "numbers", "objects", "reductions"]
