"""`curve_fit`."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from shoal._frontend.library.support import require
from shoal._scientific.optimize.vector.algebra import places
from shoal._scientific.optimize.vector.box import Box, from_ends, vector_of
from shoal._scientific.optimize.vector.fits import (
    MINPACK_TOLERANCE,
    Solution,
    general_fit,
    minpack_fit,
)
from shoal._scientific.optimize.vector.function import minpack_function
from shoal._scientific.optimize.vector.options import first_of, method_among, read_options
from shoal._scientific.optimize.vector.probing import count_parameters, register, room_for
from shoal._scientific.solving import require_known

_MINPACK_OPTIONS = {
    **{"ftol": MINPACK_TOLERANCE, "xtol": MINPACK_TOLERANCE, "gtol": 0.0, "maxfev": 0},
    **{"factor": 100, "diag": None, "epsfcn": None, "col_deriv": False},
}


def _curve_fit(
    f: Any,
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: Any = False,
    check_finite: Any = None,
    bounds: Any = (-math.inf, math.inf),
    method: Any = None,
    jac: Any = None,
    *,
    full_output: Any = False,
    nan_policy: Any = None,
    **options: Any,
) -> Any:
    require_known("args" not in options, "curve_fit takes no args. Use a closure for them.")
    start = vector_of(np.ones(_count_unknowns(f)) if p0 is None else p0)
    box = from_ends(bounds, start)
    start = _middle(box, start) if p0 is None and box is not None else start
    method = first_of(method, "lm" if box is None else "trf")
    is_minpack = method_among(method, ("lm", "trf", "dogbox"), "curve_fit") == "lm"
    if is_minpack and box is not None:
        is_open = np.all(box.lower == -math.inf) and np.all(box.upper == math.inf)
        require(is_open, "method 'lm' takes no bounds")

    is_array = isinstance(xdata, list | tuple | np.ndarray)
    xdata, ydata = _floats(xdata, start) if is_array else xdata, _floats(ydata, start)
    require(ydata.size > 0, "ydata must not be empty")
    is_used = _checked(xdata if is_array else ydata, ydata, check_finite, nan_policy)
    weighted = _weighting(sigma, ydata, is_used)

    def residuals(p: Any) -> Any:
        return _padded(weighted(f(xdata, *p) - ydata), ydata.size)

    def jacobian(p: Any) -> Any:
        return weighted(np.array(jac(xdata, *p)).reshape(ydata.size, len(p)))

    if is_minpack and ydata.size < len(start):
        raise TypeError("there are more parameters than points")
    slopes = jacobian if callable(jac) else jac
    if is_minpack:
        chosen = read_options("curve_fit", options, _MINPACK_OPTIONS)
        require_known(not chosen.pop("col_deriv"), "curve_fit takes no col_deriv. Transpose jac.")
        function = minpack_function(residuals, slopes, (), start, False, chosen.pop("epsfcn"))
        found: Solution = minpack_fit(function, start, **chosen)
    else:
        asked = options.get("max_nfev"), options.pop("maxfev", None)
        # As many as for "lm", which SciPy would use if the bounds turn out to be infinite.
        options["max_nfev"] = first_of(*asked, 200 * (len(start) + 1))
        found = general_fit(residuals, start, slopes, bounds, method, **options)
    if not found.success:
        raise RuntimeError("Optimal parameters not found: the fit has not converged.")

    covariance = found.covariance(skips_unused=not is_minpack)
    spare = (ydata.size if is_used is None else np.sum(is_used)) - len(start)
    if not absolute_sigma:
        covariance = covariance * (2 * found.cost / max(spare, 1))
    if not (np.all(np.isfinite(covariance)) and (spare > 0 or absolute_sigma)):
        covariance = np.full_like(covariance, math.inf)
        message = "Covariance of the parameters could not be estimated"
        warnings.warn(message, optimize.OptimizeWarning, stacklevel=2)
    covariance = covariance.astype(start.dtype)
    if not full_output:
        return found.x, covariance
    require_known(is_used is None, "With nan_policy='omit', curve_fit has no full_output.")
    details = {"nfev": found.calls, "fvec": found.costs.residuals.value(found.x)[: ydata.size]}
    code = found.minpack_code() if is_minpack else found.code()
    return found.x, covariance, details, found.message(), code


def _padded(residuals: Any, count: Any) -> Any:
    """With zeros up to a fixed length, if the data's differs between samples."""
    if (room := room_for(count)) is None:
        return residuals
    padded = np.zeros(room, residuals.dtype)
    padded[:count] = residuals
    return padded


def _count_unknowns(f: Any) -> Any:
    count = count_parameters(f) - 1
    require_known(
        count > 0, "The signature of f does not tell how many parameters it has. Give p0."
    )
    return count


def _middle(box: Box, ones: Any) -> Any:
    """Between two bounds, or 1 away from a single one."""
    has_lower, has_upper = np.isfinite(box.lower), np.isfinite(box.upper)
    beside = np.where(has_lower, box.lower + 1, np.where(has_upper, box.upper - 1, ones))
    return np.where(has_lower & has_upper, (box.lower + box.upper) / 2, beside)


def _floats(data: Any, like: Any) -> Any:
    data = np.asarray(data)
    require_known(not np.iscomplexobj(data), "curve_fit takes real data. Fit its two parts.")
    return data if data.dtype == like.dtype else data.astype(like.dtype)


def _checked(xdata: Any, ydata: Any, check_finite: Any, nan_policy: Any) -> Any:
    """Which points count, or None if all do."""
    is_known = nan_policy in (None, "raise", "omit")
    require_known(is_known, "nan_policy must be None, 'raise' or 'omit'.")
    if first_of(check_finite, nan_policy is None):
        is_finite = np.all(np.isfinite(xdata)) and np.all(np.isfinite(ydata))
        require(is_finite, "the data must not contain infs or NaNs")
    if nan_policy is None:
        return None
    require_known(ydata.ndim == 1, "With a nan_policy, ydata must have one axis.")
    is_used = ~(np.any(np.isnan(xdata).reshape(-1, len(ydata)), axis=0) | np.isnan(ydata))
    if nan_policy == "omit":
        return is_used
    require(np.all(is_used), "the data contain NaNs")
    return None


def _weighting(sigma: Any, ydata: Any, is_used: Any) -> Callable[[Any], Any]:
    """What turns errors into independent ones of size 1. It takes residuals, or their Jacobian."""
    count = ydata.size
    sigma = None if sigma is None else _floats(sigma, ydata)
    if sigma is not None and sigma.ndim > 1 and sigma.size > 1:
        require(sigma.shape == (count, count), "sigma must be as long as ydata on each axis")
        require_known(is_used is None, "With nan_policy='omit', sigma cannot be a matrix.")
        lower = np.linalg.cholesky(sigma)
        return lambda errors: _substituted(lower, errors)
    weights = None if sigma is None else 1 / (sigma[0] if sigma.ndim > 1 else sigma)

    def weighted(errors: Any) -> Any:
        errors = errors if weights is None else (errors.T * weights).T
        return errors if is_used is None else np.where(is_used, errors.T, 0).T

    return weighted


def _substituted(lower: Any, right: Any) -> Any:
    found = np.array(right)
    for k in places(lower, len(lower)):
        for j in places(lower, k):
            found[k] -= lower[k, j] * found[j]
        found[k] /= lower[k, k]
    return found


register(optimize.curve_fit, _curve_fit)
