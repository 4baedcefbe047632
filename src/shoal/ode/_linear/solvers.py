"""Chooses how `shift * mass - jacobian` is factorised."""

from typing import Any, NamedTuple

import numpy as np

from shoal._frontend import lengths
from shoal._frontend.large import making
from shoal._frontend.library import factors, sparse_factors
from shoal._frontend.library.sparse_factors import Elimination
from shoal._frontend.library.support import blank, item, put, repeat
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin
from shoal._ir.annotations import MAX_ARRAY_SIZE
from shoal.ode._linear.matrices import ConstantMatrix, entries_of, table
from shoal.ode._linear.ordering import elimination, solves_for_itself
from shoal.ode._linear.patterns import Pattern, coloured
from shoal.ode._linear.written_out import WrittenOut

# Of entries and products together. Beyond this, compiling takes long and registers gain little.
_MOST_WRITTEN_OUT = 2500
# With more products, and half as many as a dense matrix takes, tables would gain nothing.
_FEW_PRODUCTS = 2500
# By how much a mass matrix's pivot may be smaller than the terms that it is made of.
_MOST_CANCELLING = 1e6


class Solver(NamedTuple):
    """One way to solve a system's linear equations.

    `factored(jacobian, shift, limit)` gives factors, and whether their pivots are sound.
    `substituted(factors, side)` solves with them, in about `size` operations. That is None if it
    has loops.
    """

    factored: Any
    substituted: Any
    size: int | None


def solver_for(t: Tracer, pattern: Pattern, mass: ConstantMatrix, like: Any) -> Solver:
    """A fixed order if that is safe, and unless a large matrix fills up."""
    most_products = min(max(_FEW_PRODUCTS, mass.size**3 // 6), MAX_ARRAY_SIZE)
    plan = elimination(pattern, mass, most_products) if solves_for_itself(pattern, mass) else None
    has_full_mass = mass.rows != mass.columns
    if plan is not None and has_full_mass:
        plan = _with_mass_pivots(t, plan, mass)
    if plan is None:
        return _pivoted(t, pattern, mass, like)
    size = len(plan.columns) + len(plan.lefts)
    if size > _MOST_WRITTEN_OUT or not lengths.fits_registers(t, (mass.size,)):
        return _in_loops(Elimination(*(table(t, each, like) for each in plan)), has_full_mass)
    written = WrittenOut(plan)
    return Solver(Builtin(written.factored), Builtin(written.substituted), len(plan.columns))


def _with_mass_pivots(t: Tracer, plan: Elimination, mass: ConstantMatrix) -> Elimination | None:
    """In a short step the mass outweighs the Jacobian, so its own pivots must be good."""
    masses = plan.masses.copy()
    is_algebraic = ~np.isin(plan.columns[plan.diagonals], mass.rows)
    masses[plan.diagonals[is_algebraic]] = 1
    sizes = []
    for pivot, entry, products in WrittenOut(plan).eliminate(t, masses.tolist()):
        lost = sum(map(abs, products))
        if not lost < min(_MOST_CANCELLING * abs(pivot), 4 * abs(entry)):
            return None
        sizes.append(abs(pivot))
    return plan._replace(mass_pivots=np.where(is_algebraic, 0, sizes))


def _in_loops(plan: Elimination, has_full_mass: bool) -> Solver:
    def factored(t: Tracer, jacobian: Any, shift: Any, limit: Any) -> Any:
        jacobian = making.in_memory(t, jacobian)
        return t.call(sparse_factors.factored, plan, has_full_mass, jacobian, shift, limit)

    def substituted(t: Tracer, lu: Any, side: Any) -> Any:
        return t.call(sparse_factors.substituted, plan, making.in_memory(t, lu), side)

    return Solver(Builtin(factored), Builtin(substituted), None)


def _pivoted(t: Tracer, pattern: Pattern, mass: ConstantMatrix, like: Any) -> Solver:
    n, jacobian, (rows, columns, values) = mass.size, coloured(pattern), entries_of(mass)
    given = jacobian.rows * n + jacobian.columns, rows * n + columns, values
    tables = [table(t, each, like) for each in given]

    def factored(t: Tracer, jacobian: Any, shift: Any, limit: Any) -> Any:
        matrix = t.call(_assembled, n, *tables, len(rows), making.in_memory(t, jacobian), shift)
        return t.call(factors.factored, matrix)[:2], True

    def substituted(t: Tracer, parts: Any, side: Any) -> Any:
        return t.call(factors.substituted, *(making.in_memory(t, x) for x in parts), side)

    return Solver(Builtin(factored), Builtin(substituted), None)


def _assembled(
    n: int, places: Any, mass_places: Any, masses: Any, count: int, jacobian: Any, shift: Any
) -> Any:
    """The dense matrix. This is compiled."""
    flat = blank(n * n, (shift * jacobian[0]).dtype)
    flat[:] = 0

    def add(place: Any, term: Any) -> None:
        put(flat, place, item(flat, place) + term)

    repeat(len(places), lambda at: put(flat, item(places, at), -item(jacobian, at)))
    repeat(count, lambda at: add(item(mass_places, at), shift * item(masses, at)))
    return flat.reshape(n, n)
