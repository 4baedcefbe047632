"""`minimize`."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from shoal._frontend.library.support import order, require, with_slope_of
from shoal._scientific.optimize.results import message_for
from shoal._scientific.optimize.vector import quasi_newton, sequential, simplex
from shoal._scientific.optimize.vector.box import Box, from_pairs, vector_of
from shoal._scientific.optimize.vector.constraints import Constraints
from shoal._scientific.optimize.vector.function import Function, absolute_step, relative_step
from shoal._scientific.optimize.vector.implicit import (
    constrained_with_slopes,
    minimum_with_slopes,
    refusing_slopes,
)
from shoal._scientific.optimize.vector.options import (
    first_of,
    method_among,
    read_options,
    require_unset,
    with_arguments,
)
from shoal._scientific.optimize.vector.probing import register
from shoal._scientific.optimize.vector.quasi_newton import FOUND
from shoal._scientific.solving import as_arguments, require_known, without_slopes

_NO_LIMIT, _ROUGH_FTOL = 2**40, 1e-12
_MESSAGES = {
    FOUND: "Optimization terminated successfully.",
    quasi_newton.OUT_OF_STEPS: "There have been as many iterations as are allowed.",
    quasi_newton.OUT_OF_CALLS: "The function has been called as often as is allowed.",
    quasi_newton.STUCK: "No step lowers the function, but this is no minimum.",
    quasi_newton.BAD_START: "The function is not finite at the start.",
}
_OF_THE_SEARCH = "depends on the path of the search, and has no slope. Apply shoal.stop_gradient."


class _Method(NamedTuple):
    """One of SciPy's methods: its options, those that `tol` sets, and its codes by status."""

    options: tuple[str, ...]
    tolerances: tuple[str, ...]
    codes: tuple[int, ...]
    has_bounds: bool = False
    has_hessian: bool = False


_STEPS = ("eps", "finite_diff_rel_step")
_WOLFE = ("gtol", "maxiter", "norm", "c1", "c2", *_STEPS)
_TRUST = _Method(("gtol", "maxiter"), ("gtol",), (0, 1, 1, 2, 3), has_hessian=True)
_WITH_SLOPES = {
    "bfgs": _Method((*_WOLFE, "xrtol", "hess_inv0"), ("gtol",), (0, 1, 1, 2, 3)),
    "l-bfgs-b": _Method(
        ("gtol", "ftol", "maxiter", "maxfun", "maxcor", "maxls", *_STEPS),
        *(("gtol", "ftol"), (0, 1, 1, 2, 2), True),
    ),
    "cg": _Method(_WOLFE, ("gtol",), (0, 1, 1, 2, 3)),
    "tnc": _Method(("gtol", "ftol", "xtol", "maxfun", *_STEPS), ("gtol",), (0, 3, 3, 4, 4), True),
    "slsqp": _Method(("ftol", "maxiter", *_STEPS), ("ftol",), (0, 9, 9, 8, 8), True),
    "newton-cg": _Method(("xtol", "maxiter", "eps"), ("xtol",), (0, 1, 1, 2, 3), False, True),
    "trust-constr": _Method(("gtol", "xtol", "maxiter"), ("gtol",), (1, 0, 0, 0, 0), True, True),
    **dict.fromkeys(("dogleg", "trust-ncg", "trust-exact", "trust-krylov"), _TRUST),
}
_WITHOUT_SLOPES = {
    "nelder-mead": _Method(
        ("xatol", "fatol", "maxiter", "maxfev", "adaptive", "initial_simplex"),
        *(("xatol", "fatol"), (0, 2, 1, 1, 1), True),
    ),
    "powell": _Method(
        ("xtol", "ftol", "maxiter", "maxfev"), ("xtol", "ftol"), (0, 2, 1, 3, 3), True
    ),
    "cobyla": _Method(("tol", "rhobeg", "maxiter"), ("tol",), (0, 3, 3, -2, -2), True),
}
_METHODS = _WITH_SLOPES | _WITHOUT_SLOPES
_CONSTRAINED = ("slsqp", "trust-constr", "cobyla")


class _Operator:
    """A matrix with the members of the operator that L-BFGS-B gives for `hess_inv`."""

    def __init__(self, matrix: Any) -> None:
        self._matrix, self.shape = matrix, matrix.shape

    def todense(self) -> Any:
        return self._matrix.copy()

    def dot(self, x: Any) -> Any:
        return self._matrix @ np.asarray(x)

    matvec = __matmul__ = __call__ = dot


def _minimize(
    fun: Any,
    x0: Any,
    args: Any = (),
    method: Any = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: Any = None,
    callback: Any = None,
    options: Any = None,
) -> Any:
    require_unset("minimize", callback=callback)
    is_free = constraints is None or (isinstance(constraints, list | tuple) and not constraints)
    name = first_of(method, "slsqp" if not is_free else "bfgs" if bounds is None else "l-bfgs-b")
    name = method_among(name, _METHODS, "minimize")
    form = _METHODS[name]
    require_known(form.has_bounds or bounds is None, f"{method} takes no bounds. Use L-BFGS-B.")
    require_known(is_free or name in _CONSTRAINED, f"{method} takes no constraints. Use SLSQP.")
    if not form.has_hessian:
        require_unset(f"the method {name}", hess=hess, hessp=hessp)
    defaults = {option: tol if option in form.tolerances else None for option in form.options}
    chosen = read_options(f"the method {name}", options, defaults)

    require(np.ndim(x0) <= 1, "x0 must have at most one axis")
    start, args = vector_of(x0), as_arguments(args)
    box = from_pairs(bounds, start)
    if box is not None:
        require(np.all(box.lower <= box.upper), "a lower bound is above its upper bound")
        start = box.clip(start)
    step = absolute_step(chosen.get("eps")) or relative_step(chosen.get("finite_diff_rel_step"))
    f = Function(with_arguments(fun, args), with_arguments(jac, args), start, box, step, True)
    if is_free:
        solve = _by_simplex if name in _WITHOUT_SLOPES else _by_quasi_newton
        fields = solve(f, start, box, name, chosen)
        x = minimum_with_slopes(f, f.value, fields["x"], box, fields["status"] == FOUND)
    else:
        rules = Constraints(constraints, start, box)
        asked = [chosen.get(option) for option in ("ftol", "gtol", "tol")]
        limits = min(1e-2 * first_of(*asked, 1.0), 1e-8), first_of(chosen["maxiter"], 1000)
        found, forces = without_slopes(sequential.find_minimum, f, rules, start, box, *limits)
        fields = _fields_of(found, name)
        x = constrained_with_slopes(f, rules, found.x, forces, found.status == FOUND)

    status = fields["status"]
    if order():
        fields["fun"] = with_slope_of(fields["fun"], f.value(x))
        for field in [field for field in ("jac", "grad") if field in fields]:
            fields[field] = with_slope_of(fields[field], f.linearized(x)[1])
    outcome = {"x": x, "status": form.codes[status], "success": status == FOUND}
    return optimize.OptimizeResult(**(fields | outcome), message=message_for(status, _MESSAGES))


def _by_quasi_newton(
    f: Function, start: Any, box: Box | None, name: str, chosen: dict[str, Any]
) -> dict[str, Any]:
    def option(name: str, default: Any) -> Any:
        return first_of(chosen.get(name), default)

    # On a kink, the gradient need not become small.
    is_rough = "ftol" in chosen and (f.has_kinks or not f.has_slopes)
    ftol = option("ftol", _ROUGH_FTOL if is_rough else 0.0)
    xtol = option("xtol", option("xrtol", 0.0))
    gtol = option("gtol", 1e-8 if name == "trust-constr" else 1e-5)
    if "gtol" not in chosen:  # the method's own tolerance must be able to ask for more
        gtol = min(gtol, option("ftol", option("xtol", gtol)))
    settings = quasi_newton.Settings(
        gtol,
        option("maxiter", 15000 if name == "l-bfgs-b" else 200 * len(start)),
        option("maxfun", 15000 if name == "l-bfgs-b" else _NO_LIMIT),
        *(ftol, xtol, option("norm", math.inf), option("c1", 1e-4), option("c2", 0.9)),
        chosen.get("hess_inv0"),
    )
    found = without_slopes(quasi_newton.find_minimum, f, start, box, settings)
    fields, real = _fields_of(found, name), start.dtype
    if name in ("bfgs", "l-bfgs-b"):
        inverse = refusing_slopes(
            f, found.x, found.inverse.astype(real), f"hess_inv {_OF_THE_SEARCH}"
        )
        fields["hess_inv"] = inverse if name == "bfgs" else _Operator(inverse)
    return fields


def _fields_of(found: quasi_newton.Minimum, name: str) -> dict[str, Any]:
    real = found.x.dtype
    fields = {"x": found.x, "fun": found.value.astype(real), "status": found.status}
    fields["grad" if name == "trust-constr" else "jac"] = found.gradient.astype(real)
    return fields | {"nit": found.steps, "nfev": found.calls, "njev": found.calls}


def _by_simplex(
    f: Function, start: Any, box: Box | None, name: str, chosen: dict[str, Any]
) -> dict[str, Any]:
    n = len(start)
    if name == "nelder-mead":
        steps, calls = chosen["maxiter"], chosen["maxfev"]
        unset, extension = (200 * n, 2) if steps is None and calls is None else (_NO_LIMIT, 1)
        tolerances = first_of(chosen["xatol"], 1e-4), first_of(chosen["fatol"], 1e-4)
        limits = first_of(steps, unset), first_of(calls, unset)
        settings = simplex.Settings(
            *tolerances, *limits, first_of(chosen["adaptive"], False), extension
        )
        first = simplex.around(start, simplex.usual_sides(start), box)
        if chosen["initial_simplex"] is not None:
            first = np.array(chosen["initial_simplex"], start.dtype)
            require(first.shape == (n + 1, n), f"initial_simplex must have the shape {n + 1, n}")
            first = first if box is None else box.clip(first)
    else:
        # These start with long steps, and end far nearer the minimum than their tolerances say.
        xatol = 1e-3 * first_of(chosen.get("xtol"), chosen.get("tol"), 1e-4)
        fatol = 1e-3 * first_of(chosen.get("ftol"), 1e-4)
        # One of Powell's iterations searches along n lines.
        steps = first_of(chosen["maxiter"], 1000 * n) * (20 * n if name == "powell" else 1)
        settings = simplex.Settings(
            xatol, fatol, steps, first_of(chosen.get("maxfev"), 2000 * n), True
        )
        sides = first_of(chosen.get("rhobeg"), np.maximum(np.abs(simplex.usual_sides(start)), 1))
        first = simplex.around(start, np.full(n, sides, start.dtype), box)
    found = without_slopes(simplex.find_minimum, f, first, box, settings)
    x = found.points[0].copy()
    fields = {"x": x, "fun": found.values[0], "status": found.status}
    if name == "nelder-mead":
        reason = f"final_simplex {_OF_THE_SEARCH}"
        fields["final_simplex"] = tuple([refusing_slopes(f, x, a, reason) for a in found[:2]])
    return fields | {"nit": found.steps, "nfev": found.calls}


register(optimize.minimize, _minimize)
