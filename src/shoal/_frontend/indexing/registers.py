"""Items and views of arrays in registers. A run-time index selects among all places."""

import math
from typing import Any

import numpy as np

from shoal._frontend import arrays, flow, kinds
from shoal._frontend.indexing.keys import (
    axis_keys,
    conditions,
    constant_indices,
    constant_slice,
    is_advanced,
    lookup,
    position,
    prefer_unrolled,
)
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Array, List, Number, Table
from shoal._frontend.views import whole_view
from shoal._ir.nodes import TRUE, Value


def array_item(t: Tracer, array: Array, key: Any) -> Any:
    if len(array.shape) == len(array.choices) == 1 and isinstance(key, Number | int):
        contents, positions = t.read(array.slot), array.choices[0][1]
        key = position(t, key, len(positions), "the array")[0]
        if isinstance(key, int):
            t.placing.note_use(array.slot, elements=1)
            return contents[positions[key]]
        if array.formula is not None and array.formula.contents is contents:
            return array.formula.element(key)
        if found := lookup(t, [contents[at] for at in positions], key):
            return found
        chosen = _conditions_in(t, array, key, len(positions))
        return flow.choose(t, chosen, [contents[at] for at in positions])
    if is_index_list(t, key):
        items = [array_item(t, array, index) for index in t.call(tuple, key)]
        return arrays.new_array(t, arrays.elements_of(t, tuple(items))[0], array.dtype)
    view = array_view(t, array, key)
    if view.shape and not is_advanced(key):
        return view
    return arrays.new_array(t, *arrays.elements_of(t, view))


def set_array_item(t: Tracer, array: Array, key: Any, value: Any) -> None:
    if not is_index_list(t, key):
        return arrays.assign(t, array_view(t, array, key), value)
    indices = t.call(tuple, key)
    shape = (len(indices), *array.shape[1:])
    rows = whole_view(arrays.stored_form(t, value, shape, array.dtype), shape, array.dtype)
    for at, index in enumerate(indices):
        set_array_item(t, array, index, array_item(t, rows, at))
    return None


def is_index_list(t: Tracer, key: Any) -> bool:
    if not isinstance(key, Array | Table | List):
        return False
    elements, dtype = arrays.elements_of(t, key)
    return elements.ndim == 1 and dtype != np.bool_


def array_view(t: Tracer, array: Array, key: Any) -> Array:
    options: list[tuple[Value, tuple[Any, ...]]] = [(TRUE, ())]
    extents = iter(array.shape)
    for each in axis_keys(t, key, len(array.shape)):
        extent = 0 if each is None else next(extents)
        if isinstance(each, slice):
            _require_constant_bounds(t, array, each)
            each = constant_slice(t, each)
        elif isinstance(each, arrays.ARRAY_LIKES):
            each = constant_indices(t, each)
        elif each is not None:
            each = position(t, each, extent, "the array")[0]
        picks = [(TRUE, each)]
        if isinstance(each, Number):
            chosen = _conditions_in(t, array, each, extent)
            picks = list(zip(chosen, range(extent), strict=True))
        options = [(t.b.emit("and", a, b), (*keys, k)) for a, keys in options for b, k in picks]
    try:
        choices = tuple(
            (t.b.emit("and", outer, inner), positions[(*keys, ...)])
            for outer, positions in array.choices
            for inner, keys in options
        )
    except IndexError as error:
        t.refuse(f"This index does not fit an array of shape {array.shape}: {error}.")
    return Array(array.slot, array.dtype, choices)


def _conditions_in(t: Tracer, array: Array, index: Number, length: int) -> list[Value]:
    """For each place of an axis, whether the index points at it."""
    size = len(t.read(array.slot))
    can_store = size > t.placing.limits.indexed and array.slot.origin is not None
    chosen = conditions(t, index, length, size, can_store)
    t.placing.note_use(array.slot, selects=math.prod(array.shape) * len(array.choices))
    return chosen


def _require_constant_bounds(t: Tracer, array: Array, key: slice) -> None:
    """Make a slice's bounds constants by unrolling, or else move the array to memory."""
    for bound in map(kinds.known, (key.start, key.stop, key.step)):
        if isinstance(bound, Number):
            prefer_unrolled(t, bound, len(t.read(array.slot)))
            arrays.move_to_memory(t, array)
