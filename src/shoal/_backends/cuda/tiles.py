"""Passes a sample's neighbouring elements through shared memory, a stretch at a time."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from shoal._backends.cuda.expressions import stored_type
from shoal._backends.cuda.statements import Statements
from shoal._backends.cuda.writer import BLOCK
from shoal._ir.analysis import accessed_type, cost, defined_in, is_in_row, usual
from shoal._ir.nodes import TRUE, Block, Loop, Node, Value, values
from shoal._ir.ops import MEMORY_OPS
from shoal._ir.program import Param, Program

LINE_BYTES, QUAD_BYTES, ERRAND_BYTES = 128, 16, 16
# The fewest bytes of a sample that are worth a tile. The cache serves fewer well enough, and serves
# loads better than stores.
_FEWEST_BYTES = {"load": 64, "load_written": 64, "store": 32}
_COST_TO_HIDE = 30  # the cost of a pass that hides one element's access


class _Stretch(NamedTuple):
    """A run of accesses to nearby elements, each with its slot: its distance from the first."""

    slots: dict[Value, int]

    @property
    def first(self) -> Value:
        return next(iter(self.slots))

    @property
    def itemsize(self) -> int:
        return accessed_type(self.first).bits // 8

    @property
    def width(self) -> int:
        return 1 << max(self.slots.values()).bit_length()


class Tiles:
    """The shared-memory tile for a kernel's vectors, matrices and rows that are used whole.

    All stretches use the same tile, since each is over before the next begins.
    """

    def __init__(self, program: Program, room: int) -> None:
        own = defined_in(program.body)
        # A window may hold newer values than memory does.
        walked = {a.attr for a in values(program.body) if is_in_row(a) and a.args[0].attr}
        found = (*_stretches(program.setup, own), *_stretches(program.finish, own))
        self._stretches = [each for each in found if each.first.attr not in walked]
        elements = sum(len(each.slots) for each in self._stretches)
        # A costly loop hides the accesses, and has better uses for the registers.
        is_hidden = program.step and cost(usual([program.step])) > _COST_TO_HIDE * elements
        if self.size > room or is_hidden:
            self._stretches = []

    @property
    def size(self) -> int:
        """Bytes of shared memory."""
        return self._pitch and BLOCK * (self._pitch + ERRAND_BYTES)

    @property
    def _pitch(self) -> int:
        """Bytes of the tile for each thread: its widest stretch, and 16 to spread the banks."""
        widths = (max(2 * QUAD_BYTES, each.width * each.itemsize) for each in self._stretches)
        return max((width + QUAD_BYTES for width in widths), default=0)

    def open(self, out: Statements) -> None:
        if self._stretches:
            out.write(f"__shared__ __align__({QUAD_BYTES}) char tile[BLOCK * {self._pitch}];")
            out.write(f"const unsigned own_part = Part<char, 1, {self._pitch}>::own(tile).address;")
            out.write("bool is_tiled;")
        for stretch in self._stretches:
            _route(out, stretch, self._pitch)


class _Origin(NamedTuple):
    """What the accesses of a stretch share. Each is a constant away from `factor * base`."""

    op: str
    array: Param
    ok: Value
    base: Value
    factor: int


def _stretches(block: Block, own: set[Value]) -> Iterator[_Stretch]:
    touching = (node for node in block if isinstance(node, Loop) or node.op in MEMORY_OPS)
    for origin, nodes in groupby(touching, lambda node: _place(node)[0]):
        if origin is None or origin.base not in own:
            continue
        places = _Stretch({node: _place(node)[1] for node in nodes if isinstance(node, Value)})
        steps = [b - a for a, b in pairwise(places.slots.values())]
        is_dense = all(step > 0 for step in steps) and sum(steps) < 2 * len(places.slots)
        if is_dense and len(places.slots) * places.itemsize >= _FEWEST_BYTES[origin.op]:
            yield from _cut(places.slots, min(32, LINE_BYTES // places.itemsize))


def _cut(places: dict[Value, int], width: int) -> Iterator[_Stretch]:
    start, slots = min(places.values()), dict[Value, int]()
    for access, at in places.items():
        if at - start >= width:
            yield _Stretch(slots)
            start, slots = at, {}
        slots[access] = at - start
    yield _Stretch(slots)


def _place(node: Node) -> tuple[_Origin | None, int]:
    """Where an access goes, if it is in no branch."""
    if isinstance(node, Loop) or node.op not in _FEWEST_BYTES or node.guard is not TRUE:
        return None, 0
    base, factor, constant = node.args[0], 1, 0
    while base.op in ("add", "mul", "in_row") and base.args[1].op == "const":
        if base.op == "mul":
            factor *= base.args[1].attr
        else:
            constant += factor * base.args[1].attr
        base = base.args[0]
    return _Origin(node.op, node.attr, node.args[1], base, factor), constant


def _route(out: Statements, stretch: _Stretch, pitch: int) -> None:
    first, last = stretch.first, list(stretch.slots)[-1]
    type = stored_type(accessed_type(first))
    plain = f"(({type}*)launch.{first.attr})[$offset]"
    part = f"Part<{type}, {stretch.width}, {pitch}>{{own_part}}"
    wanted, is_load = sum(1 << slot for slot in stretch.slots.values()), first.op != "store"
    for access, slot in stretch.slots.items():
        held = f"{part}[{slot}]"
        arguments = f"__activemask(), {part}, &{plain} - {slot}, $ok ? {wanted:#x} : 0"
        move = f"move<{is_load:d}>({arguments})"
        if not is_load:
            out.accesses[access] = f"{held} = $value{f', {move}' * (access is last)};"
        elif access is first:
            # The few lanes of a refill do better to load their own.
            is_tiled = "(is_tiled = __activemask() == ~0u)"
            out.accesses[access] = f"{is_tiled} ? ({move}, {held}) : $ok ? {plain} : 0"
        else:
            out.accesses[access] = f"is_tiled ? {held} : $ok ? {plain} : 0"
    if not is_load:
        out.collective.update(stretch.slots)
