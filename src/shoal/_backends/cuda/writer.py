"""Writes the lines of one thread's C++, and single values as statements."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from string import Template

from shoal._backends.cuda.expressions import C_TYPES, expression, literal, stored_type
from shoal._ir.analysis import accessed_type
from shoal._ir.nodes import Value
from shoal._ir.ops import MEMORY_OPS
from shoal._ir.types import F64, I64, U64

BLOCK, WARP = 128, 32  # threads
# As many as the nearest cache of constants holds.
_MOST_NUMBERS = 256


class Writer:
    """The lines of C++ written so far, and the names of the values in them."""

    def __init__(self, depth: int, loads_are_pure: bool) -> None:
        """With `loads_are_pure`, the compiler may move a load past any store."""
        self._loads_are_pure = loads_are_pure
        self._lines: list[str] = []
        self.tables: dict[tuple[Value, ...], str] = {}
        self.numbers: dict[Value, int] = {}  # constants that are kept in constant memory
        self.functions: dict[str, str] = {}  # the names of functions, by their text
        # Accesses that do not go straight to memory: their code, with $ok, $offset and $value.
        self.accesses: dict[Value, str] = {}
        self.expressions: dict[Value, str] = {}  # other values that have a cheaper form here
        self._names: dict[Value, str] = {}
        self._declared: set[Value] = set()
        self._depth = depth

    def text(self) -> list[str]:
        return self._lines

    def name(self, value: Value) -> str:
        if value.op == "const":
            if _is_long(value) and (value in self.numbers or len(self.numbers) < _MOST_NUMBERS):
                return f"numbers[{self.numbers.setdefault(value, len(self.numbers))}]"
            return literal(value)
        return self._names.setdefault(value, f"v{len(self._names)}")

    def definitions(self) -> list[str]:
        """What the lines refer to."""
        numbers = f"__constant__ double numbers[] = {{{', '.join(map(literal, self.numbers))}}};"
        return [
            *[numbers] * bool(self.numbers),
            *(_table_definition(name, entries) for entries, name in self.tables.items()),
            *(text.replace("@", name) for text, name in self.functions.items()),
        ]

    def write(self, line: str) -> None:
        self._lines.append("    " * self._depth + line)

    @contextmanager
    def braces(self, heading: str, ending: str = "") -> Iterator[None]:
        self.write(f"{heading} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.write("}" + ending)

    def define(self, value: Value, text: str) -> None:
        type = "" if value in self._declared else f"{C_TYPES[value.type]} "
        self.write(f"{type}{self.name(value)} = {text};")

    def declare(self, value: Value) -> None:
        """Make a variable now for a value that an inner scope defines."""
        if value not in self._declared:
            self.define(value, "0")
            self._declared.add(value)

    def assign(self, pairs: Sequence[tuple[Value, Value]]) -> None:
        for target, source in pairs:
            self.define(target, self.name(source))

    @contextmanager
    def scope(self, heading: str, ending: str = "") -> Iterator[None]:
        """Braces whose declarations are forgotten at the end, for values that are emitted again."""
        declared = self._declared.copy()
        with self.braces(heading, ending):
            yield
        self._declared = declared

    def value(self, value: Value, conditions: Sequence[str] = ()) -> None:
        """Write one value's statement. An access goes ahead only where the conditions hold."""
        args = [self.name(arg) for arg in value.args]
        if value.op in MEMORY_OPS:
            needed = (each for each in (*conditions, args[1]) if each != "true")
            self._access(value, " && ".join(needed), args)
        elif value in self.expressions:
            self.define(value, self.expressions[value])
        elif value.op == "position":
            self.define(value, "position")
        elif value.op == "param":
            self.define(value, f"launch.{value.attr}")
        elif value.op == "lookup":
            table = self.tables.setdefault(value.attr, f"table{len(self.tables)}")
            at = f"min((unsigned long long){args[0]}, {len(value.attr) - 1}ull)"
            entry = f"{table}[{at}]"
            self.define(value, _from_bits(entry, value))
        else:
            self.define(value, expression(value, *args))

    def _access(self, value: Value, conditions: str, args: list[str]) -> None:
        is_load = value.op.startswith("load")
        if form := self.accesses.get(value):
            ok = f"({conditions or 'true'})"
            text = Template(form).substitute(ok=ok, offset=args[0], value=args[-1])
            return self.define(value, text) if is_load else self.write(text)
        type = accessed_type(value)
        stored = stored_type(U64 if value.op == "atomic_add" and type is I64 else type)
        place = f"(({stored}*)launch.{value.attr})[{args[0]}]"
        if is_load:
            if self._loads_are_pure and value.op == "load":
                # Reading a harmless word needs no branch, which would keep loads from overlapping.
                chosen = f"{conditions} ? &{place} : ({stored}*)launch.control"
                self.define(value, f"__ldg({chosen if conditions else '&' + place})")
                return
            self.define(value, f"{conditions} ? {place} : 0" if conditions else place)
            return
        atomic = "atomicAdd" if value.op == "atomic_add" else "atomicMax"
        change = f"{place} = {args[2]}"
        if value.op != "store":
            change = f"{atomic}(&{place}, ({stored}){args[2]})"
        self.write(f"if ({conditions}) {change};" if conditions else f"{change};")


def _is_long(constant: Value) -> bool:
    """Whether a constant outgrows an instruction's 32 bits. One load then beats two moves."""
    is_finite = constant.type is F64 and math.isfinite(constant.attr)
    return is_finite and any(struct.pack("<d", constant.attr)[:4])


def _table_definition(name: str, entries: tuple[Value, ...]) -> str:
    """A `lookup`'s table. Floats are kept as bits, since infinities and NaN have no literal."""
    type = entries[0].type
    words = (type.dtype.type(entry.attr).view(f"u{type.bits // 8}") for entry in entries)
    word = "unsigned long long" if type.bits == 64 else "unsigned"
    return (
        f"static __device__ __align__(16) const {word} {name}[] = {{{', '.join(map(hex, words))}}};"
    )


def _from_bits(text: str, value: Value) -> str:
    if value.type.kind != "f":
        return text
    return f"{'__longlong_as_double' if value.type.bits == 64 else '__int_as_float'}({text})"
