"""Loads, stores and atomics under a mask.

Lanes that are masked off go to a scrap word, so that no target needs a branch for each lane.
"""

from collections.abc import Callable

from shoal._backends.cpu.assembler import Assembler, Reg, constant, index, stored_element
from shoal._backends.cpu.target import Target
from shoal._ir.nodes import Value
from shoal._ir.types import BOOL, Type


class Memory:
    def __init__(self, asm: Assembler, target: Target) -> None:
        self._asm, self._masks_are_free = asm, target.vector_bits == 512
        self.reads_ahead = 0  # bytes, for consecutive loads
        self._scrap = asm.variable(index(0)).slot
        self._tables: dict[tuple[Value, ...], Reg] = {}

    def load(self, type: Type, base: Reg, offset: Reg, mask: Reg, contiguous: bool) -> Reg:
        asm, zero = self._asm, constant(stored_element(type), 0, offset.width)
        if not offset.width:
            loaded = asm.load(self._addresses(zero.element, base, offset, mask), zero.element)
        elif contiguous:
            first = asm.address(base, zero.element, asm.lane(offset, index(0)))
            if self.reads_ahead:
                asm.prefetch(asm.address(first, "i8", index(self.reads_ahead)))
            result = asm.variable(zero)
            self._whole_or_masked(
                mask,
                lambda: result.set(asm.load(first, zero.element, zero.width)),
                lambda: result.set(asm.intrinsic("masked.load", zero, first, mask, zero)),
            )
            loaded = result.get()
        else:
            loaded = self._gather(zero, self._addresses(zero.element, base, offset, mask))
        return from_stored(asm, loaded, type)

    def store(self, base: Reg, offset: Reg, mask: Reg, value: Reg, contiguous: bool) -> None:
        asm, value = self._asm, to_stored(self._asm, value)
        if contiguous:
            first = asm.address(base, value.element, asm.lane(offset, index(0)))
            self._whole_or_masked(
                mask,
                lambda: asm.store(first, value),
                lambda: asm.do(f"call void @llvm.masked.store({value}, {first}, {mask})"),
            )
        else:
            addresses = self._addresses(value.element, base, offset, mask)
            everyone = constant("i1", True, value.width)
            asm.do(f"call void @llvm.masked.scatter({value}, {addresses}, {everyone})")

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
        address = asm.address(self._tables[entries], element, within)
        zero = constant(element, 0, at.width)
        loaded = self._gather(zero, address) if at.width else asm.load(address, element)
        return from_stored(asm, loaded, entries[0].type)

    def _whole_or_masked(
        self, mask: Reg, whole: Callable[[], None], masked: Callable[[], None]
    ) -> None:
        """Without AVX-512, a masked access takes ten times as long as a plain one."""
        if self._masks_are_free:
            return masked()
        asm = self._asm
        is_whole = asm.intrinsic("vector.reduce.and", constant("i1", 0), mask)
        asm.fork(asm.binary("xor", is_whole, 1), masked, whole, rare=True)

    def _gather(self, zero: Reg, addresses: Reg) -> Reg:
        everyone = constant("i1", True, zero.width)
        return self._asm.intrinsic("masked.gather", zero, addresses, everyone, zero)

    def _addresses(self, element: str, base: Reg, offset: Reg, mask: Reg) -> Reg:
        asm = self._asm
        scrap = asm.splat(self._scrap, offset.width)
        return asm.select(mask, asm.address(base, element, offset), scrap)


def to_stored(asm: Assembler, value: Reg) -> Reg:
    return asm.convert("zext", value, "i8") if value.element == "i1" else value


def from_stored(asm: Assembler, value: Reg, type: Type) -> Reg:
    return asm.compare("ne", value, 0) if type is BOOL else value
