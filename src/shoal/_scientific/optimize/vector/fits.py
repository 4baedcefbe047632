"""`least_squares` and `leastsq`."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import optimize

from shoal._frontend.library.support import order, require, with_slope_of
from shoal._scientific.optimize.results import message_for
from shoal._scientific.optimize.vector import marquardt
from shoal._scientific.optimize.vector.algebra import Symmetric, wide, zeros
from shoal._scientific.optimize.vector.box import Box, from_ends, vector_of
from shoal._scientific.optimize.vector.function import Function, minpack_function, relative_step
from shoal._scientific.optimize.vector.implicit import minimum_with_slopes
from shoal._scientific.optimize.vector.losses import Cost
from shoal._scientific.optimize.vector.marquardt import Fit, Settings
from shoal._scientific.optimize.vector.options import (
    first_of,
    method_among,
    require_unset,
    with_arguments,
)
from shoal._scientific.optimize.vector.probing import register
from shoal._scientific.solving import as_arguments, require_known, without_slopes

MINPACK_TOLERANCE = 1.49012e-8
_MESSAGES = {
    marquardt.EXHAUSTED: "The function has been called as often as is allowed.",
    marquardt.BY_GTOL: "The gradient is within `gtol`.",
    marquardt.BY_FTOL: "The change of the cost is within `ftol`.",
    marquardt.BY_XTOL: "The step is within `xtol`.",
    marquardt.BY_BOTH: "The change of the cost is within `ftol`, and the step within `xtol`.",
    marquardt.STUCK: "No step lowers the cost, but this is no minimum.",
    marquardt.BAD_START: "The residuals are not finite at the start.",
}
_MINPACK_CODES = (5, 4, 1, 2, 3, 5, 5)  # by status


class Solution:
    """A finished fit, whose numbers have slopes. What nobody asks for is not computed."""

    def __init__(self, costs: Cost, start: Any, box: Box | None, settings: Settings) -> None:
        fit: Fit = without_slopes(marquardt.find_fit, costs, start, box, settings)
        self.status, self.calls, self.costs, self.box = fit.status, fit.calls, costs, box
        self.success = marquardt.BY_GTOL <= fit.status <= marquardt.BY_BOTH
        self.x = minimum_with_slopes(costs.residuals, costs.value, fit.x, box, self.success)
        self.cost, self.gradient, self._curvature = fit.cost, fit.gradient, fit.curvature
        if order():
            sloped = with_slope_of((fit.cost, fit.gradient, fit.curvature), costs.model(self.x))
            self.cost, self.gradient, self._curvature = sloped

    def message(self) -> Any:
        return message_for(self.status, _MESSAGES)

    def code(self) -> Any:
        """The status as `least_squares` numbers it."""
        return self.status if self.success else 0

    def minpack_code(self) -> Any:
        return _MINPACK_CODES[self.status]

    def active_mask(self) -> Any:
        """-1 for an unknown that its lower bound stops, and 1 for one that its upper bound does."""
        x, gradient = self.x, self.gradient
        if self.box is None:
            return np.zeros(len(x), np.int64)
        above, below = x - self.box.lower, self.box.upper - x
        sides, room = np.where(above <= below, -1, 1), np.minimum(above, below)
        is_pressed = -sides * gradient > 10 * np.diagonal(self._curvature) * room
        return np.where(is_pressed | (room <= 1e-10 * np.abs(x)), sides, 0)

    def covariance(self, skips_unused: bool = False) -> Any:
        """The inverse of JᵀJ, or infinities. An unknown that has no effect may get zeros."""
        curvature = self._curvature if self.costs.is_linear else self.costs.curvature(self.x)
        is_unused = (np.diagonal(curvature) == 0) & skips_unused
        factors = Symmetric(curvature, zeros(len(curvature)), is_unused)
        return np.where(factors.is_singular, math.inf, factors.inverse())


def minpack_fit(
    residuals: Function,
    start: Any,
    ftol: Any = MINPACK_TOLERANCE,
    xtol: Any = MINPACK_TOLERANCE,
    gtol: Any = 0.0,
    maxfev: Any = 0,
    factor: Any = 100,
    diag: Any = None,
) -> Solution:
    if residuals.shape[0] < len(start):
        raise TypeError("there are more unknowns than residuals")
    most = maxfev if maxfev > 0 else (100 if residuals.is_given else 200) * (len(start) + 1)
    # MINPACK spends at least half of its calls on differences.
    retry_after = None if residuals.is_given else max(most // 2, 50)
    settings = Settings(ftol, xtol, 0.0, gtol, most, factor, diag, retry_after)
    return Solution(Cost(residuals), start, None, settings)


def general_fit(
    fun: Any,
    x0: Any,
    jac: Any = "2-point",
    bounds: Any = (-math.inf, math.inf),
    method: Any = "trf",
    ftol: Any = 1e-8,
    xtol: Any = 1e-8,
    gtol: Any = 1e-8,
    x_scale: Any = None,
    loss: Any = "linear",
    f_scale: Any = 1.0,
    diff_step: Any = None,
    tr_solver: Any = None,
    tr_options: Any = None,
    jac_sparsity: Any = None,
    max_nfev: Any = None,
    verbose: Any = 0,
    args: Any = (),
    kwargs: Any = None,
    callback: Any = None,
    workers: Any = None,
) -> Solution:
    """It takes the arguments of `least_squares`."""
    is_minpack = method_among(method, ("trf", "dogbox", "lm"), "least_squares") == "lm"
    require_known(tr_solver in (None, "exact"), "In a kernel, tr_solver can only be 'exact'.")
    require_unset("least_squares", tr_options=tr_options, jac_sparsity=jac_sparsity)
    require_unset("least_squares", verbose=verbose, callback=callback, workers=workers)
    require(np.ndim(x0) <= 1, "x0 must have at most one axis")
    require(max_nfev is None or max_nfev > 0, "max_nfev must be positive")
    start = vector_of(x0)
    box = from_ends(bounds, start)
    if box is not None:
        is_open = np.all(box.lower == -math.inf) and np.all(box.upper == math.inf)
        require(not is_minpack or is_open, "method 'lm' takes no bounds")
        require(np.all(box.lower < box.upper), "each lower bound must be below its upper bound")
        require(np.all(box.clip(start) == start), "the initial guess is outside the bounds")
        start = _inside(box, start)
    fun, jac = with_arguments(fun, args, kwargs), with_arguments(jac, args, kwargs)
    costs = Cost(Function(fun, jac, start, box, relative_step(diff_step)), loss, f_scale)
    require(not is_minpack or costs.is_linear, "method 'lm' takes only the linear loss")
    require(not is_minpack or costs.count >= len(start), "method 'lm' needs enough residuals")

    x_scale, scales = first_of(x_scale, "jac" if is_minpack else 1.0), None
    if isinstance(x_scale, str):
        require_known(x_scale == "jac", "x_scale must be 'jac', or positive numbers.")
    else:
        scales = 1 / np.full(len(start), wide(x_scale))
        require(np.all((scales > 0) & np.isfinite(scales)), "x_scale must be positive and finite")
    ftol, xtol, gtol = first_of(ftol, 0.0), first_of(xtol, 0.0), first_of(gtol, 0.0)
    gtol, cosine, factor = (0.0, gtol, 100.0) if is_minpack else (gtol, 0.0, 1.0)
    most = first_of(max_nfev, 100 * len(start))
    solution = Solution(costs, start, box, Settings(ftol, xtol, gtol, cosine, most, factor, scales))
    require(solution.status != marquardt.BAD_START, "the residuals are not finite at the start")
    return solution


def _inside(box: Box, x: Any) -> Any:
    """A start that is off the bounds, where many a model is not defined."""
    part = 1e-10 if x.dtype == np.float64 else 1e-6
    gap = np.minimum(part * np.maximum(np.abs(x), 1), 1e-3 * (box.upper - box.lower))
    return np.where(x == box.lower, x + gap, np.where(x == box.upper, x - gap, x))


def _least_squares(*given: Any, **named: Any) -> Any:
    found = general_fit(*given, **named)
    x, box, real = found.x, found.box, found.x.dtype
    residuals, jacobian = found.costs.linearized(x)
    room = None if box is None else box.room(x, -found.gradient)
    return optimize.OptimizeResult(
        x=x,
        cost=found.cost.astype(real),
        fun=residuals,
        jac=jacobian,
        grad=found.gradient.astype(real),
        optimality=marquardt.optimality(found.gradient, room).astype(real),
        active_mask=found.active_mask(),
        nfev=found.calls,
        njev=found.calls,
        status=found.code(),
        message=found.message(),
        success=found.success,
    )


def _leastsq(
    func: Any,
    x0: Any,
    args: Any = (),
    Dfun: Any = None,
    full_output: Any = False,
    col_deriv: Any = False,
    ftol: Any = MINPACK_TOLERANCE,
    xtol: Any = MINPACK_TOLERANCE,
    gtol: Any = 0.0,
    maxfev: Any = 0,
    epsfcn: Any = None,
    factor: Any = 100,
    diag: Any = None,
) -> Any:
    start = vector_of(x0)
    residuals = minpack_function(func, Dfun, as_arguments(args), start, col_deriv, epsfcn)
    found = minpack_fit(residuals, start, ftol, xtol, gtol, maxfev, factor, diag)
    if full_output:
        covariance = found.covariance().astype(start.dtype)
        details = {"fvec": residuals.value(found.x), "nfev": found.calls}
        return found.x, covariance, details, found.message(), found.minpack_code()
    if not found.success:
        warnings.warn("leastsq has not converged.", RuntimeWarning, stacklevel=2)
    return found.x, found.minpack_code()


register(optimize.least_squares, _least_squares)
register(optimize.leastsq, _leastsq)
