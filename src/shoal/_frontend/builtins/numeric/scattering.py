"""Sums into an array at places that may repeat: `np.add.at` and `np.bincount`."""

import functools
import math
import operator
from typing import Any

import numpy as np

from shoal._frontend import arrays, compile_time, constants, indexing, lengths
from shoal._frontend.builtins.numeric.creation import fixed
from shoal._frontend.indexing.keys import parts_of
from shoal._frontend.large import copying, making
from shoal._frontend.library.support import inexact, require
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Array, Table, describe

_MOST_WRITTEN_OUT = 1024


def _at(ufunc: np.ufunc, t: Tracer, a: Any, indices: Any, b: Any, /) -> None:
    keys, name = parts_of(indices), f"np.{ufunc.__name__}.at"
    if not isinstance(a, arrays.ARRAYS):
        t.refuse(f"{name} changes an array, but this is {describe(a)}.")
    are_places = all(isinstance(key, (*NUMBERS, *arrays.ARRAY_LIKES)) for key in keys)
    operands = [arrays.as_array(t, x) for x in (*keys, b)] if are_places else []
    if len(operands) != len(a.shape) + 1 or any(map(_is_mask, operands[:-1])):
        t.refuse(f"In a kernel, {name} needs an array of integers for each axis. Use a loop.")
    shape = lengths.broadcast(t, *(arrays.shape_of(t, key) for key in operands[:-1]))
    arrays.require_fit(t, operands[-1], shape)

    def update(*items: Any) -> None:
        key = items[0] if len(keys) == 1 else items[:-1]
        indexing.set_item(t, a, key, t.call(ufunc, indexing.get_item(t, a, key), items[-1]))

    is_few = lengths.is_constant(shape) and math.prod(shape) <= _MOST_WRITTEN_OUT
    if is_few and isinstance(a, Array) and not any(arrays.is_large(t, x) for x in operands):
        spread = [np.broadcast_to(arrays.elements_of(t, x)[0], shape).flat for x in operands]
        for items in zip(*spread, strict=True):
            update(*items)
        return
    readers = [_reader(t, x, a, shape) for x in operands]
    making.for_each_index(t, shape, lambda index: update(*(read(index) for read in readers)))


def _is_mask(key: Any) -> bool:
    return isinstance(key, arrays.ARRAYS) and key.dtype == np.bool_


def _reader(t: Tracer, x: Any, target: Array | Table, shape: lengths.Shape) -> Any:
    """Gives the elements as they are now, whatever is written to the target."""
    if isinstance(x, NUMBERS):
        return lambda index: x
    x = making.in_memory(t, x)
    return making.reader(t, copying.apart(t, x, target) if isinstance(target, Table) else x, shape)


def register_at(ufunc: np.ufunc) -> None:
    implements(ufunc.at)(functools.partial(_at, ufunc))


register_at(np.add)
register_at(np.subtract)


@implements(np.bincount)
def _bincount(t: Tracer, x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    minlength = fixed(t, minlength, "minlength")
    if constants.is_constant(t, x, weights):
        return compile_time.call(t, np.bincount, x, weights, minlength)
    if not constants.is_constant(t, x):
        t.refuse(
            "The indices of np.bincount set the length of its result, so they must be known at "
            "compile time. Use np.add.at on an array of zeros."
        )
    counts, weights = (
        compile_time.call(t, np.bincount, x, None, minlength),
        t.call(inexact, weights),
    )
    shapes = t.call(np.shape, x), t.call(np.shape, weights)
    t.call(require, t.call(operator.eq, *shapes), "each index needs one weight")
    sums = t.call(np.zeros, counts.shape, weights.dtype)
    _at(np.add, t, sums, arrays.as_array(t, x), weights)
    return sums
