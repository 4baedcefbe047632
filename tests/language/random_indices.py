"""Writes random integer kernels whose indices lie at and around the edges of their arrays.

Most accesses are safe for a reason that the compiler can find, or would be but for being off by
one. Loops need not end, so run them with `max_steps`.
"""

import random

_HEADER = """\
import numpy as np

import shoal


def sample(a, b, c, table: shoal.Table, grid: shoal.Table, row: shoal.Row):
    total, i, j, k, view = 0, 0, 1, len(row), table[1:]
    if c & 7 != 7:
        maybe, perhaps = a % (len(table) + 1), table[b:]
"""
_VARIABLES = ("a", "b", "i", "j", "k")


def write_kernel(seed: int) -> str:
    writer = _Writer(seed)
    lines = []
    while writer.budget > 0:
        lines += writer.statement([], 0)
    results = writer.random.sample(_VARIABLES, writer.random.randint(0, 3))
    lines.append(f"return total + 3 * ({' + 7 * '.join(['0', *results])})")
    return _HEADER + "\n".join(_indented(lines)) + "\n"


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.budget = self.random.randint(2, 9)
        self.favourite = self.one_of("table", "row")

    def one_of(self, *options):
        return self.random.choice(options)

    def array(self):
        return self.one_of(*[self.favourite] * 8, "table", "row", "view")

    def near(self, text):
        return self.one_of(*[text] * 4, f"({text} + 1)", f"({text} - 1)", f"({text} - 2)")

    def length(self):
        return self.near(f"len({self.array()})")

    def atom(self, counters):
        names = (*_VARIABLES, *counters * 4, "0", "1", self.length(), self.length())
        rare = self.one_of("maybe", "c", "-1", "3", "0x7FFFFFFFFFFFFFFF", "0x7FFFFFFF")
        return self.one_of(*names, rare) if self.random.random() < 0.9 else "2"

    def integer(self, counters, depth=1):
        if depth < 0 or self.random.random() < 0.45:
            return self.near(self.atom(counters))
        x, y = (self.integer(counters, depth - 1) for _ in range(2))
        small = self.one_of("2", "3", "4", "-2", "-1")
        return self.one_of(
            f"({x} + {y})",
            f"({x} - {y})",
            f"({self.length()} - {x})",
            f"({x} * {small})",
            f"({x} * {y})",
            f"({x} // {small})",
            f"(({x} + {y}) // 2)",
            f"({x} % {self.length()})",
            f"({x} {self.one_of('%', '//', '&', '>>')} {self.one_of(y, '3')})",
            f"({x} << 1)",
            f"{self.one_of('min', 'max')}({x}, {y})",
            f"min(max({x}, {self.near('0')}), {self.length()} - 1)",
            f"{self.one_of('abs', '-', '~')}({x})",
            f"int(np.{self.one_of('uint8', 'int8', 'int32', 'uint32')}(c) + np.int8(1))",
            f"int(np.{self.one_of('uint8', 'int32', 'uint64')}(a + {self.one_of(*_VARIABLES)}))",
            f"({x} if {self.test(counters)} else {y})",
            f"{self.array()}[{x}]",
            f"(2, 0, 1)[{x} % 3]",
            f"int(float({x} & 0xFFFFFFFF) / 2)",
        )

    def test(self, counters, subject=None):
        x = subject or self.one_of(*_VARIABLES, *counters)
        order = self.one_of("<", "<", "<=", ">", ">=", "!=", "==")
        return self.one_of(
            f"{x} {order} {self.atom(counters)}",
            f"{self.near(x)} {order} {self.length()}",
            f"{self.near('0')} <= {x} < {self.length()}",
            f"not ({x} < {self.near('0')} or {x} >= {self.length()})",
            f"({x} < 0 or {x} >= {self.length()})",
            f"{x} < {self.length()} and {self.array()}[{x}] != 2",
            f"(c + {x}) % 3 == 0",
        )

    def access(self, counters, index=None):
        index = index or self.integer(counters)
        return self.one_of(
            *[f"total += {self.array()}[{index}]"] * 4,
            f"row[{index}] = total & 3",
            f"total += grid[{index}, {self.atom(counters)} % grid.shape[1]]",
            f"total += {self.one_of('view', 'view', 'perhaps')}[{self.one_of(index, '0', '-1')}]",
        )

    def statement(self, counters, depth, in_loop=False):
        self.budget -= 1
        name, kind = self.one_of(*_VARIABLES), self.random.random()
        if kind < 0.3 and depth < 3:
            return self.loop(counters, depth)
        if kind < 0.45 and depth < 3:
            lines = [f"if {self.test(counters, name)}:"]
            lines += self.block([*counters, name], depth, in_loop)
            other = self.one_of([], [], ["    raise ValueError"], None)
            other = self.block([*counters, name], depth, in_loop) if other is None else other
            return [*lines, "else:", *other] if other else lines
        if kind < 0.6:
            leaving = ("break", "break", "continue") * in_loop
            way = self.one_of(*leaving, "raise ValueError", f"return {self.atom(counters)}")
            setting = [f"    {name} = {self.atom(counters)}"] * self.random.randint(0, 1)
            return [f"if {self.test(counters)}:", *setting, f"    {way}"]
        return [
            self.one_of(
                *[self.access(counters) for _ in range(3)],
                f"{name} = {self.integer(counters)}",
                f"{name} {self.one_of('+=', '+=', '-=')} {self.one_of('1', '1', '2', 'c & 1')}",
                f"assert {self.test(counters)}",
                f"view = {self.one_of('table[{}:]', 'table[:{}]').format(self.atom(counters))}",
            )
        ]

    def block(self, counters, depth, in_loop):
        lines = [self.access(counters, self.near(counters[-1]))] * (self.random.random() < 0.7)
        for _ in range(self.random.randint(not lines, 2)):
            at = self.one_of(0, len(lines))
            lines[at:at] = self.statement(counters, depth + 1, in_loop)
        return _indented(lines)

    def loop(self, counters, depth):
        name, end = self.one_of("i", "j", "k"), self.one_of(self.length(), self.atom(counters))
        end = "c" if end.startswith("0x") else end  # a constant number of passes takes no steps
        start = self.one_of("0", "0", "0", "1", self.atom(counters))
        rising, falling = f"{name} += {self.one_of(1, 1, 2)}", f"{name} -= 1"
        around = f"{name} = ({name} {self.one_of('+ 1', '- 1', '+ 3')}) % {end}"
        heading, *ending = self.one_of(
            ([f"for {name} in range({end}):"],),
            ([f"for {name} in range({self.one_of(3, 70)}):"],),
            ([f"for {name} in range({start}, {end}, {self.one_of(1, 1, 2, 3)}):"],),
            ([f"for {name} in range({end} - 1, {self.near('-1')}, {self.one_of(-1, -2)}):"],),
            ([f"for {name} in reversed(range({start}, {end})):"],),
            ([f"for {name}, b in enumerate({self.array()}[{start}:]):"],),
            ([f"{name} = {start}", f"while {name} {self.one_of('<', '<=', '!=')} {end}:"], rising),
            ([f"{name} = {start}", f"while {self.test(counters, name)}:"], rising),
            ([f"{name} = {end}", f"while {name} {self.one_of('>', '>=', '!=')} 0:"], falling),
            ([f"{name} = {start}", "while True:"], rising, f"if {name} >= {end}: break"),
            ([f"while {self.array()}[{name}] != 2:"], self.one_of(around, rising)),
            (["while True:"], around, f"if {self.array()}[{name}] == 1: break"),
            (["while b:"], "a, b = b, a % b"),
            (
                [f"i, j = {start}, {end}", f"while j - i > {self.one_of(0, 1)}:"],
                "k = (i + j) // 2",
                f"if {self.array()}[k] < c: i = {self.near('k')}",
                f"else: j = {self.near('k')}",
            ),
        )
        lines = heading + self.block([*counters, name], depth, True) + _indented(ending)
        if self.random.random() < 0.15:
            lines += ["else:", f"    {name} = {self.atom(counters)}"]
        return lines + [self.access(counters, self.near(name))] * (self.random.random() < 0.2)
