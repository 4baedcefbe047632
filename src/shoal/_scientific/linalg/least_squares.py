"""Linear least squares and pseudo-inverses, by singular values.

Their slopes are Golub and Pereyra's for a constant rank, which need no distinct singular values.
"""

from typing import Any

import numpy as np

from shoal._frontend.library.support import order, require, sloped, stopped
from shoal._scientific.folding import is_known
from shoal._scientific.linalg.matrices import adjoint, epsilon, floats, matrix, squared
from shoal._scientific.linalg.singular import operand, svdvals, thin_factors
from shoal._scientific.linalg.sizes import product

_UNSET = "unset"


def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, Any, Any, Any]:
    a, b = matrix(a), floats(b)
    require(b.ndim in (1, 2) and len(b) == len(a), f"shapes {a.shape} and {b.shape} do not fit")
    (m, n), sides = a.shape, b if b.ndim == 2 else b[:, None]
    precision = min(epsilon(a), epsilon(b))
    cutoff = max(m, n) * precision if rcond is None else precision / 2 if rcond < 0 else rcond
    if a.dtype != np.result_type(a, b) and not np.iscomplexobj(b):
        a = a.astype(np.result_type(a, b))
    if is_known(a):  # NumPy factorises it once for all samples
        factors = np.linalg.svd(a, full_matrices=False)
        x, values = _solution(factors, sides, cutoff), factors[1]
    else:
        x, values = sloped(_solved, _solution_tangent, a, sides, cutoff)
        values = svdvals(a) if order() else values
    misfit = np.sum(squared(sides - product(a, x)), axis=0)
    rank = np.int32(np.count_nonzero(_counts(stopped(values), stopped(cutoff))))
    return x if b.ndim == 2 else x[:, 0], misfit if m > n else misfit[:0], rank, values


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Any:
    a, has_rtol = operand(a, hermitian), not isinstance(rtol, str)
    require(rcond is None or not has_rtol, "only one of rcond and rtol may be given")
    if rcond is None:
        rcond = 1e-15 if not has_rtol else max(a.shape) * epsilon(a) if rtol is None else rtol
    return sloped(_inverse, _inverse_tangent, a, rcond)


def _counts(values: Any, cutoff: Any) -> Any:
    return values > cutoff * values[0]


def _reciprocals(values: Any, cutoff: Any) -> Any:
    return np.where(_counts(values, cutoff), 1 / values, 0)


def _solution(factors: Any, b: Any, cutoff: Any) -> Any:
    u, values, vh = factors
    return product(adjoint(vh), product(adjoint(u), b) * _reciprocals(values, cutoff)[:, None])


def _solved(a: Any, b: Any, cutoff: Any) -> tuple[Any, Any]:
    factors = thin_factors(a)
    return _solution(factors, b, cutoff), factors[1]


def _solution_tangent(found: Any, a: Any, b: Any, cutoff: Any, da: Any, db: Any, _: Any) -> Any:
    x, inverse = found[0], pinv(a, cutoff)
    pull = product(adjoint(da), b - product(a, x))
    drift = product(adjoint(da), product(adjoint(inverse), x))
    side = db - product(da, x) + product(adjoint(inverse), pull) - product(a, drift)
    return product(inverse, side) + drift, np.zeros_like(found[1])


def _inverse(a: Any, cutoff: Any) -> Any:
    u, values, vh = thin_factors(a)
    return product(adjoint(vh) * _reciprocals(values, cutoff), adjoint(u))


def _inverse_tangent(inverse: Any, a: Any, cutoff: Any, da: Any, _: Any) -> Any:
    back = adjoint(inverse)
    pull = adjoint(da) - product(product(adjoint(da), a), inverse)
    drift = product(product(adjoint(da), back), inverse)
    moved = product(product(inverse, back), pull) - product(product(inverse, da), inverse)
    return moved + drift - product(product(inverse, a), drift)
