"""Eigenvalues and eigenvectors of Hermitian matrices, by Jacobi's cyclic rotations.

All samples turn the same rows at the same time, which suits lanes better than QR's deflation.
"""

from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.factors import square
from shoal._frontend.library.support import order, require, sloped
from shoal._scientific.linalg.matrices import (
    adjoint,
    conjugate,
    epsilon,
    floats,
    mirrored,
    phases,
    rotate_columns,
    rotated,
    rotation,
    scale_of,
    sort_columns,
    squared,
    turning,
)
from shoal._scientific.linalg.sizes import is_small, places, product, workspace

MOST_SWEEPS = 60  # far more than convergence takes


class _Eigen(NamedTuple):
    """The result of `eigh`, with NumPy's names for its fields."""

    eigenvalues: Any
    eigenvectors: Any


def eigh(a: Any, UPLO: str = "L") -> _Eigen:
    a = _hermitian(a, UPLO)
    values, vectors = sloped(_decomposed, _tangents, a)
    # Alone, the values have finite slopes even where the vectors have none.
    return _Eigen(_values(a) if order() else values, vectors * phases(vectors))


def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return _values(_hermitian(a, UPLO))


def _hermitian(a: Any, triangle: str) -> Any:
    require(triangle in ("L", "U", "l", "u"), "UPLO must be 'L' or 'U'")
    return mirrored(floats(square(a)), triangle in ("L", "l"))


def _values(a: Any) -> Any:
    return sloped(lambda a: _jacobi(a)[0], _values_tangent, a)


def _values_tangent(values: Any, a: Any, da: Any) -> Any:
    vectors = sloped(_decomposed, _tangents, a)[1]
    return np.sum(conjugate(vectors) * product(da, vectors), axis=0).real


def _tangents(found: Any, a: Any, da: Any) -> tuple[Any, Any]:
    values, vectors = found
    change = product(adjoint(vectors), product(da, vectors))
    return np.diagonal(change).real, product(vectors, turning(values, change))


def _decomposed(a: Any) -> tuple[Any, ...]:
    return _jacobi(a, workspace(np.eye(len(a), dtype=a.dtype), is_small(a)))


def _jacobi(a: Any, *bases: Any) -> tuple[Any, ...]:
    """The eigenvalues in ascending order, and each basis turned as the matrix was."""
    n, scale = len(a), scale_of(a)
    lower = workspace(a * (1 / scale), is_small(a))
    values = workspace(np.diagonal(lower).real, is_small(a))
    tolerance, least = epsilon(a) ** 2, float(np.finfo(a.dtype).tiny)

    def matters(p: Any, q: Any) -> Any:
        return squared(lower[q, p]) > tolerance * abs(values[p] * values[q]) + least

    def is_unfinished() -> Any:
        found = False
        for q in places(lower, 1, n):
            for p in places(lower, 0, q):
                found |= matters(p, q)
        return found

    def eliminate(p: Any, q: Any) -> None:
        between = np.where(matters(p, q), conjugate(lower[q, p]), 0)
        cosine, tangent = rotation(values[p], values[q], between)
        shift, sine = (conjugate(tangent) * between).real, cosine * tangent
        values[p], values[q], lower[q, p] = values[p] - shift, values[q] + shift, 0
        for i in places(lower, 0, p):
            lower[p, i], lower[q, i] = rotated(lower[p, i], lower[q, i], cosine, conjugate(sine))
        for i in places(lower, p + 1, q):
            x, y = rotated(lower[i, p], conjugate(lower[q, i]), cosine, sine)
            lower[i, p], lower[q, i] = x, conjugate(y)
        for i in places(lower, q + 1, n):
            lower[i, p], lower[i, q] = rotated(lower[i, p], lower[i, q], cosine, sine)
        for basis in bases:
            rotate_columns(basis, p, q, cosine, sine)

    if n == 2:
        eliminate(0, 1)
    sweeps = 0
    while n > 2 and sweeps < MOST_SWEEPS and is_unfinished():
        for p in places(lower, 0, n - 1):
            for q in places(lower, p + 1, n):
                eliminate(p, q)
        sweeps += 1
    sort_columns(values, *bases)
    return values * scale, *[np.where(scale == scale, basis, scale) for basis in bases]
