"""Factorisation of `shift * mass - jacobian` in a fixed order, as loops over tables of indices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.factors import magnitude
from shoal._frontend.library.support import blank, item, repeat, rough_quotient, stopped


class Sums(NamedTuple):
    """Sums of products, each of one of the `lefts` of an array and one of the `rights` of another.

    They come in chunks of one `width`, which are written out. A sum's chunks begin at one of the
    `starts`, or that is None and each has one.
    """

    width: int
    starts: Any
    lefts: Any
    rights: Any


class Tables(NamedTuple):
    """An `Elimination` for loops. Its factors end with a zero, with which chunks are padded.

    `products` are what each entry loses. `forward` and `backward` are what the two substitutions
    take from the component that is each row's, which `owners` has.
    """

    starts: Any
    diagonals: Any
    owners: Any
    sources: Any
    masses: Any
    mass_pivots: Any
    has_full_mass: bool
    products: Sums
    forward: Sums
    backward: Sums


def is_spoiled(pivot: Any, inverse: Any, entry: Any, lost: Any, expected: Any, limit: Any) -> Any:
    """Whether a pivot magnifies roundings beyond a limit, however the state is scaled.

    It is a diagonal `entry` less some products, whose sizes add up to `lost`. It must be neither
    far below the size that is `expected`, nor what is left of products that have cancelled.
    """
    is_small = magnitude(inverse) * expected > limit
    if lost is None:
        return stopped(is_small)
    return stopped(is_small | (lost > limit * (magnitude(pivot) + magnitude(entry))))


def reciprocal(pivot: Any) -> Any:
    """It has no branch. At the ends of the floats' range it may be NaN, which fails a step."""
    return 1 / pivot if np.iscomplexobj(pivot) else rough_quotient(1.0, pivot)


def factored(plan: Tables, jacobian: Any, shift: Any, limit: Any) -> tuple[Any, Any]:
    """The factors, and whether a pivot has spoiled them."""
    lu, is_bad = blank(len(plan.sources) + 1, (shift * jacobian[0]).dtype), False
    lu[len(plan.sources)] = 0

    def entry(at: Any, has_mass: bool) -> Any:
        source = item(plan.sources, at)
        found = np.where(source >= 0, -item(jacobian, max(source, 0)), 0)
        return found + shift * item(plan.masses, at) if has_mass else found

    def reduce(first: Any, last: Any, scale: Any) -> None:
        def one(at: Any) -> None:
            total = _less(entry(first + at, plan.has_full_mass), plan.products, first + at, lu, lu)
            lu[first + at] = total if scale is None else total * scale

        repeat(last - first, one)

    def eliminate(row: Any) -> None:
        nonlocal is_bad
        diagonal, weight = item(plan.diagonals, row), item(plan.mass_pivots, row)
        reduce(item(plan.starts, row), diagonal, None)
        pivot = _less(first := entry(diagonal, True), plan.products, diagonal, lu, lu)
        lost = -_less(0 * limit, plan.products, diagonal, lu, lu, magnitude)
        expected = magnitude(shift) * weight if weight else magnitude(first)
        lu[diagonal] = inverse = reciprocal(pivot)
        is_bad |= is_spoiled(pivot, inverse, first, lost, expected, limit)
        reduce(diagonal + 1, item(plan.starts, row + 1), inverse)

    repeat(len(plan.owners), eliminate)
    return lu, is_bad


def substituted(plan: Tables, lu: Any, side: Any) -> Any:
    size = len(plan.owners)
    x = blank(size, np.result_type(lu, side))
    x[:] = side

    def forwards(row: Any) -> None:
        own, inverse = item(plan.owners, row), item(lu, item(plan.diagonals, row))
        x[own] = _less(item(x, own), plan.forward, row, lu, x) * inverse

    def backwards(row: Any) -> None:
        own = item(plan.owners, row)
        x[own] = _less(item(x, own), plan.backward, row, lu, x)

    repeat(size, forwards)
    repeat(size, lambda count: backwards(size - 1 - count))
    return x


def _less(
    total: Any, sums: Sums, at: Any, a: Any, b: Any, measure: Callable[[Any], Any] = lambda x: x
) -> Any:
    """A total less one of the sums, which stays in a register."""

    def terms(chunk: Any) -> list[Any]:
        places = [chunk * sums.width + k for k in tuple(range(sums.width))]
        pairs = [(item(sums.lefts, place), item(sums.rights, place)) for place in places]
        return [measure(item(a, left) * item(b, right)) for left, right in pairs]

    def subtract(count: Any) -> None:
        nonlocal total
        head, *others = terms(first + count)
        total -= sum(others, head)

    if sums.starts is None:
        for term in terms(at):
            total -= term
    else:
        first = item(sums.starts, at)
        repeat(item(sums.starts, at + 1) - first, subtract)
    return total
