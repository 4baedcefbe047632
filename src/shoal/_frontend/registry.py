"""The tables of built-ins: the functions, methods and attributes that a kernel may use."""

import importlib
import operator
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

import numpy as np

from shoal._frontend.staleness import home_of
from shoal._frontend.values import Builtin

_F = TypeVar("_F", bound=Callable[..., Any])

# What to call instead: a `Builtin`, or a Python function to trace.
FUNCTIONS: dict[Any, Any] = {}
# The same, for a call with arguments that the meaning above does not take. Filled on demand.
LONG_FORMS: dict[Any, Any] = {}
# The same by module and dotted name, for packages that may not be imported yet.
FOREIGN: dict[tuple[str, str], Any] = {}
# For packages of many alike functions, what gives the meaning of one, by the start of its module.
PACKAGES: dict[str, Callable[[Any], Any]] = {}
# The modules that fill these tables once a kernel calls into a package, by that package's name.
ON_DEMAND: dict[str, str] = {}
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


def meaning_of(function: Any) -> Any:
    """What to call instead of a built-in, or None for any other function."""
    try:
        found = FUNCTIONS.get(function)
    except TypeError:  # not hashable
        _loads_meanings(function)
        return None
    if found is None and _loads_meanings(function):
        found = FUNCTIONS.get(function)
    if found is None and isinstance(function, np.ufunc | MethodType | type):
        for (module, name), meaning in FOREIGN.items():
            if module in sys.modules and operator.attrgetter(name)(sys.modules[module]) == function:
                return meaning
    return found


def long_form_of(function: Any) -> Any:
    """What to call with the rarer arguments of a built-in, or None."""
    return LONG_FORMS.get(function) if _loads_meanings(function) else None


def _loads_meanings(function: Any) -> bool:
    """Import the meanings of a function's package, and say whether it has any."""
    home, ufunc = home_of(function), getattr(function, "__self__", function)
    if isinstance(ufunc, np.ufunc):  # which may name no module
        home = "numpy" if vars(np).get(ufunc.__name__) is ufunc else "scipy.special"
    modules = [
        module
        for package, module in ON_DEMAND.items()
        if f"{home}.".startswith(f"{package}.") and package in sys.modules
    ]
    return bool([*map(importlib.import_module, modules)])


def member(table: dict[tuple[type, str], Any], name: str, *owners: type) -> Callable[[_F], _F]:
    def register(run: _F) -> _F:
        table.update({(owner, name): Builtin(run) for owner in owners})
        return run

    return register
