"""SciPy's minimisers of a function of one number: their arguments, failures and results."""

import math
import sys
import warnings
from typing import Any

from scipy import optimize

from shoal._frontend.library.support import require
from shoal._scientific.optimize.results import message_for
from shoal._scientific.optimize.scalar import descending
from shoal._scientific.optimize.scalar.implicit import minimum_with_slopes
from shoal._scientific.optimize.scalar.outcome import (
    CONVERGED,
    EXHAUSTED,
    MET_NAN,
    NO_BRACKET,
    Outcome,
)
from shoal._scientific.solving import (
    as_arguments,
    is_single,
    limits,
    of_one_number,
    require_known,
    without_slopes,
)

_BRENT_XTOL, _GOLDEN_XTOL = 1.48e-8, math.sqrt(sys.float_info.epsilon)
_LEAST_STEP, _BOUNDED_RTOL = 1e-11, math.sqrt(2.2e-16)
_MESSAGES = {
    CONVERGED: "Solution found.",
    EXHAUSTED: "The limit of iterations was reached.",
    MET_NAN: "The function's value is NaN.",
    NO_BRACKET: "No bracket of a minimum was found. Try other starting points.",
}


def minimize_scalar(
    fun: Any,
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    method: Any = None,
    tol: Any = None,
    options: Any = None,
) -> Any:
    require_known(not callable(method), "In a kernel, call a method of your own directly.")
    method = method.lower() if method else "brent" if bounds is None else "bounded"
    require_known(
        method in ("brent", "golden", "bounded"),
        f"minimize_scalar has no method {method!r}. It has brent, golden and bounded.",
    )
    require_known(
        (method == "bounded") == (bounds is not None),
        "The method 'bounded' needs bounds, and no other takes them.",
    )
    options, own = dict(options or {}), "xatol" if method == "bounded" else "xtol"
    if tol is not None:
        options.setdefault(own, tol)
    disp = options.pop("disp", 0)
    for name in options:
        require_known(
            name in (own, "maxiter"),
            f"The method {method!r} has no option {name!r}. It has {own}, maxiter and disp.",
        )
    f = of_one_number(fun, as_arguments(args))
    if method == "bounded":
        outcome = _bounded(f, bounds, **options)
    else:
        outcome = (_brent if method == "brent" else _golden)(f, bracket, **options)
    _display(outcome, 2 * disp if isinstance(disp, bool) else disp)
    result = optimize.OptimizeResult(
        message=message_for(outcome.status, _MESSAGES),
        success=outcome.status == CONVERGED,
        fun=outcome.y,
        x=outcome.x,
        nit=outcome.calls if method == "bounded" else outcome.iterations,
        nfev=outcome.calls,
    )
    if method == "bounded":
        result["status"] = _bounded_status(outcome)
    return result


def fminbound(
    func: Any,
    x1: Any,
    x2: Any,
    args: Any = (),
    xtol: Any = 1e-5,
    maxfun: Any = 500,
    full_output: Any = 0,
    disp: Any = 1,
) -> Any:
    outcome = _bounded(of_one_number(func, args), (x1, x2), xtol, maxfun)
    _display(outcome, disp)
    if full_output:
        return outcome.x, outcome.y, _bounded_status(outcome), outcome.calls
    return outcome.x


def brent(
    func: Any,
    args: Any = (),
    brack: Any = None,
    tol: Any = _BRENT_XTOL,
    full_output: Any = 0,
    maxiter: Any = 500,
) -> Any:
    outcome = _bracketed(_brent(of_one_number(func, args), brack, tol, maxiter))
    return (outcome.x, outcome.y, outcome.iterations, outcome.calls) if full_output else outcome.x


def golden(
    func: Any,
    args: Any = (),
    brack: Any = None,
    tol: Any = _GOLDEN_XTOL,
    full_output: Any = 0,
    maxiter: Any = 5000,
) -> Any:
    outcome = _bracketed(_golden(of_one_number(func, args), brack, tol, maxiter))
    return (outcome.x, outcome.y, outcome.calls) if full_output else outcome.x


def _brent(f: Any, bracket: Any, xtol: Any = _BRENT_XTOL, maxiter: Any = 500) -> Outcome:
    require(xtol >= 0, "the tolerance must not be negative")
    method = descending.Parabolas(_LEAST_STEP, _resolvable(xtol), maxiter, is_bounded=False)
    return _solved(f, _start(bracket), method, None)


def _golden(f: Any, bracket: Any, xtol: Any = _GOLDEN_XTOL, maxiter: Any = 5000) -> Outcome:
    method = descending.Sections(limits()[1], _resolvable(xtol), maxiter)
    return _solved(f, _start(bracket), method, None)


def _bounded(f: Any, bounds: Any, xatol: Any = 1e-5, maxiter: Any = 500) -> Outcome:
    require_known(len(bounds) == 2, "The bounds must be a pair (low, high).")
    low, high = float(bounds[0]), float(bounds[1])
    require(math.isfinite(low) and math.isfinite(high), "the bounds must be finite")
    require(low <= high, "the lower bound exceeds the upper bound")
    # Here `maxiter` counts the function's calls, of which the first is no iteration.
    rtol, most = _resolvable(_BOUNDED_RTOL), max(maxiter - 1, 1)
    method = descending.Parabolas(float(xatol) / 3, rtol, most, is_bounded=True)
    return _solved(f, descending.Interval(low, high), method, (low, high))


def _resolvable(rtol: Any) -> Any:
    """Near a minimum, values tell points apart to only half of their digits."""
    return max(float(rtol), math.sqrt(limits()[0])) if is_single() else float(rtol)


def _start(bracket: Any) -> descending.Triple:
    points = [0.0, 1.0] if bracket is None else [float(x) for x in bracket]
    require_known(len(points) in (2, 3), "A bracket must have two points or three.")
    if len(points) == 2:
        return descending.Downhill(*points)
    a, b, c = min(points[0], points[2]), points[1], max(points[0], points[2])
    require(a < b < c, "the middle point of a bracket must lie between the others")
    return descending.Triple(a, b, c)


def _solved(f: Any, start: Any, method: descending.Sections, bounds: Any) -> Outcome:
    outcome: Outcome = without_slopes(descending.descend, f, start, method)
    is_found, tolerance = outcome.status == CONVERGED, method.tolerance(outcome.x)
    x, y = minimum_with_slopes(f, outcome.x, outcome.y, is_found, tolerance, bounds)
    return outcome._replace(x=x, y=y)


def _bracketed(outcome: Outcome) -> Outcome:
    if outcome.status == NO_BRACKET:
        raise RuntimeError("no bracket of a minimum was found: try other starting points")
    return outcome


def _bounded_status(outcome: Outcome) -> Any:
    return 0 if outcome.status == CONVERGED else 1 if outcome.status == EXHAUSTED else 2


def _display(outcome: Outcome, disp: Any) -> None:
    require_known(disp <= 2, "A kernel cannot print each iteration. Set disp to 2 or less.")
    if disp and outcome.status != CONVERGED:
        warnings.warn(
            "The search for a minimum has not converged.", optimize.OptimizeWarning, stacklevel=2
        )
    elif disp == 2:
        print(_MESSAGES[CONVERGED])
