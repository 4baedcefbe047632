"""Applies a function over an array: the caller's own, or a ufunc by its methods."""

import functools
from typing import Any

import numpy as np

from shoal._frontend.builtins.numeric import scattering
from shoal._frontend.library import linalg
from shoal._frontend.library.support import each, require
from shoal._frontend.registry import FUNCTIONS, LONG_FORMS
from shoal._scientific.folding import trace_unless_constant
from shoal._scientific.numpy_helpers.tools import (
    axes_of,
    fixed_shape,
    gathered_last,
    means,
    with_axes_kept,
)
from shoal._scientific.solving import require_known

_REDUCTIONS: dict[Any, Any] = {np.add: np.sum, np.multiply: np.prod, np.maximum: np.max}
_REDUCTIONS |= {np.minimum: np.min, np.logical_and: np.all, np.logical_or: np.any}
_FOLDING = """subtract divide fmax fmin hypot logaddexp logaddexp2 gcd lcm bitwise_and bitwise_or
    bitwise_xor logical_and logical_or logical_xor"""


@means(np.vectorize)
def vectorize(pyfunc: Any, otypes: Any = None, doc: Any = None, *, cache: Any = False) -> Any:
    require_known(otypes is None or len(otypes) == 1, "In a kernel, vectorize() has one result.")

    def apply(*args: Any, **kwargs: Any) -> Any:
        def one(*items: Any) -> Any:
            return pyfunc(*items[: len(args)], **dict(zip(kwargs, items[len(args) :], strict=True)))

        return np.asarray(each(one, *args, *kwargs.values()), otypes and otypes[0])

    return apply


@means(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis = axes_of(axis, np.ndim(arr))[0]
    vectors = np.moveaxis(np.asarray(arr), axis, -1)
    outer = fixed_shape(vectors)[:-1]
    found = [np.array(func1d(vectors[at], *args, **kwargs)) for at in np.ndindex(outer)]
    inner = tuple(range(np.ndim(found[0])))
    # As in NumPy, the first result sets the type.
    whole = np.reshape(np.array(found, found[0].dtype), outer + np.shape(found[0]))
    return np.moveaxis(whole, [len(outer) + at for at in inner], [axis + at for at in inner])


def _own_type(ufunc: Any, a: Any) -> Any:
    """An array in the type of a ufunc's results."""
    one = a.dtype.type(1)
    return a.astype(np.result_type(ufunc(one, one)))


def _reduce(ufunc: Any, array: Any, axis: Any = 0, *, keepdims: bool = False, **more: Any) -> Any:
    if ufunc in _REDUCTIONS:
        return _REDUCTIONS[ufunc](array, axis, keepdims=keepdims, **more)
    require_known(not more, f"In a kernel, {ufunc.__name__}.reduce takes only axis= and keepdims=.")
    rows = np.moveaxis(_own_type(ufunc, gathered_last(array, axis)), -1, 0)
    require(len(rows) > 0, "the array to reduce is empty")
    total = np.copy(rows[0])
    for row in rows[1:]:
        total = ufunc(total, row)
    return with_axes_kept(total, np.ndim(array), axis) if keepdims else total


def _accumulate(ufunc: Any, array: Any, axis: int = 0) -> Any:
    totals = _own_type(ufunc, np.asarray(array))
    rows = np.moveaxis(totals, axis, 0)
    for at in range(1, len(rows)):
        rows[at] = ufunc(rows[at - 1], rows[at])
    return totals


def _register(method: Any, routine: Any, ufunc: np.ufunc) -> None:
    bound = functools.partial(routine, ufunc)
    if method in FUNCTIONS:
        LONG_FORMS[method] = bound
    else:
        trace_unless_constant({method: bound})


for _ufunc in (*_REDUCTIONS, *(getattr(np, name) for name in _FOLDING.split())):
    _register(_ufunc.reduce, _reduce, _ufunc)
    if _ufunc not in (np.add, np.multiply):
        _register(_ufunc.accumulate, _accumulate, _ufunc)
for _ufunc in [x for x in FUNCTIONS if isinstance(x, np.ufunc)]:
    if (_ufunc.nin, _ufunc.nout, _ufunc.signature) == (2, 1, None):
        _register(_ufunc.outer, linalg.ufunc_outer, _ufunc)
for _ufunc in (np.multiply, np.maximum, np.minimum):
    scattering.register_at(_ufunc)
