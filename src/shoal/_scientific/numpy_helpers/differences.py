"""Differences and running sums along an axis."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import inexact, require
from shoal._scientific.numpy_helpers.tools import along, axes_of, means
from shoal._scientific.solving import require_known


@means(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    require_known(edge_order in (1, 2), "edge_order= must be 1 or 2.")
    f = inexact(np.asarray(f))
    axes = axes_of(axis, f.ndim)
    is_shared = len(varargs) == 0 or (len(varargs) == 1 and np.ndim(varargs[0]) == 0)
    spacings = (varargs or (1.0,)) * len(axes) if is_shared else varargs
    require_known(len(spacings) == len(axes), "gradient() needs one spacing, or one for each axis.")
    found = []
    for each, spacing in zip(axes, spacings, strict=True):
        slopes = _slopes(np.moveaxis(f, each, -1), spacing, edge_order)
        found.append(np.moveaxis(slopes, -1, each))
    return found[0] if len(found) == 1 else tuple(found)


def _slopes(f: Any, spacing: Any, edge_order: int) -> Any:
    """Along the last axis: each is the slope of the parabola through three neighbours."""
    require(f.shape[-1] > edge_order, "the array is too short for this gradient")
    slopes = np.zeros_like(f)
    if np.ndim(spacing):
        require(np.shape(spacing) == f.shape[-1:], "the coordinates do not fit their axis")
        h = np.diff(inexact(np.asarray(spacing)))
        chords = np.diff(f) / h
        slopes[..., 1:-1] = (h[1:] * chords[..., :-1] + h[:-1] * chords[..., 1:]) / (h[1:] + h[:-1])
    else:
        chords = np.diff(f) / spacing
        slopes[..., 1:-1] = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
    last = f.shape[-1] - 1
    for end, chord, neighbour in ((0, 0, 1), (last, last - 1, last - 1)):
        # A parabola's slopes at the two ends of a chord average to the chord's.
        slope = chords[..., chord]
        slopes[..., end] = slope if edge_order == 1 else 2 * slope - slopes[..., neighbour]
    return slopes


@means(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    ary = np.ravel(ary)
    parts = [np.ravel(x) for x in (to_begin, ary[1:] - ary[:-1], to_end) if x is not None]
    require_known(
        all([np.can_cast(x.dtype, ary.dtype, "same_kind") for x in parts]),
        "to_begin= and to_end= must be of the array's kind of number.",
    )
    return np.concatenate([x.astype(ary.dtype) for x in parts])


@means(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    p = np.asarray(p)
    steps, is_whole = np.diff(p, axis=axis), np.result_type(p, period).kind in "iu"
    half = period // 2 if is_whole else period / 2
    wrapped = np.mod(steps + half, period) - half
    # A step of just half a period keeps its sign.
    wrapped = np.where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    is_smooth = np.abs(steps) < (period / 2 if discont is None else discont)
    unwrapped = p.astype(np.result_type(p, period))
    later = along(axes_of(axis, p.ndim)[0], slice(1, None))
    unwrapped[later] += np.cumsum(np.where(is_smooth, 0, wrapped - steps), axis)
    return unwrapped


def _register_cumulative(function: Any, running: Any, first: int) -> None:
    @means(function)
    def cumulative(
        x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: Any = False
    ) -> Any:
        require(axis is not None or np.ndim(x) < 2, "an array of several axes needs axis=")
        found = running(np.atleast_1d(x), axis or 0, dtype)
        return np.insert(found, [0], first, axis or 0) if include_initial else found


_register_cumulative(np.cumulative_sum, np.cumsum, 0)
_register_cumulative(np.cumulative_prod, np.cumprod, 1)
