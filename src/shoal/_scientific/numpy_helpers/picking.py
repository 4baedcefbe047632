"""Reads and writes elements by their indices."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from shoal._frontend.large import arranging
from shoal._frontend.library.support import constant, is_large, require
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Array, Table
from shoal._scientific.numpy_helpers.tools import along, axes_of, fixed_shape, means
from shoal._scientific.solving import require_known


def _in_range(indices: Any, length: Any, mode: str = "raise") -> Any:
    """Indices counted from the start. A built-in's own subscripts neither check nor wrap."""
    require_known(mode in ("raise", "wrap", "clip"), "mode= must be 'raise', 'wrap' or 'clip'.")
    require_known(np.result_type(indices).kind in "biu", "Indices must be integers.")
    indices = np.asarray(indices, np.int64)
    if mode != "raise":
        return indices % length if mode == "wrap" else np.clip(indices, 0, length - 1)
    if np.any((indices < -length) | (indices >= length)):
        raise IndexError("an index is out of range for its axis")
    return np.where(indices < 0, indices + length, indices)


def _within(indices: Any, length: Any, mode: str) -> Any:
    """As `_in_range`, for the functions that take no negative index."""
    if mode == "raise" and np.any(np.less(indices, 0) | np.greater_equal(indices, length)):
        raise ValueError("an index is out of range")
    return _in_range(indices, length, "clip" if mode == "raise" else mode)


@means(np.take)
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    axis = axes_of(axis or 0, a.ndim)[0]
    return np.copy(a[along(axis, _in_range(indices, a.shape[axis], mode))])


def _along_axis(arr: Any, indices: Any, axis: int) -> Any:
    require(np.ndim(indices) == arr.ndim, "the indices and the array need as many axes")
    axis = axes_of(axis, arr.ndim)[0]
    key = list(np.indices(arr.shape, sparse=True)) if arr.ndim > 1 else [None]
    key[axis] = _in_range(indices, arr.shape[axis])
    return tuple(key)


@means(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr = np.ravel(arr) if axis is None else arr
    return arr[_along_axis(arr, indices, axis or 0)]


@means(np.choose)
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    options = list(choices)
    a = _within(a, len(options), mode)
    return np.select([a == at for at in tuple(range(len(options)))], options, options[0])


@means(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    extents = _fastest_first(tuple(shape) if np.ndim(shape) else (shape,), order)
    rest, found = _within(indices, math.prod(extents), "raise"), []
    for extent in extents:
        found.append(rest % extent)
        rest = rest // extent
    return _fastest_first(tuple(found), order)


@means(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise", order: str = "C") -> Any:
    place = 0
    for index, extent in _fastest_first(tuple(zip(multi_index, dims, strict=True)), order)[::-1]:
        place = place * extent + _within(index, extent, mode)
    return place


def _fastest_first(per_axis: tuple[Any, ...], order: str) -> tuple[Any, ...]:
    require_known(order in ("C", "F"), "order= must be 'C' or 'F'.")
    return per_axis[::-1] if order == "C" else per_axis


@means(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    _in_range(kth, np.size(a, axis))
    return np.sort(a, axis)  # NumPy leaves the order within each part open


@means(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    _in_range(kth, np.size(a, axis))
    return np.argsort(a, axis)


@means(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    element = np.asarray(element)
    found = np.zeros(np.shape(element), bool)
    for each in np.ravel(test_elements):
        found = found | (element == each)
    return found != bool(invert)


def flat_view(a: Any) -> Any:
    """A vector of an array's own elements, whatever its strides."""
    return a.flat


@implements(flat_view)
def _flat_view(t: Tracer, a: Any) -> Any:
    if isinstance(a, Array):
        choices = tuple((chosen, places.ravel()) for chosen, places in a.choices)
        return replace(a, choices=choices, formula=None)
    if not isinstance(a, Table):
        t.refuse("An array with at least one axis is needed here.")
    return arranging.flattened(t, a)


class Flat:
    """An array's `flat`."""

    def __init__(self, array: Any) -> None:
        self._elements = flat_view(array)

    def __len__(self) -> int:
        return len(self._elements)

    def __iter__(self) -> Any:
        return iter(self._elements)

    def __getitem__(self, key: Any) -> Any:
        return np.copy(self._elements[self._checked(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        key = self._checked(key)
        self._elements[key] = _cycled(value, np.shape(self._elements[key]))

    def _checked(self, key: Any) -> Any:
        if isinstance(key, slice):
            return key
        require_known(np.result_type(key).kind != "b", "Use a mask on the array, not on its flat.")
        return _in_range(key, len(self))


def _cycled(values: Any, shape: Any) -> Any:
    return np.resize(values, shape) if np.ndim(values) else values


@means(np.ndenumerate)
def ndenumerate(arr: Any) -> Any:
    arr = np.asarray(arr)
    if not is_large(arr):
        return ((at, arr[at]) for at in np.ndindex(arr.shape))
    shape = fixed_shape(arr)
    return ((tuple(map(int, unravel_index(at, shape))), x) for at, x in enumerate(flat_view(arr)))


def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    elements = flat_view(a)
    elements[_in_range(ind, len(elements), mode)] = _cycled(v, np.shape(ind))


def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    arr = flat_view(arr) if axis is None else arr
    arr[_along_axis(arr, indices, axis or 0)] = values


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    shape = constant(a.shape, "The shape of this array")
    copyto(a, _cycled(values, shape), where=np.reshape(mask, shape) != 0)


def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    require_known(casting in ("same_kind", "unsafe"), "casting= must be 'same_kind' or 'unsafe'.")
    require_known(is_array(dst), "An array with at least one axis is needed here.")
    is_allowed = casting == "unsafe" or np.can_cast(
        np.result_type(src, dst), dst.dtype, "same_kind"
    )
    require_known(is_allowed, "This would change the kind of number. Convert it with astype().")
    dst[...] = np.where(where, np.asarray(src, dst.dtype), dst)


def is_array(value: Any) -> bool:
    return np.ndim(value) > 0 and isinstance(value, np.ndarray)


FUNCTIONS.update(
    {
        np.flatiter: Flat,
        np.put: put,
        np.put_along_axis: put_along_axis,
        np.putmask: putmask,
        np.copyto: copyto,
    }
)
