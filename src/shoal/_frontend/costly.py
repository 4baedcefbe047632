"""Work with so much code that even a short array is worth a loop."""

import math
from collections.abc import Callable, Hashable
from typing import Any

from shoal._errors import CompileError
from shoal._frontend import arrays, flow, kinds, lengths
from shoal._frontend.large import making, mapping
from shoal._frontend.placing import MAX_UNROLLED
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Array, Container, List, Table

_FEWEST_ITEMS, _MOST_ITEMS = 3, MAX_UNROLLED


class _HasSolver(Exception):
    """The signal that what is being written out for each item holds a solver."""


def elementwise(
    t: Tracer, function: Callable[..., Any], *operands: Any, copies: int = 1, is_pure: bool = True
) -> Any:
    """As `arrays.elementwise`, but the function is written out at most so many times."""
    if any(isinstance(x, arrays.ARRAY_LIKES) for x in operands):
        operands = tuple(arrays.as_array(t, x) for x in operands)
        shape = lengths.broadcast(t, *(arrays.shape_of(t, x) for x in operands))
        if lengths.fits_registers(t, shape) and math.prod(shape) > copies:
            return arrays.copy_of(t, mapping.mapped(t, function, operands, shape, is_pure=False))
    return arrays.elementwise(t, function, *operands, is_pure=is_pure)


def note_solver(t: Tracer) -> None:
    """Say that the loop of a routine such as `quad` starts here."""
    if t.written_out:
        raise _HasSolver(t.written_out[-1])


def looped_if_it_solves(
    t: Tracer, place: Hashable, written_out: Callable[[], Any], looped: Callable[[], Any]
) -> Any:
    """The first form of some work, unless it turns out to hold a solver and the second compiles."""
    if place not in t.with_solvers:
        t.written_out.append(place)
        try:
            carry_on = flow.tentatively(t, written_out)
        except _HasSolver:
            t.with_solvers.add(place)
        else:
            return carry_on()
        finally:
            t.written_out.pop()
    try:
        carry_on = flow.tentatively(t, looped)
    except CompileError:
        return written_out()
    return carry_on()


def is_listed(t: Tracer, iterable: Any) -> bool:
    """Whether a loop could read its items from memory, and has enough of them to gain by that."""
    if isinstance(iterable, Array | Table):
        extent = iterable.shape[0]
        return len(iterable.shape) == 1 and (not isinstance(extent, int) or extent >= _FEWEST_ITEMS)
    items = iterable.slot.value if isinstance(iterable, List) else iterable
    if type(items) is range:
        return _FEWEST_ITEMS <= len(items[:_MOST_ITEMS]) < _MOST_ITEMS
    if type(items) is not tuple or not _FEWEST_ITEMS <= len(items) < _MOST_ITEMS:
        return False
    return all(isinstance(x, NUMBERS) and kinds.kind_of(t, x).category == "f" for x in items)


def from_memory(t: Tracer, iterable: Any, loop: Callable[[Any], Any]) -> Any:
    """Loop over a copy of the items, which is refused if the loop changes the original."""
    if type(iterable) is range:  # whose items must stay Python's integers
        return loop(iterable)
    slot = iterable.slot if isinstance(iterable, Container) else t.slot(None)
    before = slot.value
    result = loop(making.in_memory(t, arrays.as_array(t, iterable)))
    if slot.value is not before:
        t.refuse("This loop changes what it goes through.")
    return result
