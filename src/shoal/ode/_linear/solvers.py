"""Chooses how `shift * mass - jacobian` is factorised."""

from typing import Any, NamedTuple

import numpy as np

from shoal._frontend import arrays, lengths
from shoal._frontend.large import making
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin
from shoal._ir.annotations import MAX_ARRAY_SIZE
from shoal.ode._linear import pivoted, tables
from shoal.ode._linear.matrices import ConstantMatrix
from shoal.ode._linear.ordering import Elimination, elimination, solves_for_itself
from shoal.ode._linear.patterns import Pattern, coloured
from shoal.ode._linear.written_out import WrittenOut

# Of entries and products together. Beyond this, compiling takes long and registers gain little.
_MOST_WRITTEN_OUT = 4000
# Up to so many rows, pivoting costs little; and up to so many, it is written out.
_TINY, _MOST_PIVOTED_BY_SELECTS = 6, 16
_MOST_PIVOTED_FOR_SAFETY = 200
# By how much a mass matrix's pivot may be smaller than the terms that it is made of.
_MOST_CANCELLING = 1e6


class Solver(NamedTuple):
    """One way to solve a system's linear equations.

    `kept(entries)` gives a Jacobian its form. `factored(jacobian, shift, limit)` gives factors, and
    whether a pivot has spoiled them. That takes so many `products`. `substituted(factors, side)`
    solves with them, which takes one for each of their `entries`.
    """

    kept: Any
    factored: Any
    substituted: Any
    products: int
    entries: int
    is_written_out: bool


def solver_for(t: Tracer, pattern: Pattern, mass: ConstantMatrix, like: Any) -> Solver:
    """A fixed order if the mass allows one, and if that saves half the work of pivoting."""
    n = mass.size
    dense = (n - 1) * n * (2 * n - 1) // 6
    most_products = min(dense // 2, MAX_ARRAY_SIZE // 2) if n > _TINY else 0
    # Where pivoting would take too long, coupled algebraic equations are left to the pivots' test.
    is_safe = solves_for_itself(pattern, mass, may_couple=n > _MOST_PIVOTED_FOR_SAFETY)
    plan = elimination(pattern, mass, most_products) if is_safe else None
    if plan is not None and mass.rows != mass.columns:
        plan = _with_mass_pivots(t, plan, mass)
    way: Any
    if plan is None:
        products, entries, is_written_out = dense, n * n, n <= _MOST_PIVOTED_BY_SELECTS
        given = coloured(pattern), mass
        way = pivoted.BySelects(*given) if is_written_out else pivoted.InLoops(t, *given, like)
    else:
        products, entries = len(plan.lefts), len(plan.columns)
        is_written_out = products + entries <= _MOST_WRITTEN_OUT and lengths.fits_registers(t, (n,))
        way = WrittenOut(plan) if is_written_out else tables.InLoops(t, plan, like)
    kept = Builtin(_as_tuple) if is_written_out else Builtin(making.in_memory)
    steps = Builtin(way.factored), Builtin(way.substituted)
    return Solver(kept, *steps, products, entries, is_written_out)


def _as_tuple(t: Tracer, entries: Any) -> tuple[Any, ...]:
    return tuple(arrays.elements_of(t, entries)[0])


def _with_mass_pivots(t: Tracer, plan: Elimination, mass: ConstantMatrix) -> Elimination | None:
    """In a short step the mass outweighs the Jacobian, so its own pivots must be good."""
    masses = plan.masses.copy()
    is_algebraic = ~np.isin(plan.columns[plan.diagonals], mass.rows)
    masses[plan.diagonals[is_algebraic]] = 1
    sizes = []
    pivots = WrittenOut(plan).eliminate(t, masses.tolist(), lambda pivot: pivot and 1 / pivot)
    for pivot, entry, products in pivots:
        lost = sum(map(abs, products))
        if not lost < min(_MOST_CANCELLING * abs(pivot), 4 * abs(entry)):
            return None
        sizes.append(abs(pivot))
    return plan._replace(mass_pivots=np.where(is_algebraic, 0, sizes))
