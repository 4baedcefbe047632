"""Broadcasts, splits, turns and extends arrays."""

import math
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from shoal._frontend import arrays, sharing
from shoal._frontend.library.support import constant, require
from shoal._frontend.registry import FUNCTIONS
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin
from shoal._scientific.folding import trace_unless_constant
from shoal._scientific.numpy_helpers.tools import along, axes_of, fixed_shape, means, rearranged
from shoal._scientific.solving import require_known

_COPYING_MODES = ("edge", "reflect", "symmetric", "wrap")


def common_shape(*args: Any) -> Any:
    return np.broadcast_shapes(*[np.shape(x) for x in args])


def _broadcast_arrays(t: Tracer, *args: Any) -> tuple[Any, ...]:
    args = tuple(arrays.as_array(t, x) for x in args)
    shape = t.call(common_shape, *args)
    return tuple(
        sharing.call(t, np.asarray, (x,), {})
        if t.call(fixed_shape, x) == shape
        else sharing.call(t, np.broadcast_to, (x, shape), {})
        for x in args
    )


trace_unless_constant({np.broadcast_arrays: Builtin(_broadcast_arrays)})


class Broadcast:
    """What `np.broadcast` gives: the common shape of some arrays, and their elements in step."""

    def __init__(self, *operands: Any) -> None:
        self._operands, self.numiter = operands, len(operands)
        self.shape = common_shape(*operands)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __iter__(self) -> Any:
        return zip(*[np.ravel(np.broadcast_to(x, self.shape)) for x in self._operands], strict=True)


FUNCTIONS[np.broadcast] = Broadcast


@means(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    pairs = zip(fixed_shape(a1)[::-1], fixed_shape(a2)[::-1], strict=False)
    return all([m == n or 1 in (m, n) for m, n in pairs]) and np.all(np.equal(a1, a2))


@means(np.atleast_3d)
def atleast_3d(*arys: Any) -> Any:
    found = [np.atleast_2d(x)[:, :, None] if np.ndim(x) < 3 else np.asarray(x) for x in arys]
    return found[0] if len(found) == 1 else tuple(found)


@means(np.dstack)
def dstack(tup: Any) -> Any:
    return np.concatenate([atleast_3d(x) for x in tup], 2)


@means(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    cuts = constant(indices_or_sections, "Each option of array_split()")
    if not np.ndim(cuts):
        require(cuts > 0, "the number of sections must be positive")
        least, longer = divmod(fixed_shape(ary)[axis], cuts)
        cuts = [at * least + min(at, longer) for at in tuple(range(1, cuts))]
    return np.split(ary, cuts, axis)


@means(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, int(np.ndim(ary) > 1))


@means(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    require(np.ndim(ary) > 1, "vsplit needs two axes or more")
    return np.split(ary, indices_or_sections, 0)


@means(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 2)


@means(np.unstack)
def unstack(x: Any, /, *, axis: int = 0) -> Any:
    return tuple(np.moveaxis(x, axis, 0))


@means(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    m, k = np.asarray(m), constant(k, "The number of turns") % 4
    first, second = axes_of(axes, m.ndim)
    if k % 2:
        return np.swapaxes(np.flip(m, second if k == 1 else first), first, second)
    return np.flip(m, (first, second)) if k else m[:]


@means(np.rollaxis)
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    axis, start = axes_of(axis, a.ndim)[0], start + a.ndim if start < 0 else start
    require(0 <= start <= a.ndim, "start= is out of range")
    return np.moveaxis(a, axis, start - 1 if axis < start else start)


@means(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    return np.swapaxes(x, -1, -2)


@means(stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    return rearranged(stride_tricks.sliding_window_view, x, window_shape, axis)


@means(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr = np.ravel(arr) if axis is None else np.asarray(arr)
    axis = axes_of(axis or 0, arr.ndim)[0]
    values = np.asarray(values, arr.dtype)
    if not isinstance(obj, slice) and np.ndim(obj) == 0 and arr.ndim == 1 and np.ndim(values) == 0:
        return _with_one_more(arr, obj, values)
    # NumPy moves the elements' numbers about, from 0 on for the array's and then for the values'.
    size, shape = math.prod(fixed_shape(arr)), fixed_shape(values)
    return rearranged(_insert_within, np.append(arr, values), arr.shape, size, shape, obj, axis)


def _insert_within(both: Any, shape: Any, size: int, added: Any, obj: Any, axis: int) -> Any:
    obj = list(obj) if isinstance(obj, tuple) else obj
    return np.insert(both[:size].reshape(shape), obj, both[size:].reshape(added), axis)


def _with_one_more(vector: Any, at: Any, value: Any) -> Any:
    if not -len(vector) <= at <= len(vector):
        raise IndexError("the index of insert is out of range")
    at, places = at + len(vector) if at < 0 else at, np.arange(len(vector) + 1)
    before, after = np.append(vector, value), np.append(value, vector)
    return np.where(places < at, before, np.where(places == at, value, after))


@means(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Any:
    require_known(
        mode == "constant" or (mode in _COPYING_MODES and constant_values is None),
        f"In a kernel, pad() has the modes {_COPYING_MODES}, and 'constant' with constant_values=.",
    )
    padded = rearranged(_pad, array, pad_width, mode)
    if constant_values is None:
        return padded
    widths = np.broadcast_to(constant(pad_width, "pad_width"), (padded.ndim, 2)).tolist()
    values = np.broadcast_to(np.asarray(constant_values, padded.dtype), (padded.ndim, 2))
    for axis, (before, after) in enumerate(widths):
        padded[along(axis, slice(before))] = values[axis, 0]
        padded[along(axis, slice(padded.shape[axis] - after, None))] = values[axis, 1]
    return padded


def _pad(a: Any, pad_width: Any, mode: Any) -> Any:
    zeros = {"constant_values": np.zeros((), a.dtype)} if mode == "constant" else {}
    return np.pad(a, pad_width, mode, **zeros)
