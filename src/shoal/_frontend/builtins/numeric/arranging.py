"""Rearranges and joins arrays. NumPy itself does the work, on arrays of traced values."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from shoal._frontend import arrays, buffers, constants, iteration, scalars
from shoal._frontend.builtins.numeric.creation import fixed, kind_of
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Array, List, Table
from shoal._ir.annotations import Role

# Each function's parameters after the array.
_VIEWS: dict[Any, str] = {
    np.reshape: "shape order",
    np.ravel: "order",
    np.squeeze: "axis",
    np.expand_dims: "axis",
    np.atleast_1d: "",
    np.atleast_2d: "",
    np.swapaxes: "axis1 axis2",
    np.moveaxis: "source destination",
    np.flip: "axis",
    np.fliplr: "",
    np.flipud: "",
    np.diagonal: "offset axis1 axis2",
}
_COPIES: dict[Any, str] = {
    np.roll: "shift axis",
    np.tile: "reps",
    np.repeat: "repeats axis",
    np.delete: "obj axis",
    np.triu: "k",
    np.tril: "k",
}
_JOINS: dict[Any, str] = {
    np.concatenate: "axis",
    np.stack: "axis",
    np.hstack: "",
    np.vstack: "",
    np.column_stack: "",
}


def _register(function: Any, parameters: str, arrange: Any) -> None:
    names, subject = parameters.split(), constants.name_of(function)

    @implements(function)
    def run(t: Tracer, a: Any, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) > len(names) or not set(kwargs) <= set(names):
            t.refuse(f"In a kernel, {subject} takes only: {', '.join(['the array', *names])}.")
        args = fixed(t, args, f"Each option of {subject}")
        kwargs = {key: fixed(t, value, f"{key}= of {subject}") for key, value in kwargs.items()}
        return arrange(t, a, lambda x: constants.evaluate(t, function, x, *args, **kwargs))


def _view(t: Tracer, a: Any, change: Any) -> Any:
    if isinstance(a, Table) and len(a.shape) == 1:
        return _vector_view(t, a, change)
    if isinstance(a, Table) and a.buffer.role is Role.ROW:
        t.refuse("A Row can be rearranged only once. Start from the Row itself, or from a copy.")
    return arrays.reshaped(t, a, change) if isinstance(a, Array) else _copy(t, a, change)


def _vector_view(t: Tracer, vector: Table, change: Any) -> Any:
    """A vector in memory stays there, so that writes through the view reach it."""
    places = np.arange(*buffers.constant_shape(t, vector))
    moved = change(places)
    if not moved.ndim or not np.may_share_memory(moved, places):
        return _copy(t, vector, change)

    def apart(count: int) -> Any:
        return scalars.binary(t, operator.mul, vector.strides[0], count)

    offset = scalars.binary(t, operator.add, vector.offset, apart(int(moved.flat[0])))
    strides = tuple(apart(stride // moved.itemsize) for stride in moved.strides)
    return replace(vector, offset=offset, shape=moved.shape, strides=strides)


def _broadcast(t: Tracer, a: Any, change: Any) -> Any:
    return (_view if isinstance(a, Array) else _copy)(t, a, change)


def _diag(t: Tracer, a: Any, change: Any) -> Any:
    return (_view if isinstance(a, Array) and len(a.shape) == 2 else _copy)(t, a, change)


def _copy(t: Tracer, a: Any, change: Any) -> Any:
    elements = np.asarray(change(arrays.elements_of(t, a)[0]), object)
    return arrays.new_array(t, elements, None if isinstance(a, NUMBERS) else kind_of(t, a).dtype)


def _join(t: Tracer, pieces: Any, join: Any) -> Any:
    parts = [arrays.elements_of(t, piece)[0] for piece in iteration.items_of(t, pieces)]
    return arrays.new_array(t, join(parts))


for _table, _arrange in ((_VIEWS, _view), (_COPIES, _copy), (_JOINS, _join)):
    for _function, _parameters in _table.items():
        _register(_function, _parameters, _arrange)
_register(np.diag, "k", _diag)
_register(np.broadcast_to, "shape", _broadcast)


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
    def nested(each: Any) -> Any:
        if isinstance(each, List):
            return [nested(item) for item in iteration.items_of(t, each)]
        return arrays.elements_of(t, each)[0]

    return arrays.new_array(t, constants.evaluate(t, np.block, nested(blocks)))


@implements(np.meshgrid)
def _meshgrid(t: Tracer, *xi: Any, indexing: Any = "xy", sparse: Any = False) -> tuple[Any, ...]:
    indexing, sparse = fixed(t, (indexing, sparse), "Each option of meshgrid()")
    axes = [arrays.elements_of(t, x)[0] for x in xi]
    grids = constants.evaluate(t, np.meshgrid, *axes, indexing=indexing, sparse=sparse, copy=False)
    return tuple(arrays.new_array(t, grid) for grid in grids)


@implements(np.split)
def _split(t: Tracer, ary: Any, indices_or_sections: Any, axis: Any = 0) -> List:
    cuts, axis = fixed(t, (indices_or_sections, axis), "Each option of split()")

    def piece(at: int) -> Any:
        return _view(t, ary, lambda x: constants.evaluate(t, np.split, x, cuts, axis)[at])

    count = len(cuts) + 1 if np.ndim(cuts) else max(cuts, 1)
    return List(t.slot(tuple(map(piece, range(count)))))
