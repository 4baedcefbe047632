"""`fixed_point`, by plain iteration or with Aitken's acceleration."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.library.support import inexact, order
from shoal._scientific.optimize.scalar.implicit import following, root_with_slopes
from shoal._scientific.optimize.scalar.outcome import CONVERGED, GOING
from shoal._scientific.optimize.scalar.stepping import FEW_ROUNDINGS, Tolerance, is_rounding
from shoal._scientific.solving import jacobian, refills, require_known, unknown, without_slopes


def fixed_point(
    func: Any, x0: Any, args: Any = (), xtol: Any = 1e-8, maxiter: Any = 500, method: str = "del2"
) -> Any:
    def f(x: Any) -> Any:
        y = func(x, *args)
        return np.asarray(y) if np.ndim(y) else y

    require_known(method in ("del2", "iteration"), "The method must be 'del2' or 'iteration'.")
    require_known(np.ndim(x0) <= 1, "In a kernel, x0 is a number or a vector.")
    start = inexact(np.asarray(x0) if np.ndim(x0) else x0)
    x, status = without_slopes(_iterate, f, start, Tolerance(0, xtol, maxiter), method == "del2")
    if status != CONVERGED:
        raise RuntimeError("fixed_point failed to converge within maxiter iterations")
    if not (order() and np.ndim(x)):
        return root_with_slopes(lambda x: f(x) - x, x, True, xtol * abs(x))
    matrix = without_slopes(jacobian, lambda x: f(x) - x, x)
    return following(x, lambda x: np.linalg.solve(matrix, f(x) - x))


def _iterate(f: Callable[[Any], Any], x: Any, tolerance: Tolerance, accelerates: bool) -> Any:
    iterations = unknown(0)
    while True:
        refills()
        new = once = f(x)
        if accelerates:
            twice = f(once)
            bend = twice - 2 * once + x
            new = np.where(bend != 0, x - (once - x) * ((once - x) / bend), twice)
        change = _change(x, new)
        is_fixed = is_rounding(1.0, _change(x, once), FEW_ROUNDINGS)
        is_at_limit = (tolerance.has_stalled(1.0, change) and is_fixed) or is_rounding(1.0, change)
        x, iterations = new, iterations + 1
        if (status := tolerance.status(1.0, change, iterations, is_at_limit)) != GOING:
            return x, status


def _change(x: Any, new: Any) -> Any:
    return np.max(np.abs(np.where(x != 0, (new - x) / x, new)))
