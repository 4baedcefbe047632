"""Quantiles, covariances, histograms, and the reductions that pass over NaN."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import constant, inexact, require, stopped
from shoal._scientific.numpy_helpers.tools import gathered_last, means, with_axes_kept
from shoal._scientific.solving import require_known

# Hyndman and Fan's plotting positions, alpha and beta, for each continuous method.
_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_PICKING = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
_METHODS = ("linear", "midpoint", "inverted_cdf", *_PICKING, *_POSITIONS)


def _rank(q: Any, count: Any, method: str) -> Any:
    """Where a quantile lies among sorted values, counted from 0."""
    if method in _POSITIONS:
        alpha, beta = _POSITIONS[method]
        return count * q + (alpha + q * (1 - alpha - beta)) - 1
    if method == "inverted_cdf":
        return np.ceil(count * q - 1)
    rank = (count - 1) * q
    if method == "midpoint":
        return (np.floor(rank) + np.ceil(rank)) / 2
    return rank if method == "linear" else _PICKING[method](rank)


def _quantiles(a: Any, q: Any, whole: int, axis: Any, method: str, skips_nan: bool) -> Any:
    require_known(method in _METHODS, f"In a kernel, method= must be one of {_METHODS}.")
    ordered, shares = np.sort(gathered_last(a, axis)), np.float64(q) / whole
    if not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError("a quantile is out of range")
    require(ordered.shape[-1] > 0, "an empty array has no quantiles")
    count = np.count_nonzero(ordered == ordered, -1) if skips_nan else ordered.shape[-1]
    spread = np.reshape(shares, np.shape(q) + (1,) * (ordered.ndim - 1))
    last = np.maximum(count - 1, 0)
    rank = np.clip(_rank(spread, count, method), 0, last)
    others, below = np.indices(ordered.shape[:-1], sparse=True), np.int64(stopped(rank))
    found = ordered[(*others, below)]
    if method not in _PICKING and method != "inverted_cdf":
        low, high = inexact(found), inexact(ordered[(*others, np.minimum(below + 1, last))])
        part = (rank - below).astype(np.result_type(low, q))
        found = np.where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))
    if skips_nan or ordered.dtype.kind != "f":
        return found
    return np.where(np.isnan(ordered[..., -1]), math.nan, found)


def _register_quantile(function: Any, whole: int, skips_nan: bool) -> None:
    @means(function)
    def quantile(
        a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
    ) -> Any:
        found = _quantiles(a, q, whole, axis, method, skips_nan)
        return with_axes_kept(found, np.ndim(a), axis) if keepdims else found


_register_quantile(np.quantile, 1, skips_nan=False)
_register_quantile(np.percentile, 100, skips_nan=False)
_register_quantile(np.nanquantile, 1, skips_nan=True)
_register_quantile(np.nanpercentile, 100, skips_nan=True)


@means(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    low, high = [
        inexact(np.nanquantile(a, 0.5, axis, method=method, keepdims=keepdims))
        for method in ("lower", "higher")
    ]
    return (low + high) / 2


def _without_nan(a: Any, filling: Any) -> Any:
    a = np.asarray(a)
    return a if a.dtype.kind in "biu" else np.where(np.isnan(a), filling, a)


@means(np.nanprod)
def nanprod(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.prod(_without_nan(a, 1), axis, keepdims=keepdims)


@means(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(_without_nan(a, 0), axis, dtype)


@means(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(_without_nan(a, 1), axis, dtype)


@means(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    a = inexact(np.asarray(a))
    gaps = np.where(np.isnan(a), 0, a - np.nanmean(a, axis, keepdims=True))
    squares = np.sum(np.real(gaps * np.conj(gaps)), axis, keepdims=keepdims)
    freedom = (np.count_nonzero(a == a, axis, keepdims=keepdims) - ddof).astype(squares.dtype)
    return np.where(freedom > 0, squares / freedom, math.nan)


@means(np.nanstd)
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def _register_position(function: Any, plain: Any, beaten: float) -> None:
    @means(function)
    def position(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        if np.any(np.all(np.isnan(a), axis)):
            raise ValueError("all elements along the axis are NaN")
        return plain(_without_nan(a, beaten), axis, keepdims=keepdims)


_register_position(np.nanargmin, np.argmin, math.inf)
_register_position(np.nanargmax, np.argmax, -math.inf)


@means(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    given = [inexact(np.asarray(x)) for x in (m, y) if x is not None]
    require(all([0 < x.ndim < 3 for x in given]), "cov takes vectors and matrices")
    rows = np.vstack([x if rowvar else x.T for x in given])
    gaps = rows - np.mean(rows, 1, keepdims=True)
    freedom = max(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return np.squeeze(gaps @ np.conj(gaps.T) / freedom)


@means(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    c = cov(x, y, rowvar)
    if not np.ndim(c):
        return c / c
    spreads = np.sqrt(np.real(np.diag(c)))
    c = c / spreads[:, None] / spreads
    return np.clip(c, -1, 1) if np.isrealobj(c) else c


@means(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    require_known(not isinstance(bins, str), "In a kernel, bins= is a count or the bins' edges.")
    require(weights is None or np.shape(weights) == np.shape(a), "each value needs one weight")
    a, weights = np.ravel(a), None if weights is None else np.ravel(weights)
    edges = np.array(bins) if np.ndim(bins) else _even_edges(a, constant(bins, "bins="), range)
    if np.any(edges[1:] < edges[:-1]):
        raise ValueError("the bins must be in order")
    counts = np.zeros(len(edges) - 1, np.int64 if weights is None else weights.dtype)
    for at, x in enumerate(a):
        if edges[0] <= x <= edges[-1]:  # the last bin has both of its edges
            place = min(np.searchsorted(edges, x, "right"), len(counts)) - 1
            counts[place] += 1 if weights is None else weights[at]
    return counts / np.diff(edges) / np.sum(counts) if density else counts, edges


def _even_edges(a: Any, count: int, span: Any) -> Any:
    require(count > 0, "the number of bins must be positive")
    low, high = (np.min(a), np.max(a)) if span is None else span
    if not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError("the range of the bins must be finite and in order")
    margin = 0.5 if low == high else 0.0
    return np.linspace(low - margin, high + margin, count + 1)
