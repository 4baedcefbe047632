"""`fsolve` and `root`."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import optimize

from shoal._frontend.library.support import blank, repeat, require
from shoal._scientific.optimize.results import message_for
from shoal._scientific.optimize.vector import dogleg
from shoal._scientific.optimize.vector.algebra import length, orthogonalize, wide
from shoal._scientific.optimize.vector.box import typical_sizes, vector_of
from shoal._scientific.optimize.vector.fits import MINPACK_TOLERANCE, minpack_fit
from shoal._scientific.optimize.vector.function import Function, minpack_function
from shoal._scientific.optimize.vector.implicit import root_with_slopes
from shoal._scientific.optimize.vector.options import (
    first_of,
    method_among,
    read_options,
    require_unset,
    with_arguments,
)
from shoal._scientific.optimize.vector.probing import register
from shoal._scientific.solving import as_arguments, without_slopes

_MESSAGES = {
    dogleg.FOUND: "The solution converged.",
    dogleg.EXHAUSTED: "The function has been called as often as is allowed.",
    dogleg.STUCK: "The iteration is not making good progress.",
}
_METHODS = (
    *("hybr", "lm", "broyden1", "broyden2", "anderson", "linearmixing", "diagbroyden"),
    *("excitingmixing", "krylov", "df-sane"),
)
_MINPACK_OPTIONS = {"col_deriv": False, "eps": None, "factor": 100, "diag": None}


def _solved(f: Function, start: Any, settings: dogleg.Settings) -> tuple[Any, Any, Any]:
    message = f"the function returns {f.shape[0]} numbers for {len(start)} unknowns"
    require(f.shape == start.shape, f"{message}. Use least_squares if they are meant to differ")
    x, status, calls = without_slopes(dogleg.find_root, f, start, settings)
    return root_with_slopes(f, x, status == dogleg.FOUND), status, calls


def _by_hybrid(
    f: Function, start: Any, xtol: Any, maxfev: Any, factor: Any, diag: Any
) -> tuple[Any, Any, Any]:
    most = maxfev if maxfev > 0 else (100 if f.is_given else 200) * (len(start) + 1)
    return _solved(f, start, dogleg.Settings(xtol, most, factor, diag))


def _details(f: Function, x: Any, calls: Any) -> dict[str, Any]:
    """The residuals, and the factors of the Jacobian as MINPACK lays them out."""
    n, (value, jacobian) = len(x), f.linearized(x)
    rows = wide(jacobian.T)
    upper = orthogonalize(rows, n)
    packed = blank(n * (n + 1) // 2, x.dtype)

    def pack(k: Any) -> None:
        for j in range(k, n):
            packed[k * n - k * (k + 1) // 2 + j] = upper[k, j]

    repeat(n, pack)
    fjac, counts = rows.astype(x.dtype), {"njev": calls} if f.is_given else {}
    return {"nfev": calls, **counts, "fjac": fjac, "r": packed, "qtf": fjac @ value, "fvec": value}


def _fsolve(
    func: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = 0,
    col_deriv: Any = 0,
    xtol: Any = MINPACK_TOLERANCE,
    maxfev: Any = 0,
    band: Any = None,
    epsfcn: Any = None,
    factor: Any = 100,
    diag: Any = None,
) -> Any:
    require_unset("fsolve", band=band)
    start = vector_of(x0)
    f = minpack_function(func, fprime, as_arguments(args), start, col_deriv, epsfcn)
    x, status, calls = _by_hybrid(f, start, xtol, maxfev, factor, diag)
    if full_output:
        return x, _details(f, x, calls), status, message_for(status, _MESSAGES)
    if status == dogleg.STUCK:
        warnings.warn(_MESSAGES[dogleg.STUCK], RuntimeWarning, stacklevel=2)
    if status == dogleg.EXHAUSTED:
        warnings.warn(_MESSAGES[dogleg.EXHAUSTED], RuntimeWarning, stacklevel=2)
    return x


def _root(
    fun: Any,
    x0: Any,
    args: Any = (),
    method: Any = "hybr",
    jac: Any = None,
    tol: Any = None,
    callback: Any = None,
    options: Any = None,
) -> Any:
    require_unset("root", callback=callback)
    method, start, args = method_among(method, _METHODS, "root"), vector_of(x0), as_arguments(args)
    xtol = first_of(tol, MINPACK_TOLERANCE)
    if method == "lm":
        own = {"xtol": xtol, "ftol": MINPACK_TOLERANCE, "gtol": 0.0, "maxiter": 0}
        chosen = read_options("root", options, own | _MINPACK_OPTIONS)
        f = minpack_function(fun, jac, args, start, chosen["col_deriv"], chosen["eps"])
        return _by_least_squares(f, start, chosen)
    if method != "hybr":
        fun, jac = with_arguments(fun, args), with_arguments(jac, args)
        return _in_shape(fun, jac, np.shape(x0), start, method, tol, options)
    chosen = read_options("root", options, {"xtol": xtol, "maxfev": 0} | _MINPACK_OPTIONS)
    f = minpack_function(fun, jac, args, start, chosen["col_deriv"], chosen["eps"])
    limits = [chosen[name] for name in ("xtol", "maxfev", "factor", "diag")]
    x, status, calls = _by_hybrid(f, start, *limits)
    details = _details(f, x, calls)
    return _result(x, details.pop("fvec"), status, method, **details)


def _result(x: Any, value: Any, status: Any, method: str, **others: Any) -> Any:
    success, message = status == dogleg.FOUND, message_for(status, _MESSAGES)
    return optimize.OptimizeResult(
        x=x, fun=value, success=success, status=status, message=message, method=method, **others
    )


def _by_least_squares(f: Function, start: Any, chosen: dict[str, Any]) -> Any:
    limits = [chosen[name] for name in ("ftol", "xtol", "gtol", "maxiter", "factor", "diag")]
    found = minpack_fit(f, start, *limits)
    x, (value, jacobian) = found.x, f.linearized(found.x)
    is_missed = False
    if f.shape == start.shape:  # a square system's least residual need not be a root
        terms = length(np.abs(wide(jacobian)) @ np.abs(x)) * math.sqrt(f.eps)
        allowed = max(10 * terms, f.eps * length(wide(f.value(start))))
        sizes = np.maximum(np.abs(x), typical_sizes(x, start))
        is_each_met = np.abs(value) <= 10 * math.sqrt(f.eps) * (np.abs(wide(jacobian)) @ sizes)
        is_missed = found.success and not (
            np.all(is_each_met)
            and (length(wide(value)) <= allowed or without_slopes(f.is_noise, x, value, jacobian))
        )
    return optimize.OptimizeResult(
        x=x,
        fun=value,
        success=found.success and not is_missed,
        status=5 if is_missed else found.minpack_code(),
        message=_MESSAGES[dogleg.STUCK] if is_missed else found.message(),
        method="lm",
        cov_x=found.covariance().astype(x.dtype),
        nfev=found.calls,
    )


def _in_shape(
    fun: Any, jac: Any, shape: Any, start: Any, method: str, tol: Any, options: Any
) -> Any:
    """The methods for large systems keep the shape of x0, and may end at a small residual."""
    limit = "maxfev" if method == "df-sane" else "maxiter"
    own = {"xtol": first_of(tol, MINPACK_TOLERANCE), "fatol": 0.0, limit: 100 * (len(start) + 1)}
    chosen = read_options("root", options, own)
    f = Function(lambda x: fun(x.reshape(shape)), True if jac is True else None, start)
    settings = dogleg.Settings(chosen["xtol"], chosen[limit] + 1, fatol=chosen["fatol"])
    x, status, calls = _solved(f, start, settings)
    status = min(status, dogleg.EXHAUSTED)
    return _result(x.reshape(shape), f.value(x), status, method, nfev=calls, nit=calls - 1)


register(optimize.fsolve, _fsolve)
register(optimize.root, _root)
