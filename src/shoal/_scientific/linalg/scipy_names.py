"""The functions of `scipy.linalg`, with their own defaults and results.

An `overwrite_` keyword only gives leave, and a driver only names a method, so neither is used.
"""

import warnings
from typing import Any

import numpy as np
import scipy.linalg

from shoal._frontend.library import factors
from shoal._frontend.library.support import require, sloped, stopped
from shoal._scientific.linalg import eigen, least_squares, orthogonal, singular, sizes
from shoal._scientific.linalg.exponential import expm
from shoal._scientific.linalg.matrices import adjoint, below, epsilon, floats, matrix, mirrored
from shoal._scientific.linalg.sizes import is_small, places, product, workspace
from shoal._scientific.solving import require_known

_TRANSPOSITIONS = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    a = _assumed(_finite(a, check_finite), assume_a, lower)
    require(not (transposed and np.iscomplexobj(a)), "a complex matrix cannot be transposed")
    return factors.solve(a.T if transposed else a, _finite(b, check_finite))


def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Any:
    return factors.inv(_assumed(_finite(a, check_finite), assume_a, lower))


def _assumed(a: Any, structure: str | None, lower: bool) -> Any:
    """The matrix that is meant, where a structure says which elements count."""
    a = factors.square(a)
    if structure in (None, "gen", "general", "banded"):
        return a
    if structure in ("sym", "symmetric"):
        return below(a if lower else a.T) + below(a if lower else a.T, -1).T
    if structure in ("pos", "positive definite"):
        cholesky(stopped(a), lower, check_finite=False)  # fails where SciPy's would
        return mirrored(a, lower)
    if structure in ("her", "hermitian"):
        return mirrored(a, lower)
    n = len(a)
    bands = {
        "diagonal": (0, 0),
        "tridiagonal": (1, 1),
        "lower triangular": (n, 0),
        "upper triangular": (0, n),
    }
    require(structure in bands, f"{structure!r} is not a structure that assume_a knows")
    under, over = bands[str(structure)]
    return below(below(a, over).T, under).T


def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return factors.det(_finite(a, check_finite))


def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    return np.linalg.norm(_finite(a, check_finite), ord, axis, keepdims)


def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return factors.cholesky(_finite(a, check_finite), upper=not lower)


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Any, bool]:
    a = factors.square(a)
    unread = below(a.T, -1).T if lower else below(a, -1)
    return cholesky(a, lower, check_finite=check_finite) + unread, lower


def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    c, lower = c_and_lower
    half = solve_triangular(c, b, "N" if lower else "C", lower, check_finite=check_finite)
    return solve_triangular(c, half, "C" if lower else "N", lower, check_finite=False)


def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, Any]:
    lu, swaps, _ = factors.factored(factors.square(_finite(a, check_finite)))
    if np.any(np.diagonal(lu) == 0):
        warnings.warn("The matrix is singular.", scipy.linalg.LinAlgWarning, stacklevel=2)
    return lu, swaps.astype(np.int32)


def lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    require_known(trans == 0, "In a kernel, trans must be 0. Factorise the transposed matrix.")
    lu, swaps = lu_and_piv
    lu = factors.square(lu)
    return factors.substituted(lu, swaps, _side(lu, _finite(b, check_finite)))


def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    require(trans in _TRANSPOSITIONS, "trans must be 0, 1, 2, 'N', 'T' or 'C'")
    a, how = factors.square(_finite(a, check_finite)), _TRANSPOSITIONS[trans]
    b = _side(a, _finite(b, check_finite))
    if how != "N":
        a, lower = a.T if how == "T" else adjoint(a), not lower
    step = 1 if lower else -1
    a = below(a[::step, ::step])
    if unit_diagonal:
        a = np.where(np.eye(len(a), dtype=bool), 1, a)
    if np.any(np.diagonal(a) == 0):
        raise np.linalg.LinAlgError("Singular matrix")
    return _lower_solution(a, b[::step])[::step]


def _lower_solution(a: Any, b: Any) -> Any:
    return sloped(_substituted, lambda x, a, b, da, db: _substituted(a, db - product(da, x)), a, b)


def _substituted(a: Any, b: Any) -> Any:
    is_written_out = is_small(a) and b.size <= 128
    a, x = workspace(a, is_written_out), workspace(b.astype(np.result_type(a, b)), is_written_out)
    for i in places(x, 0, len(a)):
        for k in places(x, 0, i):
            x[i] -= a[i, k] * x[k]
        x[i] /= a[i, i]
    return x


def _side(a: Any, b: Any) -> Any:
    b = floats(b)
    require(b.ndim in (1, 2) and len(b) == len(a), f"shapes {a.shape} and {b.shape} do not fit")
    return b


def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    require_known(
        subset_by_value is None, "subset_by_value has no fixed length. Use subset_by_index."
    )
    require(type in (1, 2, 3), "type must be 1, 2 or 3")
    require(driver in (None, "ev", "evd", "evr", "evx", "gv", "gvd", "gvx"), "no such driver")
    a = mirrored(factors.square(_finite(a, check_finite)), lower)
    first, last = (0, len(a) - 1) if subset_by_index is None else subset_by_index
    require(0 <= first <= last < len(a), "subset_by_index is out of range")
    if b is not None:
        root = factors.cholesky(mirrored(factors.square(_finite(b, check_finite)), lower))
        require(root.shape == a.shape, f"shapes {a.shape} and {root.shape} do not fit")
        if type == 1:
            a = _lower_solution(root, adjoint(_lower_solution(root, a)))
        else:
            a = product(adjoint(root), product(a, root))
    if eigvals_only:
        return eigen.eigvalsh(a)[first : last + 1]
    values, vectors = eigen.eigh(a)
    if b is not None and type == 3:
        vectors = product(root, vectors)
    elif b is not None:
        vectors = _lower_solution(adjoint(root)[::-1, ::-1], vectors[::-1])[::-1]
    return values[first : last + 1], vectors[:, first : last + 1]


def eigvalsh(a: Any, b: Any = None, **options: Any) -> Any:
    return eigh(a, b, eigvals_only=True, **options)


def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Any, Any, Any, Any]:
    require(lapack_driver in (None, "gelsd", "gelss", "gelsy"), "no such lapack_driver")
    a, b = matrix(_finite(a, check_finite)), floats(_finite(b, check_finite))
    cutoff = min(epsilon(a), epsilon(b)) if cond is None else cond
    x, misfit, rank, values = least_squares.lstsq(a, b, cutoff)
    if lapack_driver == "gelsy":
        return x, misfit[:0], int(rank), None
    return x, misfit[0] if b.ndim == 1 and len(misfit) else misfit, int(rank), values


def pinv(
    a: Any,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    a = matrix(_finite(a, check_finite))
    cutoff = max(a.shape) * epsilon(a) if rtol is None else rtol
    require(cutoff >= 0 and (atol is None or atol >= 0), "atol and rtol must not be negative")
    if atol is not None:
        cutoff = cutoff + atol / singular.svdvals(stopped(a))[0]
    inverse = least_squares.pinv(a, cutoff)
    return (inverse, singular.matrix_rank(a, rtol=stopped(cutoff))) if return_rank else inverse


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    require(lapack_driver in ("gesdd", "gesvd"), "no such lapack_driver")
    found = singular.svd(_finite(a, check_finite), full_matrices, compute_uv)
    return tuple(found) if compute_uv else found


def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return singular.svdvals(_finite(a, check_finite))


def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Any, ...]:
    require_known(not pivoting, "In a kernel, qr has no pivoting. Use svd to find a rank.")
    require_known(
        mode in ("full", "economic", "r"), "In a kernel, mode is 'full', 'economic' or 'r'."
    )
    q, r = orthogonal.qr(_finite(a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


def _finite(a: Any, is_checked: bool) -> Any:
    a = np.asarray(a)
    if is_checked and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


_ROUTINES: list[Any] = [
    *(solve, inv, det, norm, cholesky, cho_factor, cho_solve, lu_factor, lu_solve),
    *(solve_triangular, eigh, eigvalsh, lstsq, pinv, svd, svdvals, qr, expm),
]
sizes.register({getattr(scipy.linalg, each.__name__): each for each in _ROUTINES})
