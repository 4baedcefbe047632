"""Writes the text of one LLVM function. Variables are stack slots, which LLVM puts in registers."""

import itertools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple, TypeAlias

from shoal._ir.types import BOOL, F32, F64, Type

# LLVM's time grows with the square of a block's length. Shorter blocks would run more slowly.
_LONGEST_BLOCK = 4000
# A fork that does nothing, but that LLVM can neither remove nor move work past.
_CUT = """\
  callbr void asm sideeffect "", "!i"() to label %{rest} [label %{aside}]
{aside}:
  call void asm sideeffect "", ""()
  br label %{rest}
{rest}:"""


class Reg(NamedTuple):
    """An operand: a scalar if `width` is 0, or else a vector."""

    element: str
    width: int
    name: str

    @property
    def type(self) -> str:
        return type_name(self.element, self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Regs: TypeAlias = tuple[Reg, ...]


def type_name(element: str, width: int) -> str:
    return f"<{width} x {element}>" if width else element


def element_of(type: Type) -> str:
    return {BOOL: "i1", F32: "float", F64: "double"}.get(type) or f"i{type.bits}"


def stored_element(type: Type) -> str:
    return "i8" if type is BOOL else element_of(type)


def constant(element: str, number: float, width: int = 0) -> Reg:
    if element in ("float", "double"):
        text = "0x" + struct.pack(">d", number).hex()
    else:
        text = ("true" if number else "false") if element == "i1" else str(int(number))
    return Reg(element, width, f"splat ({element} {text})" if width else text)


def index(number: int) -> Reg:
    return constant("i64", number)


class Variable(NamedTuple):
    """A stack slot that holds a scalar or a vector, and can be assigned to."""

    asm: "Assembler"
    slot: Reg
    element: str
    width: int

    def get(self) -> Reg:
        return self.asm.load(self.slot, self.element, self.width)

    def set(self, value: Reg) -> None:
        self.asm.store(self.slot, value)


def read(variables: Iterable[Variable]) -> Regs:
    return tuple(variable.get() for variable in variables)


def assign(variables: Iterable[Variable], regs: Regs) -> None:
    for variable, reg in zip(variables, regs, strict=True):
        variable.set(reg)


class Assembler:
    """The text of one LLVM function, with methods that append instructions and control flow."""

    def __init__(self, vector_bits: int) -> None:
        self._vector_bits = vector_bits
        self._globals: dict[str, str] = {}
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self._exit = self._label()

    def text(self, heading: str) -> str:
        body = "\n".join([*self._slots, *self._in_short_blocks()])
        return "\n".join([*self._globals.values(), f"{heading} {{\n{body}\n  ret void\n}}\n"])

    def declare(self, text: str) -> None:
        self._globals[text] = text

    def call(self, name: str, args: Regs, write: Callable[..., None]) -> None:
        """Call a function, which `write(assembler, *parameters)` writes on its first use."""
        if name not in self._globals:
            asm, parameters = (
                Assembler(self._vector_bits),
                [a._replace(name=f"%p{n}") for n, a in enumerate(args)],
            )
            write(asm, *parameters)
            heading = f"define internal void @{name}({', '.join(map(str, parameters))}) #0"
            self._globals[name] = asm.text(heading)
        self.do(f"call void @{name}({', '.join(map(str, args))})")

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def op(self, element: str, width: int, instruction: str) -> Reg:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"  {name} = {instruction}")
        return Reg(element, width, name)

    def binary(self, opcode: str, a: Reg, b: Reg | int) -> Reg:
        b = constant(a.element, b, a.width) if isinstance(b, int) else b
        return self.op(a.element, a.width, f"{opcode} {a}, {b.name}")

    def compare(self, predicate: str, a: Reg, b: Reg | int) -> Reg:
        b = constant(a.element, b, a.width) if isinstance(b, int) else b
        opcode = "fcmp" if a.element in ("float", "double") else "icmp"
        return self.op("i1", a.width, f"{opcode} {predicate} {a}, {b.name}")

    def select(self, condition: Reg, a: Reg, b: Reg) -> Reg:
        return self.op(a.element, a.width, f"select {condition}, {a}, {b}")

    def convert(self, opcode: str, a: Reg, element: str, width: int | None = None) -> Reg:
        width = a.width if width is None else width
        if (element, width) == (a.element, a.width):
            return a
        return self.op(element, width, f"{opcode} {a} to {type_name(element, width)}")

    def intrinsic(self, name: str, like: Reg, *args: Reg | str) -> Reg:
        """Call an intrinsic whose result has the type of `like`."""
        arguments = ", ".join(map(str, args))
        return self.op(like.element, like.width, f"call {like.type} @llvm.{name}({arguments})")

    def splat(self, a: Reg, width: int) -> Reg:
        if a.width or not width:
            return a
        type = type_name(a.element, width)
        if not a.name.startswith(("%", "@")):
            return Reg(a.element, width, f"splat ({a})")
        first = self.op(a.element, width, f"insertelement {type} poison, {a}, i64 0")
        spread = f"shufflevector {first}, {type} poison, <{width} x i32> zeroinitializer"
        return self.op(a.element, width, spread)

    def shuffle(self, a: Reg, b: Reg, places: Sequence[int]) -> Reg:
        """Some lanes of `a` and `b` side by side."""
        mask = f"{type_name('i32', len(places))} <{', '.join(f'i32 {at}' for at in places)}>"
        return self.op(a.element, len(places), f"shufflevector {a}, {b}, {mask}")

    def numbers(self, numbers: Sequence[int]) -> Reg:
        return Reg("i64", len(numbers), f"<{', '.join(f'i64 {n}' for n in numbers)}>")

    def any(self, mask: Regs) -> Reg:
        merged = reduce(lambda a, b: self.binary("or", a, b), mask)
        return self.intrinsic("vector.reduce.or", constant("i1", 0), merged)

    def bits(self, mask: Regs) -> Reg:
        """An i64 with a bit for each lane."""
        bits = index(0)
        # Only mask registers are cheap to join.
        for at, part in enumerate((self.joined(mask),) if self._vector_bits == 512 else mask):
            packed = self.convert("zext", self.convert("bitcast", part, f"i{part.width}", 0), "i64")
            bits = self.binary("or", bits, self.binary("shl", packed, at * part.width))
        return bits

    def count(self, mask: Regs) -> Reg:
        return self.intrinsic("ctpop", index(0), self.bits(mask))

    def joined(self, vectors: Regs) -> Reg:
        """Vectors of one width side by side. Padding follows, up to a power of two of them."""
        if len(vectors) == 1:
            return vectors[0]
        pairs = zip(vectors[::2], (*vectors[1::2], vectors[-1]), strict=False)
        return self.joined(tuple(self.shuffle(a, b, range(2 * a.width)) for a, b in pairs))

    def lane(self, a: Reg, at: Reg) -> Reg:
        return self.op(a.element, 0, f"extractelement {a}, {at}") if a.width else a

    def lanes(self, a: Reg) -> Regs:
        return tuple(self.lane(a, index(at)) for at in range(a.width))

    def address(self, base: Reg, element: str, offset: Reg) -> Reg:
        return self.op("ptr", offset.width, f"getelementptr {element}, {base}, {offset}")

    def load(self, address: Reg, element: str, width: int = 0) -> Reg:
        return self.op(element, width, f"load {type_name(element, width)}, {address}, align 1")

    def store(self, address: Reg, value: Reg) -> None:
        self.do(f"store {value}, {address}, align 1")

    def entry(self, array: Reg, element: str, at: Reg) -> Reg:
        return self.load(self.address(array, element, at), element)

    def load_all(self, address: Reg, element: str, width: int, count: int) -> Regs:
        places = (self.address(address, element, index(at * width)) for at in range(count))
        return tuple(self.load(place, element, width) for place in places)

    def store_all(self, address: Reg, regs: Regs) -> None:
        for at, reg in enumerate(regs):
            self.store(self.address(address, reg.element, index(at * reg.width)), reg)

    def prefetch(self, address: Reg, ahead: Reg | int = 0, level: int = 1) -> None:
        """Prefetch from `ahead` bytes further on, into cache `level`. Any address is harmless."""
        address = self.address(address, "i8", index(ahead) if isinstance(ahead, int) else ahead)
        self.do(f"call void @llvm.prefetch.p0({address}, i32 0, i32 {4 - level}, i32 1)")

    def slot(self, type: str) -> Reg:
        name = f"%s{next(self._numbers)}"
        self._slots.append(f"  {name} = alloca {type}")
        return Reg("ptr", 0, name)

    def array(self, element: str, length: int, is_zeroed: bool) -> Reg:
        """An array on the stack, aligned for vectors."""
        slot = self.slot(f"[{length} x {element}], align 64")
        if is_zeroed:
            self.store(slot, constant(element, 0, length))
        return slot

    def variable(self, initial: Reg) -> Variable:
        variable = Variable(self, self.slot(initial.type), initial.element, initial.width)
        variable.set(initial)
        return variable

    @contextmanager
    def when(self, condition: Reg, rare: bool = False) -> Iterator[None]:
        end = self._branch(condition, rare)
        yield
        self._go_on(end, end)

    def fork(
        self,
        condition: Reg,
        then: Callable[[], None],
        otherwise: Callable[[], None],
        rare: bool = False,
    ) -> None:
        other, end = self._branch(condition, rare), self._label()
        then()
        self._go_on(end, other)
        otherwise()
        self._go_on(end, end)

    @contextmanager
    def loop(self) -> Iterator[Callable[[Reg], None]]:
        """An endless loop. It yields a function that leaves it unless a condition holds."""
        top, end = self._label(), self._label()

        def go_on_if(condition: Reg) -> None:
            rest = self._label()
            self.do(f"br {condition}, label %{rest}, label %{end}")
            self._lines.append(f"{rest}:")

        self._go_on(top, top)
        yield go_on_if
        self._go_on(top, end)

    @contextmanager
    def counting(self, end: Reg, step: int = 1, start: int = 0) -> Iterator[Reg]:
        at = self.variable(index(start))
        with self.loop() as go_on_if:
            go_on_if(self.compare("slt", now := at.get(), end))
            at.set(self.binary("add", now, step))
            yield now

    @contextmanager
    def each_bit(self, bits: Reg) -> Iterator[Reg]:
        """A loop over the places of the ones in an i64."""
        left = self.variable(bits)
        with self.loop() as go_on_if:
            go_on_if(self.compare("ne", left.get(), 0))
            yield self.take_bit(left)

    def take_bit(self, bits: Variable) -> Reg:
        """Clear the lowest one, and return its place."""
        now = bits.get()
        bits.set(self.binary("and", now, self.binary("sub", now, 1)))
        return self.intrinsic("cttz", now, now, "i1 true")

    def return_if(self, condition: Reg) -> None:
        with self.when(condition, rare=True):
            self.do("ret void")
            self._lines.append(f"{self._label()}:")

    def leave_if(self, condition: Reg) -> None:
        """Jump to what follows `last_part`."""
        with self.when(condition, rare=True):
            self._go_on(self._exit, self._label())

    def last_part(self) -> None:
        self._go_on(self._exit, self._exit)

    def _branch(self, condition: Reg, rare: bool) -> str:
        """Go on if a condition holds. Returns the label that is jumped to otherwise."""
        then, other = self._label(), self._label()
        weights = ', !prof !{!"branch_weights", i32 1, i32 100000}' if rare else ""
        self.do(f"br {condition}, label %{then}, label %{other}{weights}")
        self._lines.append(f"{then}:")
        return other

    def _in_short_blocks(self) -> Iterator[str]:
        length = 0
        for line in self._lines:
            length = 0 if line.endswith(":") else length + 1
            if length and not length % _LONGEST_BLOCK:
                yield _CUT.format(aside=self._label(), rest=self._label())
            yield line

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _go_on(self, target: str, following: str) -> None:
        self.do(f"br label %{target}")
        self._lines.append(f"{following}:")
