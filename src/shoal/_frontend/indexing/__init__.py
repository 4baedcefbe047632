"""Subscripts: reading and assigning items of sequences, arrays and tables."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend import (
    aliasing,
    arrays,
    buffers,
    constants,
    doubts,
    flow,
    kinds,
    lengths,
    numpy_scalars,
    sharing,
)
from shoal._frontend.indexing import picking
from shoal._frontend.indexing.keys import (
    conditions,
    is_advanced,
    known_indices,
    parts_of,
    position,
    prefer_unrolled,
)
from shoal._frontend.indexing.registers import array_item, is_index_list, set_array_item
from shoal._frontend.indexing.sequences import dict_item, sequence_item, set_list_item
from shoal._frontend.indexing.tables import table_view
from shoal._frontend.large import making
from shoal._frontend.objects import members, subclasses
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    ARRAY_HINT,
    NUMBERS,
    TRACED,
    Array,
    Container,
    Dict,
    Indexed,
    List,
    Number,
    Table,
    describe,
)

__all__ = [
    "changed_without_axes",
    "dict_item",
    "get_item",
    "is_run_time_mask",
    "position",
    "prefer_unrolled",
    "set_item",
    "table_view",
    "update_where",
    "with_item",
]


def get_item(t: Tracer, base: Any, key: Any) -> Any:
    item = _item(t, base, key)
    is_view = type(item) is Number and type(key) is tuple and any(x is ... for x in key)
    if is_view and isinstance(base, Array | Table) and not t.in_builtin:
        return aliasing.as_view(t, item, base, key) if buffers.can_change(base) else item
    return item


def _item(t: Tracer, base: Any, key: Any) -> Any:
    if t.has_subclasses and isinstance(base, Array | Table | List | range):
        key = subclasses.as_plain(t, key)
    if is_run_time_mask(t, base, key):
        _require_fitting_mask(t, base, key)
        key = t.call(np.nonzero, key)
    if isinstance(base, Array) and not _needs_memory(t, key):
        return aliasing.as_scalar(t, array_item(t, base, key))
    if index := _fixed_element(base, key):
        return buffers.element(t, base, index)
    if isinstance(base, Array | Table) and is_advanced(key):
        return picking.picked(t, making.in_memory(t, base), key)
    if isinstance(base, Table):
        view = table_view(t, base, key)
        return view if view.shape else buffers.element(t, view, ())
    if method := members.special(t, base, "__getitem__"):
        return t.call(method, key)
    if members.is_derived(base):
        return subclasses.call_inherited(t, (base, "__getitem__"), key)
    if isinstance(base, Dict):
        return dict_item(t, base, key)
    if isinstance(base, tuple | List | range | str):
        items = tuple.__getitem__(base, slice(None)) if isinstance(base, tuple) else base
        return sequence_item(t, items, subclasses.as_plain(t, key))
    if isinstance(base, Indexed) and base.is_range and not isinstance(key, slice):
        return base.item(position(t, key, base.length, "the range")[0])
    if isinstance(base, NUMBERS) and all(each is None or each is ... for each in parts_of(key)):
        # As for NumPy's scalars: x[()], x[...] and x[..., None].
        shape = (1,) * sum(each is None for each in parts_of(key))
        if parts_of(key):
            return sharing.call(t, np.reshape, (base, shape), {})
        return aliasing.as_scalar(t, base)
    if numpy_scalars.among(t, base) and _is_truth(t, key):
        return _item(t, t.call(np.array, (base,)), t.call(np.array, (key,)))
    if isinstance(base, (*TRACED, *NUMBERS)):
        hint = ARRAY_HINT * isinstance(base, NUMBERS)
        t.refuse(
            f"This is {describe(base)}, which has no items.{hint}",
            doubts.unless_doubtful(t, base, TypeError if _is_pythons(t, base) else None),
        )
    t.refuse(
        f"A kernel cannot index {describe(base)}. Make it a tuple, a dict or a NumPy array, or "
        "pass it as a shoal.Table.",
        TypeError if base is None else None,
    )


def set_item(t: Tracer, base: Any, key: Any, value: Any) -> None:
    if t.has_subclasses and isinstance(base, Array | Table):
        key, value = subclasses.as_plain(t, (key, subclasses.as_result(t, value)))
    if t.identities and isinstance(base, Array | Table) and not t.in_builtin:
        aliasing.require_all_current(t, value)
    if is_run_time_mask(t, base, key):
        update_where(t, base, key, None, value)
    elif isinstance(base, Array):
        if _needs_memory(t, key):
            arrays.move_to_memory(t, base)
        set_array_item(t, base, key, value)
    elif isinstance(value, NUMBERS) and (index := _fixed_element(base, key)):
        buffers.write(t, "store", base, index, arrays.storable(t, value, base.dtype))
        buffers.note_change(t, base)
    elif isinstance(base, Table) and is_advanced(key):
        picking.place(t, base, key, value)
    elif isinstance(base, Table):
        arrays.assign(t, table_view(t, base, key), value)
    elif isinstance(base, Dict):
        key = constants.require_key(t, key)
        t.mutate(base.slot, t.read(base.slot) | {key: value})
    elif isinstance(base, List):
        set_list_item(t, base, key, value)
    elif method := members.special(t, base, "__setitem__"):
        t.call(method, key, value)
    elif members.is_derived(base):
        set_item(t, members.base_of(t, base), key, value)
    else:
        t.refuse(
            f"This is {describe(base)}, whose items cannot be assigned. Use a list or an array.",
            TypeError
            if base is None or isinstance(base, tuple | str) or _is_pythons(t, base)
            else None,
        )


def changed_without_axes(
    t: Tracer, base: Number, key: Any, change: Callable[[Any, Any], None]
) -> Any:
    """What an array with no axes becomes by `change(array, key)`, which gets a vector of one."""
    if not (_is_truth(t, key) or all(each is ... for each in parts_of(key))):
        t.refuse("An array with no axes is assigned to by a mask, by [...] or by [()].")
    vector = t.call(np.array, (base,))
    change(vector, t.call(np.array, (key,)) if _is_truth(t, key) else ...)
    return aliasing.changed(t, base, get_item(t, vector, 0))


def _is_truth(t: Tracer, key: Any) -> bool:
    return isinstance(key, NUMBERS) and kinds.kind_of(t, key).category == "b"


def _is_pythons(t: Tracer, x: Any) -> bool:
    """Whether it is a number that could not be indexed by a mask, as an array with no axes can."""
    return isinstance(x, NUMBERS) and not numpy_scalars.among(t, x)


def _fixed_element(base: Any, key: Any) -> tuple[int, ...]:
    """A constant index that is sure to fit a vector. Unrolled code has thousands of those."""
    is_vector = isinstance(base, Table) and len(base.shape) == 1 and type(base.shape[0]) is int
    return (key,) if is_vector and type(key) is int and 0 <= key < base.shape[0] else ()


def _needs_memory(t: Tracer, key: Any) -> bool:
    """Whether a key needs the array in memory.

    In registers, an array takes only constant lists of indices, or one list for its first axis.
    """
    lists = [each for each in parts_of(key) if isinstance(each, arrays.ARRAY_LIKES)]
    if any(arrays.is_large(t, each) for each in lists):
        return True
    return not is_index_list(t, key) and any(known_indices(t, each) is None for each in lists)


def with_item(t: Tracer, base: Any, key: Any, change: Callable[[Any], None]) -> None:
    """Change `base[key]` in place. Of a sequence of containers, each is changed on its own path."""
    items = t.read(base.slot) if isinstance(base, List) else base
    is_choice = isinstance(items, tuple) and not members.special(t, base, "__getitem__")
    is_choice = is_choice and isinstance(kinds.known(key), Number)
    if not (is_choice and items and all(isinstance(item, Container) for item in items)):
        return change(flow.each_case(t, functools.partial(get_item, t), base, key))
    index, _ = position(t, key, len(items), "the sequence")
    for item, chosen in zip(items, conditions(t, index, len(items), len(items)), strict=True):
        flow.when(t, chosen, functools.partial(change, item))
    return None


def is_run_time_mask(t: Tracer, base: Any, key: Any) -> bool:
    is_mask = isinstance(key, arrays.ARRAYS) and isinstance(base, arrays.ARRAYS)
    is_mask = is_mask and key.dtype == np.bool_
    return is_mask and making.constant_data(t, key) is None


def _require_fitting_mask(t: Tracer, base: Any, mask: Array | Table) -> None:
    shape, own = lengths.shape_of(t, base), lengths.shape_of(t, mask)
    pairs = list(zip(shape, own, strict=False))
    if len(own) > len(shape) or any(lengths.is_constant(p) and p[0] != p[1] for p in pairs):
        shapes = lengths.shown(own), lengths.shown(shape)
        t.refuse("A mask of shape {} does not fit an array of shape {}.".format(*shapes))
    for pair in pairs:
        lengths.require_equal(t, *pair)


def update_where(t: Tracer, base: Any, mask: Array | Table, op: Any, value: Any) -> None:
    """`base[mask] = value`, or the same with an operator if `op` is one."""
    _require_fitting_mask(t, base, mask)
    if not isinstance(value, NUMBERS):
        at = t.call(np.nonzero, mask)
        new = arrays.ufunc(t, op, get_item(t, base, at), value) if op else value
        return set_item(t, base, at, new)
    shape, own = lengths.shape_of(t, base), lengths.shape_of(t, mask)
    if not lengths.fits_registers(t, shape) or not lengths.is_constant(own):

        def updated(is_chosen: Any, old: Any) -> Any:
            def new() -> Any:
                found = arrays.ufunc(t, op, old, value) if op else value
                return arrays.storable(t, found, base.dtype)

            return flow.branch(t, kinds.is_nonzero(t, is_chosen), new, lambda: old)

        mask = get_item(t, mask, (..., *[None] * (len(shape) - len(own))))
        return arrays.assign(t, base, arrays.elementwise(t, updated, mask, base))

    def update(at: tuple[int, ...]) -> None:
        t.spend()
        set_item(t, base, at, arrays.ufunc(t, op, get_item(t, base, at), value) if op else value)

    for at, flag in np.ndenumerate(arrays.elements_of(t, mask)[0]):
        flow.when(t, kinds.is_nonzero(t, flag), functools.partial(update, at))
    return None
