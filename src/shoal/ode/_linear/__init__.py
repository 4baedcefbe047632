"""The Jacobians of implicit methods, and their linear systems. This is compiled."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import blank, item, put, repeat, stopped
from shoal.ode._linear.differences import shifts_for
from shoal.ode._linear.jacobians import tangent
from shoal.ode._linear.matrices import ConstantMatrix, times
from shoal.ode._linear.plan import planned
from shoal.ode._sample.system import System

# The share of the tolerance that a pivot's roundings may take, and the error if they take more.
_PIVOTS_SHARE, _SPOILED = 0.1, 1e3
_GOLDEN = 0.6180339887498949


class Factors(NamedTuple):
    """A factorised matrix, in a form that a loop can carry.

    `error` is as a step's, and 1 or more if a bad pivot may have spoiled them.
    """

    parts: Any
    error: Any


def times_mass(system: System, v: Any) -> Any:
    return v if system.mass is None else times(system.mass, v)


class Linearisation:
    """The compile-time plan for one system's Jacobian and its factors.

    A Jacobian takes so many `evaluations` of the function, and may be one that `is_constant`. If it
    must be exact, a `jac_sparsity` that leaves out an entry fails the sample. A solve is written
    out in about `solve_size` operations, or that is None.

    Pivots are chosen for a shift that can grow until the mass outweighs the Jacobian. To solve with
    the Jacobian alone, give the system a mass of zeros.
    """

    def __init__(self, system: System, t: Any, y: Any, is_exact: bool = False) -> None:
        self.is_constant = isinstance(system.jacobian, ConstantMatrix)
        # A function such as abs(y) has no complex derivative, so the parts are taken separately.
        self._is_split = system.jacobian is None and np.iscomplexobj(y)
        self._plan = planned(system, _in_parts(system, y), t, _real_parts(y), y, is_exact)
        self.evaluations, self.reads_time = self._plan.evaluations, self._plan.reads_time
        solver = self._plan.solver
        self.solve_size = solver.entries if solver.is_written_out else None

    def jacobian(self, system: System, t: Any, y: Any, slope: Any, h: Any) -> Any:
        """Its entries, in a form that a loop can carry. `slope` is f at (t, y)."""

        def f(x: Any) -> Any:
            return _in_parts(system, y)(t, x)

        def doubled(v: Any) -> Any:
            return np.concatenate([v, v]) if self._is_split else v

        def shifts() -> Any:
            return doubled(stopped(shifts_for(system, y, slope, h)))

        plan = self._plan
        if self.is_constant:
            return plan.solver.kept(plan.entries)
        if system.jacobian is None:
            entries = plan.entries(f, _real_parts(y), _real_parts(slope), shifts)
        else:
            entries = plan.entries(matrix := system.jacobian(t, y))
        if plan.places is not None:
            probe = shifts() * doubled(1 + np.arange(len(y)) * _GOLDEN % 1)
            exact = tangent(f, _real_parts(y), probe) if system.jacobian is None else matrix @ probe
            _require_product(*stopped((entries, probe, exact, h)), *plan.places)
        return plan.solver.kept(entries)

    def factored(self, system: System, jacobian: Any, shift: Any, y: Any) -> Factors:
        """The factors of `shift * mass - jacobian`. For a real state, `shift` may be complex."""
        limit = np.min(system.rtol) * (_PIVOTS_SHARE / system.epsilon)
        parts, is_spoiled = self._plan.solver.factored(jacobian, shift, limit)
        return Factors(parts, _SPOILED if is_spoiled else 0.0)

    def solve(self, factors: Factors, side: Any) -> Any:
        substituted = self._plan.solver.substituted
        if self._is_split:
            return _joined(substituted(factors.parts, _real_parts(side)))
        return substituted(factors.parts, side)


def _in_parts(system: System, like: Any) -> Callable[[Any, Any], Any]:
    if not np.iscomplexobj(like):
        return system.f
    return lambda t, x: _real_parts(system.f(t, _joined(x)))


def _joined(v: Any) -> Any:
    return v[: len(v) // 2] + 1j * v[len(v) // 2 :]


def _real_parts(v: Any) -> Any:
    return np.concatenate([v.real, v.imag]) if np.iscomplexobj(v) else v


def _require_product(entries: Any, probe: Any, exact: Any, h: Any, rows: Any, columns: Any) -> None:
    """Fail unless the entries times the probe give the exact product, as far as a step can tell."""
    miss, size = blank(len(probe), entries.dtype), blank(len(probe), probe.dtype)
    miss[:], size[:] = exact, probe / abs(h)

    def add(at: Any) -> None:
        row, term = item(rows, at), item(entries, at) * item(probe, item(columns, at))
        put(miss, row, item(miss, row) - term)
        put(size, row, item(size, row) + abs(term))

    repeat(len(rows), add)
    rounding = math.sqrt(np.finfo(size.dtype).eps) * size
    if np.any(np.isfinite(miss) & (np.abs(miss) > rounding)):
        raise ValueError("jac_sparsity leaves out an entry of the Jacobian")
