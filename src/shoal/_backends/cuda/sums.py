"""Keeps what a block adds to accumulators in registers and shared memory, until the block ends."""

from dataclasses import dataclass

from shoal._backends.cuda.expressions import C_TYPES
from shoal._backends.cuda.statements import Statements
from shoal._ir.analysis import defined_in
from shoal._ir.nodes import Value, values
from shoal._ir.program import Param, Program
from shoal._ir.types import F64, U32, U64, Type

_MOST_CELLS, _FEWEST_CELLS = 4096, 32
_MOST_IN_REGISTERS = 16
_LARGEST_COUNT = 2**16


@dataclass
class _Bins:
    """The additions to one accumulator that go through shared memory."""

    additions: list[Value]
    cells: int = _MOST_CELLS

    @property
    def counts(self) -> bool:
        amounts = (addition.args[2] for addition in self.additions)
        return all(
            x.op == "const" and 1 <= x.attr <= _LARGEST_COUNT and x.attr % 1 == 0 for x in amounts
        )

    @property
    def cell_type(self) -> Type:
        return U32 if self.counts else _sum_type(self.additions[0])

    @property
    def size(self) -> int:
        return self.cells * self.cell_type.bits // 8


class Sums:
    """A kernel's private sums. An element that all samples share gets a register."""

    def __init__(self, program: Program, room: int) -> None:
        self._spans, of_samples = program.sums, defined_in(program.body)
        self._registers: dict[tuple[Param, Value], list[Value]] = {}
        self._bins: dict[Param, _Bins] = {}
        for value in values(program.body):
            if value.op != "atomic_add" or value.attr not in program.sums:
                continue
            element = value.attr, value.args[0]
            is_free = len(self._registers) < _MOST_IN_REGISTERS
            if element in self._registers or (is_free and value.args[0] not in of_samples):
                self._registers.setdefault(element, []).append(value)
            else:
                self._bins.setdefault(value.attr, _Bins([])).additions.append(value)
        while self.size > room:
            buffer, largest = max(self._bins.items(), key=lambda item: item[1].size)
            largest.cells //= 2
            if largest.cells < _FEWEST_CELLS:
                del self._bins[buffer]

    @property
    def size(self) -> int:
        """Bytes of shared memory."""
        return sum(bins.size for bins in self._bins.values())

    def open(self, out: Statements) -> None:
        for at, additions in enumerate(self._registers.values()):
            type = C_TYPES[_sum_type(additions[0])]
            out.write(f"{type} sum{at} = nothing<{type}>();")
            for addition in additions:
                out.accesses[addition] = f"if ($ok) sum{at} += $value;"
        for at, (buffer, bins) in enumerate(self._bins.items()):
            array, cell = _array(bins.additions[0]), C_TYPES[bins.cell_type]
            form = f"{_element(bins.additions[0])}, {cell}, {bins.cells}, {bins.counts:d}"
            span = ", ".join(map(out.name, self._spans[buffer]))
            out.write(f"__shared__ {cell} cells{at}[{bins.cells}];")
            out.write(f"const Bins<{form}> bins{at}({array}, cells{at}, {span});")
            for addition in bins.additions:
                out.accesses[addition] = f"if ($ok) bins{at}.add($offset, $value);"

    def close(self, out: Statements) -> None:
        for at, ((_, offset), additions) in enumerate(self._registers.items()):
            out.write(f"merge_sum({_array(additions[0])} + {out.name(offset)}, sum{at});")
        for at in range(len(self._bins)):
            out.write(f"bins{at}.merge();")


def _sum_type(addition: Value) -> Type:
    """In float32, a sum would stop growing at 2**24 times what is added."""
    type = addition.args[2].type
    return F64 if type.kind == "f" else U64 if type.bits == 64 else U32


def _element(addition: Value) -> str:
    type = addition.args[2].type
    return C_TYPES[type if type.kind == "f" else _sum_type(addition)]


def _array(addition: Value) -> str:
    return f"({_element(addition)}*)launch.{addition.attr}"
