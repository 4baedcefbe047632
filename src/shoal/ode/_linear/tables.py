"""Factorisation in a fixed order, laid out as tables for loops."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._frontend.large import making
from shoal._frontend.library import sparse_factors
from shoal._frontend.library.sparse_factors import Sums, Tables
from shoal._frontend.tracer import Tracer
from shoal.ode._linear.matrices import table
from shoal.ode._linear.ordering import Elimination

_WIDEST, _USUAL_WIDTH = 8, 4


class InLoops:
    """A solver that goes through tables, and whose Jacobian and factors are in memory."""

    def __init__(self, t: Tracer, plan: Elimination, like: Any) -> None:
        self._plan = _tables_of(t, plan, like)

    def factored(self, t: Tracer, jacobian: Any, shift: Any, limit: Any) -> Any:
        jacobian = making.in_memory(t, jacobian)
        return t.call(sparse_factors.factored, self._plan, jacobian, shift, limit)

    def substituted(self, t: Tracer, lu: Any, side: Any) -> Any:
        return t.call(sparse_factors.substituted, self._plan, making.in_memory(t, lu), side)


def _tables_of(t: Tracer, plan: Elimination, like: Any) -> Tables:
    zero, owners = len(plan.columns), plan.columns[plan.diagonals]

    def in_rows(firsts: Any, counts: Any, step: int) -> Sums:
        width, starts, places = _chunks(firsts, counts, step, zero)
        # Padding reads the component that is known first, which nothing has to wait for.
        columns = np.append(plan.columns, owners[0 if step > 0 else -1])
        return _sums(t, width, starts, places, columns[places])

    width, starts, pairs = _chunks(plan.pairs[:-1], np.diff(plan.pairs), 1, len(plan.lefts))
    factors = (np.concatenate([each, [zero]])[pairs] for each in (plan.lefts, plan.rights))
    return Tables(
        table(t, plan.starts),
        table(t, plan.diagonals),
        table(t, owners),
        table(t, plan.sources),
        table(t, plan.masses, like),
        table(t, plan.mass_pivots, like),
        bool(np.delete(plan.masses, plan.diagonals).any()),
        _sums(t, width, starts, *factors),
        # The component that was found last comes last, so that the others need not wait.
        in_rows(plan.starts[:-1], plan.diagonals - plan.starts[:-1], 1),
        in_rows(plan.starts[1:] - 1, plan.starts[1:] - 1 - plan.diagonals, -1),
    )


def _chunks(
    firsts: NDArray[Any], counts: NDArray[Any], step: int, padding: int
) -> tuple[int, Any, NDArray[Any]]:
    """A width, where each run's chunks start, and the places in them. A band has one for each."""
    longest, mean = int(counts.max()), counts.mean()
    is_even = longest <= min(_WIDEST, 2 * mean + 1)
    width = max(longest, 1) if is_even else _USUAL_WIDTH if mean >= _USUAL_WIDTH else 2
    starts = np.append(0, np.cumsum(np.maximum(-(-counts // width), is_even)))
    runs = np.repeat(np.arange(len(counts)), np.diff(starts) * width)
    within = np.arange(len(runs)) - starts[runs] * width
    places = np.where(within < counts[runs], firsts[runs] + step * within, padding)
    return width, None if is_even else starts, places


def _sums(t: Tracer, width: int, starts: Any, lefts: Any, rights: Any) -> Sums:
    factors = (table(t, each.astype(np.int32)) for each in (lefts, rights))
    return Sums(width, None if starts is None else table(t, starts), *factors)
