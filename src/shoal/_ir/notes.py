"""How what samples print and warn gets to the host, in the words after a control block's own.

A *note* is its site's number and then the numbers that it shows, cut into pieces of 32 bits. A word
holds one piece below the sample's rank, and is written with `atomic_max`. So the lowest sample wins
each word, whatever the schedule, and no sample waits for another.

A site's `exception` says where its notes go: "print:", "print:stderr", "warn:" with a class's
module and name, or "log:" with a level and a logger. Its `message` is a template for `str.format`,
whose fields are named by a type and a shape, as in `{float64 3!s:}`. The conversion `%` takes its
spec as the operator does.
"""

import math
import string
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal._ir.program import NOTE_BYTES, Site

Words = NDArray[np.int64]

WORDS = NOTE_BYTES // 8
MOST_LOGS = 64  # the first words count the samples that have written to each log
MOST_COUNTED = 1000
TOP_RANK = 2**31 - 1
_PRINTING_SAMPLES, _PRINTED_WORDS = 4, 160


class Log(NamedTuple):
    """The place of all printing, or of one other site. A sample competes for one of its `pages`."""

    number: int
    start: int
    pages: int
    room: int  # the words of a page

    @property
    def end(self) -> int:
        return self.start + self.pages * self.room


class Page(NamedTuple):
    """A sample's notes, each a site and a text. It `is_cut` if it had no room for more."""

    sample: int
    notes: list[tuple[Site, str]]
    is_cut: bool


def is_print(site: Site) -> bool:
    return site.exception.startswith("print:")


def logs_of(sites: Sequence[Site]) -> dict[int, Log]:
    """The log of each site that has notes."""
    logs: dict[int, Log] = {}
    printing, number, start = None, 0, MOST_LOGS
    for at, site in enumerate(sites):
        if is_print(site) and printing:
            logs[at] = printing
        elif is_print(site) or site.exception.startswith(("warn:", "log:")):
            size = (_PRINTING_SAMPLES, _PRINTED_WORDS) if is_print(site) else (1, words_in(site))
            logs[at] = log = Log(number, start, *size)
            printing, number, start = log if is_print(site) else printing, number + 1, log.end
    return logs


def field(dtype: np.dtype[Any], shape: Sequence[int], conversion: str, spec: str) -> str:
    name = " ".join([dtype.name, *map(str, shape)])
    return f"{{{name}{f'!{conversion}' if conversion else ''}:{spec}}}"


def literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _form(name: str) -> tuple[np.dtype[Any], tuple[int, ...], np.dtype[Any]]:
    """A field's type and shape, and the type of 64-bit parts that its numbers travel as."""
    type, *shape = name.split()
    dtype = np.dtype(type)
    wide = {"f": np.float64, "c": np.complex128}.get(dtype.kind, np.int64)
    return dtype, tuple(map(int, shape)), np.dtype(wide)


def words_in(site: Site) -> int:
    forms = (_form(name) for _, name, _, _ in string.Formatter().parse(site.message) if name)
    return 1 + sum(math.prod(shape) * wide.itemsize // 4 for _, shape, wide in forms)


def shown(value: Any, conversion: str | None, spec: str) -> str:
    if conversion == "%":
        return str(f"%{spec}" % value)
    return format(str(value) if conversion else value, spec)


def text_of(template: str, pieces: NDArray[np.uint32] | None) -> str:
    """A template filled from a note's pieces, or else with "..." for each number."""
    text, rest = "", b"" if pieces is None else pieces.tobytes()
    for start, name, spec, conversion in string.Formatter().parse(template):
        text += start + "..." * (pieces is None and bool(name))
        if name and pieces is not None:
            dtype, shape, wide = _form(name)
            numbers = np.frombuffer(rest, wide, math.prod(shape))
            value, rest = numbers.astype(dtype).reshape(shape)[()], rest[numbers.nbytes :]
            is_nan_as_int = conversion == "%" and not np.isfinite(value).all()
            text += str(value) if is_nan_as_int else shown(value, conversion, spec or "")
    return text


def pages_in(words: Words, log: Log, sites: Sequence[Site]) -> Iterator[Page]:
    for at, page in enumerate(words[log.start : log.end].reshape(log.pages, log.room)):
        # What follows the winner's own words is left from samples that it has beaten.
        if rank := int(page[0] >> 32):
            pieces, notes = page[page >> 32 == rank].astype(np.uint32), []
            is_full = len(pieces) == log.room
            while len(pieces) and (size := words_in(site := sites[pieces[0]])) <= len(pieces):
                notes.append((site, text_of(site.message, pieces[1:size])))
                pieces = pieces[size:]
            yield Page((TOP_RANK - rank) * log.pages + at, notes, is_full)


def merged(first: bytes, second: bytes) -> bytes:
    """The notes of two parts of a batch, as one launch would have left them."""
    a, b = np.frombuffer(first, np.int64), np.frombuffer(second, np.int64)
    return (a + b)[:MOST_LOGS].tobytes() + np.maximum(a, b)[MOST_LOGS:].tobytes()
