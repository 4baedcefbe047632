"""Products over chosen axes, norms and convolutions."""

import functools
import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import constant, require
from shoal._scientific.numpy_helpers.tools import (
    axes_of,
    fixed_shape,
    gathered_last,
    means,
    with_axes_kept,
)
from shoal._scientific.solving import require_known


@means(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b, axes = np.asarray(a), np.asarray(b), constant(axes, "axes=")
    if isinstance(axes, int):
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    summed = axes_of(axes[0], a.ndim), axes_of(axes[1], b.ndim)
    shapes = fixed_shape(a), fixed_shape(b)
    left, right = [[shapes[side][at] for at in summed[side]] for side in (0, 1)]
    require(left == right, "the summed axes of tensordot differ in length")
    kept = [n for side in (0, 1) for at, n in enumerate(shapes[side]) if at not in summed[side]]
    rows, columns = [
        np.reshape(gathered_last(x, each) if each else x, (-1, math.prod(left)))
        for x, each in ((a, summed[0]), (b, summed[1]))
    ]
    return np.reshape(rows @ columns.T, kept)


def _summed_products(a: Any, b: Any) -> Any:
    require(a.shape[-1] == b.shape[-1], "the vectors of a product must have the same length")
    products = a * b
    return np.sum(products, -1, dtype=products.dtype)


def _conjugate(x: Any) -> Any:
    return np.conj(x) if np.iscomplexobj(x) else np.asarray(x)


@means(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return _summed_products(np.moveaxis(_conjugate(x1), axis, -1), np.moveaxis(x2, axis, -1))


@means(getattr(np, "matvec", None))
def matvec(x1: Any, x2: Any, /) -> Any:
    require(np.ndim(x1) > 1, "matvec needs a matrix")
    if np.ndim(x1) == 2 and np.ndim(x2) == 1:
        return np.matmul(x1, x2)
    return _summed_products(np.asarray(x1), np.asarray(x2)[..., None, :])


@means(getattr(np, "vecmat", None))
def vecmat(x1: Any, x2: Any, /) -> Any:
    return matvec(np.swapaxes(x2, -1, -2), _conjugate(x1))


@means(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    require(len(arrays) > 1, "multi_dot needs at least two arrays")
    if np.ndim(arrays[-1]) == 1:  # from the right, each product is then a vector
        return functools.reduce(lambda right, left: np.dot(left, right), arrays[::-1])
    return functools.reduce(np.dot, arrays)


@means(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Any:
    require(np.ndim(x1) == np.ndim(x2) == 1, "outer takes two vectors")
    return np.outer(x1, x2)


@means(np.linalg.diagonal)
def diagonal(x: Any, /, *, offset: int = 0) -> Any:
    return np.diagonal(x, offset, -2, -1)


@means(np.linalg.trace)
def trace(x: Any, /, *, offset: int = 0) -> Any:
    return np.sum(np.diagonal(x, offset, -2, -1), -1)


@means(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    found = np.linalg.norm(gathered_last(x, axis), ord, -1)
    return with_axes_kept(found, np.ndim(x), axis) if keepdims else found


@means(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)


def _register_polynomial_sum(function: Any, ufunc: Any) -> None:
    @means(function)
    def combined(a1: Any, a2: Any) -> Any:
        a, b = np.atleast_1d(a1), np.atleast_1d(a2)
        length = max(fixed_shape(a)[0], fixed_shape(b)[0])
        return ufunc(*[np.pad(x, (length - len(x), 0)) for x in (a, b)])


_register_polynomial_sum(np.polyadd, np.add)
_register_polynomial_sum(np.polysub, np.subtract)


def _sliding_sums(a: Any, v: Any, mode: str, leans_right: bool) -> Any:
    """The convolution of two vectors. `leans_right` places a middle that lies between two sums."""
    require_known(mode in ("full", "same", "valid"), "mode= must be 'full', 'same' or 'valid'.")
    require(a.ndim == v.ndim == 1, "a convolution takes two vectors")
    long, short = (a, v) if fixed_shape(a) >= fixed_shape(v) else (v, a)
    (n,), (m,) = fixed_shape(long), fixed_shape(short)
    require(m > 0, "the vectors of a convolution cannot be empty")
    sums = np.zeros(n + m - 1, np.result_type(a, v))
    for at in range(m):
        sums[at : at + n] += short[at] * long
    if mode == "same":
        start = m // 2 if leans_right else (m - 1) // 2
        return np.copy(sums[start : start + n])
    return sums if mode == "full" else np.copy(sums[m - 1 : n])


@means(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _sliding_sums(np.atleast_1d(a), np.atleast_1d(v), mode, False)


@means(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    return _sliding_sums(np.asarray(a), _conjugate(v)[::-1], mode, fixed_shape(v) > fixed_shape(a))
