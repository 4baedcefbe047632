"""All the slopes of a call by forward mode, in as many directions at once as registers allow."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from shoal._frontend import arrays, buffers, kinds
from shoal._frontend.derivatives.call import Call
from shoal._frontend.derivatives.leaves import Leaf
from shoal._frontend.large import making
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Table
from shoal._frontend.views import boxed
from shoal._ir.liveness import most_live_words
from shoal._ir.nodes import TRUE, LoopKind, Value, const
from shoal._ir.program import Local
from shoal._ir.types import BOOL, I64, Type
from shoal._passes.derivatives.forward import Tangents, push_forward
from shoal._passes.derivatives.marks import has_op
from shoal._passes.derivatives.memories import ZERO, Memories, counting
from shoal._passes.derivatives.regions import Replay, has_loops
from shoal._passes.order import depth_first
from shoal._passes.simplify import prune

# More directions at once would share little more of the value's work, and take longer to compile.
_MOST_AT_ONCE, _MOST_WITHOUT_LOOPS = 8, 24
# A GPU thread has 255, and a few spills cost less than working out the value once more.
_REGISTERS = 400


def tangents_by_copy(
    call: Call, tangents: Tangents, snapshots: Any, leads: bool, roots: list[Any]
) -> Tangents:
    """Forward mode on a copy of the call, which changes nothing but shadows."""
    b, memories = call.t.b, call.memories
    region, new = call.region.cloned()
    mark, clones = b.mark(), [new(root) if isinstance(root, Value) else root for root in roots]
    push_forward(memories, region, tangents, clones)
    region = replace(region, nodes=b.cut(mark))
    wanted = {root: tangents.values.get(new(root), {}) for root in roots if isinstance(root, Value)}
    replay = Replay(memories, {}, leads)
    replay.kept = {shadow for each in tangents.shadows.values() for shadow in each.values()}
    replay.stand_apart(region, snapshots, (x for each in wanted.values() for x in each.values()))
    replay.block(region.nodes)
    copies = {root: {at: replay.new(x) for at, x in each.items()} for root, each in wanted.items()}
    return Tangents(copies, tangents.shadows)


def tangent_of(call: Call, leaf: Leaf, tangents: Tangents, direction: int) -> Any:
    t = call.t
    if leaf.local is None:
        return leaf.made_of(t, (tangents.values.get(x, {}).get(direction) for x in leaf.parts))
    shadow = tangents.shadows.get(leaf.local, {}).get(direction)
    return leaf.held_in(t, shadow or call.memories.zeros(leaf.local, leaf.type))


def columns(call: Call, gives_value: bool) -> dict[Leaf, Any]:
    """Put the call back, and give each result with a last axis for all the inputs' real numbers."""
    t, b, region = call.t, call.t.b, call.region
    count = sum(leaf.size(t) for leaf in call.leaves)
    for_cpu, for_gpu = _directions_at_once(call, count)
    keeps_value = not (gives_value and has_op(region.nodes, "slope_error"))
    if for_gpu == count and keeps_value:
        push_forward(call.memories, region, tangents := _units(call, ZERO, count), call.roots)
        return {leaf: _stacked(call, leaf, tangents, count) for leaf in call.outputs}
    room = max(math.ceil(count / each) * each for each in (for_cpu, for_gpu))
    found = {x: making.stored(t, (*x.fixed_shape(t), room), x.kind.dtype) for x in call.outputs}

    def fill(first: Value, width: int) -> None:
        tangents = tangents_by_copy(call, _units(call, first, width), snapshots, leads, call.roots)
        for leaf, table in found.items():
            for at in range(width):
                column = b.emit("add", first, const(I64, at))
                _store(call, table, column, tangent_of(call, leaf, tangents, at))

    def fill_all(width: int) -> None:
        if width == count:
            return fill(ZERO, width)
        kind = LoopKind.REPEATED if has_loops(region.nodes) else LoopKind.INTERNAL
        with counting(b, const(I64, math.ceil(count / width)), kind) as group:
            return fill(b.emit("mul", group, const(I64, width)), width)

    with call.copying(gives_value) as (snapshots, leads):
        if for_cpu == for_gpu:
            fill_all(for_cpu)
        else:
            is_gpu = b.emit("on_gpu", type=BOOL)
            for holds, width in ((is_gpu, for_gpu), (b.negation(is_gpu), for_cpu)):
                with b.under(b.both(b.guard, holds)):
                    fill_all(width)
    # A small one goes to registers, since a loop that copied it out would hold up other lanes.
    matrices = {leaf: t.call(operator.getitem, x, (..., slice(count))) for leaf, x in found.items()}
    return {
        leaf: x if arrays.is_large(t, x) else arrays.copy_of(t, x) for leaf, x in matrices.items()
    }


def blocks(call: Call, matrix: Any, shape: tuple[int, ...]) -> dict[Leaf, Any]:
    """One result's `columns`, for each input. That for a complex one has a last axis of two."""
    t, first, found = call.t, 0, {}
    for leaf in call.leaves:
        own = leaf.fixed_shape(t) + (2,) * (leaf.kind.category == "c")
        key = slice(first, first + math.prod(own)) if own else first
        block = t.call(operator.getitem, matrix, (..., key) if shape else key)
        found[leaf] = t.call(np.reshape, block, shape + own) if len(own) > 1 else block
        first += math.prod(own)
    return found


def finite_call(t: Tracer, function: Any, x: Any) -> Call:
    """A call on a vector at which the function is known to be finite, and not to fail."""
    call, outer, t.assumes_finite = Call(t, function, (x,)), t.assumes_finite, True
    try:
        call.vary(0, lambda _: True)
        with t.handled_by():
            call.run({})
    finally:
        t.assumes_finite = outer
    call.region = call.region.relieved()
    return call


def along(t: Tracer, function: Any, x: Any, direction: Any) -> Any:
    """The tangent of a `finite_call`."""
    call, tangents = finite_call(t, function, x), Tangents()
    (leaf,), (result,) = call.leaves, call.outputs
    seeds: Any = tangents.shadows if leaf.local else tangents.values
    pairs = zip(leaf.nodes, leaf.fitted(t, direction, "A tangent"), strict=True)
    seeds.update((node, {0: each}) for node, each in pairs)
    push_forward(call.memories, call.region, tangents, call.roots)
    return tangent_of(call, result, tangents, 0)


def by_colours(t: Tracer, function: Any, x: Any, colours: list[int], places: Any) -> list[Any]:
    """A `finite_call`'s tangents at some pairs of a row and a colour, all in registers.

    The elements of `x` that have one colour move together. No tangent that is zero is computed.
    """
    call, tangents = finite_call(t, function, arrays.in_registers(t, x)), Tangents()
    (leaf,), (result,) = call.leaves, call.outputs
    for part, colour in zip(leaf.parts, colours, strict=True):
        tangents.values[part] = {colour: const(part.type, 1)}
    push_forward(call.memories, call.region, tangents, call.roots)
    found = (tangents.values.get(result.parts[row], {}).get(colour) for row, colour in places)
    return [kinds.number(each or const(result.type, 0), result.kind) for each in found]


def _directions_at_once(call: Call, count: int) -> tuple[int, int]:
    """For a CPU, where a spill is cheap, and for a GPU."""

    def evenly(most: int) -> int:
        groups = math.ceil(count / max(1, most))
        return math.ceil(count / groups) if count else 0

    if any(leaf.local for leaf in call.leaves) and count > _MOST_AT_ONCE:
        return 1, 1
    if not has_loops(call.region.nodes):
        return (count, count) if count <= _MOST_WITHOUT_LOOPS else (evenly(_MOST_AT_ONCE),) * 2
    words = most_live_words(depth_first(prune(call.region.nodes, call.roots)))
    return evenly(_MOST_AT_ONCE), evenly(min(_MOST_AT_ONCE, _REGISTERS // max(words, 1) - 1))


def _units(call: Call, first: Value, width: int) -> Tangents:
    """The directions along so many of the inputs' numbers, from a multiple of `width` on."""
    b, tangents, start = call.t.b, Tangents(), 0
    for leaf in call.leaves:
        for at, part in enumerate(leaf.parts, start):
            is_now = b.emit("eq", first, const(I64, at - at % width))
            tangents.values[part] = {at % width: b.cast(is_now, part.type)}
        if leaf.local:
            places = (b.emit("add", first, const(I64, at - start)) for at in range(width))
            units = (_unit(call.memories, leaf.local, leaf.type, place) for place in places)
            tangents.shadows[leaf.local] = dict(enumerate(units))
        start += leaf.size(call.t)
    return tangents


def _unit(memories: Memories, like: Local, type: Type, place: Value) -> Local:
    """An array of zeros, with a 1 at a place that may lie outside it."""
    b, unit = memories.b, memories.like(like)
    with counting(b, const(I64, unit.length)) as position:
        memories.write(unit, position, TRUE, b.cast(b.emit("eq", position, place), type))
    return unit


def _stacked(call: Call, leaf: Leaf, tangents: Tangents, count: int) -> Any:
    t, shape = call.t, (*leaf.fixed_shape(call.t), count)
    found = [tangent_of(call, leaf, tangents, direction) for direction in range(count)]
    if leaf.local is None:
        rows = zip(*(arrays.elements_of(t, each)[0].flat for each in found), strict=True)
        return arrays.new_array(t, boxed([x for row in rows for x in row], shape), leaf.kind.dtype)
    table = making.stored(t, shape, leaf.kind.dtype)
    for direction, tangent in enumerate(found):
        _store(call, table, const(I64, direction), tangent)
    return table


def _store(call: Call, table: Table, column: Value, tangent: Any) -> None:
    t, last = call.t, kinds.number(column, kinds.WEAK_INT)

    def writer(read: Callable[[Any], Any]) -> Callable[[Any], None]:
        return lambda index: buffers.write(t, "store", table, (*index, last), read(index))

    if isinstance(tangent, Table):
        making.for_each_index(
            t, table.shape[:-1], writer(lambda at: buffers.element(t, tangent, at))
        )
        return
    elements = arrays.elements_of(t, tangent)[0]
    for index in np.ndindex(*elements.shape):
        writer(elements.__getitem__)(index)
