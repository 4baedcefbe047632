"""Python's own functions, and the methods of its containers."""

from shoal._frontend.builtins.python import (
    containers,
    dispatching,
    iterators,
    notes,
    numbers,
    objects,
    records,
    reductions,
)

__all__ = [
    "containers",
    "dispatching",
    "iterators",
    "notes",
    "numbers",
    "objects",
    "records",
    "reductions",
]
