"""Chooses how a Jacobian's entries are found. They are in the order of their `Colouring`."""

import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shoal._errors import CompileError
from shoal._frontend import arrays, lengths
from shoal._frontend.derivatives.jacobians import along, by_colours
from shoal._frontend.derivatives.smoothness import Survey, survey
from shoal._frontend.large import making
from shoal._frontend.library.support import blank, item, put, rarely, repeat, stopped
from shoal._frontend.placing import MAX_UNROLLED
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin
from shoal._frontend.views import whole_view
from shoal.ode._linear import differences
from shoal.ode._linear.differences import Groups
from shoal.ode._linear.matrices import ConstantMatrix, entries_of, table
from shoal.ode._linear.patterns import Colouring
from shoal.ode._linear.solvers import Solver

# A function with loops is differentiated for up to so many colours at once.
_MOST_AT_ONCE = 8
# Up to so many colours, a loop over them is quick, and differences can be written out.
_FEW_COLOURS = 24
_MOST_WRITTEN_OUT = 40_000  # operations of a function and its slopes
_SOLVES = 6  # for each Jacobian, roughly

tangent: Any = Builtin(along)


def constant(t: Tracer, colouring: Colouring, matrix: ConstantMatrix, like: Any) -> Any:
    rows, columns, values = entries_of(matrix)
    places = np.searchsorted(rows * matrix.size + columns, _places(colouring, matrix.size))
    return table(t, np.append(values, 0)[places].astype(like), like)


def picker(t: Tracer, colouring: Colouring) -> Builtin:
    """A function that takes the entries from a dense matrix."""
    indices = table(t, colouring.rows), table(t, colouring.columns)
    places = list(zip(colouring.rows.tolist(), colouring.columns.tolist(), strict=True))

    def picked(t: Tracer, matrix: Any) -> Any:
        if arrays.is_large(t, matrix) and not lengths.fits_registers(t, (len(places),)):
            return t.call(_picked, matrix, *indices)
        return _vector([t.call(operator.getitem, matrix, place) for place in places])

    return Builtin(picked)


def finder(
    t: Tracer, colouring: Colouring, kind: Survey, f: Any, x: Any, solver: Solver
) -> Builtin:
    """A function of `(f, x, value, shifts)`, where `shifts()` gives those for differences."""
    groups, colours = _groups(t, colouring), table(t, colouring.colours)
    size, count = len(colouring.colours), groups.colours
    in_registers = lengths.fits_registers(t, (size,))
    pairs = list(zip(colouring.rows, colouring.colours[colouring.columns].tolist(), strict=True))
    is_whole = in_registers and (_is_short(kind) or count <= _MOST_AT_ONCE)
    is_unrolled = kind.is_smooth and not is_whole and _pays_to_unroll(t, colouring, f, x, solver)

    def find(t: Tracer, f: Any, x: Any, value: Any, shifts: Any) -> Any:
        if not kind.is_smooth:
            if size > _FEW_COLOURS:
                unknown = t.call(np.full, len(pairs), math.nan, x.dtype)
                return t.call(differences.completed, f, x, value, t.call(shifts), groups, unknown)
            found = t.call(differences.written_out, f, x, value, t.call(shifts), groups, colours)
        elif is_whole or is_unrolled:
            with _unrolling(t) if is_unrolled else contextlib.nullcontext():
                found = _vector(by_colours(t, f, x, colouring.colours.tolist(), pairs))
        else:
            found = t.call(_in_a_loop, f, x, groups, colours)
        found = found if solver.is_written_out else making.in_memory(t, found)
        return found if kind.is_polynomial else t.call(_mended, f, x, value, shifts, groups, found)

    return Builtin(find)


def _pays_to_unroll(t: Tracer, colouring: Colouring, f: Any, x: Any, solver: Solver) -> bool:
    """So it does for a network with a hub, whose row takes a colour for each of its entries."""
    size, count = len(colouring.colours), len(colouring.starts) - 1
    entries = len(colouring.rows)
    is_minor = count * entries < 2 * (solver.products + _SOLVES * solver.entries)
    if count <= _FEW_COLOURS or is_minor or size > MAX_UNROLLED or entries > _MOST_WRITTEN_OUT:
        return False
    mark = t.placing.mark()
    try:
        with _unrolling(t):
            kind = survey(t, f, arrays.in_registers(t, x))
    except CompileError:
        return False
    finally:
        t.placing.rewind(mark)
    return _is_short(kind)


def _is_short(kind: Survey) -> bool:
    return kind.is_written_out and kind.size <= _MOST_WRITTEN_OUT


@contextlib.contextmanager
def _unrolling(t: Tracer) -> Iterator[None]:
    """All stays in registers, in a crowded kernel too. Only the count of operations limits it."""
    outer, t.unrolling = (t.unrolling, t.placing.may_crowd), 0
    try:
        with t.placing.unrolling():
            yield
    finally:
        t.unrolling, t.placing.may_crowd = outer


def _places(colouring: Colouring, size: int) -> Any:
    return colouring.rows * size + colouring.columns


def _vector(numbers: list[Any]) -> Any:
    return whole_view(numbers, (len(numbers),), numbers[0].kind.dtype)


def _groups(t: Tracer, colouring: Colouring) -> Groups:
    rows, columns, colours, starts = colouring
    firsts, sizes = np.zeros_like(colours), np.bincount(columns, minlength=len(colours))
    present, firsts_of_present = np.unique(columns, return_index=True)
    firsts[present] = firsts_of_present
    spans = (
        table(t, np.append(starts[:-1], firsts)),
        table(t, np.append(starts[1:], firsts + sizes)),
    )
    return Groups(table(t, rows), table(t, columns), *spans, len(starts) - 1)


# What follows is compiled.


def _picked(matrix: Any, rows: Any, columns: Any) -> Any:
    entries = blank(len(rows), matrix.dtype)
    repeat(len(rows), lambda at: put(entries, at, matrix[item(rows, at), item(columns, at)]))
    return entries


def _in_a_loop(f: Callable[[Any], Any], x: Any, groups: Groups, colours: Any) -> Any:
    entries, slopes = blank(len(groups.rows), x.dtype), blank(len(x), x.dtype)

    def fill(colour: Any) -> None:
        def take(at: Any) -> None:
            put(entries, first + at, item(slopes, item(groups.rows, first + at)))

        slopes[:] = tangent(f, x, (colours == colour).astype(x.dtype))
        first = item(groups.firsts, colour)
        repeat(item(groups.lasts, colour) - first, take)

    repeat(groups.colours, fill)
    return entries


def _mended(f: Any, x: Any, value: Any, shifts: Any, groups: Groups, entries: Any) -> Any:
    # So it is for sqrt(y) at 0, and for 1 / (1 + exp(y)) where exp overflows.
    if rarely(stopped(not np.all(np.isfinite(entries)))):
        entries[:] = differences.completed(f, x, value, shifts(), groups, entries)
    return entries
