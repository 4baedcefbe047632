"""A Jacobian's entries by finite differences. This is compiled."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.derivatives.smoothness import attempted
from shoal._frontend.library.support import blank, item, put, repeat, stopped
from shoal.ode._sample.system import System, larger


class Groups(NamedTuple):
    """The tables of the columns that move together: first each colour's, then each one alone.

    A group has the entries from one of the `firsts` to one of the `lasts`, at these `rows` and
    `columns`. There are so many `colours`.
    """

    rows: Any
    columns: Any
    firsts: Any
    lasts: Any
    colours: int


def shifts_for(system: System, y: Any, slope: Any, h: Any) -> Any:
    """How far to move each component.

    A component near 0 is still moved enough to show above the rounding of f.
    """
    size, root = larger(y, h * slope), math.sqrt(system.epsilon)
    if system.floor is not None:  # nothing else says how large a component that is 0 may be
        size = np.where(size > 0, size, np.max(size))
    scale = system.tolerance(size)
    least = 1000 * system.epsilon * len(y) * np.max(np.abs(h * slope) / scale)
    # A huge atol says that a component's error is of no interest, and nothing about its size.
    scale = np.minimum(scale, np.maximum(size, 1))
    shifts = np.maximum(root * np.abs(y), max(least, root) * scale)
    return np.maximum(shifts, float(np.finfo(size.dtype).tiny))


def written_out(
    f: Callable[[Any], Any], x: Any, value: Any, shifts: Any, groups: Groups, colours: Any
) -> Any:
    """Forward differences, whose evaluations share the terms that a colour does not change."""
    shifted = x + shifts

    def rise(colour: int) -> Any:
        moved, is_defined = attempted(f, np.where(colours == colour, shifted, x))
        return np.where(is_defined, moved - value, math.nan)

    rises, inverses = [rise(each) for each in tuple(range(groups.colours))], 1 / (shifted - x)
    places = zip(tuple(groups.rows), tuple(groups.columns), strict=True)
    return np.array([rises[colours[column]][row] * inverses[column] for row, column in places])


def completed(
    f: Callable[[Any], Any], x: Any, value: Any, shifts: Any, groups: Groups, known: Any
) -> Any:
    """The `known` entries, with differences for those that are not finite.

    A function may be NaN or raise on one side, so the colours move forwards and then backwards.
    If one has columns that need each side, they move alone.
    """
    entries, before, after, base = _stored(known), _stored(x), _stored(x), _stored(value)
    shifts, is_open = _stored(shifts), True

    def in_group(group: Any, body: Callable[[Any], Any]) -> None:
        first = item(groups.firsts, group)
        repeat(item(groups.lasts, group) - first, lambda at: body(first + at))

    def is_lacking(at: Any) -> Any:
        return stopped(not math.isfinite(item(entries, at)))

    def fill(group: Any, sign: Any) -> None:
        is_needed = False

        def move(at: Any) -> None:
            nonlocal is_needed
            if is_lacking(at):
                is_needed, column = True, item(groups.columns, at)
                put(after, column, item(before, column) + sign * item(shifts, column))

        def divide(at: Any) -> None:
            nonlocal is_open
            if is_lacking(at) & is_defined:
                row, column = item(groups.rows, at), item(groups.columns, at)
                run = item(after, column) - item(before, column)
                put(entries, at, (item(moved, row) - item(base, row)) / run)
            is_open |= is_lacking(at)

        in_group(group, move)
        if is_needed:
            moved, is_defined = attempted(f, after)
            moved = _stored(moved)
            in_group(group, divide)
            after[:] = before

    def sweep(number: Any) -> None:
        nonlocal is_open
        if is_open:
            is_open, sign = False, -1.0 if number & 1 else 1.0
            first, count = (0, groups.colours) if number < 2 else (groups.colours, len(x))
            repeat(count, lambda group: fill(first + group, sign))

    repeat(4, sweep)
    return entries


def _stored(v: Any) -> Any:
    copy = blank(len(v), v.dtype)
    copy[:] = v
    return copy
