"""Reductions, running sums and sorts, over a whole array or along its axes."""

import inspect
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shoal._frontend import arrays, buffers, constants, indexing, kinds, lengths, placing
from shoal._frontend.builtins.numeric.arranging import checked_axes, transposed
from shoal._frontend.builtins.numeric.creation import kind_of, new_shape, shape_of
from shoal._frontend.large import arranging, making
from shoal._frontend.library import elementwise, ordering, reductions
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import ARRAY_HINT, Number, Table
from shoal._frontend.views import boxed

_FEW_PARTS = 8
_REDUCTIONS: dict[Any, Any] = {
    np.sum: reductions.total,
    np.prod: reductions.product,
    **dict.fromkeys((np.min, np.amin), reductions.smallest),
    **dict.fromkeys((np.max, np.amax), reductions.largest),
    np.ptp: reductions.spread,
    np.any: reductions.any_true,
    np.all: reductions.all_true,
    np.count_nonzero: reductions.count_nonzero,
    np.mean: reductions.mean,
    np.var: reductions.variance,
    np.std: reductions.deviation,
    np.median: reductions.median,
    np.argmin: reductions.argmin,
    np.argmax: reductions.argmax,
    np.nansum: reductions.nansum,
    np.nanmean: reductions.nanmean,
    np.nanmin: reductions.nanmin,
    np.nanmax: reductions.nanmax,
}
_TAKING_WHERE = (np.sum, np.prod, np.min, np.amin, np.max, np.amax, np.any, np.all, np.mean)
FUNCTIONS.update(
    {np.average: reductions.average, np.trapezoid: reductions.trapezoid, np.diff: elementwise.diff}
)


def refuse_single_numbers(t: Tracer, function: Any, *operands: Any) -> None:
    """Refuse a reduction of one number in the kernel's own body.

    NumPy gives the number back, which would hide a missing annotation or an attempt to reduce the
    batch. Functions that the kernel calls may well be written for numbers and arrays alike.
    """
    is_single = all(isinstance(kinds.known(x), Number) for x in operands)
    if is_single and len(t.frames) == 1 and function not in (np.any, np.all):
        t.refuse(
            f"{constants.name_of(function)} is given one number: a kernel sees one sample."
            f"{ARRAY_HINT} To combine the samples, reduce the kernel's result."
        )


def _reduce(t: Tracer, routine: Any, a: Any, axis: Any, keepdims: Any, **options: Any) -> Any:
    """Call `routine` on the part of `a` that lies along `axis`, at each place of the other axes."""
    rank = len(shape_of(t, a))
    a = t.call(np.asarray if rank else np.atleast_1d, a)
    if _is_folded(t, a):
        with t.placing.unrolling():
            found = _reduce(t, routine, arrays.in_registers(t, a), axis, keepdims, **options)
        return arrays.copy_of(t, found)
    along = range(rank) if axis is None else checked_axes(t, axis, rank)
    kept = [each for each in range(rank) if each not in along]
    shape = new_shape(t, tuple(a.shape[each] for each in kept))
    if kept:
        a = transposed(t, a, (*kept, *along))
        if isinstance(a, Table):
            a = replace(a, shape=(*shape, *a.shape[len(kept) :]))
    keeps_axes = constants.require_constant(t, keepdims, "keepdims=")
    if isinstance(a, Table) and _are_many(t, shape, a.shape[len(kept) :]):
        whole = making.collected(t, shape, lambda at: t.call(routine, _part(t, a, at), **options))
        places = tuple(None if each in along else slice(None) for each in range(rank))
        return indexing.get_item(t, whole, places) if keeps_axes else whole
    parts = [indexing.get_item(t, a, at) if at else a for at in np.ndindex(*shape)]
    results = boxed([t.call(routine, part, **options) for part in parts], shape)
    if keeps_axes:
        results = np.expand_dims(results, tuple(along))
    return arrays.new_array(t, results)


def _is_folded(t: Tracer, a: Any) -> bool:
    """Whether a large array has few enough constants to be gone through when compiling."""
    data = making.constant_data(t, a, only_own=True) if arrays.is_large(t, a) else None
    return data is not None and data.size <= placing.MAX_UNROLLED


def _are_many(t: Tracer, kept: tuple[Any, ...], rest: tuple[Any, ...]) -> bool:
    """Whether the parts of an array in memory are better gone through in a loop."""
    if not lengths.fits_registers(t, kept):
        return True
    is_unrolled = t.placing.limits == placing.UNROLLED or lengths.fits_registers(t, kept + rest)
    return not is_unrolled and math.prod(kept) > _FEW_PARTS


def _part(t: Tracer, a: Table, at: tuple[Any, ...]) -> Any:
    """`a[at]`, for an index that is in range."""
    offset = a.offset
    for count, stride in zip(at, a.strides, strict=False):
        offset = buffers.moved(t, offset, count, stride)
    part = replace(a, offset=offset, shape=a.shape[len(at) :], strides=a.strides[len(at) :])
    return part if part.shape else indexing.get_item(t, part, None)


def _register_reduction(function: Any, routine: Any) -> None:
    allowed = list(inspect.signature(routine).parameters)[1:]

    @implements(function)
    def run(t: Tracer, a: Any, axis: Any = None, *, keepdims: Any = False, **options: Any) -> Any:
        if "where" in options and function in _TAKING_WHERE:
            return t.call(reductions.where_chosen, function, a, axis, keepdims=keepdims, **options)
        if not set(options) <= set(allowed):
            known = ", ".join(f"{name}=" for name in ("axis", "keepdims", *allowed))
            t.refuse(f"In a kernel, {constants.name_of(function)} takes only {known}.")
        refuse_single_numbers(t, function, a)
        return _reduce(t, routine, a, axis, keepdims, **options)


for _function, _routine in _REDUCTIONS.items():
    _register_reduction(_function, _routine)


@implements(np.linalg.norm)
def _norm(t: Tracer, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    refuse_single_numbers(t, np.linalg.norm, x)
    return _reduce(t, reductions.norm, x, axis, keepdims, ord=ord)


def _along(t: Tracer, routine: Any, a: Any, axis: Any, **options: Any) -> Any:
    """Replace each vector along `axis` by `routine`'s result, a vector of the same length."""
    if _is_folded(t, a := arrays.as_array(t, a)):
        with t.placing.unrolling():
            found = _along(t, routine, arrays.in_registers(t, a), axis, **options)
        return arrays.copy_of(t, found)
    if arrays.is_large(t, a):
        return _along_large(t, routine, a, axis, options)
    elements, dtype = arrays.elements_of(t, a)[0], kind_of(t, a).dtype
    if axis is None:
        elements, axis = elements.ravel(), 0
    axis = checked_axes(t, (axis,), elements.ndim)[0]
    moved = np.moveaxis(elements, axis, -1)
    results = np.empty_like(moved)
    for at in np.ndindex(*moved.shape[:-1]):
        vector = t.call(routine, arrays.new_array(t, moved[at], dtype), **options)
        results[at] = arrays.elements_of(t, vector)[0]
    return arrays.new_array(t, np.moveaxis(results, -1, axis))


def _along_large(t: Tracer, routine: Any, a: Table, axis: Any, options: dict[str, Any]) -> Any:
    if axis is None:
        a, axis = arranging.flattened(t, a), 0
    axis, rank = checked_axes(t, (axis,), len(a.shape))[0], len(a.shape)
    if rank == 1:
        return t.call(routine, a, **options)
    order, shape = (*(each for each in range(rank) if each != axis), axis), lengths.shape_of(t, a)
    made = []

    def one_vector(at: tuple[Any, ...]) -> None:
        vector = t.call(routine, _part(t, transposed(t, a, order), at), **options)
        made.append(making.stored(t, shape, vector.dtype))
        arrays.assign(t, _part(t, transposed(t, made[-1], order), at), vector)

    making.for_each_index(t, tuple(shape[each] for each in order[:-1]), one_vector, unrolls=False)
    return making.renewed(t, made[-1])


def _register_running(function: Any, routine: Any) -> None:
    implements(function)(
        lambda t, a, axis=None, dtype=None: _along(t, routine, a, axis, dtype=dtype)
    )


def _register_sorting(function: Any, routine: Any) -> None:
    # The sort is stable, so it is right for every `kind` and `stable`.
    @implements(function)
    def run(t: Tracer, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
        if _is_folded(t, a := arrays.as_array(t, a)) and a.dtype.kind != "c":
            data, axis = constants.require_constant(t, (a, axis), "An axis")
            return constants.adopt(t, constants.evaluate(t, function, data, axis, "stable"), False)
        return _along(t, routine, a, axis)


def _register_accumulate(ufunc: np.ufunc, running: Any) -> None:
    implements(ufunc.accumulate)(lambda t, array, axis=0: _along(t, running, array, axis))


_register_running(np.cumsum, reductions.running_totals)
_register_running(np.cumprod, reductions.running_products)
_register_sorting(np.sort, ordering.sort)
_register_sorting(np.argsort, ordering.argsort)
_register_accumulate(np.add, reductions.running_totals)
_register_accumulate(np.multiply, reductions.running_products)
_register_accumulate(np.maximum, partial(reductions.running, np.maximum))
_register_accumulate(np.minimum, partial(reductions.running, np.minimum))


def _register_reduce(ufunc: np.ufunc, reduction: Any) -> None:
    implements(ufunc.reduce)(lambda t, array, axis=0: t.call(reduction, array, axis))


_register_reduce(np.logical_and, np.all)
_register_reduce(np.logical_or, np.any)
_register_reduce(np.logical_xor, reductions.parity)
