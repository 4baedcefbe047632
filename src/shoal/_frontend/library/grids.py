"""The lengths and points of evenly spaced grids, rounded as NumPy rounds them."""

from typing import Any

import numpy as np

from shoal._frontend.library.support import inexact, require


def arange_length(start: Any, stop: Any, step: Any) -> Any:
    steps = np.ceil((stop - start) / step)
    require(step != 0 and steps < 2.0**63, "the length of arange cannot be computed")
    return int(max(steps, 0.0))


def arange_point(start: Any, step: Any, at: Any) -> Any:
    return start + at * ((start + step) - start)


def linspace_step(start: Any, stop: Any, num: Any, endpoint: bool) -> Any:
    require(num >= 0, "the number of points must be non-negative")
    return (inexact(stop) - start) / max(num - 1 if endpoint else num, 1)


def linspace_point(start: Any, stop: Any, step: Any, num: Any, endpoint: bool, at: Any) -> Any:
    is_end = endpoint and 0 < at == num - 1
    return stop - np.zeros_like(step) if is_end else at * step + start


def linspace_rows(start: Any, stop: Any, step: Any, num: int, endpoint: bool) -> Any:
    """All the points at once. The ends may be arrays."""
    at = np.arange(num)[(..., *[None] * step.ndim)]
    points = at.astype(step.dtype) * step + start
    if endpoint and num > 1:
        return np.where(at == num - 1, stop - np.zeros_like(step), points)
    return points


def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    require(np.ndim(base) == 0, "the base of logspace must be one number")
    return np.power(base, np.linspace(start, stop, num, endpoint))
