"""SciPy's adaptive integrals of functions: their arguments, warnings and results."""

import sys
import warnings
from typing import Any

import numpy as np
from scipy.integrate import IntegrationWarning

from shoal._frontend.library.support import blank, order, require, stopped
from shoal._scientific.integrate import adaptive, slopes
from shoal._scientific.integrate.adaptive import Integral, Tolerance
from shoal._scientific.integrate.kronrod import Integrand
from shoal._scientific.solving import (
    as_arguments,
    floats,
    of_one_number,
    require_known,
    without_slopes,
)

_TOLERANCE, _LEAST_RELATIVE = 1.49e-8, 50 * sys.float_info.epsilon
_WARNINGS = (
    (
        (adaptive.TOO_MANY,),
        "quad has reached its limit of subintervals short of the tolerance. Raise the limit, or "
        "name the difficult places in points.",
    ),
    (
        (adaptive.ROUNDING, adaptive.STALLED),
        "Rounding errors keep quad from its tolerance, and its error may be larger than it says.",
    ),
    (
        (adaptive.TOO_NARROW, adaptive.NOT_FINITE),
        "The integrand is NaN, infinite or too irregular at some place. Name that in points.",
    ),
    ((adaptive.DIVERGENT,), "The integral probably diverges, or converges too slowly."),
)


def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    full_output: Any = 0,
    epsabs: Any = _TOLERANCE,
    epsrel: Any = _TOLERANCE,
    limit: Any = 50,
    points: Any = None,
    weight: Any = None,
    wvar: Any = None,
    wopts: Any = None,
    maxp1: Any = 50,
    limlst: Any = 50,
    complex_func: Any = False,
) -> Any:
    require_known(
        weight is None,
        "In a kernel, quad takes no weight. Multiply the integrand by it, and raise the limit.",
    )
    args = as_arguments(args)
    if complex_func:
        rest = (), full_output, epsabs, epsrel, limit, points
        real = quad(lambda x: np.real(func(x, *args)), a, b, *rest)
        imag = quad(lambda x: np.imag(func(x, *args)), a, b, *rest)
        both = complex(real[0], imag[0]), complex(real[1], imag[1])
        return (*both, {"real": real[2:], "imag": imag[2:]}) if full_output else both
    require(epsabs > 0 or epsrel >= _LEAST_RELATIVE, "with no epsabs, epsrel must exceed 1.1e-14")
    require(limit >= 1, "limit must be at least 1")
    tolerance = Tolerance(float(epsabs), float(epsrel))
    found = _integral(of_one_number(func, args), float(a), float(b), points, tolerance, limit)
    for statuses, text in _WARNINGS:
        if found.status in statuses:
            warnings.warn(text, IntegrationWarning, stacklevel=2)
    if full_output:
        return found.value, found.error, {"neval": found.calls, "last": found.intervals}
    return found.value, found.error


def _integral(f: Any, a: Any, b: Any, points: Any, tolerance: Tolerance, limit: Any) -> Integral:
    integrand = Integrand(f, a, b)
    is_infinite = integrand.is_infinite
    low, high, sign = (b, a, -1.0) if stopped(b) < stopped(a) else (a, b, 1.0)
    edges = low, *_breaks(points, low, high, is_infinite, limit), high

    def plain() -> Integral:
        if a == b:
            return Integral(0.0, 0.0, adaptive.CONVERGED, 0.0, 0, 0)
        mapped = (0.0, 1.0) if points is None and is_infinite else edges
        return adaptive.integral(integrand, mapped, tolerance, limit)

    found: Integral = without_slopes(plain)
    value = slopes.with_slopes(f, edges, found, stopped(tolerance)) if order() else found.value
    return found._replace(value=float(sign * value), error=float(found.error))


def _breaks(points: Any, low: Any, high: Any, is_infinite: Any, limit: Any) -> list[Any]:
    """The points in order. One that is outside the range is at its nearer end."""
    if points is None:
        return []
    require(not is_infinite, "an infinite range cannot have break points")
    inside = [float(x) for x in points]
    require(sum([low < x < high for x in inside]) < limit, "limit must exceed the number of points")
    return sorted([high if x >= high else x if x > low else low for x in inside])


def nquad(
    func: Any, ranges: Any, args: Any = None, opts: Any = None, full_output: Any = False
) -> Any:
    # As variables, these would have each loop around them traced once more.
    error, calls = floats(1), blank(1, int)
    error[0], calls[0] = 0.0, 0

    def over(axis: int, *outer: Any) -> Any:
        options = {} if opts is None else opts if isinstance(opts, dict) else opts[axis]
        integrand = func if axis == 0 else lambda *inner: over(axis - 1, *inner)
        a, b = _evaluated(ranges[axis], *outer)
        value, own_error, counts = quad(integrand, a, b, outer, 1, **_evaluated(options, *outer))
        error[0] = max(error[0], own_error)
        calls[0] += counts["neval"] * (axis == 0)
        return value

    value = over(len(ranges) - 1, *(() if args is None else args))
    result = value, stopped(float(error[0]))
    return (*result, {"neval": calls[0]}) if full_output else result


def _evaluated(given: Any, *args: Any) -> Any:
    return given(*args) if callable(given) else given


def dblquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: Any = _TOLERANCE,
    epsrel: Any = _TOLERANCE,
) -> Any:
    ranges = lambda x, *_: (_evaluated(gfun, x), _evaluated(hfun, x)), (a, b)
    return nquad(func, ranges, args, {"epsabs": epsabs, "epsrel": epsrel})


def tplquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    qfun: Any,
    rfun: Any,
    args: Any = (),
    epsabs: Any = _TOLERANCE,
    epsrel: Any = _TOLERANCE,
) -> Any:
    ranges = (
        lambda y, x, *_: (_evaluated(qfun, x, y), _evaluated(rfun, x, y)),
        lambda x, *_: (_evaluated(gfun, x), _evaluated(hfun, x)),
        (a, b),
    )
    return nquad(func, ranges, args, {"epsabs": epsabs, "epsrel": epsrel})
