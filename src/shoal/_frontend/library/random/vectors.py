"""Laws of which one draw is a vector."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.library.random import discrete
from shoal._frontend.library.random.intrinsics import double, each, shape_of
from shoal._frontend.library.random.stream import Stream
from shoal._frontend.library.random.transformed import gamma_parts
from shoal._frontend.library.support import inexact, is_large, repeat, require, stopped

# A pivot is the first that is at least this share of the best, so rounding seldom decides.
_GOOD_PIVOT = 0.1357
_INDEFINITE = "covariance is not symmetric positive-semidefinite."


def _stacked(size: Any, length: int, dtype: Any, fill: Callable[[Any], None]) -> Any:
    """`fill` draws one vector into an array of zeros."""
    shape = shape_of(size)
    draws = np.zeros((math.prod(shape), length), dtype)
    repeat(len(draws), lambda at: fill(draws[at]))
    return draws.reshape((*shape, length))


def _vector(given: Any, name: str) -> Any:
    vector = np.asarray(given)
    require(vector.ndim == 1, f"{name} must have one axis")
    require(len(vector) > 0, f"{name} is empty")
    return vector


def _working_float() -> Any:
    return np.zeros(1).dtype


def multivariate_normal(
    stream: Stream, mean: Any, cov: Any, size: Any, check_valid: str, tol: float, method: str
) -> Any:
    require(method in ("svd", "eigh", "cholesky"), "method must be 'svd', 'eigh' or 'cholesky'")
    is_known = check_valid in ("warn", "raise", "ignore")
    require(is_known, "check_valid must be 'warn', 'raise' or 'ignore'")
    mean, cov = _vector(mean, "mean"), inexact(np.asarray(cov))
    require(not (np.iscomplexobj(mean) or np.iscomplexobj(cov)), "mean and cov must be real")
    require(cov.ndim == 2, "cov must be a matrix")
    n = len(mean)
    require(len(cov) == n == cov.shape[1], "cov must be square, and as long as mean")
    require(np.all(np.isfinite(cov)), "cov is not finite")
    if method == "cholesky":
        factor = np.linalg.cholesky(cov).T
    else:
        factor, is_valid = _semidefinite_factor(cov, tol)
        require(check_valid != "raise" or is_valid, _INDEFINITE)
        if check_valid == "warn" and not is_valid:
            warnings.warn(_INDEFINITE, RuntimeWarning, stacklevel=3)
    shape = shape_of(size)
    normals = each(stream.normal, (math.prod(shape), n))
    draws = mean.astype(_working_float()) + normals @ factor.astype(_working_float())
    return draws.reshape((*shape, n))


def _semidefinite_factor(cov: Any, tol: float) -> tuple[Any, Any]:
    """F with F.T @ F = cov, and whether there is one. Cholesky's method with pivots, which leaves
    out what rounding has left of a singular matrix."""
    n, noise = len(cov), 4 * len(cov) * float(np.finfo(cov.dtype).eps)
    rest, factor = cov.astype(np.float64), np.zeros(cov.shape, np.float64)
    variances = np.abs(np.diagonal(stopped(rest)))
    scales = 1 / np.where(variances > 0, variances, 1)
    for k in range(n) if is_large(rest) else tuple(range(n)):
        shares = np.diagonal(stopped(rest)) * scales
        best = np.max(shares)
        at = np.argmax(shares >= _GOOD_PIVOT * best)
        column = rest[:, at].copy()
        factor[k] = column * (1 / math.sqrt(column[at]) if best > noise else 0.0)
        rest -= np.outer(factor[k], factor[k])
    spreads = np.sqrt(variances)
    return factor, np.all(np.abs(rest) <= tol + max(tol, 4 * noise) * np.outer(spreads, spreads))


def dirichlet(stream: Stream, alpha: Any, size: Any) -> Any:
    alpha = _vector(alpha, "alpha")
    require(np.all(alpha >= 0), "alpha is negative or NaN")

    def fill(shares: Any) -> None:
        logs = np.full(len(alpha), -math.inf)

        def draw(at: int) -> None:
            if alpha[at] > 0:
                shares[at], logs[at] = gamma_parts(stream, float(alpha[at]))

        repeat(len(alpha), draw)
        if (peak := stopped(np.max(logs))) > -math.inf:
            shares *= np.exp(logs - peak)
            shares /= np.sum(shares)

    return _stacked(size, len(alpha), _working_float(), fill)


def multinomial(stream: Stream, n: Any, pvals: Any, size: Any) -> Any:
    require(np.ndim(n) == 0, "n must be one number")
    require(n >= 0, "n is negative or NaN")
    pvals = _vector(pvals, "pvals")
    require(np.all((pvals >= 0) & (pvals <= 1)), "pvals is outside [0, 1] or NaN")
    slack = max(1e-12, 4 * float(np.finfo(inexact(pvals[0]).dtype).eps))
    require(np.sum(pvals[:-1], dtype=np.float64) <= double(1) + slack, "sum(pvals[:-1]) is above 1")

    def fill(counts: Any) -> None:
        left, rest = int(n), double(1)

        def draw(at: int) -> None:
            nonlocal left, rest
            p = double(pvals[at])
            counts[at] = count = discrete.binomial(stream, left, p / rest if p < rest else 1.0)
            left, rest = left - count, rest - p

        repeat(len(pvals) - 1, draw)
        counts[-1] = left

    return _stacked(size, len(pvals), np.int64, fill)
