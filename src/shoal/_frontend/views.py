"""Reads and writes the elements behind a view of a small array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal._frontend.kinds import select
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Array, Elements, Number, Slot, tick
from shoal._ir.nodes import TRUE
from shoal._ir.types import DType


def boxed(items: Sequence[Any], shape: tuple[int, ...]) -> Elements:
    """A NumPy array of traced values, so that NumPy does the reshaping and broadcasting."""
    return np.fromiter(items, object, len(items)).reshape(shape)


def whole_view(numbers: Sequence[Number], shape: tuple[int, ...], dtype: DType) -> Array:
    positions = np.arange(math.prod(shape)).reshape(shape)
    return Array(Slot(tuple(numbers), tick(), holds_numbers=True), dtype, ((TRUE, positions),))


def gather(t: Tracer, array: Array, contents: tuple[Number, ...]) -> Elements:
    *others, (_, last) = array.choices
    items = [contents[at] for at in last.flat]
    for chosen, positions in reversed(others):
        pairs = zip(positions.flat, items, strict=True)
        items = [select(t, chosen, contents[at], item) for at, item in pairs]
    return boxed(items, array.shape)


def scatter(t: Tracer, array: Array, numbers: Sequence[Number]) -> None:
    contents = list(t.read(array.slot))
    t.placing.note_use(array.slot, elements=len(numbers) * (len(array.choices) == 1))
    for chosen, positions in array.choices:
        for at, new in zip(positions.flat, numbers, strict=True):
            contents[at] = new if chosen is TRUE else select(t, chosen, new, contents[at])
    t.mutate(array.slot, tuple(contents))
