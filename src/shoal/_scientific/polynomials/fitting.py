"""Least-squares fits of series. With constant points and weights, a fit is two products."""

import warnings
from typing import Any

import numpy as np

from shoal._frontend.library.support import constant, require
from shoal._scientific.folding import worked_out
from shoal._scientific.linalg.least_squares import lstsq, pinv
from shoal._scientific.linalg.matrices import epsilon, floats, squared
from shoal._scientific.linalg.sizes import product
from shoal._scientific.polynomials.families import FAMILIES, POWER, Family, vandermonde


def fit(
    family: Family, x: Any, y: Any, deg: Any, rcond: Any = None, full: bool = False, w: Any = None
) -> Any:
    deg = constant(deg, "The degree")
    degrees = tuple(sorted(np.asarray(deg).tolist()) if np.ndim(deg) else range(_whole(deg) + 1))
    require(len(degrees) > 0 and degrees[0] >= 0, "the degrees must not be negative")
    c, report, _, _ = _fitted(family, x, y, degrees, rcond, full, w)
    if np.ndim(deg):
        rows = [c[degrees.index(k)] if k in degrees else 0 * c[0] for k in range(degrees[-1] + 1)]
        c = np.array(rows)
    return (c, list(report)) if full else c


def polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    degrees = tuple(range(_whole(constant(deg, "The degree")), -1, -1))
    c, report, design, lengths = _fitted(POWER, x, y, degrees, rcond, full, w)
    if full or not cov:
        return (c, *report) if full else c
    inverse = pinv(design, 0.0)
    spread = product(inverse, inverse.T) / np.outer(lengths, lengths)
    if isinstance(cov, str) and cov == "unscaled":
        return c, spread if c.ndim == 1 else spread[:, :, None]
    require(len(design) > len(degrees), "a covariance needs more points than coefficients")
    variance = report[0] / (len(design) - len(degrees))
    return c, spread * variance if c.ndim == 1 else spread[:, :, None] * variance


def _whole(deg: Any) -> int:
    require(deg == int(deg) >= 0, "the degree must be an integer that is not negative")
    return int(deg)


def _fitted(
    family: Family, x: Any, y: Any, degrees: tuple[int, ...], rcond: Any, full: bool, w: Any
) -> tuple[Any, tuple[Any, ...], Any, Any]:
    """The coefficients, what `full` reports, the scaled matrix, and its columns' lengths."""
    x, y = np.asarray(x), floats(y)
    require(x.ndim == 1 and len(x) > 0, "x must be a vector that is not empty")
    require(y.ndim in (1, 2) and len(y) == len(x), "y must have a row for each of x")
    if w is not None:
        w = np.asarray(w)
        require(w.shape == x.shape, "w must have the shape of x")
        y = y * (w if y.ndim == 1 else w[:, None])
    design, lengths = worked_out(_design, family.prefix, x, w, degrees)
    rcond = len(x) * epsilon(floats(x)) if rcond is None else rcond
    c, misfit, rank, values = lstsq(design, y, rcond)
    if not full and rank < len(degrees):
        warnings.warn("The fit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=2)
    c = c / (lengths if y.ndim == 1 else lengths[:, None])
    return c, (misfit, rank, values, rcond), design, lengths


def _design(prefix: str, x: Any, w: Any, degrees: tuple[int, ...]) -> tuple[Any, Any]:
    [family] = [each for each in FAMILIES if each.prefix == prefix]
    table = vandermonde(family, x, max(degrees))
    columns = np.stack([table[:, k] if w is None else table[:, k] * w for k in degrees], axis=1)
    lengths = np.sqrt(np.sum(squared(columns), axis=0))
    lengths = np.where(lengths == 0, 1, lengths)
    return columns / lengths, lengths
