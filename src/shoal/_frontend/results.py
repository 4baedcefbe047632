"""Takes what a kernel returns apart into numbers and arrays."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from shoal._errors import CompileError
from shoal._frontend import arrays, flow
from shoal._frontend.contract import Rebuild
from shoal._frontend.objects import subclasses
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Array, Choice, Dict, Grid, List, Table, describe


class OrIfFailed(NamedTuple):
    """A result of one of shoal's own kernels, with the constant that a failed sample gets."""

    value: Any
    code: int


def flattened(
    t: Tracer, value: Any, take: Callable[[Any, int | None], None], code: int | None = None
) -> Rebuild:
    """Give each number or array to `take`, with the code of its `OrIfFailed` if it has one."""
    if type(value) is OrIfFailed:
        return flattened(t, value.value, take, value.code)
    if isinstance(value := subclasses.as_result(t, value), Choice):
        t.refuse(
            f"The kernel returns {describe(value)}. Return the same form on all paths; "
            "math.nan can stand for a missing number, and an integer for a name."
        )
    if isinstance(value := _as_array(t, value), (*NUMBERS, Array, Table)):
        take(value, code)
        return next
    if isinstance(value, Dict):
        entries = {
            key: flattened(t, flow.without_none(t, item), take)
            for key, item in t.read(value.slot).items()
        }
        return lambda arrays: {key: entry(arrays) for key, entry in entries.items()}
    if isinstance(value, tuple | List):
        cls = type(value) if isinstance(value, tuple) else tuple
        items = [flattened(t, flow.without_none(t, item), take) for item in t.call(tuple, value)]
        return lambda arrays: tuple.__new__(cls, [item(arrays) for item in items])
    if value is not None and not isinstance(value, str):
        t.refuse(
            f"A kernel cannot return {describe(value)}. Return numbers or arrays, alone "
            "or in a tuple, a NamedTuple or a dict."
        )
    return lambda arrays: value


def _as_array(t: Tracer, value: Any) -> Any:
    """A list is an array if it is a vector or a matrix, and else a collection of results."""
    if isinstance(value, List) and t.read(value.slot):
        with suppress(CompileError):
            array = arrays.as_array(t, value)
            return array if 0 not in array.shape else value
    return arrays.as_array(t, value) if isinstance(value, Grid) else value
