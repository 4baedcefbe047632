"""The constraints and the bounds of a minimum, as rows that must be zero or not negative."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Record
from shoal._scientific.optimize.vector.box import Box, spread
from shoal._scientific.optimize.vector.function import Function
from shoal._scientific.optimize.vector.options import with_arguments
from shoal._scientific.solving import require_known


class _Block(NamedTuple):
    """The rows of one function. If it has `ends`, there is a row for each of those."""

    function: Function
    is_equation: Any
    ends: Box | None = None

    def rows(self, value: Any) -> Any:
        if self.ends is None:
            return value
        sides = np.concatenate([value - self.ends.lower, self.ends.upper - value])
        return np.where(_exists(self.ends), sides, 1)

    def slopes(self, jacobian: Any) -> Any:
        if self.ends is None:
            return jacobian
        return np.where(_exists(self.ends)[:, None], np.concatenate([jacobian, -jacobian]), 0)


def _exists(ends: Box) -> Any:
    """Which ends need a row. An equation needs only one."""
    lower, upper = ends
    return np.concatenate([lower > -math.inf, (upper < math.inf) & (upper != lower)])


class Constraints:
    """All the rows, from `constraints=` in any of its forms."""

    def __init__(self, given: Any, start: Any, box: Box | None) -> None:
        listed = given if isinstance(given, list | tuple) else [given]
        blocks = [_block(each, start, box) for each in listed]
        if box is not None:
            itself = Function(lambda x: x, None, start)
            blocks.append(_between(itself, box.lower, box.upper, start))
        self._blocks, self.functions = blocks, [block.function for block in blocks]
        self.is_equation = np.concatenate([block.is_equation for block in blocks])
        self.has_slopes = all([block.function.has_slopes for block in blocks])
        self.may_jump = any([block.function.may_jump for block in blocks])
        self.may_break = any([block.function.may_break for block in blocks])

    def value(self, x: Any) -> Any:
        return np.concatenate([block.rows(block.function.value(x)) for block in self._blocks])

    def linearized(self, x: Any) -> tuple[Any, Any]:
        found = [(block, *block.function.linearized(x)) for block in self._blocks]
        values = np.concatenate([block.rows(value) for block, value, _ in found])
        return values, np.concatenate([block.slopes(jacobian) for block, _, jacobian in found])

    def violations(self, rows: Any) -> Any:
        return np.where(self.is_equation, np.abs(rows), np.maximum(-rows, 0))


def _block(given: Any, start: Any, box: Box | None) -> _Block:
    if isinstance(given, optimize.LinearConstraint):
        product = Function(lambda x: given.A @ x, None, start)
        return _between(product, given.lb, given.ub, start, given.keep_feasible)
    if isinstance(given, optimize.NonlinearConstraint):
        function = Function(given.fun, given.jac, start, box)
        return _between(function, given.lb, given.ub, start, given.keep_feasible)
    require_known(
        isinstance(given, dict)
        and all([key in ("type", "fun", "jac", "args") for key in given])
        and "fun" in given
        and given.get("type", "").lower() in ("eq", "ineq"),
        "A constraint is a LinearConstraint, a NonlinearConstraint, or a dict with a 'type' of "
        "'eq' or 'ineq', a 'fun', and perhaps 'jac' and 'args'.",
    )
    fun, jac = [with_arguments(given.get(key), given.get("args", ())) for key in ("fun", "jac")]
    function = Function(fun, jac, start, box)
    return _Block(function, np.full(function.shape, given["type"].lower() == "eq"))


def _between(function: Function, lower: Any, upper: Any, like: Any, keeps: Any = False) -> _Block:
    if np.any(keeps):
        raise ValueError("in a kernel, only bounds are kept feasible")
    (count,) = function.shape
    ends = Box(spread(lower, count, like.dtype), spread(upper, count, like.dtype))
    return _Block(function, np.append(ends.lower == ends.upper, np.zeros(count, np.bool_)), ends)


@implements(optimize.LinearConstraint)
def _linear(
    t: Tracer,
    /,
    A: Any,
    lb: Any = -math.inf,
    ub: Any = math.inf,
    keep_feasible: Any = False,
) -> Record:
    fields = {"A": t.call(np.atleast_2d, A), "lb": lb, "ub": ub, "keep_feasible": keep_feasible}
    return Record(t.slot(fields), optimize.LinearConstraint)


@implements(optimize.NonlinearConstraint)
def _nonlinear(
    t: Tracer, /, fun: Any, lb: Any, ub: Any, jac: Any = "2-point", *, keep_feasible: Any = False
) -> Record:
    fields = {"fun": fun, "lb": lb, "ub": ub, "jac": jac, "keep_feasible": keep_feasible}
    return Record(t.slot(fields), optimize.NonlinearConstraint)
