"""`np.einsum`, as sums of products: written out for small arrays, and else in loops."""

import functools
import itertools
import math
import operator
import re
from typing import Any

import numpy as np

from shoal._frontend import arrays, buffers, kinds, lengths
from shoal._frontend.large import making
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Kind
from shoal._frontend.views import boxed

_MOST_TERMS = 2048  # with more terms, the sums are loops
_SUBSCRIPTS = re.compile(r"((?:[a-zA-Z,]|\.\.\.)*)(?:->((?:[a-zA-Z]|\.\.\.)*))?")
_UNNAMED = "0123456789"  # for the axes that "..." stands for


@implements(np.einsum)
def _einsum(t: Tracer, subscripts: Any, /, *operands: Any, optimize: Any = False) -> Any:
    match = isinstance(subscripts, str) and _SUBSCRIPTS.fullmatch(subscripts.replace(" ", ""))
    if not match:
        t.refuse("In a kernel, einsum() takes a string of letters, as in 'ij,j->i'.")
    names, kept = match[1].split(","), match[2]
    given = [arrays.as_array(t, operand) for operand in operands]
    shapes = [() if isinstance(x, NUMBERS) else lengths.constant_shape(t, x) for x in given]
    spans = [
        max(len(x) - len(name) + 3, 0) * ("..." in name)
        for name, x in zip(names, shapes, strict=False)
    ]
    unnamed = _UNNAMED[: max(spans, default=0)]
    names[: len(spans)] = [
        name.replace("...", unnamed[len(unnamed) - span :], 1)
        for name, span in zip(names, spans, strict=False)
    ]
    extents = _extents(t, names, shapes)
    if kept is None:
        kept = "..." + "".join(sorted(letter for letter in extents if match[1].count(letter) == 1))
    if unnamed and "..." not in kept:
        t.refuse(f"The result {kept!r} needs a '...' too.")
    kept = kept.replace("...", unnamed, 1)
    if len(extents.keys() & set(kept)) != len(kept):
        t.refuse(f"Each letter of the result {kept!r} must be in an operand, and appear once.")
    summed = [letter for letter in extents if letter not in kept]
    shape = tuple(extents[letter] for letter in kept)
    lengths.check_size(t, shape)
    is_long = math.prod(extents.values()) > max(_MOST_TERMS, t.placing.limits.whole)
    if is_long or not all(lengths.fits_registers(t, each) for each in (shape, *shapes)):
        return _in_loops(t, list(zip(names, given, strict=True)), extents, kept, summed)
    factors = [arrays.elements_of(t, x)[0] for x in given]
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


def _in_loops(
    t: Tracer, factors: list[tuple[str, Any]], extents: dict[str, int], kept: str, summed: list[str]
) -> Any:
    placed = [(name, making.in_memory(t, x) if name else x) for name, x in factors]
    types = (Kind(x.dtype) if name else kinds.kind_of(t, x) for name, x in placed)
    kind = kinds.promote_all(t, types)
    multiply = functools.partial(arrays.ufunc, t, operator.mul)

    def total(index: tuple[Any, ...]) -> Any:
        so_far = t.slot(kinds.coerce(t, False, kind))

        def add(rest: tuple[Any, ...]) -> None:
            at = dict(zip((*kept, *summed), (*index, *rest), strict=True))
            terms = [
                buffers.element(t, x, (*map(at.get, name),)) if name else x for name, x in placed
            ]
            product = functools.reduce(multiply, terms)
            t.write(so_far, arrays.ufunc(t, operator.add, so_far.value, product))

        making.for_each_index(t, tuple(extents[letter] for letter in summed), add)
        return so_far.value

    shape = tuple(extents[letter] for letter in kept)
    return making.built(t, shape, kind.dtype, total) if kept else total(())


def _extents(t: Tracer, names: list[str], shapes: list[tuple[int, ...]]) -> dict[str, int]:
    axes = list(zip("".join(names), itertools.chain(*shapes), strict=False))
    extents = dict(axes)
    has_ranks = list(map(len, names)) == list(map(len, shapes))
    if not has_ranks or len(set(axes)) != len(extents) or not math.prod(extents.values()):
        t.refuse(
            f"The subscripts {','.join(names)!r} do not fit the shapes {shapes}. Each axis needs "
            "a letter, and each letter one length above zero."
        )
    return extents
