"""Elementwise functions of large arrays."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend import kinds, lengths
from shoal._frontend.large import evaluating, making
from shoal._frontend.large.holders import Index
from shoal._frontend.lengths import Shape
from shoal._frontend.placing import MAX_UNROLLED
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Kind, Number, Table
from shoal._ir.nodes import Value, values
from shoal._ir.ops import OPS
from shoal._ir.storage import part_count
from shoal._ir.types import DType, register_type


class _Trial(NamedTuple):
    """A function's result for unknown elements, and its operations that must run in any case."""

    operands: list[Any]
    result: Number
    effects: list[Value]
    is_free: bool


def mapped(
    t: Tracer, function: Callable[..., Any], operands: Sequence[Any], shape: Shape, is_pure: bool
) -> Table:
    """The array of a function's results for operands that broadcast to `shape`.

    If the function `is_pure`, it reads nothing but its operands, and changes nothing.
    """
    placed = [x if isinstance(x, NUMBERS) else making.in_memory(t, x) for x in operands]
    readers = [making.reader(t, x, shape) if isinstance(x, Table) else x for x in placed]

    def formula(index: Index) -> Any:
        return function(*(x if isinstance(x, NUMBERS) else x(index) for x in readers))

    if not is_pure:
        return making.collected(t, shape, formula)
    trial = _tried(t, function, placed)
    dtype = trial.result.kind.dtype
    with suppress(evaluating.UnknownError), np.errstate(all="ignore"):
        return making.constant(t, _worked_out(t, trial, placed, shape), dtype)
    if trial.effects:  # its checks must run here, even if nothing reads the result
        return making.built(t, shape, dtype, formula)
    arrays = [x for x in placed if isinstance(x, Table)]
    return making.deferred(t, shape, dtype, formula, arrays, trial.is_free)


def _tried(t: Tracer, function: Callable[..., Any], operands: Sequence[Any]) -> _Trial:
    mark, unknowns = (
        t.b.mark(),
        [x if isinstance(x, NUMBERS) else _unknown(x.dtype) for x in operands],
    )
    with t.handled_by():
        found = function(*unknowns)
        result = kinds.coerce(t, found, Kind(kinds.default_dtype(kinds.kind_of(t, found))))
    work = list(values(t.b.since(mark)))
    t.b.rewind(mark)
    return _Trial(unknowns, result, [value for value in work if OPS[value.op].ordered], not work)


def _unknown(dtype: DType) -> Number:
    parts = (Value("carried", register_type(dtype)) for _ in range(part_count(dtype)))
    return Number(tuple(parts), Kind(dtype))


def _worked_out(t: Tracer, trial: _Trial, operands: Sequence[Any], shape: Shape) -> Any:
    """The result's elements, if the operands are constants."""
    arrays = [pair for pair in zip(operands, trial.operands, strict=True) if pair[0] is not pair[1]]
    varies = any(isinstance(kinds.known(x), Number) for x in operands)
    if varies or not lengths.is_constant(shape) or any(x.buffer.data is None for x, _ in arrays):
        raise evaluating.UnknownError
    given: dict[Value, Any] = {}
    for array, unknown in arrays:
        # Each call would have to compare a long global with what it held.
        data = making.constant_data(t, array, only_own=math.prod(shape) > MAX_UNROLLED)
        if data is None:
            raise evaluating.UnknownError
        data = making.unrepeated(data)
        given.update(
            zip(
                unknown.parts,
                (data.real, data.imag) if np.iscomplexobj(data) else (data,),
                strict=True,
            )
        )
    elements = evaluating.evaluator(given)
    if not all(each.op == "check" and elements(*each.args).all() for each in trial.effects):
        raise evaluating.UnknownError
    parts = [elements(part) for part in trial.result.parts]
    if len(parts) == 2:
        pairs = np.stack(np.broadcast_arrays(*parts), -1)
        return np.broadcast_to(pairs.view(trial.result.kind.dtype)[..., 0], shape)
    return np.broadcast_to(parts[0], shape)
