"""Factorisation of `shift * mass - jacobian` in a fixed order, as loops over tables of indices."""

from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import blank, stopped


class Elimination(NamedTuple):
    """The tables that say how a sparse matrix becomes L and U, of which U has a unit diagonal.

    Both lie in one array, row after row in the order of the pivots. Row `i` begins at `starts[i]`,
    and keeps its pivot's reciprocal at `diagonals[i]`. Each entry has one of the `columns`, and
    starts from one of the `masses` and from the Jacobian's entry at one of the `sources`, or at -1
    from none. It then loses the products of the entries `lefts[p]` and `rights[p]`, for `p` from
    its place in `pairs` to the next. `mass_pivots` are the sizes of the mass matrix's own pivots.
    """

    starts: Any
    diagonals: Any
    columns: Any
    sources: Any
    masses: Any
    pairs: Any
    lefts: Any
    rights: Any
    mass_pivots: Any


def is_sound(pivot: Any, entry: Any, lost: Any, expected: Any, limit: Any) -> Any:
    """Whether a pivot magnifies roundings by no more than a limit, however the state is scaled.

    It is a diagonal `entry` less some products, whose sizes add up to `lost`. It must be neither
    far below the size that is `expected`, nor what is left of products that have cancelled.
    """
    size = magnitude(pivot)
    return stopped((expected <= limit * size) & (lost <= limit * (size + magnitude(entry))))


def magnitude(x: Any) -> Any:
    return abs(x.real) + abs(x.imag) if np.iscomplexobj(x) else abs(x)


def factored(
    plan: Elimination, has_full_mass: bool, jacobian: Any, shift: Any, limit: Any
) -> tuple[Any, Any]:
    """The factors, and whether all pivots are sound. Each entry is a sum in a register."""
    lu, are_sound = blank(len(plan.columns), (shift * jacobian[0]).dtype), True

    def entry(at: Any, has_mass: bool) -> Any:
        found = -jacobian[plan.sources[at]] if plan.sources[at] >= 0 else lu.dtype.type(0)
        return found + shift * plan.masses[at] if has_mass else found

    def reduced(at: Any) -> Any:
        total = entry(at, has_full_mass)
        for pair in range(plan.pairs[at], plan.pairs[at + 1]):
            total -= lu[plan.lefts[pair]] * lu[plan.rights[pair]]
        return total

    for row in range(len(plan.diagonals)):
        diagonal = plan.diagonals[row]
        for at in range(plan.starts[row], diagonal):
            lu[at] = reduced(at)
        pivot = first = entry(diagonal, True)
        lost = 0 * limit
        for pair in range(plan.pairs[diagonal], plan.pairs[diagonal + 1]):
            product = lu[plan.lefts[pair]] * lu[plan.rights[pair]]
            pivot, lost = pivot - product, lost + magnitude(product)
        weight = plan.mass_pivots[row]
        expected = magnitude(shift) * weight if weight else magnitude(first)
        are_sound &= is_sound(pivot, first, lost, expected, limit)
        lu[diagonal] = inverse = 1 / pivot
        for at in range(diagonal + 1, plan.starts[row + 1]):
            lu[at] = reduced(at) * inverse
    return lu, are_sound


def substituted(plan: Elimination, lu: Any, side: Any) -> Any:
    size = len(plan.diagonals)
    x = blank(size, np.result_type(lu, side))
    x[:] = side

    def reduced(own: Any, first: Any, last: Any) -> Any:
        total = x[own]
        for at in range(first, last):
            total -= lu[at] * x[plan.columns[at]]
        return total

    for row in range(size):
        own = plan.columns[diagonal := plan.diagonals[row]]
        x[own] = reduced(own, plan.starts[row], diagonal) * lu[diagonal]
    for row in range(size - 2, -1, -1):
        own = plan.columns[diagonal := plan.diagonals[row]]
        x[own] = reduced(own, diagonal + 1, plan.starts[row + 1])
    return x
