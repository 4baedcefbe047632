"""Studies a system while it is compiled, and plans its linear algebra."""

from typing import Any, NamedTuple

from shoal._frontend.derivatives.smoothness import Survey, survey
from shoal._frontend.derivatives.sparsity import dependence_of
from shoal._frontend.placing import CROWDED, USUAL
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin
from shoal.ode._linear import jacobians
from shoal.ode._linear.matrices import ConstantMatrix, identity, real_form, table
from shoal.ode._linear.patterns import Pattern, coloured, entry_count, pattern_of
from shoal.ode._linear.solvers import Solver, solver_for
from shoal.ode._system import System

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
    if t.call(len, x) > USUAL.whole and t.placing.limits == USUAL:
        t.placing.limits = CROWDED  # or its slices would be written out, only to be traced again
    size, jac = t.call(len, like), system.jacobian
    is_known = isinstance(jac, ConstantMatrix) and not is_exact
    reads = [1] * size if is_known else dependence_of(t, f, (time, x))
    at_time = Builtin(lambda t, x: t.call(f, time, x))
    pattern, mass = tuple(bits >> 1 for bits in reads), system.mass or identity(size)
    for name, matrix in (("mass", mass), ("jac", jac)):
        is_complex = isinstance(matrix, ConstantMatrix) and complex in map(type, matrix.values)
        if is_complex and like.dtype.kind != "c":
            t.refuse(f"{name} has complex numbers, so y0 must be complex too.")
    kind, dtype = survey(t, at_time, x) if jac is None else Survey(), x.dtype
    given = None if system.sparsity is None else pattern_of(system.sparsity)
    if len(pattern) > size and jac is None:
        mass, given = real_form(mass), given and tuple(row | row << size for row in given) * 2
    elif len(pattern) > size:
        pattern, dtype = _folded(pattern), like.dtype

    is_in_doubt = False
    if isinstance(jac, ConstantMatrix):
        pattern = pattern_of(jac)
    elif given and (kind.is_smooth or jac is not None or not is_exact):  # or none could check it
        both = tuple(a & b for a, b in zip(pattern, given, strict=True))
        if entry_count(pattern) > _MOST_TIMES * entry_count(both) + _MOST_MORE * len(both):
            pattern, is_in_doubt = both, is_exact
    colouring, solver = coloured(pattern), solver_for(t, pattern, mass, dtype)
    if isinstance(jac, ConstantMatrix):
        entries = jacobians.constant(t, colouring, jac, dtype)
    elif jac is not None:
        entries = jacobians.picker(t, colouring)
    else:
        entries = jacobians.finder(t, colouring, kind, at_time, x, solver)
    return Plan(
        entries,
        len(colouring.starts) - 1 if jac is None and not kind.is_smooth else 0,
        solver,
        any(bits & 1 for bits in reads),
        (table(t, colouring.rows), table(t, colouring.columns)) if is_in_doubt else None,
    )


def _folded(pattern: Pattern) -> Pattern:
    """That of complex numbers, from that of their parts."""
    size = len(pattern) // 2
    rows = (real | imaginary for real, imaginary in zip(pattern, pattern[size:], strict=False))
    return tuple((row | row >> size) & ((1 << size) - 1) for row in rows)
