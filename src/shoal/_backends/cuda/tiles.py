"""Passes a sample's vectors and matrices through shared memory, a stretch at a time."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from shoal._backends.cuda.expressions import stored_type
from shoal._backends.cuda.statements import Statements
from shoal._backends.cuda.writer import BLOCK, accessed_type
from shoal._ir.analysis import cost, defined_in, usual
from shoal._ir.nodes import TRUE, Block, Loop, Node, Value
from shoal._ir.ops import MEMORY_OPS
from shoal._ir.program import Param, Program

LINE_BYTES, ERRAND_BYTES = 128, 16
# The cache makes up for a few bytes of each sample, and for more in loads than in stores.
_FEWEST_BYTES = {"load": 64, "store": 32}
_COST_TO_HIDE = 30  # in a pass, for each element


class Tiles:
    """A kernel's stretches: accesses, one after another, to neighbouring elements of one sample.

    They all use the same tile, since each is over before the next begins.
    """

    def __init__(self, program: Program, room: int) -> None:
        own = defined_in(program.body)
        self._stretches = [*_stretches(program.setup, own), *_stretches(program.finish, own)]
        elements = sum(map(len, self._stretches))
        # A dear loop hides the accesses, and has better uses for the registers.
        is_hidden = program.step and cost(usual([program.step])) > _COST_TO_HIDE * elements
        if self.size > room or is_hidden:
            self._stretches = []

    @property
    def size(self) -> int:
        """Bytes of shared memory."""
        return self._pitch and BLOCK * (self._pitch + ERRAND_BYTES)

    @property
    def _pitch(self) -> int:
        """Bytes of the tile for each thread: its widest stretch and one more element."""
        sizes = [
            (_width(each) * _itemsize(each[0]), _itemsize(each[0])) for each in self._stretches
        ]
        return sum(map(max, zip(*sizes, strict=True)))

    def open(self, out: Statements) -> None:
        if self._stretches:
            out.write(f"__shared__ __align__(8) char tile[BLOCK * {self._pitch}];")
            out.write("bool is_tiled;")
        for stretch in self._stretches:
            _route(out, stretch, self._pitch // _itemsize(stretch[0]))


class _Place(NamedTuple):
    """An offset of `factor * base + constant` in an array."""

    op: str
    array: Param
    base: Value
    factor: int
    constant: int


def _stretches(block: Block, own: set[Value]) -> Iterator[list[Value]]:
    places = {
        node: _place(node) for node in block if isinstance(node, Loop) or node.op in MEMORY_OPS
    }
    for common, group in groupby(places.items(), lambda item: item[1] and item[1][:-1]):
        order = {node: at.constant for node, at in group if at and isinstance(node, Value)}
        if not common or common[2] not in own:
            continue
        steps, first = [b - a for a, b in pairwise(order.values())], next(iter(order))
        is_dense = all(step > 0 for step in steps) and sum(steps) < 2 * len(order)
        if is_dense and len(order) * _itemsize(first) >= _FEWEST_BYTES[first.op]:
            lines: dict[int, list[Value]] = {}
            most = min(32, LINE_BYTES // _itemsize(first))
            for access, at in order.items():
                lines.setdefault((at - order[first]) // most, []).append(access)
            yield from lines.values()


def _place(node: Node) -> _Place | None:
    """Where an access goes, if every sample makes it."""
    if isinstance(node, Loop) or node.op not in _FEWEST_BYTES or node.guard is not TRUE:
        return None
    base, factor, constant = node.args[0], 1, 0
    if node.args[1] is not TRUE or base.op == "in_row":
        return None
    while base.op in ("add", "mul") and base.args[1].op == "const":
        if base.op == "add":
            constant += factor * base.args[1].attr
        else:
            factor *= base.args[1].attr
        base = base.args[0]
    return _Place(node.op, node.attr, base, factor, constant)


def _slots(stretch: list[Value]) -> list[int]:
    places = [place.constant for place in map(_place, stretch) if place]
    return [at - places[0] for at in places]


def _itemsize(access: Value) -> int:
    return accessed_type(access).bits // 8


def _width(stretch: list[Value]) -> int:
    return 1 << _slots(stretch)[-1].bit_length()


def _route(out: Statements, stretch: list[Value], pitch: int) -> None:
    type, width, slots = stored_type(accessed_type(stretch[0])), _width(stretch), _slots(stretch)
    array, tile = f"(({type}*)launch.{stretch[0].attr})", f"({type}*)tile"
    mask, is_load = sum(1 << slot for slot in slots), stretch[0].op == "load"
    for access, slot in zip(stretch, slots, strict=True):
        held, plain = f"slot_in<{width}, {pitch}>({tile}, {slot})", f"{array}[{{offset}}]"
        arguments = f"__activemask(), {tile}, &{plain} - {slot}, {{ok}} ? {mask:#x} : 0"
        move = f"move<{is_load:d}, {width}, {pitch}>({arguments})"
        if not is_load:
            out.accesses[access] = f"{held} = {{value}}{f', {move}' * (access is stretch[-1])};"
        elif access is stretch[0]:
            # The few lanes of a refill do better to load their own.
            is_tiled = "(is_tiled = __activemask() == ~0u)"
            out.accesses[access] = f"{is_tiled} ? ({move}, {held}) : {plain}"
        else:
            out.accesses[access] = f"is_tiled ? {held} : {plain}"
    if not is_load:
        out.gatherings.update(stretch)
