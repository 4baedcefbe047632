"""Emits blocks of IR as the C++ statements of one thread."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from shoal._backends.cuda.expressions import C_TYPES, expression, literal, stored_type
from shoal._ir.analysis import is_rare, pass_cost
from shoal._ir.branches import Branch, Part, branched
from shoal._ir.counting import Counting, counting_of
from shoal._ir.nodes import TRUE, Block, Loop, Value, loops, values
from shoal._ir.ops import MEMORY_OPS
from shoal._ir.types import I64, U64, Type

# Cheaper stretches are computed in vain, since a branch would cost more.
_WORTH_SKIPPING = 12
# Fuel for one round of passes: paid before it where their number is known, and else after it.
_MAX_SPENDING, _MAX_UNPAID = 1 << 18, 1 << 15
_CHEAP_PASS, _CHEAPEST_PASS, UNROLLED = 100, 32, 4
_BURST_NAMES = ("made", "limit", "start", "goes_on")


class Statements:
    def __init__(self, uses: Counter[Value], depth: int = 1, loads_are_pure: bool = False) -> None:
        """With `loads_are_pure`, the compiler may move a load past any store."""
        self._loads_are_pure = loads_are_pure
        self._lines: list[str] = []
        self.tables: dict[tuple[Value, ...], str] = {}
        # Accesses that do not go straight to memory: their code, with {ok}, {offset} and {value}.
        self.accesses: dict[Value, str] = {}
        # What the lanes that are `present` do together after each pass of some loops.
        self.meetings: dict[Loop, list[str]] = {}
        self.divisors: dict[Value, str] = {}  # divisions whose divisor keeps its inverse
        self._uses = uses
        self._names: dict[Value, str] = {}
        self._declared: set[Value] = set()
        self._cheaper: dict[Value, str] = {}  # the same values, as the loops around them know them
        self._depth = depth

    def text(self) -> list[str]:
        return self._lines

    def name(self, value: Value) -> str:
        if value.op == "const":
            return literal(value)
        return self._names.setdefault(value, f"v{len(self._names)}")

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

    def block(self, block: Block) -> None:
        self._parts(branched(block, self._uses, _WORTH_SKIPPING), TRUE)

    def assign(self, pairs: Sequence[tuple[Value, Value]]) -> None:
        for target, source in pairs:
            self.define(target, self.name(source))

    def one_pass(self, loop: Loop, again: str) -> None:
        """A pass of a loop whose variables are held under the names of its results."""
        self.assign([(c.inside, c.result) for c in loop.carried])
        self.block(loop.body)
        self.assign([(c.result, c.next) for c in loop.carried])
        self.write(f"{again} = {self.name(loop.again)};")

    def passes(self, loop: Loop, again: str, heading: str, unrolled: int = 1) -> None:
        self.write(f"#pragma unroll {unrolled}")
        with self.braces(f"for ({heading}; ++pass)"):
            self.one_pass(loop, again)

    def passes_left(self, counting: Counting, most: int | str) -> str:
        """How many a running loop has yet to make, if nothing else ends it."""
        counter, bound = self.name(counting.counter.result), self.name(counting.bound)
        return f"passes_left({counter}, {bound}, {most})"

    def burst(self, loop: Loop, again: str, most: int | str, is_whole: bool = False) -> str:
        """Passes of a loop while `again` holds, up to `most`. Returns the name of their number.

        That one 32-bit number also does the work of the loop's own counter. With `is_whole`, the
        loop is running, and the compiler can tell how many passes it may make.
        """
        made, limit, start, goes_on = (f"{name}{self._depth}" for name in _BURST_NAMES)
        counting, unrolled = counting_of(loop), _unrolling(loop)
        self.write(f"int {made} = 0;")
        self.write(f"const int {limit} = {self.passes_left(counting, most) if counting else most};")
        sure = limit
        if counting:
            counter, bound = self.name(counting.counter.result), self.name(counting.bound)
            self.write(f"const uint64 {start} = {counter};")
            self.write(f"const bool {goes_on} = (int64)({start} + {limit}) < {bound};")
            sure = f"{limit} - !{goes_on}"

        def counted_pass(test: str) -> None:
            if counting:
                self.write(f"{counter} = {start} + (unsigned){made};")
                self._cheaper = dict.fromkeys(_tests_of(loop, counting), test)
            self.one_pass(loop, again)
            self.write(f"++{made};")
            self._cheaper = {}

        # The compiler spares unrolled passes the test of a limit only if that is a constant.
        if unrolled > 1 and not is_whole:
            self.write("#pragma unroll 1")
            with self.scope(f"while ({again} & ({made} + {unrolled} <= {sure}))"):
                self.write("#pragma unroll")
                with self.braces(f"for (int pass = 0; pass < {unrolled} && {again}; ++pass)"):
                    counted_pass("true")
        self.write(f"#pragma unroll {unrolled if is_whole else 1}")
        heading, test = f"while ({again} & ({made} < {limit}))", f"({made} + 1 < {limit})"
        with self.scope(*(("do", f" {heading};") if is_whole else (heading,))):
            counted_pass(f"{test} | {goes_on}")
        return made

    def in_company(self, loop: Loop, again: str, company: str, most: str | None = None) -> None:
        """Passes of a loop, for which lanes that have left it stay on to help at its meetings."""
        limit = f"pass < {most} && " if most else ""
        with self.braces(f"for (int pass = 0; {limit}__any_sync({company}, {again}); ++pass)"):
            with self.braces(f"if ({again})"):
                self.one_pass(loop, again)
                self.write("++made;") if most else self.spend(loop)
            self.write(f"const unsigned present = __ballot_sync({company}, true);")
            for line in self.meetings[loop]:
                self.write(line)

    @contextmanager
    def scope(self, heading: str, ending: str = "") -> Iterator[None]:
        """For values that are emitted again later."""
        declared = self._declared.copy()
        with self.braces(heading, ending):
            yield
        self._declared = declared

    def spend(self, loop: Loop, passes: str = "1") -> None:
        self.write(f"spend(launch, fuel, {passes} * {min(pass_cost(loop), _MAX_SPENDING)});")

    def _parts(self, parts: list[Part], within: Value) -> None:
        for part in parts:
            if isinstance(part, Loop):
                self._loop(part)
            elif isinstance(part, Branch):
                self._branch(part)
            else:
                self._run(part, within)

    def _branch(self, branch: Branch) -> None:
        for value in branch.before:
            self._value(value, TRUE)
        for value in branch.fallbacks:
            self.declare(value)
        self.assign(list(branch.fallbacks.items()))
        taken = self.name(branch.guard)
        taken = f"__builtin_expect({taken}, 0)" if is_rare(branch.guard) else taken
        with self.braces(f"if ({taken})"):
            self._parts(branch.parts, branch.guard)

    def _run(self, run: list[Value], within: Value) -> None:
        for value in run:
            self._value(value, TRUE if value.guard is within else value.guard)

    def _loop(self, loop: Loop) -> None:
        for c in loop.carried:
            self.declare(c.result)
        self.assign([(c.result, c.initial) for c in loop.carried])
        again, counting = f"again{self._depth}", counting_of(loop)
        is_exact = counting is not None and counting.is_exact
        most = most_passes(loop, _MAX_SPENDING if is_exact else _MAX_UNPAID)
        start = f"bool {again} = {self.name(loop.enter)}"
        if self.meetings.get(loop):
            with self.braces(f"if ({start}; true)"):
                self.write("const unsigned company = __activemask();")
                return self.in_company(loop, again, "company")
        # A loop that one round of passes is sure to see through needs no second loop around it.
        is_short = counting is not None and counting.most_passes <= most and is_tight(loop)
        with self.braces(f"if ({start})" if is_short else f"for ({start}; {again};)"):
            if counting and is_unrollable(loop, counting):
                self.write(f"const int passes = {self.passes_left(counting, most)};")
                self.spend(loop, "passes")
                self.passes(loop, again, "int pass = 0; pass < passes", UNROLLED)
            elif counting and is_tight(loop):
                self.spend(loop, self.burst(loop, again, most, is_short))
            elif is_tight(loop):
                self.burst(loop, again, _unrolling(loop), is_whole=True)
                self.spend(loop, str(_unrolling(loop)))
            else:
                self.one_pass(loop, again)
                self.spend(loop)

    def _value(self, value: Value, guard: Value) -> None:
        args = [self.name(arg) for arg in value.args]
        if value.op in MEMORY_OPS:
            self._access(value, guard, args)
        elif value in self._cheaper:
            self.define(value, self._cheaper[value])
        elif value in self.divisors:
            self.define(value, f"{self.divisors[value]}({', '.join(args)}).{value.op}")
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

    def _access(self, value: Value, guard: Value, args: list[str]) -> None:
        conditions = " && ".join(self.name(v) for v in (guard, value.args[1]) if v is not TRUE)
        is_load = value.op.startswith("load")
        if form := self.accesses.get(value):
            text = form.format(ok=f"({conditions or 'true'})", offset=args[0], value=args[-1])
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


def accessed_type(access: Value) -> Type:
    return access.type if access.op.startswith("load") else access.args[2].type


def is_unrollable(loop: Loop, counting: Counting) -> bool:
    return counting.is_exact and is_tight(loop)


def is_tight(loop: Loop) -> bool:
    """Whether counting its passes is a good part of their cost."""
    return not any(loops(loop.body)) and pass_cost(loop) <= _CHEAP_PASS


def _tests_of(loop: Loop, counting: Counting) -> list[Value]:
    compared = (counting.counter.next, counting.bound)
    return [value for value in values(loop.body) if value.op == "lt" and value.args == compared]


def _unrolling(loop: Loop) -> int:
    """For a loop that may end at any pass, and so gains only by counting less."""
    return UNROLLED if pass_cost(loop) <= _CHEAPEST_PASS else 1


def most_passes(loop: Loop, fuel: int = _MAX_SPENDING) -> int:
    return max(1, fuel // pass_cost(loop))


def table_definition(name: str, entries: tuple[Value, ...]) -> str:
    """Floats are kept as bits, since infinities and NaN have no constant expression."""
    type = entries[0].type
    words = (type.dtype.type(entry.attr).view(f"u{type.bits // 8}") for entry in entries)
    word = "unsigned long long" if type.bits == 64 else "unsigned"
    return f"static __device__ const {word} {name}[] = {{{', '.join(map(hex, words))}}};"


def _from_bits(text: str, value: Value) -> str:
    if value.type.kind != "f":
        return text
    return f"{'__longlong_as_double' if value.type.bits == 64 else '__int_as_float'}({text})"
