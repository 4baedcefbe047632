"""Chooses the order of the pivots, and works out what elimination in that order must do."""

import functools
import heapq
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal.ode._linear.matrices import ConstantMatrix, entries_of
from shoal.ode._linear.patterns import Pattern, coloured, members, pattern_of, transposed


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


class _Pivot(NamedTuple):
    """A diagonal entry, with the later rows and columns that have an entry in line with it."""

    at: int
    below: NDArray[Any]
    beside: NDArray[Any]


@functools.lru_cache(maxsize=4)
def elimination(pattern: Pattern, mass: ConstantMatrix, most_products: int) -> Elimination | None:
    """The plan for a Jacobian's pattern, unless it takes too many products.

    Its `mass_pivots` are those of the mass matrix's diagonal.
    """
    n, jacobian = len(pattern), coloured(pattern)
    both = zip(pattern, pattern_of(mass), strict=True)
    pivots = _markowitz(tuple(a | b | 1 << at for at, (a, b) in enumerate(both)), most_products)
    if pivots is None:
        return None
    order = np.array([pivot.at for pivot in pivots])
    ranks = np.argsort(order)

    def keys_of(rows: Any, columns: Any) -> Any:
        return ranks[rows] * n + ranks[columns]

    lower = [keys_of(below, at) for at, below, _ in pivots]
    upper = [keys_of(at, beside) for at, _, beside in pivots]
    keys = np.sort(np.concatenate([keys_of(order, order), *lower, *upper]))

    def places(wanted: Any) -> Any:
        return np.searchsorted(keys, wanted).astype(np.int32)

    targets = np.concatenate([places(keys_of(x.below[:, None], x.beside)).ravel() for x in pivots])
    crossings = list(zip(map(places, lower), map(places, upper), strict=True))
    lefts = np.concatenate([np.repeat(left, len(right)) for left, right in crossings])
    rights = np.concatenate([np.tile(right, len(left)) for left, right in crossings])
    by_target = np.argsort(targets, kind="stable")

    sources = np.full(len(keys), -1, np.int32)
    sources[places(keys_of(jacobian.rows, jacobian.columns))] = np.arange(len(jacobian.rows))
    rows, columns, values = entries_of(mass)
    masses = np.zeros(len(keys), values.dtype)
    masses[places(keys_of(rows, columns))] = values
    diagonals = np.searchsorted(keys, keys_of(order, order))
    return Elimination(
        np.searchsorted(keys, np.arange(n + 1) * n),
        diagonals,
        order[keys % n].astype(np.int32),
        sources,
        masses,
        np.searchsorted(targets[by_target], np.arange(len(keys) + 1)),
        lefts[by_target],
        rights[by_target],
        np.abs(masses[diagonals]),
    )


def _markowitz(pattern: Pattern, most_products: int) -> list[_Pivot] | None:
    """Always take the diagonal entry whose elimination changes the fewest others.

    Of equal ones it is the one that has waited longest, so that neighbours in the order seldom
    depend on each other. A band is thus eliminated from both ends.
    """
    rows, columns, pivots = list(pattern), list(transposed(pattern)), []

    def cost(at: int) -> int:
        return (rows[at].bit_count() - 1) * (columns[at].bit_count() - 1)

    queue = sorted((cost(at), 0, at) for at in range(len(rows)))
    while queue:
        products, _, at = heapq.heappop(queue)
        if not rows[at] or products != cost(at):
            continue
        if (most_products := most_products - products) < 0:
            return None
        own = 1 << at
        pivots.append(pivot := _Pivot(at, members(columns[at] ^ own), members(rows[at] ^ own)))
        below, beside = pivot.below.tolist(), pivot.beside.tolist()
        for row in below:
            rows[row] = (rows[row] | rows[at]) ^ own
        for column in beside:
            columns[column] = (columns[column] | columns[at]) ^ own
        rows[at] = 0
        for changed in {*below, *beside}:
            heapq.heappush(queue, (cost(changed), len(pivots), changed))
    return pivots


def solves_for_itself(pattern: Pattern, mass: ConstantMatrix, may_couple: bool) -> bool:
    """Whether each algebraic equation gives the component of its own number, one after another.

    An index of 1 then means that none of their diagonal entries is zero. If they `may_couple`, as
    in Poisson's equation, it is enough that each has such an entry.
    """
    if set(mass.rows) != set(mass.columns):
        return False
    unknown = set(range(mass.size)) - set(mass.rows)
    if may_couple:
        return all(pattern[at] >> at & 1 for at in unknown)
    bits = sum(1 << at for at in unknown)
    while solved := {at for at in unknown if pattern[at] & bits == 1 << at}:
        unknown, bits = unknown - solved, bits - sum(1 << at for at in solved)
    return not unknown
