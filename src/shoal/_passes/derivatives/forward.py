"""Forward mode: beside each value, its tangents in the directions in which they are not zero."""

import functools
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from shoal._ir.nodes import Block, Carried, Loop, Value, const, values
from shoal._ir.types import I64
from shoal._passes.derivatives.dependence import activity, is_load, is_write, sloped_operands
from shoal._passes.derivatives.memories import Memories, Memory, loaded, written
from shoal._passes.derivatives.partials import SIGNS, STEEP, partial
from shoal._passes.derivatives.regions import Region

_GOLDEN = 0.6180339887498949


@dataclass
class Tangents:
    """The tangents of values and the shadows of arrays, each by the number of its direction."""

    values: dict[Value, dict[int, Value]] = field(default_factory=dict)
    shadows: dict[Memory, dict[int, Memory]] = field(default_factory=dict)


def push_forward(
    memories: Memories,
    region: Region,
    tangents: Tangents,
    roots: Iterable[Any],
    probed: Collection[Memory] = (),
) -> None:
    """Put a region back with the tangents that its roots need, which are added to `tangents`.

    Each value that is loaded from a `probed` array moves in direction 0, by an arbitrary amount.
    """
    given: Mapping[Any, Mapping[int, Any]] = tangents.values | tangents.shadows
    seeds = {node: sum(1 << each for each in by_direction) for node, by_direction in given.items()}
    errors = (arg for v in values(region.nodes) if v.op == "slope_error" for arg in v.args[:3])
    active = activity(
        region.nodes, region.level, dict.fromkeys(probed, 1) | seeds, [*roots, *errors]
    )
    changed = written(region.nodes)
    for memory, type in (loaded(region.nodes) | changed).items():
        if memory in probed and memory not in changed:
            continue
        for direction in _directions(active.get(memory, 0)):
            shadows = tangents.shadows.setdefault(memory, {})
            if direction not in shadows:
                is_older = region.is_older(memory)
                shadows[direction] = (
                    memories.zeros(memory, type) if is_older else memories.like(memory)
                )
    _Forward(memories, region.level, active, tangents, probed).block(region.nodes)


def arbitrary_tangent(memories: Memories, value: Value, position: Value) -> Value:
    """One of about the value's size, or at least 1, in no simple ratio to its neighbours'."""
    b, type = memories.b, value.type
    turns = b.emit(
        "mul", b.cast(b.emit("and", position, const(I64, 1023)), type), const(type, _GOLDEN)
    )
    weight = b.emit("add", b.emit("sub", turns, b.emit("floor", turns)), const(type, 0.5))
    size = b.emit("select", b.emit("lt", b.emit("abs", value), one := const(type, 1)), one, value)
    return b.emit("stopped", b.emit("mul", weight, size))


def _is_root(value: Value, depth: int) -> bool:
    is_power = depth > 0 and value.op in ("mul", "pow")
    return value.op == "sqrt" or (is_power and any(_is_root(x, depth - 1) for x in value.args))


def _directions(bits: int) -> list[int]:
    return [at for at in range(bits.bit_length()) if bits >> at & 1]


class _Forward:
    """One walk through a region, which puts each node back and then emits its tangents."""

    def __init__(
        self,
        memories: Memories,
        level: int,
        active: Mapping[Any, int],
        tangents: Tangents,
        probed: Collection[Memory],
    ) -> None:
        self._b, self._memories, self._level = memories.b, memories, level
        self._active, self._probed = active, probed
        self._tangents, self._shadows = tangents.values, tangents.shadows

    def block(self, block: Block) -> None:
        b = self._b
        for node in block:
            if isinstance(node, Loop):
                self._loop(node)
                continue
            with b.under(node.guard):
                if node.op == "slope_error":
                    self._include_tangents(node)
                b.put_back(node)
                if is_write(node):
                    self._write(node)
                elif node in self._active:
                    self._tangents[node] = self._load(node) if is_load(node) else self._of(node)

    def _tangent(self, value: Value, direction: int) -> Value:
        return self._tangents.get(value, {}).get(direction) or const(value.type, 0)

    def _loop(self, loop: Loop) -> None:
        added = []
        for c in list(loop.carried):
            bits = self._active.get(c.inside) or self._active.get(c.result, 0)
            for direction in _directions(bits):
                new = Carried.starting_at(self._tangent(c.initial, direction))
                self._tangents.setdefault(c.inside, {})[direction] = new.inside
                self._tangents.setdefault(c.result, {})[direction] = new.result
                added.append((c, direction, new))
        body, loop.body = loop.body, []
        with self._b.inside(loop):
            self.block(body)
        for c, direction, new in added:
            new.next = self._tangent(c.next, direction)
            loop.carried.append(new)
        self._b.add(loop)

    def _write(self, write: Value) -> None:
        offset, ok, value = write.args
        for direction, shadow in self._shadows.get(write.attr, {}).items():
            position = self._memories.position(write.attr, offset)
            self._memories.write(shadow, position, ok, self._tangent(value, direction))

    def _load(self, load: Value) -> dict[int, Value]:
        memories, (offset, ok) = self._memories, load.args
        position = memories.position(load.attr, offset)
        found = {
            direction: memories.load(shadow, position, ok, load.type)
            for direction, shadow in self._shadows.get(load.attr, {}).items()
        }
        if load.attr in self._probed:
            moved = arbitrary_tangent(memories, load, position)
            found[0] = self._b.emit("add", found[0], moved) if found else moved
        return found

    def _of(self, value: Value) -> dict[int, Value]:
        b, op = self._b, value.op
        places = [
            at for at in sloped_operands(value, self._level) if value.args[at] in self._active
        ]
        given = {at: self._tangents.get(value.args[at], {}) for at in places}
        directions = sorted(set().union(*given.values()))
        if op == "select":
            condition, *arms = value.args
            return {
                each: b.emit("select", condition, *(self._tangent(arm, each) for arm in arms))
                for each in directions
            }
        if op == "cast":
            return {each: b.cast(tangent, value.type) for each, tangent in given[0].items()}
        if op == "aside":
            return {each: b.emit("aside", tangent) for each, tangent in given[0].items()}
        if op in SIGNS:
            return {each: self._sum(value, given, each) for each in directions}
        known = [self._aside(x) for x in (value, *value.args)]
        partials = {at: partial(b, op, at, *known) for at in places}
        return {
            each: functools.reduce(
                functools.partial(b.emit, "add"),
                [
                    self._times(value, partials[at], given[at][each])
                    for at in places
                    if each in given[at]
                ],
            )
            for each in directions
        }

    def _aside(self, value: Value) -> Value:
        """A root and its powers are written out again, so that fast math can see through them."""
        if value.op == "const":
            return value
        if _is_root(value, depth=2):
            return self._b.emit(value.op, *map(self._aside, value.args))
        return self._b.emit("aside", value)

    def _sum(self, value: Value, given: Mapping[int, Mapping[int, Value]], direction: int) -> Value:
        terms = {at: tangents[direction] for at, tangents in given.items() if direction in tangents}
        if len(terms) == 2:
            return self._b.emit("sub" if value.op == "sub" else "add", *terms.values())
        ((at, term),) = terms.items()
        return term if SIGNS[value.op][at] > 0 else self._b.emit("neg", term)

    def _times(self, value: Value, slope: Value, tangent: Value) -> Value:
        b, product = self._b, self._b.emit("mul", slope, tangent)
        # Where a domain ends, an operand that stands still is at its extreme, so the slope is 0.
        # A cube root has no end: cbrt(x ** 3) has a slope of 1.
        is_given = value.op == "cbrt" and value.args[0].op in ("seed", "load", "load_local")
        if value.op not in STEEP and not is_given:
            return product
        zero = const(tangent.type, 0)
        is_steep = b.emit("not", b.emit("lt", b.emit("abs", slope), const(slope.type, math.inf)))
        is_still = b.emit("and", b.emit("eq", tangent, zero), is_steep)
        return b.emit("select", is_still, zero, product)

    def _include_tangents(self, mark: Value) -> None:
        """Make a `slope_error` the greatest of itself and of these tangents' errors."""
        b, (error, before, after, atol, rtol) = self._b, mark.args

        def greater(a: Value, other: Value) -> Value:
            return b.emit("select", b.emit("lt", a, other), other, a)

        worst = b.emit("slope_error", *mark.args)
        for direction, wrong in self._tangents.get(error, {}).items():
            ends = [self._tangent(state, direction) for state in (before, after)]
            size = greater(*(b.emit("abs", end) for end in ends))
            ratio = b.emit("normal_div", wrong, b.emit("add", atol, b.emit("mul", rtol, size)))
            worst = greater(worst, b.emit("mul", ratio, ratio))
            worst = greater(worst, b.emit("slope_error", wrong, *ends, atol, rtol))
        mark.op, mark.args = "stopped", (worst,)
