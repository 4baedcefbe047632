"""Factorisation of a dense matrix, with partial pivoting."""

import functools
import operator
from typing import Any

from shoal._frontend import arrays, kinds, scalars
from shoal._frontend.large import making
from shoal._frontend.library import factors
from shoal._frontend.library.factors import magnitude
from shoal._frontend.library.sparse_factors import reciprocal
from shoal._frontend.library.support import blank, item, put, repeat
from shoal._frontend.tracer import Tracer
from shoal._frontend.views import boxed
from shoal.ode._linear.matrices import ConstantMatrix, entries_of, table
from shoal.ode._linear.patterns import Colouring


class BySelects:
    """A solver that is written out.

    For each pivot, its factors have whether each later row was swapped in, the multiples that are
    taken from those rows, the pivot's reciprocal, and the rest of its row.
    """

    def __init__(self, colouring: Colouring, mass: ConstantMatrix) -> None:
        self._colouring, self._mass = colouring, mass

    def factored(self, t: Tracer, jacobian: Any, shift: Any, limit: Any) -> tuple[Any, bool]:
        (size, *masses), apply = self._mass, functools.partial(scalars.binary, t)
        rows: list[list[Any]] = [[0.0] * size for _ in range(size)]
        for row, column, entry in zip(*self._colouring[:2], jacobian, strict=True):
            rows[row][column] = scalars.unary(t, operator.neg, entry)
        for row, column, mass in zip(*masses, strict=True):
            scaled = apply(operator.mul, mass, shift)
            rows[row][column] = apply(operator.add, scaled, rows[row][column])
        steps = []
        while rows:
            (top, *rows), swaps = rows, []
            for at, other in enumerate(rows):
                sizes = t.call(magnitude, other[0]), t.call(magnitude, top[0])
                swaps.append(apply(operator.gt, *sizes))
                pairs = [_swapped(t, swaps[-1], *pair) for pair in zip(top, other, strict=True)]
                top, rows[at] = map(list, zip(*pairs, strict=True))
            inverse = t.call(reciprocal, top[0])
            multiples = [apply(operator.mul, other[0], inverse) for other in rows]
            steps.append((tuple(swaps), tuple(multiples), inverse, tuple(top[1:])))
            rows = [
                [_less(t, a, multiple, b) for a, b in zip(other[1:], top[1:], strict=True)]
                for other, multiple in zip(rows, multiples, strict=True)
            ]
        return tuple(steps), False

    def substituted(self, t: Tracer, steps: Any, side: Any) -> Any:
        x = list(arrays.elements_of(t, side)[0])
        for k, (swaps, multiples, _, _) in enumerate(steps):
            for at, swap in enumerate(swaps, k + 1):
                x[k], x[at] = _swapped(t, swap, x[k], x[at])
            for at, multiple in enumerate(multiples, k + 1):
                x[at] = _less(t, x[at], multiple, x[k])
        for k, (_, _, inverse, rest) in reversed(list(enumerate(steps))):
            for at, entry in reversed(list(enumerate(rest, k + 1))):
                x[k] = _less(t, x[k], entry, x[at])
            x[k] = scalars.binary(t, operator.mul, x[k], inverse)
        return arrays.new_array(t, boxed(x, (len(x),)))


def _swapped(t: Tracer, swaps: Any, a: Any, b: Any) -> tuple[Any, Any]:
    holds = kinds.is_nonzero(t, swaps)
    return kinds.select(t, holds, b, a), kinds.select(t, holds, a, b)


def _less(t: Tracer, total: Any, a: Any, b: Any) -> Any:
    return scalars.binary(t, operator.sub, total, scalars.binary(t, operator.mul, a, b))


class InLoops:
    """A solver whose Jacobian and factors are in memory."""

    def __init__(self, t: Tracer, colouring: Colouring, mass: ConstantMatrix, like: Any) -> None:
        n, (rows, columns, values) = mass.size, entries_of(mass)
        given = colouring.rows * n + colouring.columns, rows * n + columns, values
        self._layout = n, len(rows), *(table(t, each, like) for each in given)

    def factored(self, t: Tracer, jacobian: Any, shift: Any, limit: Any) -> tuple[Any, bool]:
        matrix = t.call(_assembled, *self._layout, making.in_memory(t, jacobian), shift)
        return t.call(factors.factored, matrix)[:2], False

    def substituted(self, t: Tracer, parts: Any, side: Any) -> Any:
        return t.call(factors.substituted, *(making.in_memory(t, x) for x in parts), side)


def _assembled(
    n: int, count: int, places: Any, mass_places: Any, masses: Any, jacobian: Any, shift: Any
) -> Any:
    """The dense matrix. This is compiled."""
    flat = blank(n * n, (shift * jacobian[0]).dtype)
    flat[:] = 0

    def add(place: Any, term: Any) -> None:
        put(flat, place, item(flat, place) + term)

    repeat(len(places), lambda at: put(flat, item(places, at), -item(jacobian, at)))
    repeat(count, lambda at: add(item(mass_places, at), shift * item(masses, at)))
    return flat.reshape(n, n)
