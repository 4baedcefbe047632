"""The rarer arguments of the front end's own functions, and the small tests of a number."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from shoal._frontend import aliasing, arrays
from shoal._frontend.library.support import constant, inexact, require
from shoal._frontend.registry import FUNCTIONS, LONG_FORMS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import describe
from shoal._scientific.folding import is_known
from shoal._scientific.numpy_helpers.tools import (
    axes_of,
    fixed_shape,
    means,
    with_axes_kept,
    with_rank,
)
from shoal._scientific.solving import require_known


def written(out: Any, value: Any) -> Any:
    """Give a result through `out=`, unless that is None."""
    raise NotImplementedError


@implements(written)
def _written(t: Tracer, out: Any, value: Any) -> Any:
    if aliasing.has_no_axes(t, out) and not t.call(np.ndim, value):
        return aliasing.changed(t, out, arrays.storable(t, value, out.kind.dtype))
    if out is not None and not isinstance(out, arrays.ARRAYS):
        t.refuse(f"out= must be an array, but this is {describe(out)}.")
    if out is not None:
        arrays.assign(t, out, value)
    return value if out is None else out


def _ufunc(
    ufunc: Any, *operands: Any, out: Any = None, where: Any = True, dtype: Any = None
) -> Any:
    if len(operands) == ufunc.nin + 1 and out is None:
        operands, out = operands[:-1], operands[-1]
    require_known(
        len(operands) == ufunc.nin, f"{ufunc.__name__}() is given the wrong number of operands."
    )
    if dtype is not None:
        operands = tuple([_operand(x, np.dtype(dtype)) for x in operands])
    if is_known(where) and np.ndim(where) == 0 and where:
        found = ufunc(*operands)
    else:
        require_known(out is not None, "where= needs out=, for the elements that it leaves out.")
        # An element that is left out must not fail its sample.
        found = ufunc(*[np.where(where, x, True) for x in operands])
        found = np.where(where, found, out)
    fits = dtype is None or np.result_type(found) == dtype
    require_known(fits, f"In a kernel, {ufunc.__name__}() cannot compute in this dtype=.")
    return written(out, found)


def _operand(x: Any, dtype: Any) -> Any:
    is_allowed = np.can_cast(np.result_type(x, dtype), dtype, "same_kind")
    require_known(is_allowed, "dtype= would change the kind of number. Convert it with astype().")
    return np.asarray(x, dtype)


def where(condition: Any, /) -> Any:
    return np.nonzero(condition)


def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: str = "K", ndmin: int = 0
) -> Any:
    require_known(order in ("K", "C"), "A kernel's new arrays are in C order.")
    found = np.array(object, dtype, copy=copy)
    return with_rank(found, constant(ndmin, "ndmin="))


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if dtype is not None and np.dtype(dtype) == np.float64:
        start, stop = np.float64(start), np.float64(stop)
    points = np.moveaxis(np.asarray(np.linspace(start, stop, num, endpoint)), 0, axis)
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    gaps = num - 1 if endpoint else num
    return (
        (points, np.subtract(stop, start) / (gaps if gaps > 0 else np.nan)) if retstep else points
    )


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if constant(n, "The order of diff") == 0:
        return np.array(a)
    end = list(np.shape(a))
    end[axes_of(axis, len(end))[0]] = 1
    parts = [x for x in (prepend, a, append) if x is not None]
    parts = [x if np.ndim(x) else np.full(end, x) for x in parts]
    return np.diff(np.concatenate(parts, axis), n, axis)


def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **bounds: Any) -> Any:
    return written(out, np.clip(a, a_min, a_max, **bounds))


def dot(a: Any, b: Any, out: Any = None) -> Any:
    return written(out, np.dot(a, b))


def matmul(a: Any, b: Any, /, out: Any = None) -> Any:
    return written(out, np.matmul(a, b))


def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return written(out, np.cumsum(a, axis, dtype))


def cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    found = np.cross(np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1))
    return np.moveaxis(found, -1, axis) if fixed_shape(a)[axis] == 3 else found


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    mean = np.average(a, axis, weights)
    if weights is None:
        whole = np.size(a) / np.size(mean)
    else:
        whole = np.sum(weights, axis if np.ndim(weights) > 1 else None)
    found = [mean, np.full_like(mean, whole)]
    found = [with_axes_kept(x, np.ndim(a), axis) if keepdims else x for x in found]
    return tuple(found) if returned else found[0]


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if period is None:
        return np.interp(x, xp, fp, left, right)
    require(period != 0, "the period cannot be zero")
    period, fp = abs(period), np.asarray(fp)
    xp = np.mod(inexact(np.asarray(xp)), period)
    require(xp.shape == fp.shape, "xp and fp must have the same length")
    order = np.argsort(xp)
    xp, fp = xp[order], fp[order]
    around = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
    return np.interp(np.mod(x, period), around, np.concatenate([fp[-1:], fp, fp[:1]]))


for _routine in (
    where,
    array,
    linspace,
    diff,
    clip,
    dot,
    matmul,
    cumsum,
    cross,
    trace,
    average,
    interp,
):
    LONG_FORMS[getattr(np, _routine.__name__)] = _routine
for _each in [x for x in FUNCTIONS if isinstance(x, np.ufunc) and x.nout == 1 and not x.signature]:
    LONG_FORMS[_each] = functools.partial(_ufunc, _each)


means(np.isreal)(lambda x: np.imag(x) == 0)
means(np.iscomplex)(lambda x: np.imag(x) != 0)
means(np.fix)(lambda x: np.trunc(x))
means(np.finfo)(lambda dtype: np.finfo(np.result_type(dtype)))
means(np.iinfo)(lambda int_type: np.iinfo(np.result_type(int_type)))


@means(np.iterable)
def iterable(y: Any) -> Any:
    return not np.isscalar(y) and (isinstance(y, Iterable) or hasattr(y, "__getitem__"))


@means(np.real_if_close)
def real_if_close(a: Any, tol: Any = 100) -> Any:
    message = "The type of real_if_close() would depend on the sample. Take .real."
    require_known(np.isrealobj(a), message)
    return np.asarray(a)


@means(np.emath.sqrt)
def sqrt(x: Any) -> Any:
    message = "The type of emath.sqrt() would depend on the sample. Write np.sqrt(x + 0j)."
    require_known(np.iscomplexobj(x), message)
    return np.sqrt(x)
