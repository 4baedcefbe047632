"""Values of many samples, on the stack."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from shoal._backends.cpu.assembler import Assembler, Reg, Regs, index, stored_element
from shoal._backends.cpu.lanes import Lanes
from shoal._backends.cpu.memory import from_stored, to_stored
from shoal._backends.cpu.registers import Registers
from shoal._ir.nodes import Value

_ONE = Lanes(0, 1)


class Columns:
    """A table on the stack, with an array for each of some values and an entry for each sample."""

    def __init__(
        self, asm: Assembler, values: Iterable[Value], length: int, is_zeroed: bool = True
    ) -> None:
        self._asm = asm
        self.arrays = {
            value: asm.array(stored_element(value.type), length, is_zeroed) for value in values
        }

    def read(self, value: Value, at: Reg, lanes: Lanes) -> Regs:
        loaded = self._asm.load_all(self._place(value, at), stored_element(value.type), *lanes)
        return tuple(from_stored(self._asm, reg, value.type) for reg in loaded)

    def write(self, value: Value, at: Reg, regs: Regs) -> None:
        self._asm.store_all(self._place(value, at), tuple(to_stored(self._asm, r) for r in regs))

    def fill(self, at: Reg, source: "Columns", source_at: Reg, lanes: Lanes) -> None:
        for value in self.arrays:
            self.write(value, at, source.read(value, source_at, lanes))

    def _place(self, value: Value, at: Reg) -> Reg:
        return self._asm.address(self.arrays[value], stored_element(value.type), at)


class Pool:
    """A stack of samples, which has room for a group whenever it holds less than one."""

    def __init__(self, asm: Assembler, values: Iterable[Value], lanes: Lanes) -> None:
        self._asm, self.values = asm, list(dict.fromkeys(values))
        self._columns = Columns(asm, self.values, 2 * lanes.total)
        self.count = asm.variable(index(0))

    def push(self, r: Registers, values: Iterable[Value]) -> None:
        """Write all lanes above the top. What was popped from there need not be written again."""
        for value in values:
            self._columns.write(value, self.count.get(), r.vectors(value))

    def keep(self, mask: Regs) -> None:
        """Keep the pushed lanes that are in `mask`. The last ones move into the others' gaps."""
        asm, first = self._asm, self.count.get()
        bits, count = asm.bits(mask), asm.count(mask)
        self.count.set(asm.binary("add", first, count))
        kept = asm.binary("sub", asm.binary("shl", index(1), asm.binary("and", count, 63)), 1)
        movers = asm.variable(asm.binary("and", bits, asm.binary("xor", kept, -1)))
        with asm.each_bit(asm.binary("and", asm.binary("xor", bits, -1), kept)) as gap:
            source = asm.binary("add", first, asm.take_bit(movers))
            self._columns.fill(asm.binary("add", first, gap), self._columns, source, _ONE)

    def take(self, other: "Pool", mask: Regs) -> None:
        """Add the lanes of `mask`, from those that were last pushed on another pool."""
        asm, first = self._asm, other.count.get()
        with asm.each_bit(asm.bits(mask)) as lane:
            top = self.count.get()
            self._columns.fill(top, other._columns, asm.binary("add", first, lane), _ONE)
            self.count.set(asm.binary("add", top, 1))

    def pop(self, r: Registers) -> Regs:
        """Fill as many lanes as there are samples for, and return those."""
        asm, count = self._asm, self.count.get()
        taken = asm.intrinsic("smin", count, count, index(r.lanes.total))
        self.count.set(first := asm.binary("sub", count, taken))
        r.known.update((value, self._columns.read(value, first, r.lanes)) for value in self.values)
        return r.first_lanes(taken)


class Packing:
    """Stack space through which some lanes of a group move into one vector, and back."""

    def __init__(
        self, asm: Assembler, lanes: Lanes, inputs: dict[Value, Regs], outputs: dict[Value, Regs]
    ) -> None:
        self._asm, self._lanes = asm, lanes
        self._inputs, self._outputs = (
            Columns(asm, each, lanes.total, False) for each in (inputs, outputs)
        )
        for columns, given in ((self._inputs, inputs), (self._outputs, outputs)):
            for value, regs in given.items():
                columns.write(value, index(0), regs)

    @contextmanager
    def each_vector(self, bits: Reg, r: Registers) -> Iterator[Regs]:
        """A loop over the lanes of `bits`, a vector of them at a time. It yields their mask.

        The body finds the inputs in `r`, and must leave the outputs there.
        """
        asm, left = self._asm, self._asm.variable(bits)
        with asm.loop() as go_on_if:
            # Spare lanes repeat the first, so that they take no branches of their own.
            now, lanes = left.get(), []
            first = asm.intrinsic("cttz", now, now, "i1 true")
            for _ in range(r.lanes.width):
                lanes.append(
                    asm.select(asm.compare("ne", left.get(), 0), asm.take_bit(left), first)
                )
            for value in self._inputs.arrays:
                parts = (self._inputs.read(value, lane, Lanes(1, 1))[0] for lane in lanes)
                r.known[value] = (asm.joined(tuple(parts)),)
            taken = asm.binary("xor", now, left.get())
            yield r.first_lanes(asm.intrinsic("ctpop", taken, taken))
            for value in self._outputs.arrays:
                results = asm.lanes(r.vectors(value)[0])
                for lane, result in reversed(list(zip(lanes, results, strict=True))):
                    self._outputs.write(value, lane, (result,))
            go_on_if(asm.compare("ne", left.get(), 0))

    def output(self, value: Value) -> Regs:
        return self._outputs.read(value, index(0), self._lanes)
