"""Sums of exponentials along axes, shifted so that none overflows."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import constant, inexact, stopped


def _floats(a: Any) -> Any:
    return inexact(np.atleast_1d(np.array(a)))


def _peak(a: Any, axis: Any) -> Any:
    """The greatest element, or 0 where that is not finite. No result depends on the choice."""
    peak = stopped(np.max(a, axis=axis, keepdims=True))
    return np.where(np.isfinite(peak), peak, 0)


def _log_sum(shifted: Any, axis: Any) -> Any:
    """log(sum(exp(shifted))). The peak's 1 is kept apart, so that it rounds no small term away."""
    at_peak = np.where(stopped(shifted) == 0, 1.0, 0.0).astype(shifted.dtype)
    rest = np.sum(np.exp(shifted) - at_peak, axis=axis, keepdims=True)
    return np.log1p(rest + (np.sum(at_peak, axis=axis, keepdims=True) - 1))


def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    a = _floats(a)
    if b is None:
        peak = _peak(a, axis)
        value = _log_sum(a - peak, axis) + peak
        sign = np.sign(np.exp(value - peak))
    else:
        b = _floats(b) if np.ndim(b) else b
        peak = _peak(np.where(stopped(b) == 0, -math.inf, a), axis)
        powers = np.exp(a - peak)
        terms = np.where(np.isfinite(powers) | (b != 0), b * powers, 0)
        total = np.sum(terms, axis=axis, keepdims=True)
        value, sign = np.log(np.abs(total) if return_sign else total) + peak, np.sign(total)
    # Each sum has one term, and only drops the axes.
    value, sign = [np.sum(each, axis=axis, keepdims=keepdims) for each in (value, sign)]
    return (value, sign) if constant(return_sign, "return_sign") else value


def softmax(x: Any, axis: Any = None) -> Any:
    a = _floats(x)
    powers = np.exp(a - stopped(np.max(a, axis=axis, keepdims=True)))
    shares = powers / np.sum(powers, axis=axis, keepdims=True)
    return shares if np.ndim(x) else shares[0]


def log_softmax(x: Any, axis: Any = None) -> Any:
    a = _floats(x)
    shifted = a - _peak(a, axis)
    logs = shifted - _log_sum(shifted, axis)
    return logs if np.ndim(x) else logs[0]
