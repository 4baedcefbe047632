"""Elementwise functions of large arrays."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shoal._frontend import kinds
from shoal._frontend.large import making
from shoal._frontend.large.holders import Index
from shoal._frontend.lengths import Shape
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Kind, Number, Table
from shoal._ir.nodes import Value, values
from shoal._ir.ops import OPS
from shoal._ir.storage import part_count
from shoal._ir.types import FLOAT32, FLOAT64, DType, register_type

# NumPy rounds these as a kernel does.
_FOLDED = (operator.add, operator.sub, operator.mul, operator.truediv)


def mapped(
    t: Tracer, function: Callable[..., Any], operands: Sequence[Any], shape: Shape, is_pure: bool
) -> Table:
    """A function that `is_pure` reads nothing but its operands, and changes nothing."""
    placed = [x if isinstance(x, NUMBERS) else making.in_memory(t, x) for x in operands]
    readers = [making.reader(t, x, shape) if isinstance(x, Table) else x for x in placed]

    def formula(index: Index) -> Any:
        return function(*(x if isinstance(x, NUMBERS) else x(index) for x in readers))

    if not is_pure:
        return making.collected(t, shape, formula)
    dtype, work = _tried(t, function, placed)
    if any(OPS[value.op].ordered for value in work):  # a sample fails here, whoever reads it
        return making.built(t, shape, dtype, formula)
    arrays = [x for x in placed if isinstance(x, Table)]
    return making.deferred(t, shape, dtype, formula, arrays, is_free=not work)


def folded(t: Tracer, op: Any, function: Callable[..., Any], a: Any, b: Any) -> Table | None:
    """Arithmetic on constant arrays of floats, which NumPy does at once."""
    if op not in _FOLDED or any(isinstance(kinds.known(x), Number) for x in (a, b)):
        return None
    given: list[Any] = [
        kinds.known(x) if isinstance(x, NUMBERS) else making.constant_data(t, x, only_own=True)
        for x in (a, b)
    ]
    if any(x is None for x in given):
        return None
    if (dtype := _tried(t, function, (a, b))[0]) not in (FLOAT32, FLOAT64):
        return None
    with np.errstate(all="ignore"):
        data = op(*(np.asarray(making.unrepeated(x) if np.ndim(x) else x, dtype) for x in given))
    shape = np.broadcast_shapes(*map(np.shape, given))
    return making.constant(t, np.broadcast_to(data, shape), dtype)


def _tried(
    t: Tracer, function: Callable[..., Any], operands: Sequence[Any]
) -> tuple[DType, list[Value]]:
    """The type of a function's results, and the operations that one takes."""
    mark = t.b.mark()
    result = function(*(x if isinstance(x, NUMBERS) else _unknown(x.dtype) for x in operands))
    work = list(values(t.b.since(mark)))
    t.b.rewind(mark)
    return kinds.default_dtype(kinds.kind_of(t, result)), work


def _unknown(dtype: DType) -> Number:
    parts = (Value("carried", register_type(dtype)) for _ in range(part_count(dtype)))
    return Number(tuple(parts), Kind(dtype))
