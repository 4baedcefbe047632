"""`interp1d`, in all its kinds."""

import math
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline, interp1d

from shoal._frontend.library.support import constant, inexact, require
from shoal._scientific.folding import worked_out
from shoal._scientific.interpolate.cubics import ascends
from shoal._scientific.interpolate.points import entry, pointwise
from shoal._scientific.library_objects import held, made
from shoal._scientific.solving import require_known

_METHODS: dict[Any, str] = {
    **dict.fromkeys(("linear", "slinear", 1), "_call_linear"),
    **dict.fromkeys(("nearest", "nearest-up"), "_call_nearest"),
    **dict.fromkeys(("previous", "next", "zero", 0), "_call_previousnext"),
    **dict.fromkeys(("cubic", 3), "_call_spline"),
}


def evaluate(self: Any, x: Any) -> Any:
    require_known(isinstance(self, interp1d), "A kernel cannot call this. Use a CubicSpline.")
    knots, shape = held(self, "x"), held(self, "_y_extra_shape")

    def at(x: Any) -> Any:
        value = _value(self, knots, x)
        if not self._extrapolate:
            is_below, is_above = x < knots[0], x > knots[-1]
            if self.bounds_error and is_below | is_above:
                raise ValueError("A value in x_new is outside the interpolation range")
            if not self.bounds_error:
                below, above = held(self, "_fill_value_below"), held(self, "_fill_value_above")
                filled = np.where(is_below, below, np.where(is_above, above, value))
                value = filled.astype(value.dtype)
        return value.reshape(shape) if shape else value[0]

    return pointwise(at, [x], len(shape), self._y_axis)


def _value(self: Any, knots: Any, x: Any) -> Any:
    """A row of values. SciPy keeps the method that it has chosen for the kind and the types."""
    method, last = self._call.__name__, len(knots) - 1
    if method == "_call_linear_np":
        return np.array([np.interp(x, knots, held(self, "y"))])
    if method in ("_call_spline", "_call_nan_spline"):
        return self._spline(x) * (1 if method == "_call_spline" else math.nan)
    rows = held(self, "_y")
    if method == "_call_nearest":
        return entry(rows, np.searchsorted(held(self, "x_bds"), x, self._side))
    if self._kind == "previous":
        return entry(rows, max(np.searchsorted(knots, x, "right") - 1, 0))
    high = min(np.searchsorted(knots, x), last)
    if self._kind == "next":
        return entry(rows, high)
    require_known(method == "_call_linear", "A kernel does not know this kind of interp1d.")
    high = max(high, min(1, last))
    low = max(high - 1, 0)
    x0, y0 = entry(knots, low), entry(rows, low)
    return (entry(rows, high) - y0) / (entry(knots, high) - x0) * (x - x0) + y0


def construct(
    x: Any,
    y: Any,
    kind: Any = "linear",
    axis: int = -1,
    copy: bool = True,
    bounds_error: bool | None = None,
    fill_value: Any = math.nan,
    assume_sorted: bool = False,
) -> Any:
    kind = constant(kind, "The kind of an interp1d")
    require_known(kind in _METHODS, f"Build an interp1d of kind {kind!r} outside the kernel.")
    x, y = (np.array(x), np.array(y)) if copy else (np.asarray(x), np.asarray(y))
    require(x.ndim == 1 and y.ndim > 0, "x must be a vector, and y an array")
    require(y.shape[axis] == len(x) > 0, "y must be as long as x along the axis")
    axis %= y.ndim
    y = np.moveaxis(y if y.dtype.kind in "fc" else inexact(y), axis, 0)
    if not (assume_sorted or worked_out(ascends, x)):
        order = np.argsort(x)
        x, y = x[order], y[order]
    require(len(x) > 3 or kind not in ("cubic", 3), "a cubic needs at least 4 points")
    extrapolates = isinstance(fill_value, str)
    require(not extrapolates or fill_value == "extrapolate", "fill_value is not understood")
    require(not (extrapolates and bounds_error), "cannot extrapolate and raise at the same time")
    rows, shape = y.reshape(len(x), -1), y.shape[1:]
    if extrapolates:  # a step has nothing to go on from at one end
        ends = (math.nan, y[-1]) if kind == "previous" else (y[0], math.nan)
    else:
        ends = fill_value if isinstance(fill_value, tuple) else (fill_value, fill_value)
    below, above = [np.broadcast_to(np.asarray(end), shape or (1,)).ravel() for end in ends]
    return made(
        interp1d,
        x=x,
        y=np.moveaxis(y, 0, axis),
        x_bds=x[:-1] / 2 + x[1:] / 2 if kind in ("nearest", "nearest-up") else None,
        bounds_error=not extrapolates if bounds_error is None else bounds_error,
        _y=rows,
        _y_axis=axis,
        _y_extra_shape=shape,
        _kind="previous" if kind in ("zero", 0) else kind,
        _call=getattr(interp1d, _METHODS[kind]),
        _side="left" if kind == "nearest" else "right",
        _spline=CubicSpline(x, rows) if kind in ("cubic", 3) else None,
        _extrapolate=extrapolates and kind not in ("previous", "next"),
        _fill_value_below=below,
        _fill_value_above=above,
    )
