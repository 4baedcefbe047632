"""Transposes between a vector for each element of a record, and a vector for each lane.

The number of elements is a power of two.
"""

from collections.abc import Iterator, Sequence

from shoal._backends.cpu.assembler import Assembler, Reg, Regs


def pieces(size: int, width: int) -> Iterator[slice]:
    """Cuts a record of any size. Loading half a wide vector at a time saves a round of shuffles."""
    at = 0
    while at < size:
        length = min(width, max(4, width // 2), 1 << (size - at).bit_length() - 1)
        yield slice(at, at := at + length)


def by_element(asm: Assembler, records: Sequence[Reg]) -> Regs:
    """A vector for each element, from a short vector for each lane."""
    width, vectors = len(records), list(records)
    while vectors[0].width < width:
        vectors = [asm.shuffle(a, b, range(2 * a.width)) for a, b in _neighbours(vectors)]
    for _ in range(len(vectors).bit_length() - 1):
        sides = (range(first, 2 * width, 2) for first in (0, 1))
        vectors = [asm.shuffle(a, b, side) for side in sides for a, b in _neighbours(vectors)]
    return tuple(vectors)


def by_lane(asm: Assembler, elements: Sequence[Reg]) -> Regs:
    """The inverse of `by_element`."""
    width, size, vectors = elements[0].width, len(elements), list(elements)
    zipped = [lane + side for lane in range(width) for side in (0, width)]
    for _ in range(size.bit_length() - 1):
        pairs = zip(vectors[: size // 2], vectors[size // 2 :], strict=True)
        halves = zipped[:width], zipped[width:]
        vectors = [asm.shuffle(a, b, half) for a, b in pairs for half in halves]
    parts = [range(at, at + size) for at in range(0, width, size)]
    return tuple(asm.shuffle(vector, vector, part) for vector in vectors for part in parts)


def _neighbours(vectors: list[Reg]) -> list[tuple[Reg, Reg]]:
    return list(zip(vectors[::2], vectors[1::2], strict=True))
