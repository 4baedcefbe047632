"""Lets one code serve small matrices in registers, and larger ones in loops over memory."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend import arrays, iteration, kinds, scalars
from shoal._frontend.library import products
from shoal._frontend.library.support import blank
from shoal._frontend.placing import Limits
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin, Table
from shoal._scientific.folding import trace_unless_constant

# The code of a sweep or a product grows with the cube of the side.
_MOST_WRITTEN_OUT = 6**3
_IN_LOOPS = Limits(16, 16)


def register(routines: dict[Any, Callable[..., Any]]) -> None:
    """Register routines of a matrix. If that is not small, nor is anything else written out."""
    trace_unless_constant(
        {key: Builtin(functools.partial(_sized, routine)) for key, routine in routines.items()}
    )


def _sized(routine: Any, t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    usual, a = t.placing.limits, args[0] if args else None
    if isinstance(a, arrays.ARRAYS) and len(a.shape) == 2 and t.call(is_small, a) is False:
        t.placing.limits = _IN_LOOPS
    try:
        return t.call(routine, *args, **kwargs)
    finally:
        t.placing.limits = usual


def is_small(a: Any) -> bool:
    return bool(a.size * min(a.shape) * (3 if np.iscomplexobj(a) else 1) <= _MOST_WRITTEN_OUT)


def workspace(a: Any, is_written_out: bool) -> Any:
    """A copy to change in place."""
    if is_written_out:
        return np.array(a)
    copy = blank(a.shape, a.dtype)
    copy[:] = a
    return copy


def places(a: Any, start: Any, stop: Any) -> Any:
    """Indices for a loop, which is unrolled if `a` is in registers, and never otherwise."""
    return range(start, stop)


@implements(places)
def _places(t: Tracer, a: Any, start: Any, stop: Any) -> Any:
    count = scalars.binary(t, operator.sub, stop, start)
    if isinstance(count, int) and (count < 1 or not isinstance(a, Table)):
        return tuple(range(start, stop))
    return iteration.progression(t, start, 1, kinds.coerce(t, count, kinds.WEAK_INT))


def product(a: Any, b: Any) -> Any:
    """`a @ b`, which is written out only if that makes little code."""
    if b.ndim == 1 or a.size * b.shape[1] * (1 + np.iscomplexobj(a)) <= 2 * _MOST_WRITTEN_OUT:
        return a @ b
    return products.in_loops(workspace(a, False), workspace(b, False))
