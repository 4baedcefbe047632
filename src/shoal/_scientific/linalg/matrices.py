"""What the decompositions share: triangles, scales, rotations and signs."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import inexact, stopped
from shoal._scientific.linalg.sizes import places
from shoal._scientific.solving import require_known


def floats(a: Any) -> Any:
    """An array of floats of 32 bits or more."""
    a = inexact(np.array(a))
    return a.astype(np.float32) if a.dtype.itemsize == 2 else a


def matrix(a: Any) -> Any:
    a = np.array(a)
    require_known(a.ndim == 2 and a.size > 0, f"One matrix is needed here, not shape {a.shape}.")
    return floats(a)


def conjugate(x: Any) -> Any:
    return np.conj(x) if np.iscomplexobj(x) else x


def adjoint(a: Any) -> Any:
    return conjugate(a.T)


def squared(x: Any) -> Any:
    """The square of the absolute value."""
    return x.real * x.real + x.imag * x.imag if np.iscomplexobj(x) else x * x


def epsilon(a: Any) -> float:
    return float(np.finfo(a.dtype).eps)


def below(a: Any, offset: int = 0) -> Any:
    """`np.tril`, which needs no table of places."""
    rows, columns = a.shape
    return np.where(np.arange(rows)[:, None] + offset >= np.arange(columns), a, 0)


def mirrored(a: Any, lower: bool) -> Any:
    """The Hermitian matrix that one triangle stands for."""
    a = a if lower else adjoint(a)
    return below(a, -1) + adjoint(below(a, -1)) + np.where(np.eye(len(a), dtype=bool), a.real, 0)


def scale_of(a: Any) -> Any:
    """A power of two near the largest element, by which squares stay in range.

    It is NaN unless all elements are finite.
    """
    largest = stopped(np.max(np.abs(a)))
    limit = int(np.finfo(a.dtype).maxexp) - 2
    exponent = min(max(np.frexp(largest)[1], -limit), limit)
    return np.ldexp(largest.dtype.type(1), exponent) if largest < math.inf else largest * math.nan


def rotation(first: Any, second: Any, between: Any) -> tuple[Any, Any]:
    """The cosine and the tangent of the least turn that makes a Hermitian 2 by 2 diagonal."""
    half = (second - first) / 2
    divisor = half + np.copysign(np.sqrt(half * half + squared(between)), half)
    tangent = between / np.where(between == 0, 1, divisor)
    return 1 / np.sqrt(1 + squared(tangent)), tangent


def rotated(x: Any, y: Any, cosine: Any, sine: Any) -> tuple[Any, Any]:
    return cosine * x - conjugate(sine) * y, sine * x + cosine * y


def rotate_columns(a: Any, p: Any, q: Any, cosine: Any, sine: Any) -> None:
    for i in places(a, 0, len(a)):
        a[i, p], a[i, q] = rotated(a[i, p], a[i, q], cosine, sine)


def sort_columns(keys: Any, *matrices: Any) -> None:
    """Sort a vector in place, and each matrix's columns with it. Equal keys keep their order."""
    for done in places(keys, 0, len(keys) - 1):
        for p in places(keys, 0, len(keys) - 1 - done):
            if keys[p + 1] < keys[p]:
                keys[p], keys[p + 1] = keys[p + 1], keys[p]
                for a in matrices:
                    for i in places(a, 0, len(a)):
                        a[i, p], a[i, p + 1] = a[i, p + 1], a[i, p]


def phases(vectors: Any) -> Any:
    """For each column, the factor that makes its largest element real and positive."""
    largest = np.array(vectors[0])
    for i in places(vectors, 1, len(vectors)):
        largest = np.where(squared(vectors[i]) > squared(largest), vectors[i], largest)
    return conjugate(unit(largest))


def unit(x: Any) -> Any:
    """The sign, which is 1 for a zero."""
    if np.iscomplexobj(x):
        x = np.where(x == 0, 1, x)
        return x / np.abs(x)
    return np.where(x < 0, x.dtype.type(-1), x.dtype.type(1))


def turning(values: Any, change: Any) -> Any:
    """How eigenvectors move into one another, given their matrix's change in their own basis.

    It is NaN between values that only rounding tells apart.
    """
    is_diagonal, gaps = np.eye(len(values), dtype=bool), values - values[:, None]
    noise = 2 * len(values) * epsilon(values) * np.max(np.abs(values))
    gaps = np.where(is_diagonal, 1, np.where(np.abs(gaps) > noise, gaps, math.nan))
    return np.where(is_diagonal, 0, change) / gaps
