"""Chooses how `shift * mass - jacobian` is factorised."""

from typing import Any, NamedTuple

import numpy as np

from shoal._frontend import lengths
from shoal._frontend.large import making
from shoal._frontend.library import factors, sparse_factors
from shoal._frontend.library.support import blank, item, put, repeat
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin
from shoal._ir.annotations import MAX_ARRAY_SIZE
from shoal.ode._linear.matrices import ConstantMatrix, entries_of, table
from shoal.ode._linear.ordering import Elimination, elimination, solves_for_itself
from shoal.ode._linear.patterns import Pattern, coloured
from shoal.ode._linear.tables import tables_of
from shoal.ode._linear.written_out import WrittenOut

# Of entries and products together. Beyond this, compiling takes long and registers gain little.
_MOST_WRITTEN_OUT = 4000
# With more products, and half as many as a dense matrix takes, tables would gain nothing.
_FEW_PRODUCTS = 2500
# By how much a mass matrix's pivot may be smaller than the terms that it is made of.
_MOST_CANCELLING = 1e6
_IN_MEMORY = Builtin(making.in_memory)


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
    is_written_out: bool = False


def solver_for(t: Tracer, pattern: Pattern, mass: ConstantMatrix, like: Any) -> Solver:
    """A fixed order if that is safe, and unless a large matrix fills up."""
    most_products = min(max(_FEW_PRODUCTS, mass.size**3 // 6), MAX_ARRAY_SIZE)
    plan = elimination(pattern, mass, most_products) if solves_for_itself(pattern, mass) else None
    if plan is not None and mass.rows != mass.columns:
        plan = _with_mass_pivots(t, plan, mass)
    if plan is None:
        return _pivoted(t, pattern, mass, like)
    work = len(plan.lefts), len(plan.columns)
    if sum(work) > _MOST_WRITTEN_OUT or not lengths.fits_registers(t, (mass.size,)):
        return Solver(_IN_MEMORY, *_in_loops(tables_of(t, plan, like)), *work)
    written = WrittenOut(plan)
    steps = Builtin(written.kept), Builtin(written.factored), Builtin(written.substituted)
    return Solver(*steps, *work, is_written_out=True)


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


def _in_loops(plan: sparse_factors.Tables) -> tuple[Builtin, Builtin]:
    def factored(t: Tracer, jacobian: Any, shift: Any, limit: Any) -> Any:
        return t.call(sparse_factors.factored, plan, making.in_memory(t, jacobian), shift, limit)

    def substituted(t: Tracer, lu: Any, side: Any) -> Any:
        return t.call(sparse_factors.substituted, plan, making.in_memory(t, lu), side)

    return Builtin(factored), Builtin(substituted)


def _pivoted(t: Tracer, pattern: Pattern, mass: ConstantMatrix, like: Any) -> Solver:
    n, jacobian, (rows, columns, values) = mass.size, coloured(pattern), entries_of(mass)
    given = jacobian.rows * n + jacobian.columns, rows * n + columns, values
    tables = [table(t, each, like) for each in given]

    def factored(t: Tracer, jacobian: Any, shift: Any, limit: Any) -> Any:
        matrix = t.call(_assembled, n, *tables, len(rows), making.in_memory(t, jacobian), shift)
        return t.call(factors.factored, matrix)[:2], False

    def substituted(t: Tracer, parts: Any, side: Any) -> Any:
        return t.call(factors.substituted, *(making.in_memory(t, x) for x in parts), side)

    return Solver(_IN_MEMORY, Builtin(factored), Builtin(substituted), n**3 // 3, n**2)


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
