"""Leaves a call on constants to Python, and traces a routine for any other."""

from collections.abc import Callable
from typing import Any

from shoal._frontend import compile_time, constants
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Table


def trace_unless_constant(routines: dict[Any, Any]) -> None:
    """Register each routine as the meaning of its function on run-time values."""
    for function, routine in routines.items():
        _register(function, routine)


def _register(function: Any, routine: Any) -> None:
    @implements(function)
    def run(t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        if _are_known(t, *args, *kwargs.values()):
            return compile_time.call(t, function, *args, **kwargs)
        return t.call(routine, *args, **kwargs)


def worked_out(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, by Python if all are constants, however long they are."""
    return function(*args)


@implements(worked_out)
def _worked_out(t: Tracer, function: Any, *args: Any) -> Any:
    if not _are_known(t, *args):
        return t.call(function, *args)
    found = constants.evaluate(t, function, *constants.export_value(t, args))
    return constants.adopt(t, found, weak=False)


def is_known(value: Any) -> bool:
    """Whether it is known at compile time. If so, the trace depends on all that it holds."""
    return True


@implements(is_known)
def _are_known(t: Tracer, *values: Any) -> bool:
    # Globals come last, since a look at one makes the trace depend on its elements.
    def is_global(value: Any) -> bool:
        return isinstance(value, Table) and value.buffer.data is not None

    return constants.is_constant(t, *sorted(values, key=is_global))
