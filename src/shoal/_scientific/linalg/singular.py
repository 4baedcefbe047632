"""Singular values and vectors, by Hestenes' rotations of columns until all are orthogonal."""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.factors import solver, square
from shoal._frontend.library.support import require, sloped, stopped
from shoal._scientific.linalg.eigen import MOST_SWEEPS
from shoal._scientific.linalg.matrices import (
    adjoint,
    conjugate,
    epsilon,
    matrix,
    mirrored,
    phases,
    rotate_columns,
    rotation,
    scale_of,
    sort_columns,
    squared,
    turning,
    unit,
)
from shoal._scientific.linalg.orthogonal import qr
from shoal._scientific.linalg.sizes import is_small, places, product, workspace


class _Singular(NamedTuple):
    """The result of `svd`, with NumPy's names for its fields."""

    U: Any
    S: Any
    Vh: Any


def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = operand(a, hermitian)
    if not compute_uv:
        return svdvals(a)
    if a.shape[0] < a.shape[1]:
        u, values, vh = svd(adjoint(a), full_matrices)
        return _Singular(adjoint(vh), values, adjoint(u))
    _, columns, right = sloped(_decomposed, _tangents, a)
    factors = phases(right)
    # Reflections also find unit vectors where a singular value is zero, and beyond the last.
    q, r = qr(columns * factors, "complete" if full_matrices else "reduced")
    q[:, : a.shape[1]] *= unit(np.diagonal(r))
    return _Singular(q, svdvals(a), adjoint(right * factors))


def svdvals(x: Any, /) -> Any:
    return sloped(lambda a: _hestenes(a)[0], _values_tangent, _tall(matrix(x)))


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    require(tol is None or rtol is None, "only one of tol and rtol may be given")
    if np.ndim(A) < 2:
        return np.int64(np.any(np.asarray(A) != 0))
    a = stopped(operand(A, hermitian))
    values = svdvals(a)
    if tol is None:
        tol = values[0] * (max(a.shape) * epsilon(a) if rtol is None else rtol)
    return np.count_nonzero(values > tol)


def cond(x: Any, p: Any = None) -> Any:
    if p is None or p in (2, -2):
        values = svdvals(x)
        ratio = values[-1] / values[0] if p == -2 else values[0] / values[-1]
    else:
        a = square(x)
        inverse = solver(a, lambda pivot: None)(np.eye(len(a), dtype=a.dtype))
        ratio = np.linalg.norm(a, p) * np.linalg.norm(inverse, p)
    return np.where(np.isnan(ratio) & ~np.any(np.isnan(x)), math.inf, ratio)


def operand(a: Any, hermitian: bool) -> Any:
    return mirrored(matrix(square(a)), lower=True) if hermitian else matrix(a)


def thin_factors(a: Any) -> tuple[Any, Any, Any]:
    """A reduced `svd` with no slopes, in which a singular value of zero has a vector of zeros."""
    values, columns, right = _decomposed(_tall(a))
    left = _normalized(columns, values)
    if a.shape[0] < a.shape[1]:
        left, right = right, left
    return left, values, adjoint(right)


def _tall(a: Any) -> Any:
    return adjoint(a) if a.shape[0] < a.shape[1] else a


def _normalized(columns: Any, values: Any) -> Any:
    return columns / np.where(values == 0, 1, values)


def _values_tangent(_: Any, a: Any, da: Any) -> Any:
    values, columns, right = sloped(_decomposed, _tangents, a)
    return _stretch(values, columns, product(da, right))


def _stretch(values: Any, columns: Any, moved: Any) -> Any:
    return np.sum(conjugate(_normalized(columns, values)) * moved, axis=0).real


def _tangents(found: Any, a: Any, da: Any) -> tuple[Any, Any, Any]:
    values, columns, right = found
    moved, size = product(da, right), stopped(values[0])
    half = product(adjoint(columns / size), moved / size)
    shares = values / size
    turn = turning(shares, _normalized(half + adjoint(half), shares + shares[:, None]))
    return _stretch(values, columns, moved), moved + product(columns, turn), product(right, turn)


def _decomposed(a: Any) -> tuple[Any, ...]:
    return _hestenes(a, workspace(np.eye(a.shape[1], dtype=a.dtype), is_small(a)))


def _hestenes(a: Any, *bases: Any) -> tuple[Any, ...]:
    """A tall matrix's singular values from the largest, its turned columns, and the bases."""
    (m, n), scale = a.shape, scale_of(a)
    if scale != scale:
        raise np.linalg.LinAlgError("SVD did not converge")
    columns = workspace(a * (1 / scale), is_small(a))
    tolerance, least = m * epsilon(a) ** 2, float(np.finfo(a.dtype).tiny)

    def orthogonalize(p: Any, q: Any) -> Any:
        first = second = scale.dtype.type(0)
        between = a.dtype.type(0)
        for i in places(columns, 0, m):
            x, y = columns[i, p], columns[i, q]
            first, second = first + squared(x), second + squared(y)
            between += conjugate(x) * y
        matters = squared(between) > tolerance * first * second + least
        cosine, tangent = rotation(first, second, np.where(matters, between, 0))
        for turned in (columns, *bases):
            rotate_columns(turned, p, q, cosine, cosine * tangent)
        return matters

    sweeps, has_turned = 0, n > 1
    while has_turned and sweeps < MOST_SWEEPS:
        sweeps, has_turned = sweeps + 1, False
        for p in places(columns, 0, n - 1):
            for q in places(columns, p + 1, n):
                has_turned |= orthogonalize(p, q)
    keys = workspace(-np.sqrt(np.sum(squared(columns), axis=0)), is_small(a))
    sort_columns(keys, columns, *bases)
    return keys * -scale, columns * scale, *bases
