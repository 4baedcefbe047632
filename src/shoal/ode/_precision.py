"""Whether float32 is enough for a solve. Only what the host knows without a device has a say."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._ir.types import FLOAT32, DType

_SINGLE = np.finfo(np.float32)
_EPSILON, _TINY, _LARGEST = float(_SINGLE.eps), float(_SINGLE.tiny), float(_SINGLE.max)


class Accuracy(NamedTuple):
    """What the caller asks for: the least of the tolerances, and the longest step."""

    rtol: float
    atol: float
    max_step: float


class Extent(NamedTuple):
    """The times of a solve: the furthest from 0, the longest finite span, and its length.

    Without such a span, the length is that of `t_eval`, or else 0.
    """

    reach: float
    span: tuple[float, float]
    length: float


def least_rtol(real: DType) -> float:
    """As in SciPy, it leaves two digits for rounding."""
    return 100 * float(np.finfo(real).eps)


def extent_of(t0: Any, t1: Any, t_eval: np.ndarray[Any, Any] | None) -> Extent:
    """An end is a NumPy array, or None if only a device knows it."""
    known = [each for each in (t0, t1, t_eval) if each is not None]
    start, end = (0.0, 0.0) if t0 is None or t1 is None else _longest_span(t0, t1)
    length = abs(end - start)
    if not length and t_eval is not None and len(t_eval):
        length = abs(float(t_eval[-1] - t_eval[0]))
    return Extent(max(map(_largest_finite, known), default=0.0), (start, end), length)


def _longest_span(t0: Any, t1: Any) -> tuple[float, float]:
    if t0.ndim or t1.ndim:
        with np.errstate(all="ignore"):
            lengths = np.abs(np.subtract(t1, t0, dtype=np.result_type(t0, t1, np.float32)))
        if not lengths.size:
            return 0.0, 0.0
        lengths[~np.isfinite(lengths)] = 0
        at = np.argmax(lengths)
        t0, t1 = (np.broadcast_to(each, lengths.shape).flat[at] for each in (t0, t1))
    return (float(t0), float(t1)) if math.isfinite(float(t1) - float(t0)) else (0.0, 0.0)


def _largest_finite(values: Any) -> float:
    if not values.size:
        return 0.0
    largest = max(float(values.max()), -float(values.min())) if values.ndim else abs(float(values))
    return largest if math.isfinite(largest) else _largest_finite(values[np.isfinite(values)])


def float32_meets(accuracy: Accuracy, extent: Extent, flushes_subnormals: bool) -> bool:
    (rtol, atol, max_step), length = accuracy, extent.length or 1.0
    roundings = (
        least_rtol(FLOAT32),  # of the state
        10 * _EPSILON * extent.reach / length,  # of the times
        0.5 * _EPSILON * length / max_step,  # of each step's sum, which may all fall the same way
    )
    # A slope that underflows is missed all along the span.
    least_slope = _TINY if flushes_subnormals else _TINY * _EPSILON
    missed = least_slope * (extent.length or 1 / _EPSILON)
    return rtol >= max(roundings) and atol + rtol * _TINY >= 10 * missed


def float32_holds(values: Sequence[Any]) -> bool:
    """Whether none of the Python floats and lists among `values` would overflow or underflow."""
    for value in values:
        if isinstance(value, float) and _TINY <= abs(value) <= _LARGEST:
            continue
        if isinstance(value, float | complex | list | tuple):
            sizes = np.abs(np.asarray(value) * 1.0)
            if np.any((sizes > 0) & (sizes < _TINY) | (sizes > _LARGEST) & (sizes < math.inf)):
                return False
    return True


def lost_span(start: float, end: float) -> str:
    """A sentence that says so, if rounding to float32 changes the length of a span."""
    with np.errstate(over="ignore"):
        kept = float(np.float32(end)) - float(np.float32(start))
    if math.isclose(end - start, kept, rel_tol=1e-3):
        return ""
    return f"In float32, the span from {start} to {end} has the length {kept}."
