"""Runs of consecutive samples that plain slices select, so that cutting one out copies nothing."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal._runtime.views import Shape


class Slab(NamedTuple):
    """A block of a batch whose samples are consecutive.

    `offset` is the flat index of `corner`. The axes after its first long one are whole.
    """

    offset: int
    corner: Shape
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def of(self, array: NDArray[Any], own: int) -> NDArray[Any]:
        """Its share of an array that broadcasts to the batch, but for its last `own` axes."""
        batch = array.shape[: array.ndim - own]
        spans = list(zip(self.corner, self.shape, strict=True))[len(self.shape) - len(batch) :]
        index: list[Any] = [
            slice(None) if extent == 1 else slice(start, start + length)
            for extent, (start, length) in zip(batch, spans, strict=True)
        ]
        return array[(*index, ...)]


def slabs(batch: Shape, start: int, stop: int, most: int) -> Iterator[Slab]:
    """Slabs of at most `most` samples that cover a range of flat indices."""
    while start < stop:
        corner, room = tuple(map(int, np.unravel_index(start, batch))), min(most, stop - start)
        shape = [1] * len(batch)
        for axis in reversed(range(len(batch))):
            shape[axis] = min(room, batch[axis] - corner[axis])
            if shape[axis] < batch[axis]:
                break
            room //= batch[axis]
        yield (slab := Slab(start, corner, tuple(shape)))
        start += slab.size
