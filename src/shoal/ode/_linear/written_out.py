"""Factorisation in a fixed order, with an operation for each product.

The tracer goes through a solver's loop several times, so this emits the operations itself.
"""

import functools
import operator
from collections.abc import Iterator
from typing import Any

from shoal._frontend import arrays, scalars
from shoal._frontend.library.sparse_factors import is_sound, magnitude
from shoal._frontend.tracer import Tracer
from shoal._frontend.views import boxed
from shoal.ode._linear.ordering import Elimination


class WrittenOut:
    """The counterpart of `sparse_factors`, whose Jacobian and factors are tuples of numbers."""

    def __init__(self, plan: Elimination) -> None:
        self._plan = Elimination(*(each.tolist() for each in plan))

    def kept(self, t: Tracer, entries: Any) -> tuple[Any, ...]:
        return tuple(arrays.elements_of(t, entries)[0])

    def factored(self, t: Tracer, jacobian: Any, shift: Any, limit: Any) -> tuple[Any, Any]:
        plan, apply = self._plan, functools.partial(scalars.binary, t)
        lu = []
        for source, mass in zip(plan.sources, plan.masses, strict=True):
            term = None if source < 0 else jacobian[source]
            lu.append(_difference(t, apply(operator.mul, mass, shift) if mass else None, term))
        are_sound, scale = True, t.call(magnitude, shift)
        pivots = list(self.eliminate(t, lu))
        for weight, (pivot, entry, products) in zip(plan.mass_pivots, pivots, strict=True):
            sizes = [t.call(magnitude, each) for each in products] or [0.0]
            lost = functools.reduce(functools.partial(apply, operator.add), sizes)
            expected = apply(operator.mul, weight, scale) if weight else t.call(magnitude, entry)
            is_fine = t.call(is_sound, pivot, entry, lost, expected, limit)
            are_sound = apply(operator.and_, are_sound, is_fine)
        return tuple(lu), are_sound

    def eliminate(self, t: Tracer, lu: list[Any]) -> Iterator[tuple[Any, Any, list[Any]]]:
        """Turn entries into factors. Gives each pivot, its entry, and the products between."""
        plan, apply = self._plan, functools.partial(scalars.binary, t)
        for row, diagonal in enumerate(plan.diagonals):
            for at in range(plan.starts[row], plan.starts[row + 1]):
                pairs = range(plan.pairs[at], plan.pairs[at + 1])
                terms = [apply(operator.mul, lu[plan.lefts[p]], lu[plan.rights[p]]) for p in pairs]
                total = functools.reduce(functools.partial(_difference, t), terms, lu[at])
                if at == diagonal:
                    yield total, lu[at], terms
                    total = apply(operator.truediv, 1.0, total)
                lu[at] = total if at <= diagonal else apply(operator.mul, total, lu[diagonal])

    def substituted(self, t: Tracer, lu: tuple[Any, ...], side: Any) -> Any:
        plan, apply = self._plan, functools.partial(scalars.binary, t)
        x = list(arrays.elements_of(t, side)[0])

        def reduce(own: int, places: range) -> None:
            for at in places:
                product = apply(operator.mul, lu[at], x[plan.columns[at]])
                x[own] = apply(operator.sub, x[own], product)

        rows = list(zip(plan.starts, plan.diagonals, plan.starts[1:], strict=False))
        for start, diagonal, _ in rows:
            reduce(own := plan.columns[diagonal], range(start, diagonal))
            x[own] = apply(operator.mul, x[own], lu[diagonal])
        for _, diagonal, end in reversed(rows):
            # The component that was found last comes last, so that the others need not wait.
            reduce(plan.columns[diagonal], range(end - 1, diagonal, -1))
        return arrays.new_array(t, boxed(x, (len(x),)))


def _difference(t: Tracer, a: Any, b: Any) -> Any:
    """None stands for a zero that takes no operation."""
    if b is None:
        return a
    return scalars.unary(t, operator.neg, b) if a is None else scalars.binary(t, operator.sub, a, b)
