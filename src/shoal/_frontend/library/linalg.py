"""Products and factorisations of small matrices. Rows are swapped by selects, not by branches."""

from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import constant, inexact, require


class _SignedLog(NamedTuple):
    sign: Any
    logabsdet: Any


def long_dot(a: Any, b: Any) -> Any:
    """The product of two vectors in memory, as a loop."""
    require(len(a) == len(b), "the vectors of a product must have the same length")
    total = np.multiply(a.dtype.type(0), b.dtype.type(0))
    for at in range(len(a)):
        total = np.add(total, np.multiply(a[at], b[at]))
    return total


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
    values = np.ravel(np.array(val))
    for at in tuple(range(min(a.shape))):
        a[at, at] = values[at % len(values)]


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
    x = np.array(x) if np.ndim(x) else x
    value = np.zeros_like(x) if np.ndim(x) else 0
    for coefficient in _beside(x, p):
        value = value * x + coefficient
    return value


def ascending_polyval(x: Any, c: Any) -> Any:
    require(np.ndim(c) == 1, "the coefficients must be a vector")
    return polyval(inexact(np.array(c))[::-1], x)


def matrix_power(a: Any, n: int) -> Any:
    _square(a)
    n = constant(n, "The power of a matrix")
    base = inv(a) if n < 0 else np.array(a)
    power = np.eye(len(base), dtype=base.dtype)
    for at, bit in enumerate(f"{abs(n):b}"):
        if at:
            power = power @ power
        if bit == "1":
            power = power @ base if at else base
    return power


def solve(a: Any, b: Any) -> Any:
    a, b = _square(a), np.array(b)
    require(b.ndim in (1, 2) and len(b) == len(a), f"shapes {a.shape} and {b.shape} do not fit")
    unknowns: list[Any] = []
    for row in _triangulated(np.column_stack((a, inexact(b))))[0][::-1]:
        if row[0] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        right = row[1 + len(unknowns) :]
        for coefficient, unknown in zip(row[1:], unknowns, strict=False):
            right = right - coefficient * unknown
        unknowns = [right / row[0], *unknowns]
    return np.array(unknowns).reshape(b.shape)


def inv(a: Any) -> Any:
    a = _square(a)
    return solve(a, np.eye(len(a), dtype=a.dtype))


def det(a: Any) -> Any:
    rows, is_odd = _triangulated(_square(a))
    product = np.prod([row[0] for row in rows])
    return np.where(is_odd & (product != 0), -product, product)


def slogdet(a: Any) -> Any:
    rows, is_odd = _triangulated(_square(a))
    pivots = np.array([row[0] for row in rows])
    sign = np.prod(np.sign(pivots))
    return _SignedLog(np.where(is_odd, -sign, sign) + 0, np.sum(np.log(np.abs(pivots))))


def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    a = _square(a)
    if upper:
        return np.conj(cholesky(np.conj(a.T)).T)
    lower = np.zeros_like(a)
    for j in tuple(range(len(a))):
        column = a[j:, j]
        for k in tuple(range(j)):
            column = column - lower[j:, k] * np.conj(lower[j, k])
        if not column[0].real > 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        root = np.sqrt(column[0].real)
        lower[j, j], lower[j + 1 :, j] = root, column[1:] / root
    return lower


def _triangulated(matrix: Any) -> tuple[list[Any], Any]:
    """Eliminate with partial pivoting. Gives each row from its pivot on, and the swaps' parity."""
    done, rows, is_odd = [], list(matrix), False
    for _ in matrix:
        top, others = rows[0], []
        for row in rows[1:]:
            swaps = _size(row[0]) > _size(top[0])
            others.append(np.where(swaps, top, row))
            top = np.where(swaps, row, top)
            is_odd ^= swaps
        done.append(top)
        # Under a zero pivot there are only zeros, and nothing to eliminate.
        pivot = np.where(top[0] == 0, 1, top[0])
        rows = [row[1:] - row[0] / pivot * top[1:] for row in others]
    return done, is_odd


def _beside(other: Any, x: Any) -> Any:
    """Unlike a ufunc, these functions make int64 of Python's integers. float32 stays float32."""
    return np.asarray(x) if np.result_type(other).kind in "biu" else x


def _size(x: Any) -> Any:
    return abs(x.real) + abs(x.imag) if np.iscomplexobj(x) else abs(x)


def _square(a: Any) -> Any:
    a = np.array(a)
    is_square = a.ndim == 2 and a.shape[0] == a.shape[1] > 0
    require(is_square, f"a square matrix is needed here, but this has shape {a.shape}")
    return inexact(a)
