"""Products, powers and polynomials."""

from typing import Any

import numpy as np

from shoal._frontend.library.factors import inv, square
from shoal._frontend.library.support import constant, inexact, is_large, is_python_int, require


def dot(a: Any, b: Any) -> Any:
    if np.ndim(a) and np.ndim(b):
        return np.matmul(a, b)
    return np.multiply(_beside(b, a), _beside(a, b))


def inner(a: Any, b: Any, /) -> Any:
    return dot(a, np.transpose(b))


def vdot(a: Any, b: Any, /) -> Any:
    return np.matmul(np.ravel(np.conj(a) if np.iscomplexobj(a) else a), np.ravel(b))


def outer(a: Any, b: Any) -> Any:
    return np.ravel(np.array(a))[:, None] * np.ravel(np.array(b))


def ufunc_outer(ufunc: Any, a: Any, b: Any, /) -> Any:
    a, b = np.array(a), np.array(b)
    return ufunc(np.reshape(a, a.shape + (1,) * b.ndim) if a.ndim else a, b)


def kron(a: Any, b: Any) -> Any:
    a, b = np.array(a), np.array(b)
    rank = max(a.ndim, b.ndim)
    left, right = [(1,) * (rank - x.ndim) + x.shape for x in (a, b)]
    a = a.reshape([size for extent in left for size in (extent, 1)])
    b = b.reshape([size for extent in right for size in (1, extent)])
    return (a * b).reshape([m * n for m, n in zip(left, right, strict=True)])


def fill_diagonal(a: Any, val: Any) -> None:
    require(np.ndim(a) == 2, "fill_diagonal takes a matrix")
    values = np.ravel(np.array(val)) if np.ndim(val) else None
    for at in range(min(a.shape)) if is_large(a) else tuple(range(min(a.shape))):
        a[at, at] = val if values is None else values[at % len(values)]


def cross(a: Any, b: Any) -> Any:
    a, b = np.array(a), np.array(b)
    if a.shape[-1:] == b.shape[-1:] == (2,):
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    require(a.shape[-1:] == b.shape[-1:] == (3,), "cross takes two vectors of 3, or two of 2")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.stack(parts, axis=-1)


def trace(a: Any, offset: int = 0) -> Any:
    return np.sum(np.diagonal(np.array(a), offset), axis=-1)


def polyval(p: Any, x: Any) -> Any:
    p = p.coeffs if isinstance(p, np.poly1d) else p
    x = np.array(x) if np.ndim(x) else x
    if is_python_int(x) and np.result_type(p) != np.uint64:
        x = _beside(p, x)
    value = np.zeros_like(x) if np.ndim(x) else 0
    for coefficient in _beside(x, p):
        value = value * x + coefficient
    return value


def ascending_polyval(x: Any, c: Any, tensor: bool = True) -> Any:
    c = inexact(np.atleast_1d(np.array(c)))
    if c.ndim == 1:
        return polyval(c[::-1], x)
    x = np.array(x) if np.ndim(x) else x
    c = c.reshape(c.shape + (1,) * np.ndim(x)) if tensor else c
    value = c[-1] + 0 * x
    for coefficients in c[-2::-1]:
        value = value * x + coefficients
    return value


def matrix_power(a: Any, n: int) -> Any:
    square(a)
    n = constant(n, "The power of a matrix")
    base = inv(a) if n < 0 else np.array(a)
    power = np.eye(len(base), dtype=base.dtype)
    for at, bit in enumerate(f"{abs(n):b}"):
        if at:
            power = power @ power
        if bit == "1":
            power = power @ base if at else base
    return power


def _beside(other: Any, x: Any) -> Any:
    """`x` as an operand beside `other`.

    Unlike a ufunc, these functions make int64 of Python's integers. float32 stays float32.
    """
    return np.asarray(x) if np.result_type(other).kind in "biu" else x
