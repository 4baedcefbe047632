"""The structural pattern of a function's Jacobian."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._frontend import arrays, buffers, flow, lengths
from shoal._frontend.derivatives.leaves import Leaf, as_floats
from shoal._frontend.large import making
from shoal._frontend.large.holders import Stored
from shoal._frontend.placing import NeedsStoring
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Kind, Table, tick
from shoal._ir.nodes import Value
from shoal._ir.program import Local
from shoal._passes.derivatives.memories import loaded
from shoal._passes.derivatives.patterns import Oracle, pattern
from shoal._passes.derivatives.regions import Region


def dependence_of(t: Tracer, function: Any, args: Sequence[Any]) -> list[int]:
    """For each element of `function(*args)`, a bit for each of the args' that it may depend on.

    That is in any way, also through comparisons and indices, as long as all values are finite. The
    call leaves nothing in the kernel.
    """
    mark, first_local, guard = t.b.mark(), next(t.local_numbers), t.b.guard
    outer = t.levels, t.integrated, t.assumes_finite
    t.levels, t.integrated, t.assumes_finite = (), (), True
    try:
        with flow.taken_back(t):
            inputs = [_fresh(t, x) for x in args]
            result = t.call(function, *(leaf.as_argument(t) for leaf in inputs))
            output = Leaf.of_result(t, _of_fixed_shape(t, arrays.as_array(t, result)))
            region = Region(t.b.cut(mark), guard, tick(), first_local)
    finally:
        t.levels, t.integrated, t.assumes_finite = outer
    if any(isinstance(each, Local) and each.number < 0 for each in loaded(region.nodes)):
        # It stands in for an array that the next trace will store.
        raise NeedsStoring(next(iter(t.placing.to_store())))
    return pattern(region, [x for leaf in inputs for x in leaf.nodes], output.nodes, _oracle(t))


def _of_fixed_shape(t: Tracer, x: Any) -> Any:
    return replace(x, shape=lengths.constant_shape(t, x)) if isinstance(x, Table) else x


def _fresh(t: Tracer, x: Any) -> Leaf:
    if not isinstance(x := as_floats(t, arrays.as_array(t, x)), Table):
        return Leaf.of_argument(t, x)
    blank = making.stored(t, lengths.constant_shape(t, x), x.dtype)
    assert isinstance(blank.buffer, Stored)
    return Leaf(blank, Kind(x.dtype), blank.shape, [], blank.buffer.local)


def _oracle(t: Tracer) -> Oracle:
    """Tells the sizes that the trace is for, and the elements of global arrays."""

    @functools.cache
    def elements(operand: int) -> NDArray[Any] | None:
        if operand < len(t.operand_shapes):
            return None
        data = t.captured[operand - len(t.operand_shapes)]
        # Other floats are mere coefficients, which may change without a new trace.
        has_zeros = data.dtype.char in "fd" and 2 * np.count_nonzero(data) < data.size
        is_own = making.is_made(t, data)
        if data.dtype.kind not in "biu" and not (has_zeros and (is_own or data.ndim > 1)):
            return None
        if not is_own:
            buffers.depend_on(t, data)
        return data.ravel()

    def known(value: Value, offset: int) -> Any:
        if value.op == "param" and value.attr.role == "extent":
            return t.pinned_extents.get((value.attr.operand, value.attr.axis))
        if value.op == "input":
            return t.pinned_numbers.get(value.attr.operand)
        data = elements(value.attr.operand) if value.op == "load" else None
        return data.item(offset) if data is not None and 0 <= offset < len(data) else None

    return known
