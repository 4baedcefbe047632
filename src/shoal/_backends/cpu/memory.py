"""Loads, stores and atomics under a mask.

Lanes that are masked off go to a scrap word, so that no target needs a branch for each lane.
"""

from collections.abc import Callable

from shoal._backends.cpu import transposes
from shoal._backends.cpu.assembler import Assembler, Reg, Regs, constant, index, stored_element
from shoal._backends.cpu.target import Target
from shoal._ir.nodes import Value
from shoal._ir.types import BOOL, Type

CACHE_LINE = 64
PAGE = 4096  # Intel's own prefetcher stops at the end of each
SHORT_RECORD = 128  # bytes; a longer one moves in pieces


class Memory:
    """The emitter of masked loads, stores, gathers and atomics for one target.

    A record is some adjacent elements of each lane, held as one vector for each element.
    """

    def __init__(self, asm: Assembler, target: Target) -> None:
        self._asm, self._masks_are_free = asm, target.vector_bits == 512
        self._target = target
        self.bytes_ahead = 0  # how far to prefetch for consecutive samples
        self._scrap = asm.array("i64", SHORT_RECORD // 8, is_zeroed=True)
        self._tables: dict[tuple[Value, ...], Reg] = {}

    def addresses(self, element: str, base: Reg, offset: Reg, mask: Reg) -> Reg:
        scrap = self._asm.splat(self._scrap, offset.width)
        return self._asm.select(mask, self._asm.address(base, element, offset), scrap)

    def load(self, element: str, base: Reg, offset: Reg, is_needed: Reg) -> Reg:
        return self._asm.load(self.addresses(element, base, offset, is_needed), element)

    def load_adjacent(self, element: str, first: Reg, mask: Reg) -> Reg:
        asm, zero = self._asm, constant(element, 0, mask.width)
        result = asm.variable(zero)
        self._whole_or_masked(
            mask,
            lambda: result.set(asm.load(first, element, mask.width)),
            lambda: result.set(asm.intrinsic("masked.load", zero, first, mask, zero)),
        )
        return result.get()

    def store_adjacent(self, first: Reg, mask: Reg, value: Reg) -> None:
        self._whole_or_masked(
            mask,
            lambda: self._asm.store(first, value),
            lambda: self._asm.do(f"call void @llvm.masked.store({value}, {first}, {mask})"),
        )

    def load_packed(self, element: str, first: Reg, mask: Reg, size: int) -> Regs:
        """Load records that follow one another in memory, from lane to lane."""
        asm, parts = self._asm, self._packed_parts(element, first, mask, size)
        whole = asm.joined(tuple(self.load_adjacent(element, *part) for part in parts))
        return tuple(
            asm.shuffle(whole, whole, range(n, size * mask.width, size)) for n in range(size)
        )

    def store_packed(self, first: Reg, mask: Reg, record: Regs) -> None:
        asm, size, width, whole = self._asm, len(record), mask.width, self._asm.joined(record)
        order = [n * width + lane for lane in range(width) for n in range(size)]
        for at, part in enumerate(self._packed_parts(whole.element, first, mask, size)):
            self.store_adjacent(
                *part, asm.shuffle(whole, whole, order[at * width : (at + 1) * width])
            )

    def gather_one(self, element: str, base: Reg, offsets: Reg, mask: Reg) -> Reg:
        asm, zero = self._asm, constant(element, 0, offsets.width)
        if not self._gathers(element):
            return self.gather(element, asm.lanes(self.addresses(element, base, offsets, mask)), 1)[
                0
            ]
        return asm.intrinsic("masked.gather", zero, asm.address(base, element, offsets), mask, zero)

    def scatter_one(self, base: Reg, offsets: Reg, mask: Reg, value: Reg) -> None:
        asm = self._asm
        if not self._gathers(value.element):
            addresses = self.addresses(value.element, base, offsets, mask)
            return self.scatter(asm.lanes(addresses), (value,))
        addresses = asm.address(base, value.element, offsets)
        return asm.do(f"call void @llvm.masked.scatter({value}, {addresses}, {mask})")

    def _gathers(self, element: str) -> bool:
        """Whether the hardware's gathers and scatters beat an access for each lane."""
        return self._masks_are_free and not self._target.is_zen and element not in ("i8", "i16")

    def spaced_addresses(self, element: str, first: Reg, step: int, mask: Reg) -> Regs:
        asm, bits, found = self._asm, self._asm.bits((mask,)), []
        for lane in range(mask.width):
            address = asm.address(first, element, index(lane * step))
            is_chosen = asm.compare("ne", asm.binary("and", bits, 1 << lane), 0)
            found.append(asm.select(is_chosen, address, self._scrap))
        return tuple(found)

    def gather(self, element: str, addresses: Regs, size: int) -> Regs:
        """A record from each lane's address."""
        asm, pieces = self._asm, list(transposes.pieces(size, len(addresses)))
        rows = [
            [
                asm.load(asm.address(a, element, index(p.start)), element, p.stop - p.start)
                for p in pieces
            ]
            for a in addresses
        ]
        return tuple(
            v for piece in zip(*rows, strict=True) for v in transposes.by_element(asm, piece)
        )

    def scatter(self, addresses: Regs, record: Regs) -> None:
        asm, pieces = self._asm, transposes.pieces(len(record), len(addresses))
        columns = {p.start: transposes.by_lane(asm, record[p]) for p in pieces}
        for lane, address in enumerate(addresses):
            for at, column in columns.items():
                asm.store(asm.address(address, record[0].element, index(at)), column[lane])

    def atomic(self, op: str, base: Reg, offset: Reg, mask: Reg, value: Reg) -> None:
        """`offset` may be a scalar: then the lanes are added up first, to touch memory once."""
        asm, is_float = self._asm, value.element in ("float", "double")
        opcode = "max" if op == "atomic_max" else "fadd" if is_float else "add"
        bits = asm.bits((mask,))

        def update(at: Reg, amount: Reg) -> None:
            address = asm.address(base, value.element, at)
            asm.op(value.element, 0, f"atomicrmw {opcode} {address}, {amount} monotonic")

        if offset.width or opcode == "max":
            with asm.each_bit(bits) as lane:
                update(asm.lane(offset, lane), asm.lane(value, lane))
            return
        with asm.when(asm.compare("ne", bits, 0)):
            zero = constant(value.element, -0.0 if is_float else 0)
            amounts = asm.select(mask, value, asm.splat(zero, value.width))
            args = (zero, amounts) if is_float else (amounts,)
            update(offset, asm.intrinsic(f"vector.reduce.{opcode}", zero, *args))

    def lookup(self, entries: tuple[Value, ...], at: Reg) -> Reg:
        asm, element = self._asm, stored_element(entries[0].type)
        if entries not in self._tables:
            self._tables[entries] = table = Reg("ptr", 0, f"@table{len(self._tables)}")
            items = ", ".join(str(constant(element, entry.attr)) for entry in entries)
            type = f"[{len(entries)} x {element}]"
            asm.declare(f"{table.name} = private constant {type} [{items}]")
        within = asm.intrinsic("umin", at, at, constant("i64", len(entries) - 1, at.width))
        table, everyone = self._tables[entries], constant("i1", True, at.width)
        if not at.width:
            loaded = asm.entry(table, element, within)
        elif (
            self._masks_are_free
            and at.width * entries[0].type.bits == 512
            and len(entries) <= 2 * at.width
        ):
            loaded = self._permuted(element, entries, within)
        else:
            loaded = self.gather_one(element, table, within, everyone)
        return from_stored(asm, loaded, entries[0].type)

    def _permuted(self, element: str, entries: tuple[Value, ...], at: Reg) -> Reg:
        """A table that fits two registers needs no memory."""
        asm, width, bits = self._asm, at.width, entries[0].type.bits
        padded = [str(constant(element, entries[n % len(entries)].attr)) for n in range(2 * width)]
        halves = (Reg(element, width, f"<{', '.join(padded[n : n + width])}>") for n in (0, width))
        low, high = (asm.convert("bitcast", half, f"i{bits}") for half in halves)
        name = f"x86.avx512.vpermi2var.{'q' if bits == 64 else 'd'}.512"
        found = asm.intrinsic(name, low, low, asm.convert("trunc", at, low.element), high)
        return asm.convert("bitcast", found, element)

    def _whole_or_masked(
        self, mask: Reg, whole: Callable[[], None], masked: Callable[[], None]
    ) -> None:
        """Without AVX-512, a masked access takes ten times as long as a plain one."""
        if self._masks_are_free:
            return masked()
        asm = self._asm
        is_whole = asm.intrinsic("vector.reduce.and", constant("i1", 0), mask)
        asm.fork(asm.binary("xor", is_whole, 1), masked, whole, rare=True)

    def _packed_parts(
        self, element: str, first: Reg, mask: Reg, size: int
    ) -> list[tuple[Reg, Reg]]:
        """The address and the mask of each vector that packed records fill."""
        asm, parts = self._asm, []
        for at in range(0, size * mask.width, mask.width):
            address = asm.address(first, element, index(at))
            if self.bytes_ahead:
                asm.prefetch(address, self.bytes_ahead)
            owners = [place // size for place in range(at, at + mask.width)]
            parts.append((address, asm.shuffle(mask, mask, owners)))
        return parts


def to_stored(asm: Assembler, value: Reg) -> Reg:
    return asm.convert("zext", value, "i8") if value.element == "i1" else value


def from_stored(asm: Assembler, value: Reg, type: Type) -> Reg:
    return asm.compare("ne", value, 0) if type is BOOL else value
