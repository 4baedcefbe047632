"""Where a Jacobian has entries, and which of its columns can be found together."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shoal.ode._linear.matrices import ConstantMatrix

# For each row of a square matrix, a bit for each column in which it has an entry.
Pattern: TypeAlias = tuple[int, ...]


class Colouring(NamedTuple):
    """A pattern's entries, by colour and then by column. No row has two entries of one colour.

    `colours` has each column's, and the entries of a colour begin at one of the `starts`.
    """

    rows: Any
    columns: Any
    colours: Any
    starts: Any


def pattern_of(matrix: ConstantMatrix) -> Pattern:
    return _gathered(matrix.size, matrix.rows, matrix.columns)


def transposed(pattern: Pattern) -> Pattern:
    rows, columns = places_of(pattern)
    return _gathered(len(pattern), columns.tolist(), rows.tolist())


def _gathered(size: int, rows: Sequence[int], columns: Sequence[int]) -> Pattern:
    pattern = [0] * size
    for row, column in zip(rows, columns, strict=True):
        pattern[row] |= 1 << column
    return tuple(pattern)


def entry_count(pattern: Pattern) -> int:
    return sum(row.bit_count() for row in pattern)


def members(bits: int) -> NDArray[Any]:
    data = np.frombuffer(bits.to_bytes(bits.bit_length() // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(data, bitorder="little").view(bool))


def places_of(pattern: Sequence[int]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rows and the columns of its entries, in C order."""
    columns = [members(row) for row in pattern]
    return np.repeat(np.arange(len(pattern)), [len(x) for x in columns]), np.concatenate(columns)


@functools.lru_cache(maxsize=4)
def coloured(pattern: Pattern) -> Colouring:
    """Each column in turn takes the first colour that none of its rows has yet.

    An empty pattern is given one entry, so that no array is empty.
    """
    pattern = pattern if any(pattern) else (1, *pattern[1:])
    taken, found = [0] * len(pattern), []
    for column in transposed(pattern):
        rows, used = members(column).tolist(), 0
        for row in rows:
            used |= taken[row]
        free = ~used & (used + 1)
        for row in rows:
            taken[row] |= free
        found.append(free.bit_length() - 1)
    colours, (row_of, column_of) = np.array(found), places_of(pattern)
    order = np.lexsort((column_of, colours[column_of]))
    starts = np.searchsorted(colours[column_of[order]], np.arange(colours.max() + 2))
    return Colouring(row_of[order], column_of[order], colours, starts)
