"""Factorisations, with partial pivoting. A small matrix swaps its rows by selects."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.products import subtract_product
from shoal._frontend.library.support import (
    blank,
    inexact,
    is_large,
    order,
    require,
    sloped,
    with_slope_of,
)

# Beyond so many rows, pivoting by selects would make the slope of `det` slow to compile.
_MOST_EXPANDED = 8


class _SignedLog(NamedTuple):
    """The result of `slogdet`, with NumPy's names for its fields."""

    sign: Any
    logabsdet: Any


def solve(a: Any, b: Any) -> Any:
    a, b = square(a), np.array(b)
    require(b.ndim in (1, 2) and len(b) == len(a), f"shapes {a.shape} and {b.shape} do not fit")
    return sloped(lambda a, b: solver(a, _refuse_zero)(b), _solution_tangent, a, inexact(b))


def _solution_tangent(x: Any, a: Any, b: Any, da: Any, db: Any) -> Any:
    return solver(a, lambda _: None)(db - da @ x)


def solver(a: Any, check: Callable[[Any], None]) -> Callable[[Any], Any]:
    """A function that solves for a right side, with one factorisation for all. `check` sees each
    pivot."""
    if not is_large(a):
        # The compiler sees that all the solves factorise the same matrix, and does that once.
        return lambda b: _solve_small(a, b, check)
    lu, swaps, _ = factored(a)
    for k in range(len(lu)):
        check(lu[k, k])
    return lambda b: substituted(lu, swaps, b)


def inv(a: Any) -> Any:
    a = square(a)
    return solve(a, np.eye(len(a), dtype=a.dtype))


def det(a: Any) -> Any:
    a = square(a)
    # Elimination passes over a column of zeros, so its own slope is wrong for a singular matrix.
    if len(a) > _MOST_EXPANDED:
        return sloped(_determinant, lambda _, a, da: np.sum(_adjugate(a).T * da), a)
    return with_slope_of(_determinant(a), _expanded(a)) if order() else _determinant(a)


def _determinant(a: Any) -> Any:
    pivots, is_odd = _pivots(a)
    product = np.prod(pivots)
    return np.where(is_odd & (product != 0), -product, product)


def _expanded(a: Any) -> Any:
    """A small determinant. Complete pivoting leaves what is singular to the last three rows, and
    those are expanded by minors, with no division."""
    if len(a) == 1:
        return a[0, 0]
    if len(a) <= 3:
        minors = [_expanded(np.delete(a[1:], j, axis=1)) for j in tuple(range(len(a)))]
        return sum([(-1) ** j * a[0, j] * minor for j, minor in enumerate(minors)])
    first, others, is_odd = _largest_first(list(a.T), lambda x: np.max(magnitude(x)), False)
    rows = list(np.array([first, *others]).T)
    top, rows, is_odd = _largest_first(rows, lambda row: magnitude(row[0]), is_odd)
    return np.where(is_odd, -top[0], top[0]) * _expanded(np.array(_eliminated(top, rows)))


def _adjugate(a: Any) -> Any:
    """The transposed cofactors. Complete pivoting leaves what is singular to the last two rows."""
    n = len(a)
    both, swaps, scale = blank((n, 2 * n), a.dtype), blank(n, np.int64), a.dtype.type(1)
    both[:, :n], both[:, n:] = a, np.eye(n, dtype=a.dtype)
    u, x = both[:, :n], both[:, n:]
    for k in range(n - 2):
        largest, row, column = magnitude(u[k, k]), k, k
        for i in range(k, n):
            for j in range(k, n):
                if (size := magnitude(u[i, j])) > largest:
                    largest, row, column = size, i, j
        swaps[k] = column
        _swap_rows(both, k, row)
        _swap_rows(u.T, k, column)
        scale *= u[k, k] if (row == k) == (column == k) else -u[k, k]
        for i in range(k + 1, n):
            factor = u[i, k] / _divisor(u[k, k])
            for j in range(k + 1, 2 * n):
                both[i, j] -= factor * both[k, j]
    p, q, r, s = u[-2, -2], u[-2, -1], u[-1, -2], u[-1, -1]
    for j in range(n):
        x[-2, j], x[-1, j] = s * x[-2, j] - q * x[-1, j], p * x[-1, j] - r * x[-2, j]
    for i in range(n - 3, -1, -1):
        x[i] *= p * s - q * r
        subtract_product(x[i], x[i + 1 :].T, u[i, i + 1 :])
        x[i] /= _divisor(u[i, i])
    for k in range(n - 3, -1, -1):
        _swap_rows(x, k, swaps[k])
    return scale * x


def slogdet(a: Any) -> Any:
    pivots, is_odd = _pivots(square(a))
    sign = np.prod(np.sign(pivots))
    return _SignedLog(np.where(is_odd, -sign, sign) + 0, np.sum(np.log(np.abs(pivots))))


def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    a = square(a)
    if upper:
        return np.conj(cholesky(np.conj(a.T)).T)
    lower = np.zeros_like(a)
    for j in range(len(a)) if is_large(a) else tuple(range(len(a))):
        column = lower[j:, j]
        column[:] = a[j:, j]
        if is_large(a):
            subtract_product(column, lower[j:, :j], np.conj(lower[j, :j]))
        else:
            for k in tuple(range(j)):
                column -= lower[j:, k] * np.conj(lower[j, k])
        if not column[0].real > 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        root = np.sqrt(column[0].real)
        column[1:] /= root
        column[0] = root
    return lower


def square(a: Any) -> Any:
    a = np.array(a)
    is_square = a.ndim == 2 and a.shape[0] == a.shape[1] > 0
    require(is_square, f"a square matrix is needed here, but this has shape {a.shape}")
    return inexact(a)


def _refuse_zero(pivot: Any) -> None:
    if pivot == 0:
        raise np.linalg.LinAlgError("Singular matrix")


def _pivots(a: Any) -> tuple[Any, Any]:
    """The diagonal after elimination, and the parity of the swaps."""
    if is_large(a):
        lu, _, is_odd = factored(a)
        return np.diagonal(lu), is_odd
    rows, is_odd = _triangulated(list(a))
    return np.array([row[0] for row in rows]), is_odd


def _solve_small(a: Any, b: Any, check: Callable[[Any], None]) -> Any:
    unknowns: list[Any] = []
    for row in _triangulated([np.append(*pair) for pair in zip(a, b, strict=True)])[0][::-1]:
        check(row[0])
        right = row[1 + len(unknowns) :]
        for coefficient, unknown in zip(row[1:], unknowns, strict=False):
            right = right - coefficient * unknown
        unknowns = [right / row[0], *unknowns]
    return np.array(unknowns).reshape(b.shape)


def _triangulated(rows: list[Any]) -> tuple[list[Any], Any]:
    """Each row from its pivot on, and the parity of the swaps."""
    done, is_odd = [], False
    for _ in tuple(rows):
        top, others, is_odd = _largest_first(rows, lambda row: magnitude(row[0]), is_odd)
        done.append(top)
        rows = _eliminated(top, others)
    return done, is_odd


def _largest_first(rows: list[Any], size: Any, is_odd: Any) -> tuple[Any, list[Any], Any]:
    """The row of the largest `size`, the others, and the parity after these swaps."""
    top, others = rows[0], []
    for row in rows[1:]:
        swaps = size(row) > size(top)
        others.append(np.where(swaps, top, row))
        top = np.where(swaps, row, top)
        is_odd ^= swaps
    return top, others, is_odd


def _eliminated(top: Any, rows: list[Any]) -> list[Any]:
    pivot = _divisor(top[0])
    return [row[1:] - row[0] / pivot * top[1:] for row in rows]


def factored(a: Any) -> tuple[Any, Any, Any]:
    """Both factors in one matrix, the row that each was swapped with, and the swaps' parity.

    In Crout's order each element is a sum that stays in a register, and is stored once.
    """
    n, is_odd = len(a), False
    lu, swaps = blank(a.shape, a.dtype), blank(n, np.int64)
    lu[:] = a
    for k in range(n):
        subtract_product(lu[k:, k], lu[k:, :k], lu[:k, k])
        largest, chosen = magnitude(lu[k, k]), k
        for i in range(k + 1, n):
            if (size := magnitude(lu[i, k])) > largest:
                largest, chosen = size, i
        swaps[k], is_odd = chosen, is_odd ^ (chosen != k)
        _swap_rows(lu, k, chosen)
        subtract_product(lu[k, k + 1 :], lu[:k, k + 1 :].T, lu[k, :k])
        lu[k + 1 :, k] /= _divisor(lu[k, k])
    return lu, swaps, is_odd


def substituted(lu: Any, swaps: Any, b: Any) -> Any:
    n, found = len(lu), blank(b.shape, np.result_type(lu, b))
    found[:] = b
    x = found if b.ndim == 2 else found[:, None]
    for i in range(n):
        _swap_rows(x, i, swaps[i])
        subtract_product(x[i], x[:i].T, lu[i, :i])
    for i in range(n - 1, -1, -1):
        subtract_product(x[i], x[i + 1 :].T, lu[i, i + 1 :])
        x[i] /= lu[i, i]
    return found


def _swap_rows(a: Any, i: Any, other: Any) -> None:
    if other != i:
        for j in range(a.shape[1]):
            a[i, j], a[other, j] = a[other, j], a[i, j]


def _divisor(pivot: Any) -> Any:
    """A pivot to divide by: 1 for a zero, under which there is nothing to eliminate."""
    return np.where(pivot == 0, 1, pivot)


def magnitude(x: Any) -> Any:
    return abs(x.real) + abs(x.imag) if np.iscomplexobj(x) else abs(x)
