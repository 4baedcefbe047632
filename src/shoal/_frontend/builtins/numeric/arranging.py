"""Rearranges and joins arrays. NumPy itself does the work, on traced values or on places."""

import functools
import itertools
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from shoal._frontend import arrays, constants, indexing, iteration, kinds, lengths, sharing
from shoal._frontend.builtins.numeric.creation import fixed, kind_of
from shoal._frontend.large import arranging, making
from shoal._frontend.library import joining
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Array, Kind, List, Number, Own, Table
from shoal._ir.annotations import Role

# Each function's parameters after the array.
_VIEWS: dict[Any, str] = {
    np.reshape: "shape order",
    np.squeeze: "axis",
    np.diagonal: "offset axis1 axis2",
}
_VIEWS_OF_ANY_LENGTH: dict[Any, str] = {
    np.ravel: "order",
    np.expand_dims: "axis",
    np.atleast_1d: "",
    np.atleast_2d: "",
    np.swapaxes: "axis1 axis2",
    np.moveaxis: "source destination",
    np.flip: "axis",
    np.fliplr: "",
    np.flipud: "",
}
_COPIES: dict[Any, str] = {
    np.tile: "reps",
    np.repeat: "repeats axis",
    np.delete: "obj axis",
    np.triu: "k",
    np.tril: "k",
}
_JOINS: dict[Any, tuple[str, Any]] = {
    np.concatenate: ("axis", joining.concatenate),
    np.stack: ("axis", joining.stack),
    np.hstack: ("", joining.hstack),
    np.vstack: ("", joining.vstack),
    np.column_stack: ("", joining.column_stack),
}


def _tiled(shape: tuple[int, ...], reps: Any) -> tuple[int, ...]:
    pairs = itertools.zip_longest(shape[::-1], np.ravel(reps).tolist()[::-1], fillvalue=1)
    return tuple(extent * count for extent, count in pairs)[::-1]


def _repeated(shape: tuple[int, ...], repeats: Any, axis: Any = None) -> tuple[int, ...]:
    extents = [math.prod(shape)] if axis is None or not shape else list(shape)
    at, counts = normalize_axis_index(axis or 0, len(extents)), np.ravel(repeats).tolist()
    extents[at] = sum(counts) * (extents[at] if len(counts) == 1 else 1)
    return tuple(extents)


# The shapes of results that may outgrow their arguments, to refuse them before NumPy makes them.
_GROWTH: dict[Any, Any] = {
    np.tile: _tiled,
    np.repeat: _repeated,
    np.diag: lambda shape, k=0: (shape[0] + abs(k),) * 2 if len(shape) == 1 else (),
    **dict.fromkeys((np.triu, np.tril), lambda shape, k=0: shape * 2 if len(shape) == 1 else ()),
}


def _register(function: Any, parameters: str, arrange: Any) -> None:
    names, subject = parameters.split(), constants.name_of(function)

    @implements(function)
    def run(t: Tracer, a: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args and function in (np.atleast_1d, np.atleast_2d):
            return tuple(sharing.call(t, function, (each,), kwargs) for each in (a, *args))
        if function is np.delete and _deletes_one_item(t, *args, **kwargs):
            return t.call(joining.without_item, a, *args)
        if len(args) > len(names) or not set(kwargs) <= set(names):
            t.refuse(f"In a kernel, {subject} takes only: {', '.join(['the array', *names])}.")
        args = fixed(t, args, f"Each option of {subject}")
        kwargs = {key: fixed(t, value, f"{key}= of {subject}") for key, value in kwargs.items()}
        if function in (np.ravel, np.reshape) and any(
            map(_follows_memory, (*args, *kwargs.values()))
        ):
            sharing.warn_of_other_layout(t, a)
        change = functools.partial(_changed, t, function, args, kwargs)
        if function in _GROWTH:
            shape = _fixed_shape(t, a := arrays.as_array(t, a))
            with suppress(TypeError, ValueError):  # NumPy will say what is wrong
                shape = _GROWTH[function](shape, *args, **kwargs)
            lengths.check_size(t, shape)
        if function in _JOINS and arrays.is_large(t, a):
            return copied(t, a, change)
        if function in _JOINS:
            a = [arrays.as_array(t, piece) for piece in iteration.items_of(t, a)]
            if _are_large(t, a):
                return t.call(_JOINS[function][1], _with_typed_numbers(t, a), *args, **kwargs)
        return arrange(t, a, change)


def _follows_memory(order: Any) -> bool:
    return isinstance(order, str) and order.upper() in ("K", "A")


def _deletes_one_item(t: Tracer, /, *options: Any, **named: Any) -> bool:
    """Whether `delete` is given nothing but an index that is known only at run time."""
    at = options[0] if len(options) == 1 and not named else None
    return isinstance(at, Number) and at.kind.category in "iu" and not constants.is_constant(t, at)


def _changed(t: Tracer, function: Any, args: Any, kwargs: Any, array: Any) -> Any:
    return constants.evaluate(t, function, array, *args, **kwargs)


def _fixed_shape(t: Tracer, a: Any) -> tuple[int, ...]:
    return () if isinstance(a, NUMBERS) else lengths.constant_shape(t, a)


def _view_of_any_length(t: Tracer, a: Any, change: Any) -> Any:
    a = arrays.as_array(t, a)
    is_open = not lengths.is_constant(arrays.shape_of(t, a))
    return (is_open and arranging.along_axes(t, a, change)) or _view(t, a, change)


def _view(t: Tracer, a: Any, change: Any) -> Any:
    a = arrays.as_array(t, a)
    if isinstance(a, Array):
        return arrays.reshaped(t, a, change)
    if isinstance(a, NUMBERS):
        return copied(t, a, change)
    is_viewed = len(a.shape) == 1 or a.buffer.role is not Role.TABLE or arrays.is_large(t, a)
    found = arranging.view(t, a, change) if is_viewed else None
    if found is None and arrays.is_large(t, a):
        found = arranging.view(t, arrays.copy_of(t, a), change)
    return found or copied(t, a, change)


def _broadcast(t: Tracer, a: Any, change: Any) -> Any:
    a = arrays.as_array(t, a)
    if isinstance(a, Table) and isinstance(a.buffer, Own):
        return _view(t, a, change)
    own = _fixed_shape(t, a)
    if not lengths.fits_registers(t, shape := change(np.broadcast_to(False, own)).shape):
        if isinstance(a, Array):
            arrays.move_to_memory(t, a)
        return t.call(np.full, shape, a)
    return (_view if isinstance(a, Array) else copied)(t, a, change)


def _diag(t: Tracer, a: Any, change: Any) -> Any:
    is_own = isinstance(a, Array) or (isinstance(a, Table) and isinstance(a.buffer, Own))
    return (_view if is_own and len(a.shape) == 2 else copied)(t, a, change)


def copied(t: Tracer, a: Any, change: Any) -> Any:
    """A new array of the elements and zeros that NumPy's `change` puts in each place."""
    a = arrays.as_array(t, a)
    shape = _fixed_shape(t, a)
    lengths.check_size(t, shape)
    result = np.shape(change(np.zeros(shape, bool)))
    lengths.check_size(t, result)
    if arrays.is_large(t, a) or not lengths.fits_registers(t, result):
        whole = making.in_memory(t, a if shape else t.call(np.atleast_1d, a))
        return arranging.rearranged(t, whole, lambda x: change(x.reshape(shape)))
    elements = np.asarray(change(arrays.elements_of(t, a)[0]), object)
    return arrays.new_array(t, elements, None if isinstance(a, NUMBERS) else kind_of(t, a).dtype)


def _are_large(t: Tracer, pieces: list[Any]) -> bool:
    """Whether arrays are better joined in loops."""
    shapes = [arrays.shape_of(t, piece) for piece in pieces]
    if not all(map(lengths.is_constant, shapes)):
        return True
    is_many = not lengths.fits_registers(t, (sum(map(math.prod, shapes)),))
    return is_many and any(isinstance(piece, Table) for piece in pieces)


def _with_typed_numbers(t: Tracer, pieces: list[Any]) -> tuple[Any, ...]:
    """The pieces, with Python's numbers converted to the type of the arrays beside them."""
    common = kinds.promote_all(t, (kind_of(t, x) for x in pieces))
    kind = Kind(kinds.default_dtype(common))
    return tuple(kinds.coerce(t, x, kind) if isinstance(x, NUMBERS) else x for x in pieces)


def _join(t: Tracer, pieces: list[Any], join: Any) -> Any:
    return arrays.new_array(t, join([arrays.elements_of(t, piece)[0] for piece in pieces]))


for _table, _arrange in (
    (_VIEWS, _view),
    (_VIEWS_OF_ANY_LENGTH, _view_of_any_length),
    (_COPIES, copied),
):
    for _function, _parameters in _table.items():
        _register(_function, _parameters, _arrange)
for _function, (_parameters, _) in _JOINS.items():
    _register(_function, _parameters, _join)
_register(np.diag, "k", _diag)
_register(np.broadcast_to, "shape", _broadcast)


@implements(joining.along)
def _joined_along(t: Tracer, pieces: Any, axis: Any) -> Table:
    pieces = list(iteration.items_of(t, pieces))
    if any(isinstance(piece, NUMBERS) for piece in pieces):
        t.refuse("A single number cannot be joined to an array. Put it in a list.")
    return arrays.concatenated(t, pieces, checked_axes(t, (axis,), len(pieces[0].shape))[0])


@implements(np.roll)
def _roll(t: Tracer, a: Any, shift: Any, axis: Any = None) -> Any:
    a, axis = arrays.as_array(t, a), fixed(t, axis, "The axis of roll()")
    shifts = iteration.items_of(t, shift) if isinstance(shift, arrays.ARRAY_LIKES) else (shift,)
    shifts = tuple(kinds.as_integer(t, each, "The shift of roll()") for each in shifts)
    varying = [each for each in shifts if isinstance(each, Number)]
    for each in varying if isinstance(a, Array) else ():
        indexing.prefer_unrolled(t, each, math.prod(a.shape))
    if isinstance(a, NUMBERS) or not (varying or arrays.is_large(t, a)):
        known = fixed(t, shifts, "The shift of roll()")
        return copied(t, a, lambda x: constants.evaluate(t, np.roll, x, known, axis))
    whole = making.in_memory(t, a)
    if axis is None and len(a.shape) > 1:
        rolled = _roll(t, arranging.flattened(t, whole), shift)
        return t.call(np.reshape, rolled, a.shape)
    axes = constants.evaluate(t, np.broadcast_arrays, np.ravel(axis or 0), range(len(shifts)))
    for along, at in zip(*axes, strict=True):
        whole = arranging.rolled(t, whole, shifts[at], *checked_axes(t, int(along), len(a.shape)))
    return whole


@implements(np.transpose)
def transposed(t: Tracer, a: Any, axes: Any = None) -> Any:
    axes = fixed(t, axes, "The order of the axes")
    if not isinstance(a, Table):
        return _view(t, a, lambda x: constants.evaluate(t, np.transpose, x, axes))
    rank = len(a.shape)
    order = range(rank)[::-1] if axes is None else checked_axes(t, axes, rank)
    if len(order) != rank:
        t.refuse(f"The order {axes} does not name each of the {rank} axes.")
    shape, strides = (tuple(each[axis] for axis in order) for each in (a.shape, a.strides))
    return replace(a, shape=shape, strides=strides)


def checked_axes(t: Tracer, axis: Any, rank: int) -> tuple[int, ...]:
    axis = fixed(t, axis, "An axis")
    try:
        return normalize_axis_tuple(axis, rank)
    except (ValueError, TypeError):
        t.refuse(f"axis={axis} does not fit an array of {rank} {'axis' if rank == 1 else 'axes'}.")


@implements(np.append)
def _append(t: Tracer, arr: Any, values: Any, axis: Any = None) -> Any:
    return t.call(np.concatenate, (arr, values), axis=axis)


@implements(np.block)
def _block(t: Tracer, blocks: Any, /) -> Any:
    def nested(each: Any, leaf: Any) -> Any:
        if isinstance(each, List):
            return [nested(item, leaf) for item in iteration.items_of(t, each)]
        return leaf(arrays.as_array(t, each))

    leaves: list[Any] = []
    nested(blocks, leaves.append)
    if _are_large(t, leaves):
        return t.call(joining.block, blocks, max(len(arrays.shape_of(t, x)) for x in leaves))
    elements = nested(blocks, lambda array: arrays.elements_of(t, array)[0])
    return arrays.new_array(t, constants.evaluate(t, np.block, elements))


@implements(np.meshgrid)
def _meshgrid(t: Tracer, *xi: Any, indexing: Any = "xy", sparse: Any = False) -> tuple[Any, ...]:
    indexing, sparse = fixed(t, (indexing, sparse), "Each option of meshgrid()")
    axes = [t.call(np.ravel, t.call(np.atleast_1d, x)) for x in xi]
    counts = [np.broadcast_to(False, lengths.constant_shape(t, axis)) for axis in axes]
    thin = constants.evaluate(t, np.meshgrid, *counts, indexing=indexing, sparse=True, copy=False)
    whole = np.broadcast_shapes(*(each.shape for each in thin))
    return tuple(
        t.call(np.full, each.shape if sparse else whole, t.call(np.reshape, axis, each.shape))
        for axis, each in zip(axes, thin, strict=True)
    )


@implements(np.split)
def _split(t: Tracer, ary: Any, indices_or_sections: Any, axis: Any = 0) -> List:
    cuts, axis = fixed(t, (indices_or_sections, axis), "Each option of split()")

    def piece(at: int) -> Any:
        return _view(t, ary, lambda x: constants.evaluate(t, np.split, x, cuts, axis)[at])

    count = len(cuts) + 1 if np.ndim(cuts) else max(cuts, 1)
    return List(t.slot(tuple(map(piece, range(count)))))
