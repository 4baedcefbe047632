"""SciPy's root finders: their arguments, failures and results."""

import math
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from shoal._frontend.library.support import require
from shoal._scientific.optimize.results import message_for
from shoal._scientific.optimize.scalar import bracketing, stepping
from shoal._scientific.optimize.scalar.implicit import root_with_slopes
from shoal._scientific.optimize.scalar.outcome import (
    CONVERGED,
    EXHAUSTED,
    FLAT,
    MET_NAN,
    SAME_SIGNS,
    Outcome,
)
from shoal._scientific.solving import (
    as_arguments,
    of_one_number,
    require_known,
    without_slopes,
)

_XTOL, _RTOL, _MAXITER = 2e-12, 4 * sys.float_info.epsilon, 100
_STEP_TOLERANCE, _MOST_STEPS = 1.48e-8, 50
_BRACKETS = {
    "bisect": bracketing.Bisection,
    "brenth": bracketing.HyperbolicBrent,
    "brentq": bracketing.Brent,
    "ridder": bracketing.Ridders,
    "toms748": bracketing.Brent,
}
_FLAGS = {
    CONVERGED: "converged",
    EXHAUSTED: "convergence error",
    FLAT: "convergence error",
    MET_NAN: "the function's value is NaN",
}


def _bracketing_routine(method: str) -> Callable[..., Any]:
    def routine(
        f: Any,
        a: Any,
        b: Any,
        args: Any = (),
        xtol: Any = _XTOL,
        rtol: Any = _RTOL,
        maxiter: Any = _MAXITER,
        full_output: Any = False,
        disp: Any = True,
    ) -> Any:
        outcome = _between(method, f, a, b, args, xtol, rtol, maxiter)
        if outcome.status == MET_NAN:
            raise ValueError("the function's value is NaN, so the search for a root cannot go on")
        return _reported(outcome, method, full_output, disp)

    return routine


bisect, brenth, brentq, ridder, _toms748 = map(_bracketing_routine, _BRACKETS)


def toms748(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    k: Any = 1,
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    maxiter: Any = _MAXITER,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    """Brent's method, which meets the same tolerance."""
    require(k >= 1, "k must be at least 1")
    return _toms748(f, a, b, args, xtol, rtol, maxiter, full_output, disp)


def _between(
    method: str,
    f: Any,
    a: Any,
    b: Any,
    args: Any,
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    maxiter: Any = _MAXITER,
) -> Outcome:
    f, a, b = of_one_number(f, as_arguments(args)), float(a), float(b)
    require(xtol > 0, "xtol must be positive")
    require(maxiter >= 0, "maxiter must not be negative")
    if method == "toms748":
        require(rtol >= _RTOL / 4, "rtol must be at least float64's epsilon")
        require(-math.inf < a < b < math.inf, "toms748 needs finite ends, with a < b")
    else:
        require(rtol >= _RTOL, "rtol must be at least four times float64's epsilon")
    bracket = _BRACKETS[method](a, b, xtol, rtol, maxiter)
    outcome = without_slopes(bracketing.search, f, bracket)
    if outcome.status == SAME_SIGNS:
        raise ValueError("f(a) and f(b) must have different signs")
    return _with_slopes(f, outcome, bracket.tolerance(outcome.x))


def newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: Any = _STEP_TOLERANCE,
    maxiter: Any = _MOST_STEPS,
    fprime2: Any = None,
    x1: Any = None,
    rtol: Any = 0.0,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    count = 1 if fprime is None else 2 if fprime2 is None else 3
    f, *slopes = [of_one_number(each, args, _number) for each in (func, fprime, fprime2)[:count]]
    outcome = _from_start(f, _together(f, slopes), count, x0, x1, tol, rtol, maxiter, disp)
    return _reported(outcome, ("secant", "newton", "halley")[count - 1], full_output, disp)


def _number(x: Any) -> Any:
    return complex(x) if np.iscomplexobj(x) else float(x)


def _together(f: Any, slopes: Any) -> Callable[[Any], Any]:
    def derivatives(x: Any) -> Any:
        y = f(x)
        return (y, *[y if y == 0 else slope(x) for slope in slopes])

    return derivatives


def _from_start(
    f: Any,
    derivatives: Any,
    count: int,
    x0: Any,
    x1: Any,
    xtol: Any = _STEP_TOLERANCE,
    rtol: Any = 0.0,
    maxiter: Any = _MOST_STEPS,
    disp: Any = False,
) -> Outcome:
    """`count` is how many of the function and its `derivatives` a step uses."""
    require_known(
        np.ndim(x0) == 0,
        "In a kernel, x0 is one number. Call this for each start, or use scipy.optimize.fsolve.",
    )
    require(xtol > 0, "the absolute tolerance must be positive")
    require(maxiter >= 1, "maxiter must be positive")
    x0, tolerance = _number(x0), stepping.Tolerance(xtol, rtol, maxiter)
    if count > 1:
        outcome = without_slopes(stepping.by_slopes, derivatives, count, x0, tolerance)
    else:
        require(x1 is None or x1 != x0, "x1 and x0 must differ")
        second = None if x1 is None else _number(x1)
        outcome = without_slopes(stepping.by_secants, f, x0, second, tolerance)
    if outcome.status == FLAT:
        if disp:
            raise RuntimeError("the search for a root failed to converge: the slope was zero")
        warnings.warn(
            "The search for a root has stopped at a slope of zero.", RuntimeWarning, stacklevel=2
        )
    return _with_slopes(f, outcome, xtol + rtol * abs(outcome.x))


def root_scalar(
    f: Any,
    args: Any = (),
    method: Any = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Any = None,
    x1: Any = None,
    xtol: Any = None,
    rtol: Any = None,
    maxiter: Any = None,
    options: Any = None,
) -> Any:
    given = {"xtol": xtol, "rtol": rtol, "maxiter": maxiter}
    settings = {name: value for name, value in given.items() if value is not None}
    settings.update(options or {})
    args = as_arguments(args)
    value, slopes, whole = _parts(f, args, fprime, fprime2)
    method = method.lower() if method else _default_method(bracket, len(slopes), x0, x1)
    if method == "toms748":
        require(settings.pop("k", 1) >= 1, "k must be at least 1")
    for name in settings:
        require_known(name in given, f"root_scalar has no option {name!r} in a kernel.")
    if method in _BRACKETS:
        require_known(bracket is not None, f"The method {method!r} needs a bracket.")
        return _results(_between(method, value, bracket[0], bracket[1], (), **settings), method)
    counts = {"secant": 1, "newton": 2, "halley": 3}
    known = ", ".join((*_BRACKETS, *counts))
    require_known(method in counts, f"root_scalar has no method {method!r}. It has {known}.")
    require_known(x0 is not None, f"The method {method!r} needs x0.")
    require_known(method != "halley" or len(slopes) == 2, "'halley' needs fprime and fprime2.")
    count, value = counts[method], of_one_number(value, (), _number)

    def derivatives(x: Any) -> Any:
        if whole >= count:
            return [_number(each) for each in f(x, *args)[:count]]
        return _together(value, slopes[: count - 1])(x) if slopes else stepping.derived(value, x)

    outcome = _from_start(value, derivatives, count, x0, x1, **settings)
    if whole > 1:  # one call has given them all
        outcome = outcome._replace(calls=(outcome.calls + count - 1) // count)
    return _results(outcome, method)


def _parts(f: Any, args: Any, fprime: Any, fprime2: Any) -> tuple[Any, list[Any], int]:
    """The function and its given derivatives, and how many of those `f` itself returns."""

    def is_flag(given: Any) -> bool:
        return not callable(given) and bool(given)

    def part(at: int) -> Any:
        return lambda x: f(x, *args)[at] if whole > 1 else f(x, *args)

    whole = 3 if is_flag(fprime2) else 2 if is_flag(fprime) else 1
    slopes = [part(at) for at in (1, 2)[: whole - 1]]
    for at, given in enumerate((fprime, fprime2)):
        if callable(given) and len(slopes) == at:
            slopes.append(of_one_number(given, args, _number))
    return part(0), slopes, whole


def _default_method(bracket: Any, slopes: int, x0: Any, x1: Any) -> str:
    if bracket is not None:
        return "brentq"
    require_known(x0 is not None, "root_scalar needs a bracket or x0.")
    return "halley" if slopes == 2 else "newton" if slopes or x1 is None else "secant"


def _with_slopes(f: Any, outcome: Outcome, tolerance: Any) -> Outcome:
    return outcome._replace(
        x=root_with_slopes(f, outcome.x, outcome.status == CONVERGED, tolerance)
    )


def _reported(outcome: Outcome, method: str, full_output: Any, disp: Any) -> Any:
    if disp and outcome.status != CONVERGED:
        raise RuntimeError("the search for a root failed to converge within maxiter iterations")
    return (outcome.x, _results(outcome, method)) if full_output else outcome.x


def _results(outcome: Outcome, method: str) -> Any:
    results = dict.__new__(optimize.RootResults)
    results.update(
        root=outcome.x,
        iterations=outcome.iterations,
        function_calls=outcome.calls,
        converged=outcome.status == CONVERGED,
        flag=message_for(outcome.status, _FLAGS),
        method=method,
    )
    return results
