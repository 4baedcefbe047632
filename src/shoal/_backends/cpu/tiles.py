"""Rows that all lanes go through at the same place.

Gathering one element from each lane's row would touch a cache line for each, and rows that are a
power of two apart put one another out of the cache. So a few elements of every lane's row move at
once, through a transposed tile on the stack, and an access is a plain vector's.
"""

from collections import defaultdict

from shoal._backends.cpu import transposes
from shoal._backends.cpu.assembler import Assembler, Reg, Regs, constant, index, stored_element
from shoal._backends.cpu.frame import Frame
from shoal._backends.cpu.lanes import Lanes
from shoal._backends.cpu.memory import Memory, from_stored, to_stored
from shoal._ir.analysis import accessed_type, is_in_row, usual
from shoal._ir.nodes import TRUE, Block, Value, loops, values
from shoal._ir.program import Param
from shoal._ir.steps import as_sum, step_of
from shoal._ir.types import Type

_STACK_BYTES = 2**15  # for the tiles of all rows, and twice that if nested loops may come back
_FEWEST_TILES, _MOST_TILES = 2, 32
_FEWEST_ACCESSES = 3  # outside loops, to pay for a tile
# Rows of up to this many bytes are fetched a whole group ahead, and longer ones a few tiles.
_SHORT_ROW, _BYTES_AHEAD = 4096, 256
_LONGEST_STEP = 16
_NO_TILE = -1


def is_in_step(access: Value, varying: set[Value]) -> bool:
    """Whether all lanes are at the same place of their rows, and all know where those start."""
    offset = access.args[0]
    return offset.op == "in_row" and offset.args[1] not in varying and offset.args[0].guard is TRUE


def tiles_for(frame: Frame, lanes: Lanes, block: Block) -> dict[Param, "Tiles"]:
    rows = _tiled_rows(block, frame.varying)
    is_nested = any(any(loops(loop.body)) for loop in loops(usual(block)))
    room = _STACK_BYTES * (1 + is_nested)
    while sum(_least_bytes(accesses[0], lanes) for accesses in rows.values()) > room:
        rows.popitem()
    return {buffer: Tiles(frame, lanes, each, room // len(rows)) for buffer, each in rows.items()}


def _least_bytes(access: Value, lanes: Lanes) -> int:
    return _FEWEST_TILES * _span(lanes) * lanes.total * accessed_type(access).bits // 8


def _span(lanes: Lanes) -> int:
    return max(8, lanes.width)


def _jumping(block: Block) -> set[Value]:
    """The accesses of innermost loops that may need a new tile in every pass."""
    found = set()
    for loop in (loop for loop in loops(block) if not any(loops(usual(loop.body)))):
        for value in values(loop.body):
            if is_in_row(value):
                step = step_of(as_sum(value.args[0].args[1]).terms, loop)
                found.update([value] * (step is None or step > _LONGEST_STEP))
    return found


def _tiled_rows(block: Block, varying: set[Value]) -> dict[Param, list[Value]]:
    """The rows that are worth tiles, each with its accesses."""
    looped = {value for loop in loops(block) for value in loop.body if isinstance(value, Value)}
    rows: dict[Param, list[Value]] = defaultdict(list)
    for value in values(block):
        if is_in_row(value):
            rows[value.attr].append(value)

    jumping = _jumping(block)

    def pays(accesses: list[Value]) -> bool:
        in_step = {access for access in accesses if is_in_step(access, varying)}
        if in_step & jumping:
            return False
        # Any other access to a row that is written must first empty its tiles.
        if any(access.op == "store" for access in accesses) and (looped & {*accesses}) - in_step:
            return False
        return bool(in_step & looped) or len(in_step) >= _FEWEST_ACCESSES

    return {buffer: accesses for buffer, accesses in rows.items() if pays(accesses)}


class Tiles:
    """A direct-mapped cache of one row of each lane, which writes back.

    A tile holds `_span` elements of every lane, each element's lanes side by side. Its tag is its
    number in the row, and each element has a mark with a bit for the lanes that have written it.
    """

    def __init__(self, frame: Frame, lanes: Lanes, accesses: list[Value], room: int) -> None:
        asm, first = frame.asm, accesses[0]
        self._frame, self._asm, self._lanes = frame, asm, lanes
        self._type = accessed_type(first)
        self._element, self._base = stored_element(self._type), frame.pointer(first.attr)
        self._is_read = any(access.op != "store" for access in accesses)
        self.is_written = any(access.op == "store" for access in accesses)
        self._span = _span(lanes)
        fitting = room * 8 // (self._span * lanes.total * self._type.bits)
        self._count = min(_MOST_TILES, 1 << max(_FEWEST_TILES, fitting).bit_length() - 1)
        elements = self._count * self._span
        self._data = asm.array(self._element, elements * lanes.total, is_zeroed=False)
        self._marks = asm.array("i64", elements, is_zeroed=self.is_written)
        self._tags = asm.array("i64", self._count, is_zeroed=False)
        self._starts = asm.array("ptr", lanes.total, is_zeroed=False)
        self._length, self.samples = asm.variable(index(0)), asm.variable(index(0))
        self._forget()

    def load(self, start: Regs, place: Reg, length: Reg, is_needed: Reg) -> Regs:
        at = self._find(start, place, length, is_needed)
        return tuple(from_stored(self._asm, each, self._type) for each in self._vectors(at))

    def store(
        self, start: Regs, place: Reg, length: Reg, is_needed: Reg, mask: Regs, stored: Regs
    ) -> None:
        asm, at = self._asm, self._find(start, place, length, is_needed)
        rows = zip(mask, stored, self._vectors(at), strict=True)
        blended = tuple(asm.select(chosen, to_stored(asm, new), old) for chosen, new, old in rows)
        asm.store_all(self._address(at), blended)
        mark = asm.address(self._marks, "i64", at)
        asm.store(mark, asm.binary("or", asm.load(mark, "i64"), asm.bits(mask)))

    def empty(self) -> None:
        """Write back what has changed, and keep nothing."""
        asm = self._asm
        if self.is_written:
            are_held = asm.compare("ne", asm.load(self._tags, "i64", self._count), _NO_TILE)
            with asm.each_bit(asm.bits((are_held,))) as slot:
                self._exchange(slot, index(_NO_TILE))
        self._forget()

    def _forget(self) -> None:
        self._asm.store(self._tags, constant("i64", _NO_TILE, self._count))

    def _find(self, start: Regs, place: Reg, length: Reg, is_needed: Reg) -> Reg:
        """An element's number among those of all tiles. If it is not needed, any will do."""
        asm = self._asm
        tile = asm.binary("udiv", place, self._span)
        # Places that are a power of two apart should not share a slot.
        turns = asm.binary("add", *(asm.binary("udiv", tile, self._count**n) for n in (1, 2)))
        skewed = asm.binary("add", tile, turns) if self._count > 2 * _FEWEST_TILES else tile
        slot = asm.binary("urem", skewed, self._count)
        is_missing = asm.compare("ne", asm.entry(self._tags, "i64", slot), tile)
        with asm.when(is_missing, rare=True), asm.when(is_needed):
            addresses = tuple(asm.address(self._base, self._element, each) for each in start)
            asm.store_all(self._starts, addresses)
            self._length.set(length)
            self._exchange(slot, tile)
        within = asm.binary("urem", place, self._span)
        return asm.binary("add", asm.binary("mul", slot, self._span), within)

    def _address(self, at: Reg) -> Reg:
        return self._asm.address(self._data, f"[{self._lanes.total} x {self._element}]", at)

    def _vectors(self, at: Reg) -> Regs:
        return self._asm.load_all(self._address(at), self._element, *self._lanes)

    def _exchange(self, slot: Reg, tile: Reg) -> None:
        asm = self._asm
        tag, first = asm.address(self._tags, "i64", slot), asm.binary("mul", slot, self._span)
        tile_parts = self._address(first), asm.address(self._marks, "i64", first)
        rows = self._starts, self.samples.get(), self._length.get()
        name = f"exchange_{self._element}_{self._is_read:d}{self.is_written:d}_{self._lanes.total}"
        asm.call(name, (*tile_parts, *rows, asm.load(tag, "i64"), tile), self._write_exchange)
        asm.store(tag, tile)

    def _write_exchange(self, asm: Assembler, *parameters: Reg) -> None:
        data, marks, starts, samples, length, old, new = parameters
        mover = _Mover(Memory(asm, self._frame.target), asm, self._lanes, self._type, self._span)
        ahead = mover.ahead(starts, length)
        if self.is_written:
            with asm.when(asm.compare("ne", old, _NO_TILE)):
                mover.write_back(data, marks, starts, old, None if self._is_read else ahead)
        if self._is_read:
            with asm.when(asm.compare("ne", new, _NO_TILE)):
                mover.fetch(data, starts, samples, length, new, ahead)


class _Mover:
    """The emitter of a tile's fetch and write-back, in squares as wide as a vector."""

    def __init__(self, memory: Memory, asm: Assembler, lanes: Lanes, type: Type, span: int) -> None:
        self._memory, self._asm, self._lanes = memory, asm, lanes
        self._element, self._size = stored_element(type), type.bits // 8
        self._span, self._width = span, lanes.width

    def fetch(
        self, data: Reg, starts: Reg, samples: Reg, length: Reg, tile: Reg, ahead: Reg
    ) -> None:
        asm, width, last = self._asm, self._width, self._asm.binary("sub", samples, 1)
        with asm.counting(index(self._span), width) as at:
            place = asm.binary("add", asm.binary("mul", tile, self._span), at)
            left = asm.splat(asm.binary("sub", length, place), width)
            mask = asm.compare("slt", asm.numbers(range(width)), left)
            with asm.counting(index(self._lanes.total), width) as first:
                records = []
                for lane in range(width):
                    # A lane without a sample has no row.
                    owner = asm.intrinsic("smin", last, last, asm.binary("add", first, lane))
                    address = asm.address(asm.entry(starts, "ptr", owner), self._element, place)
                    asm.prefetch(address, ahead, level=2)
                    records.append(self._memory.load_adjacent(self._element, address, mask))
                vectors = transposes.by_element(asm, records)
                for pair in zip(self._square(data, at, first), vectors, strict=True):
                    asm.store(*pair)

    def write_back(self, data: Reg, marks: Reg, starts: Reg, tile: Reg, ahead: Reg | None) -> None:
        asm, width = self._asm, self._width
        with asm.counting(index(self._span), width) as at:
            place = asm.binary("add", asm.binary("mul", tile, self._span), at)
            written = asm.load(own_marks := asm.address(marks, "i64", at), "i64", width)
            asm.store(own_marks, constant("i64", 0, width))
            with asm.counting(index(self._lanes.total), width) as first:
                bits = asm.binary("lshr", written, asm.splat(first, width))
                are_written = asm.compare("ne", asm.binary("and", bits, 2**width - 1), 0)
                with asm.when(asm.any((are_written,))):
                    square = self._square(data, at, first)
                    vectors = [asm.load(each, self._element, width) for each in square]
                    for lane, record in enumerate(transposes.by_lane(asm, vectors)):
                        start = asm.entry(starts, "ptr", asm.binary("add", first, lane))
                        mask = asm.compare("ne", asm.binary("and", bits, 1 << lane), 0)
                        address = asm.address(start, self._element, place)
                        if ahead:
                            asm.prefetch(address, ahead, level=2)
                        self._memory.store_adjacent(address, mask, record)

    def ahead(self, starts: Reg, length: Reg) -> Reg:
        """How far to prefetch. The hardware follows few streams, and none past its page."""
        asm = self._asm
        first, second = (asm.entry(starts, "i64", index(lane)) for lane in (0, 1))
        next_group = asm.binary("mul", asm.binary("sub", second, first), self._lanes.total)
        is_short = asm.compare("sle", length, _SHORT_ROW // self._size)
        return asm.select(is_short, next_group, index(_BYTES_AHEAD))

    def _square(self, data: Reg, at: Reg, first: Reg) -> list[Reg]:
        asm, total = self._asm, self._lanes.total
        corner = asm.address(
            data, self._element, asm.binary("add", asm.binary("mul", at, total), first)
        )
        return [asm.address(corner, self._element, index(n * total)) for n in range(self._width)]
