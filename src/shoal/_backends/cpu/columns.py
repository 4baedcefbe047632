"""Values of many samples, on the stack."""

from collections.abc import Iterable

from shoal._backends.cpu.assembler import Assembler, Reg, Regs, index, stored_element
from shoal._backends.cpu.lanes import Lanes
from shoal._backends.cpu.memory import from_stored, to_stored
from shoal._ir.nodes import Value


class Columns:
    """An array on the stack for each of some values."""

    def __init__(
        self, asm: Assembler, values: Iterable[Value], length: int, is_zeroed: bool = True
    ) -> None:
        self._asm = asm
        self.arrays = {
            value: asm.array(stored_element(value.type), length, is_zeroed) for value in values
        }

    def read(self, value: Value, at: Reg, lanes: Lanes) -> Regs:
        element, asm = stored_element(value.type), self._asm
        loaded = (asm.load(each, element, lanes.width) for each in self._places(value, at, lanes))
        return tuple(from_stored(asm, reg, value.type) for reg in loaded)

    def write(self, value: Value, at: Reg, regs: Regs) -> None:
        places = self._places(value, at, Lanes(regs[0].width, len(regs)))
        for address, reg in zip(places, regs, strict=True):
            self._asm.store(address, to_stored(self._asm, reg))

    def fill(self, at: Reg, source: "Columns", source_at: Reg, lanes: Lanes) -> None:
        for value in self.arrays:
            self.write(value, at, source.read(value, source_at, lanes))

    def _places(self, value: Value, at: Reg, lanes: Lanes) -> list[Reg]:
        asm, element = self._asm, stored_element(value.type)
        first = asm.address(self.arrays[value], element, at)
        return [asm.address(first, element, index(n * lanes.width)) for n in range(lanes.copies)]
