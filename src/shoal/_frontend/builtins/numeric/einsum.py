"""`np.einsum` of small arrays, written out as sums of products."""

import functools
import itertools
import math
import operator
import re
from typing import Any

import numpy as np

from shoal._frontend import arrays
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Elements
from shoal._frontend.views import boxed

_SUBSCRIPTS = re.compile(r"([a-zA-Z,]*)(?:->([a-zA-Z]*))?")


@implements(np.einsum)
def _einsum(t: Tracer, subscripts: Any, /, *operands: Any, optimize: Any = False) -> Any:
    match = isinstance(subscripts, str) and _SUBSCRIPTS.fullmatch(subscripts.replace(" ", ""))
    if not match:
        t.refuse("In a kernel, einsum() takes a string of letters, as in 'ij,j->i', without '...'.")
    names, kept = match[1].split(","), match[2]
    factors = [arrays.elements_of(t, operand)[0] for operand in operands]
    extents = _extents(t, names, factors)
    if kept is None:
        kept = "".join(sorted(letter for letter in extents if match[1].count(letter) == 1))
    if len(extents.keys() & set(kept)) != len(kept):
        t.refuse(f"Each letter of the result {kept!r} must be in an operand, and appear once.")
    summed = [letter for letter in extents if letter not in kept]
    shape = tuple(extents[letter] for letter in kept)
    arrays.check_size(t, shape)
    add, multiply = (functools.partial(arrays.ufunc, t, op) for op in (operator.add, operator.mul))

    def term(*index: int) -> Any:
        t.spend()
        at = dict(zip((*kept, *summed), index, strict=True))
        pairs = zip(names, factors, strict=True)
        return functools.reduce(multiply, (x[tuple(map(at.get, name))] for name, x in pairs))

    def total(index: tuple[int, ...]) -> Any:
        others = itertools.product(*(range(extents[letter]) for letter in summed))
        return functools.reduce(add, (term(*index, *other) for other in others))

    return arrays.new_array(t, boxed(list(map(total, np.ndindex(*shape))), shape))


def _extents(t: Tracer, names: list[str], factors: list[Elements]) -> dict[str, int]:
    shapes = [factor.shape for factor in factors]
    axes = list(zip("".join(names), itertools.chain(*shapes), strict=False))
    extents = dict(axes)
    has_ranks = list(map(len, names)) == list(map(len, shapes))
    if not has_ranks or len(set(axes)) != len(extents) or not math.prod(extents.values()):
        t.refuse(
            f"The subscripts {','.join(names)!r} do not fit the shapes {shapes}. Each axis needs "
            "a letter, and each letter one length above zero."
        )
    return extents
