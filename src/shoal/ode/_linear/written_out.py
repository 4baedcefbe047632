"""Factorisation in a fixed order, with an operation for each product.

The tracer goes through a solver's loop several times, so this emits the operations itself.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from shoal._frontend import arrays, scalars
from shoal._frontend.library.factors import magnitude
from shoal._frontend.library.sparse_factors import is_spoiled, reciprocal
from shoal._frontend.tracer import Tracer
from shoal._frontend.views import boxed
from shoal.ode._linear.ordering import Elimination


class WrittenOut:
    """A solver like `sparse_factors`, whose Jacobian and factors are tuples of numbers.

    U is not divided by the pivots. Many of its entries then stay constants or equal to others, and
    take no registers.
    """

    def __init__(self, plan: Elimination) -> None:
        self._plan = Elimination(*(each.tolist() for each in plan))

    def factored(self, t: Tracer, jacobian: Any, shift: Any, limit: Any) -> tuple[Any, Any]:
        plan, apply = self._plan, functools.partial(scalars.binary, t)
        lu = []
        for source, mass in zip(plan.sources, plan.masses, strict=True):
            term = None if source < 0 else jacobian[source]
            lu.append(_difference(t, apply(operator.mul, mass, shift) if mass else None, term))
        is_bad, scale = False, t.call(magnitude, shift)
        pivots = self.eliminate(t, lu, functools.partial(t.call, reciprocal))
        for row, (pivot, entry, products) in enumerate(pivots):
            sizes = [t.call(magnitude, each) for each in products]
            lost = functools.reduce(functools.partial(apply, operator.add), sizes or [None])
            weight, inverse = plan.mass_pivots[row], lu[plan.diagonals[row]]
            expected = apply(operator.mul, weight, scale) if weight else t.call(magnitude, entry)
            found = t.call(is_spoiled, pivot, inverse, entry, lost, expected, limit)
            is_bad = apply(operator.or_, is_bad, found)
        return tuple(lu), is_bad

    def eliminate(
        self, t: Tracer, lu: list[Any], invert: Callable[[Any], Any]
    ) -> Iterator[tuple[Any, Any, list[Any]]]:
        """Turn entries into factors. Gives each pivot, its entry, and the products between."""
        plan, apply = self._plan, functools.partial(scalars.binary, t)
        scaled: dict[int, Any] = {}
        for row, diagonal in enumerate(plan.diagonals):
            for at in range(plan.starts[row], plan.starts[row + 1]):
                pairs = [(plan.lefts[p], plan.rights[p]) for p in range(*plan.pairs[at : at + 2])]
                terms = [apply(operator.mul, lu[left], scaled[right]) for left, right in pairs]
                entry = lu[at]
                lu[at] = functools.reduce(functools.partial(_difference, t), terms, entry)
                if at == diagonal:
                    pivot, lu[at] = lu[at], invert(lu[at])
                    yield pivot, entry, terms
                elif at > diagonal:
                    scaled[at] = apply(operator.mul, lu[at], lu[diagonal])

    def substituted(self, t: Tracer, lu: tuple[Any, ...], side: Any) -> Any:
        plan, apply = self._plan, functools.partial(scalars.binary, t)
        x = list(arrays.elements_of(t, side)[0])
        rests = x.copy()

        def reduce(diagonal: int, places: range) -> None:
            own = plan.columns[diagonal]
            for at in places:
                product = apply(operator.mul, lu[at], x[plan.columns[at]])
                rests[own] = apply(operator.sub, rests[own], product)
            x[own] = apply(operator.mul, rests[own], lu[diagonal])

        rows = list(zip(plan.starts, plan.diagonals, plan.starts[1:], strict=False))
        for start, diagonal, _ in rows:
            reduce(diagonal, range(start, diagonal))
        for _, diagonal, end in reversed(rows):
            # The component that was found last comes last, so that the others need not wait.
            reduce(diagonal, range(end - 1, diagonal, -1))
        return arrays.new_array(t, boxed(x, (len(x),)))


def _difference(t: Tracer, a: Any, b: Any) -> Any:
    """None stands for a zero that takes no operation."""
    if b is None:
        return a
    return scalars.unary(t, operator.neg, b) if a is None else scalars.binary(t, operator.sub, a, b)
