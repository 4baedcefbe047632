"""The tables of built-ins: the functions, methods and attributes that a kernel may use."""

from collections.abc import Callable
from typing import Any, TypeVar

from shoal._frontend.values import Builtin

_F = TypeVar("_F", bound=Callable[..., Any])

# What to call instead: a `Builtin`, or a Python function to trace.
FUNCTIONS: dict[Any, Any] = {}
# Functions that Python itself evaluates when all arguments are Python numbers.
FOLDED: set[Any] = set()
METHODS: dict[tuple[type, str], Any] = {}
ATTRIBUTES: dict[tuple[type, str], Any] = {}


def implements(*functions: Any, folds: bool = False) -> Callable[[_F], _F]:
    """Register a function that takes the tracer first as the meaning of `functions`."""

    def register(run: _F) -> _F:
        FUNCTIONS.update(dict.fromkeys(functions, Builtin(run)))
        FOLDED.update(functions if folds else ())
        return run

    return register


def member(table: dict[tuple[type, str], Any], name: str, *owners: type) -> Callable[[_F], _F]:
    def register(run: _F) -> _F:
        table.update({(owner, name): Builtin(run) for owner in owners})
        return run

    return register
