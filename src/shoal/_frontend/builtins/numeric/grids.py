"""`arange` and `linspace`: arrays if they can be, and otherwise grids to loop over."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend import arrays, constants, iteration, kinds, lengths, scalars
from shoal._frontend.builtins.numeric.creation import fixed, made_of_constants
from shoal._frontend.library import grids
from shoal._frontend.placing import MAX_UNROLLED
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Array, Formula, Grid, Number
from shoal._ir.annotations import MAX_ARRAY_SIZE

FUNCTIONS[np.logspace] = grids.logspace


@implements(np.arange)
def _arange(t: Tracer, start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    bounds = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = bounds = tuple(_fixed_if_possible(t, x) for x in bounds)
    kind = kinds.common_kind(t, *bounds)
    if kind.category == "c":
        t.refuse("arange() takes real numbers. Use np.linspace for complex ones.")
    point: Callable[[Any], Any]
    if kind.category == "f":
        length = t.call(grids.arange_length, *bounds)
        point = functools.partial(t.call, grids.arange_point, start, step)
    else:
        whole = iteration.indexed(t, t.call(range, *bounds))
        length, point = whole.length, whole.item
        if (start, step) == (0, 1) and isinstance(stop, Number) and lengths.is_bounded(t, stop):
            length = stop  # a slice's length, whose bound is known
    is_constant = not any(isinstance(kinds.known(x), Number) for x in (length, *bounds))
    if dtype is not None or (is_constant and kinds.known(length) <= MAX_UNROLLED):
        lengths.check_size(t, (lengths.constant_length(t, kinds.known(length), True) or 0,))
        return made_of_constants(t, np.arange, *bounds, dtype=dtype)
    return _grid(t, length, point)


def _grid(t: Tracer, length: Any, point: Callable[[Any], Any]) -> Any:
    grid = Grid(length, _typed(t, point), rolls=True, is_range=True)
    is_array = not isinstance(kinds.known(length), Number) and kinds.known(length) <= MAX_ARRAY_SIZE
    return arrays.as_array(t, grid) if is_array else grid


@implements(np.linspace)
def _linspace(t: Tracer, start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    num = _fixed_if_possible(t, kinds.as_integer(t, num, "The number of points"))
    endpoint = constants.require_constant(t, endpoint, "endpoint=")
    step = t.call(grids.linspace_step, start, stop, num, endpoint)
    point = functools.partial(t.call, grids.linspace_point, start, stop, step, num, endpoint)
    if not isinstance(step, NUMBERS):
        num = fixed(t, num, "The number of points")
        if not lengths.fits_registers(t, (num, *arrays.shape_of(t, step))):
            return t.call(grids.linspace_rows, start, stop, step, num, endpoint)
        return t.call(np.array, tuple(map(point, range(num))))
    # The points of constant ends are rounded once, so the formula would not give the same.
    varies = isinstance(kinds.known(step), Number)
    if isinstance(num, Number) or num > (t.placing.limits.whole if varies else MAX_UNROLLED):
        return _grid(t, num, point)
    if num > t.placing.limits.whole and kinds.kind_of(t, step).dtype.itemsize > 2:
        return t.call(grids.linspace_rows, start, stop, step, num, endpoint)
    array = t.call(np.array, tuple(map(point, range(num))))
    if varies and isinstance(array, Array):
        array.formula = Formula(array.slot.value, _typed(t, point))
    return array


def _fixed_if_possible(t: Tracer, x: Any) -> Any:
    """The length of a table counts as a constant: the kernel is then compiled for it."""
    if isinstance(x, Number) and x.kind.category in "iu":
        length = lengths.constant_length(t, x)
        return x if length is None else length
    return x


def _typed(t: Tracer, point: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Points as the elements of an array are: not Python's numbers, but of one of NumPy's types."""

    def element(at: Any) -> Any:
        value = point(at)
        return scalars.convert(t, value, kinds.default_dtype(kinds.kind_of(t, value)))

    return element
