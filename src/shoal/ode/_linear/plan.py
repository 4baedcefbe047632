"""Studies a system while it is compiled, and plans its linear algebra."""

from typing import Any, NamedTuple

from shoal._frontend.derivatives.smoothness import Survey, survey
from shoal._frontend.derivatives.sparsity import dependence_of
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin
from shoal.ode._linear import jacobians
from shoal.ode._linear.matrices import ConstantMatrix, identity, real_form, table
from shoal.ode._linear.patterns import Pattern, coloured, entry_count, pattern_of
from shoal.ode._linear.solvers import Solver, solver_for
from shoal.ode._sample.system import System

# The pattern that is found is certain. So it is preferred even with so many times the entries of
# the caller's, and so many more in each row.
_MOST_TIMES, _MOST_MORE = 2, 10


class Plan(NamedTuple):
    """How one system's Jacobian is found and factorised.

    `entries` is a constant, or a function from `jacobians` that takes so many `evaluations`. They
    lie at `places`, a pair of tables that is None unless the pattern must be checked.
    """

    entries: Any
    evaluations: int
    solver: Solver
    reads_time: bool
    places: Any


def planned(system: System, f: Any, time: Any, x: Any, like: Any, is_exact: bool) -> Plan:
    """`f(time, x)` is the system's function in real numbers, for a state that is `like` another."""
    raise NotImplementedError("It exists only in traced code.")


@implements(planned)
def _planned(
    t: Tracer, system: System, f: Any, time: Any, x: Any, like: Any, is_exact: bool
) -> Plan:
    size, jac = t.call(len, like), system.jacobian
    at_time = Builtin(lambda t, x: t.call(f, time, x))
    _require_types(t, system, like)
    mass, dtype = system.mass or identity(size), x.dtype if jac is None else like.dtype
    if isinstance(jac, ConstantMatrix):
        pattern = pattern_of(jac)
        reads_time = not is_exact or _found(t, f, time, x)[1]
        entries = jacobians.constant(t, coloured(pattern), jac, dtype)
        return Plan(entries, 0, solver_for(t, pattern, mass, dtype), reads_time, None)

    found, reads_time = _found(t, f, time, x)
    given = system.sparsity and pattern_of(system.sparsity)
    if like.dtype.kind == "c" and jac is None:
        mass, given = real_form(mass), given and tuple(row | row << size for row in given) * 2
    elif like.dtype.kind == "c":
        found = _folded(found)
    kind = survey(t, at_time, x) if jac is None else Survey()
    is_differenced = jac is None and not kind.is_smooth
    # Differences are too rough to show that a pattern is right.
    pattern = _chosen(found, given) if given and not (is_exact and is_differenced) else found
    colouring, solver = coloured(pattern), solver_for(t, pattern, mass, dtype)
    if jac is None:
        entries = jacobians.finder(t, colouring, kind, at_time, x, solver)
    else:
        entries = jacobians.picker(t, colouring)
    is_in_doubt = is_exact and pattern != found
    places = (table(t, colouring.rows), table(t, colouring.columns)) if is_in_doubt else None
    evaluations = (len(colouring.starts) - 1) * is_differenced
    return Plan(entries, evaluations, solver, reads_time, places)


def _require_types(t: Tracer, system: System, like: Any) -> None:
    for name, matrix in (("mass", system.mass), ("jac", system.jacobian)):
        is_complex = isinstance(matrix, ConstantMatrix) and complex in map(type, matrix.values)
        if is_complex and like.dtype.kind != "c":
            t.refuse(f"{name} has complex numbers, so y0 must be complex too.")


def _found(t: Tracer, f: Any, time: Any, x: Any) -> tuple[Pattern, bool]:
    """The function's pattern, and whether it reads the time."""
    reads = dependence_of(t, f, (time, x))
    return tuple(bits >> 1 for bits in reads), any(bits & 1 for bits in reads)


def _chosen(found: Pattern, given: Pattern) -> Pattern:
    both = tuple(a & b for a, b in zip(found, given, strict=True))
    most = _MOST_TIMES * entry_count(both) + _MOST_MORE * len(both)
    return found if entry_count(found) <= most else both


def _folded(pattern: Pattern) -> Pattern:
    """That of complex numbers, from that of their parts."""
    size = len(pattern) // 2
    rows = (real | imaginary for real, imaginary in zip(pattern, pattern[size:], strict=False))
    return tuple((row | row >> size) & ((1 << size) - 1) for row in rows)
