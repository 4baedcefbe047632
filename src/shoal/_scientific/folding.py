"""Leaves a call on constants to Python, and traces a routine for any other."""

from collections.abc import Callable
from typing import Any

from shoal._frontend import compile_time, constants
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer


def trace_unless_constant(routines: dict[Any, Callable[..., Any]]) -> None:
    """Register each routine as the meaning of its function on run-time values."""
    for function, routine in routines.items():
        _register(function, routine)


def _register(function: Any, routine: Callable[..., Any]) -> None:
    @implements(function)
    def run(t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        # The last come first, so that a run-time point spares the trace a look at a long table.
        if constants.is_constant(t, *reversed((*args, *kwargs.values()))):
            return compile_time.call(t, function, *args, **kwargs)
        return t.call(routine, *args, **kwargs)


def is_known(value: Any) -> bool:
    """Whether it is known at compile time. If so, the trace depends on all that it holds."""
    return True


implements(is_known)(constants.is_constant)
