"""Decides whether float32 is enough for a solve, from the values that are on the host."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._ir.types import FLOAT32, DType

_SINGLE = np.finfo(np.float32)
_EPSILON, _TINY, _LARGEST = float(_SINGLE.eps), float(_SINGLE.tiny), float(_SINGLE.max)
_NO_SPAN = 0.0, 0.0


class Accuracy(NamedTuple):
    """The accuracy that a caller asks for: the least tolerances and the longest step.

    `is_stiff` says that the method is one for stiff systems.
    """

    rtol: float
    atol: float
    max_step: float
    is_stiff: bool = False


class Extent(NamedTuple):
    """A summary of the times of a solve.

    `longest` is the length of the longest finite span, or 0 if none is known. `length` is the same,
    but falls back on the length of `t_eval`. `narrowest` is the span that is shortest for its
    distance from 0. `blur` is the relative error that rounding the times to float32 may cause.
    """

    longest: float
    length: float
    narrowest: tuple[float, float]
    blur: float


def least_rtol(real: DType) -> float:
    """The smallest `rtol` that a type can meet. As in SciPy, it leaves two digits for rounding."""
    return 100 * float(np.finfo(real).eps)


def slacks(real: DType, stops: DType | None, times: DType | None) -> tuple[float, float]:
    """By what share a stop may be off the moment that it means, and a time off the stop."""

    def of(*types: DType | None) -> float:
        floats = (each for each in types if each is not None and each.kind == "f")
        return 3 * max(float(np.finfo(each).eps) for each in floats)

    return of(real, stops), of(real, stops, times)


def extent_of(t0: Any, t1: Any, t_eval: np.ndarray[Any, Any] | None) -> Extent:
    """The extent of a solve. `t0` and `t1` are NumPy arrays, or None if they are on a device."""
    known = [each for each in (t0, t1, t_eval) if each is not None]
    longest, (start, end) = (0.0, _NO_SPAN) if t0 is None or t1 is None else _spans(t0, t1)
    length, blur = longest, 0.0
    if t_eval is not None and len(t_eval):
        length = length or abs(float(t_eval[-1] - t_eval[0]))
        blur = _blur_of(t_eval, t0.item() if t0 is not None and t0.size == 1 else t_eval[0])
    lengths_away = max(
        max(map(_largest_finite, known), default=0.0) / (length or 1.0),
        abs(start) / (abs(end - start) or 1.0),
    )
    return Extent(longest, length, (start, end), max(blur, 10 * _EPSILON * lengths_away))


def _spans(t0: Any, t1: Any) -> tuple[float, tuple[float, float]]:
    """Among the finite spans that are not empty: the longest's length, and the narrowest's ends."""
    if not (t0.ndim or t1.ndim):
        length = abs(float(t1) - float(t0))
        return (length, (float(t0), float(t1))) if 0 < length < math.inf else (0.0, _NO_SPAN)
    with np.errstate(all="ignore"):
        lengths = np.abs(np.subtract(t1, t0, dtype=np.result_type(t0, t1, np.float32)))
        counts = (lengths > 0) & (lengths < math.inf)
        if not counts.any():
            return 0.0, _NO_SPAN
        at = np.argmax(np.where(counts, np.abs(t0 / lengths), -1))
    start, end = (float(np.broadcast_to(each, lengths.shape).flat[at]) for each in (t0, t1))
    return float(lengths.max(initial=0, where=counts)), (start, end)


def _blur_of(times: np.ndarray[Any, Any], start: float) -> float:
    """The relative error in a solution from rounding its output times to float32.

    A solution seldom changes by all of its size between two times, so a tenth is counted.
    """
    with np.errstate(all="ignore"):
        steps = np.abs(times - np.append(start, times[:-1]))
        shares = np.abs(times - times.astype(np.float32)) / steps
    return 0.1 * float(shares.max(initial=0, where=steps > 0))


def _largest_finite(values: Any) -> float:
    if not values.size:
        return 0.0
    largest = max(float(values.max()), -float(values.min())) if values.ndim else abs(float(values))
    return largest if math.isfinite(largest) else _largest_finite(values[np.isfinite(values)])


def float32_meets(accuracy: Accuracy, extent: Extent, flushes_subnormals: bool) -> bool:
    (rtol, atol, max_step, is_stiff), length = accuracy, extent.length or 1.0
    # A stiff system's terms nearly cancel, and products of numbers as small as this `atol`
    # underflow.
    if is_stiff or 0 < atol < math.sqrt(_TINY):
        return False
    roundings = (
        least_rtol(FLOAT32),  # of the state
        extent.blur,  # of the times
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


def single_range(number: float) -> tuple[float, float]:
    """The range of normal float32 numbers that have the sign of `number`."""
    return (_TINY, _LARGEST) if number > 0 else (-_LARGEST, -_TINY)


def lost_span(start: float, end: float) -> str:
    """A sentence for a message if rounding to float32 changes a span's length, or else nothing."""
    with np.errstate(over="ignore"):
        kept = float(np.float32(end)) - float(np.float32(start))
    if math.isclose(end - start, kept, rel_tol=1e-3):
        return ""
    return f"In float32, the span from {start} to {end} has the length {kept}."
