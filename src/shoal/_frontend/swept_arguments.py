"""Catches a solver's function that reduces an argument of which each sample sees one number.

Such an argument is a parameter sweep: an array in `args`, with an element for each sample. SciPy
passes the array whole, so `np.sum(k)` is a sum over it. Here it would be `k` itself.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from shoal._errors import warn_of_accuracy
from shoal._frontend import arrays, constants
from shoal._frontend.objects.members import base_of
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import ARRAY_HINT, Array, Number
from shoal._ir.nodes import Value

# Functions of one operand, and of two, that are meant for whole arrays but take a number too.
_OF_ONE = (
    *(np.sum, np.prod, np.min, np.amin, np.max, np.amax, np.ptp, np.argmin, np.argmax),
    *(np.mean, np.average, np.median, np.var, np.std, np.count_nonzero, np.linalg.norm),
    *(np.nansum, np.nanmean, np.nanmin, np.nanmax, np.cumsum, np.cumprod),
    *(np.size, np.flip, np.roll),
)
_OF_TWO = (np.dot, np.vdot, np.inner, np.outer, np.kron)
# Code that is meant for numbers and arrays alike has these in its checks.
_TESTS = (np.any, np.all)
_OPERAND_COUNTS: dict[Any, int] = dict.fromkeys((*_OF_ONE, *_TESTS), 1) | dict.fromkeys(_OF_TWO, 2)

# The keys that lead to each through `args`, and the user's name for it.
Sweeps = tuple[tuple[tuple[Any, ...], str], ...]

_watched: ContextVar[dict[Value, str] | None] = ContextVar("watched", default=None)


def watching_reductions(swept: Sweeps, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
    """Call `run`, refusing to reduce one number that comes from `args` at the places `swept`.

    The state that `run` works on must not have been computed from those arguments.
    """
    return run()


@implements(watching_reductions)
def _traced_watch(t: Tracer, swept: Sweeps, args: tuple[Any, ...], run: Any) -> Any:
    subjects: dict[Value, str] = {}
    for path, name in swept:
        item: Any = args
        for key in path:
            item = (item if isinstance(item, tuple) else t.read(base_of(t, item).slot))[key]
        subject = f"{name} is a sweep"
        if name.isidentifier():
            subject = f"the parameter {name!r}, for which args[{path[0]}] is a sweep"
        subjects |= dict.fromkeys(item.parts, subject)
    token = _watched.set(subjects)
    try:
        return t.call(run)
    finally:
        _watched.reset(token)


def check_call(t: Tracer, function: Any, args: tuple[Any, ...]) -> None:
    """Refuse, or warn of, a built-in that reduces one number that comes from a watched argument."""
    if not (watched := _watched.get()) or not t.frames[-1].source.is_users:
        return
    for operand in args[: _OPERAND_COUNTS.get(function, 0)]:
        number = _only_element(t, operand) if isinstance(operand, Array) else operand
        if isinstance(number, Number) and (subject := _source(number, watched)) is not None:
            message = (
                f"{constants.name_of(function)} is given one number: {subject}, of "
                f"which each sample sees one element.{ARRAY_HINT} If a sweep is meant, annotate "
                "it as float."
            )
            if number is operand and function not in _TESTS:
                t.refuse(message)
            warn_of_accuracy(f"{message}\n{t.where()}")


def _only_element(t: Tracer, array: Array) -> Number | None:
    return arrays.elements_of(t, array)[0].item() if math.prod(array.shape) == 1 else None


def _source(number: Number, watched: dict[Value, str]) -> str | None:
    pending, seen = [*number.parts], set()
    while pending:
        if (value := pending.pop()) in watched:
            return watched[value]
        if value not in seen:
            seen.add(value)
            pending += value.args
    return None
