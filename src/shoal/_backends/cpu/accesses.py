"""Chooses how each load, store and atomic of a group of lanes reaches memory."""

import contextlib
from contextlib import AbstractContextManager

from shoal._backends.cpu.assembler import (
    Reg,
    Regs,
    assign,
    constant,
    index,
    read,
    stored_element,
)
from shoal._backends.cpu.memory import CACHE_LINE, from_stored, to_stored
from shoal._backends.cpu.records import Record
from shoal._backends.cpu.registers import Registers
from shoal._backends.cpu.tiles import Tiles, is_in_step
from shoal._ir.analysis import accessed_type, is_in_row
from shoal._ir.nodes import TRUE, Value
from shoal._ir.program import Param

_BYTES_AHEAD, _BYTES_AHEAD_IN_ROW = 6144, 128


class Accesses:
    """The emitter of a group's loads, stores and atomics on the launch's arrays.

    `tiles` has the caches of the rows that its lanes go through in step.
    """

    def __init__(self, r: Registers) -> None:
        self._r, self._asm, self._memory = r, r.asm, r.frame.memory
        self.tiles: dict[Param, Tiles] = {}

    def one(self, access: Value, mask: Regs) -> Regs:
        r, offset = self._r, access.args[0]
        if tiles := self.tiles.get(access.attr):
            # An offset that an earlier branch has worked out no longer has its operands at hand.
            if is_in_step(access, r.varying) and all(map(r.has, offset.args)):
                return self._through(tiles, access, mask)
            if tiles.is_written:
                tiles.empty()
        if access.op.startswith("atomic"):
            self._add(access, mask)
        elif offset in r.firsts:
            # Only passes that are reached were proved to stay in the row.
            if r.looks_ahead:
                place, length = (r.vectors(arg)[0] for arg in offset.args[1:])
                mask = r.each("and", mask, (self._asm.compare("ult", place, length),))
            return self._packed([access], r.firsts[offset], mask)[0]
        elif access.op != "store" and offset not in r.varying:
            base, is_needed = r.frame.pointer(access.attr), r.any_of(mask, *_conditions(access))
            loaded = self._memory.load(
                stored_element(access.type), base, r.get(offset)[0], is_needed
            )
            return r.like(access, (from_stored(self._asm, loaded, access.type),))
        else:
            return self._scattered(Record([access], 0), r.vectors(offset), mask)[0]
        return ()

    def together(self, record: Record, reached: Value, mask: Regs) -> list[Regs]:
        """Make all of a record's accesses at once, at the place of its member `reached`.

        That member's offset must be known by now, and so must all the values to store.
        """
        asm, back = self._asm, record.members.index(reached)
        offsets = tuple(asm.binary("sub", each, back) for each in self._r.get(reached.args[0]))
        if record.is_packed:
            return self._packed(record.members, asm.lane(offsets[0], index(0)), mask)
        return self._scattered(record, offsets, mask)

    def _through(self, tiles: Tiles, access: Value, mask: Regs) -> Regs:
        r = self._r
        start, place, length = access.args[0].args
        row = r.vectors(start), r.get(place)[0], r.get(length)[0]
        is_needed = r.any_of(mask, *_conditions(access))
        if access.op != "store":
            return tiles.load(*row, is_needed)
        tiles.store(
            *row, is_needed, r.narrowed(mask, *_conditions(access)), r.vectors(access.args[2])
        )
        return ()

    def _packed(self, members: list[Value], first: Reg, mask: Regs) -> list[Regs]:
        r, asm, access, width = self._r, self._asm, members[0], self._r.lanes.width
        base, element, loaded = r.frame.pointer(access.attr), _element(access), []
        for copy, chosen in enumerate(r.narrowed(mask, *_conditions(access))):
            address = asm.address(
                base, element, asm.binary("add", first, copy * width * len(members))
            )
            if access.op == "store":
                self._memory.store_packed(address, chosen, self._stored(members, copy))
            else:
                loaded.append(self._memory.load_packed(element, address, chosen, len(members)))
        return self._by_member(members, loaded)

    def _scattered(self, record: Record, offsets: Regs, mask: Regs) -> list[Regs]:
        r, access = self._r, record.members[0]
        zero = constant(_element(access), 0, r.lanes.width)
        loaded = [r.variables((zero,) * len(record.members) * (access.op != "store")) for _ in mask]
        with self._if_needed(access, mask):
            rows = zip(offsets, r.narrowed(mask, *_conditions(access)), strict=True)
            for copy, row in enumerate(rows):
                assign(loaded[copy], self._by_lane(record, copy, *row))
        return self._by_member(record.members, list(map(read, loaded)))

    def _by_lane(self, record: Record, copy: int, offsets: Reg, mask: Reg) -> Regs:
        """Go to each lane's own address, and prefetch, since the hardware foresees none of them."""
        asm, memory, (members, step, place) = self._asm, self._memory, record
        access, element = members[0], _element(members[0])
        base, is_row = self._r.frame.pointer(access.attr), is_in_row(access)
        if step:
            first = asm.address(base, element, asm.lane(offsets, index(0)))
            addresses = memory.spaced_addresses(element, first, step, mask)
            size = accessed_type(access).bits // 8
            ahead = self._r.lanes.total * step * size + _BYTES_AHEAD
            for address in addresses if memory.bytes_ahead or not record.is_short else ():
                for at in range(-place * size % CACHE_LINE, len(members) * size, CACHE_LINE):
                    asm.prefetch(address, ahead + at, level=2)
        else:
            if access.op != "store" and len(members) == 1 and not is_row:
                return (memory.gather_one(element, base, offsets, mask),)
            addresses = asm.lanes(memory.addresses(element, base, offsets, mask))
            for address in addresses if is_row else ():
                asm.prefetch(address, _BYTES_AHEAD_IN_ROW)
        if access.op != "store":
            return memory.gather(element, addresses, len(members))
        memory.scatter(addresses, self._stored(members, copy))
        return ()

    def _add(self, access: Value, mask: Regs) -> None:
        r, (offset, _, amount) = self._r, access.args
        chosen, sums = r.narrowed(mask, *_conditions(access)), r.frame.sums.get(access.attr)
        if sums and offset not in r.varying:
            return sums.add(offset, r.get(offset), chosen, r.vectors(amount))
        with self._if_needed(access, mask):
            if sums:
                return sums.add(offset, r.get(offset), chosen, r.get(amount))
            offsets = r.get(offset) * (1 if offset in r.varying else len(mask))
            for row in zip(offsets, chosen, r.vectors(amount), strict=True):
                self._memory.atomic(access.op, r.frame.pointer(access.attr), *row)

    def _if_needed(self, access: Value, mask: Regs) -> AbstractContextManager[None]:
        """Skip an access that no lane needs, since it costs as much with no lanes as with all."""
        if access.guard is TRUE:
            return contextlib.nullcontext()
        return self._asm.when(self._r.any_of(mask, access.guard))

    def _stored(self, members: list[Value], copy: int) -> Regs:
        return tuple(to_stored(self._asm, self._r.vectors(m.args[2])[copy]) for m in members)

    def _by_member(self, members: list[Value], by_copy: list[Regs]) -> list[Regs]:
        if members[0].op == "store":
            return [()] * len(members)
        columns = zip(*by_copy, strict=True)
        return [tuple(from_stored(self._asm, each, members[0].type) for each in c) for c in columns]


def _conditions(access: Value) -> tuple[Value, Value]:
    return access.guard, access.args[1]


def _element(access: Value) -> str:
    return stored_element(accessed_type(access))
