"""Writes random kernels that mean the same compiled in exact math as they do in Python.

Integers stay small, float divisors stay away from zero, and every loop ends. Within that, anything
may happen: overflow to infinity, NaN, and every kind of failure.
"""

import random
from dataclasses import dataclass, field, replace

# Marks where a step begins. Python ignores it, and the reference turns it into a call.
STEP = "pass  # step"
ROW_LENGTH = 4
TABLE_LENGTH = 5

_HEADER = """\
import math

import numpy as np

import shoal

WEIGHTS = (0.5, -1.25, 3.0)
"""


@dataclass
class _Place:
    """What the code at some point may use."""

    floats: list[str]
    ints: list[str]
    result: str  # the kinds that the function returns, a letter each
    counters: list[str] = field(default_factory=list)
    depth: int = 0
    loops: int = 0


def write_kernel(seed: int) -> str:
    """The source of a module whose function `sample` is a kernel's body."""
    return _Writer(seed).module()


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.helpers = []
        self.names = 0
        self.budget = 0
        # A kernel in which many things can fail leaves no sample alive to compare.
        self.risk = self.random.choice([0.0, 0.3, 1.0])
        # Some kernels are short, and mostly made of ways out of loops and helpers.
        self.is_jumpy = self.random.random() < 0.4

    def module(self):
        lines = []
        for at in range(self.random.randint(0, 2)):
            lines += self.function(f"helper{at}(x, y, n, k, v, table, row)", "fi", 4)
            self.helpers.append(f"helper{at}")
        arguments = "x, y, n, k, v: shoal.Vec[3], table: shoal.Table, row: shoal.Row"
        lines += self.function(f"sample({arguments})", "ffibv", 7 if self.is_jumpy else 14)
        return _HEADER + "\n".join(lines) + "\n"

    def function(self, heading, result, budget):
        self.budget = budget
        place = _Place(["x", "y", "z"], ["k", "m"], result)
        body = ["z, m, flag, total = 0.25, 1, False, 0", "u = np.array([x, 1.0, y])"]
        body += ["if n % 8 != 7:", "    maybe = y"]
        while self.budget > 0:
            body += self.statement(place)
        ending = "x + y + z + total + u[0], (k + m + flag) % 97"
        if result != "fi":
            ending = "x + total, y - z, k + m, flag, u + v"
        return ["", "", f"def {heading}:", *_indented([*body, f"return {ending}"])]

    def pick(self, *options):
        """Fill in one of the (weight, function) pairs."""
        weights, makers = zip(*options, strict=True)
        return self.random.choices(makers, weights)[0]()

    def one_of(self, words):
        return self.random.choice(words.split() if isinstance(words, str) else words)

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def block(self, place, may_leave=True):
        inner = replace(place, depth=place.depth + 1)
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(inner)]
        if may_leave and self.random.random() < 0.3:
            lines.append(self.exit(place))
        return _indented(lines)

    def exit(self, p):
        return self.pick(
            (4 * bool(p.loops), lambda: "break"),
            (3 * bool(p.loops), lambda: "continue"),
            (
                3 if self.is_jumpy else 1,
                lambda: "return " + ", ".join(self.of_kind(kind, p) for kind in p.result),
            ),
            (0.3 * self.risk, lambda: "raise ValueError('chosen')"),
        )

    def statement(self, p):
        self.budget -= 1
        nests = self.budget > 0 and p.depth < 4
        return self.pick(
            (4 if self.is_jumpy else 8, lambda: [self.simple(p)]),
            (3 * nests, lambda: self.branch(p)),
            (4 * (nests and p.loops < 3), lambda: self.loop(p)),
            (1 + p.loops, lambda: [f"if {self.rarely(p)}:", f"    {self.exit(p)}"]),
        )

    def simple(self, p):
        f, i, b = (lambda: self.float(p)), (lambda: self.int(p)), (lambda: self.bool(p))
        vector = self.one_of("u v")
        # What a path changes in place, and what it rebinds, must both survive its exit.
        often = 5 if self.is_jumpy else 1
        # A helper's v is its caller's too. If it were so on some paths only, shoal would refuse.
        owns_v = p.result != "fi"
        return self.pick(
            (4, lambda: f"{self.one_of(p.floats)} {self.one_of('= += -= *=')} {f()}"),
            (3, lambda: f"{self.one_of(p.ints)} = {i()} % 101 - 20"),
            (1, lambda: f"flag = {b()}"),
            (1, lambda: f"total += {f()}"),
            (0.5, lambda: f"maybe = {f()}"),
            (1, lambda: f"x, y, z = y, {f()}, x"),
            (often, lambda: f"{vector}[{self.index(p, 3)}] {self.one_of('= +=')} {f()}"),
            (often, lambda: f"{vector if owns_v else 'u'} = {self.vector(p)}"),
            (0.2 * often * owns_v, lambda: "u, v = v.copy(), u.copy()"),
            (0.5, lambda: f"{vector}[1:] = {self.vector(p)}[:2]"),
            (0.5, lambda: f"{vector} += {self.vector(p)}"),
            (1.5, lambda: f"row[{self.index(p, ROW_LENGTH)}] {self.one_of('= +=')} {f()}"),
            (0.5 * self.risk, lambda: f"assert not {self.rarely(p)}"),
            (2 * bool(self.helpers), lambda: f"z, m = {self.helper_call(p)}"),
        )

    def helper_call(self, p):
        x, k, vector = self.float(p, 1), self.int(p, 1), self.one_of("u v")
        return f"{self.one_of(self.helpers)}({x}, y, n, {k} % 50, {vector}, table, row)"

    def branch(self, p):
        lines = [f"if {self.bool(p)}:", *self.block(p)]
        if self.random.random() < 0.25:
            lines += [f"elif {self.bool(p)}:", *self.block(p)]
        if self.random.random() < 0.5:
            lines += ["else:", *self.block(p, may_leave=False)]
        return lines

    def loop(self, p):
        i, bound, step = self.name("i"), self.varying(p, self.random.randint(3, 7)), f"    {STEP}"
        start, advance = f"{i} = 0", f"    {i} += 1"
        heading = self.pick(
            (3, lambda: [f"for {i} in range({bound}):", step]),
            (1, lambda: [f"for {i} in range({bound}, -2, {self.one_of('-1 -2 -3')}):", step]),
            (1, lambda: [f"for {i} in range(1, 7, {bound} + 1):", step]),
            (2, lambda: [f"for {i} in range({self.one_of('1 2 3 3 9')}):"]),
            (1, lambda: [f"for {i}, z in enumerate(WEIGHTS):"]),
            (0.5, lambda: [f"for {i}, y in enumerate(table):", step]),
            (2, lambda: [start, f"while {i} < {bound}:", step, advance]),
            (2, lambda: [start, f"while {i} < 6 and {self.bool(p)}:", step, advance]),
            (1, lambda: [start, "while True:", step, advance, f"    if {i} > {bound}: break"]),
        )
        inner = replace(p, counters=[*p.counters, i], loops=p.loops + 1)
        lines = heading + self.block(inner, may_leave=self.is_jumpy or self.random.random() < 0.2)
        return [*lines, "else:", *self.block(p)] if self.random.random() < 0.15 else lines

    def varying(self, p, limit):
        """An integer below `limit` that the compiler cannot know."""
        return f"(n + {self.int(p, 1)}) % {limit}"

    def rarely(self, p):
        return f"({self.varying(p, self.random.randint(3, 11))} == 0)"

    def index(self, p, length):
        return self.pick(
            (2, lambda: str(self.random.randrange(-length, length))),
            (3, lambda: f"{self.int(p, 1)} % {length}"),
            (1, lambda: f"{self.int(p, 1)} % {length} - {length}"),
            (0.4 * self.risk, lambda: f"{self.varying(p, 2 * length + 1)} - {length}"),
        )

    def of_kind(self, kind, p):
        return {"f": self.float, "i": self.int, "b": self.bool, "v": self.vector}[kind](p)

    def float(self, p, depth=2):
        f, i, b = (lambda m=m: m(p, depth - 1) for m in (self.float, self.int, self.bool))
        if depth <= 0:
            return self.pick(
                (8, lambda: self.one_of(p.floats)),
                (2, lambda: self.one_of("0.0 -0.0 1.0 0.1 -2.5 3.0 1e-3")),
                (0.05, lambda: self.one_of("1e300 math.inf math.nan")),
                (0.2 * self.risk, lambda: "maybe"),
            )
        return self.pick(
            (2, f),
            (6, lambda: f"({f()} {self.one_of('+ - *')} {f()})"),
            (1, lambda: f"({f()} {self.one_of('+ - *')} {self.one_of([i, b])()})"),
            (1, lambda: f"({f()} {self.one_of('/ / / // %')} (abs({f()}) + 0.5))"),
            (0.5, lambda: f"({i()} / {self.one_of('2 3 -7')})"),
            (1, lambda: f"{self.one_of('min max')}({f()}, {f()})"),
            (1, lambda: f"{self.one_of('abs - float')}({f()})"),
            (0.5, lambda: f"math.sqrt(abs({f()}))"),
            (1, lambda: f"({f()} if {b()} else {f()})"),
            (0.3, lambda: f"({f()} {self.one_of('and or')} {f()})"),
            (1.5, lambda: f"{self.one_of('u v WEIGHTS')}[{self.index(p, 3)}]"),
            (0.5, lambda: f"table[{self.index(p, TABLE_LENGTH)}]"),
            (0.5, lambda: f"row[{self.index(p, ROW_LENGTH)}]"),
        )

    def int(self, p, depth=2):
        f, i, b = (lambda m=m: m(p, depth - 1) for m in (self.float, self.int, self.bool))
        if depth <= 0:
            return self.one_of([*p.ints, *p.counters * 2, "n", str(self.random.randint(-3, 9))])
        return self.pick(
            (4, i),
            (4, lambda: f"({i()} {self.one_of('+ - * & | ^')} {i()})"),
            (1, lambda: f"({i()} {self.one_of('// %')} {self.one_of('1 2 3 4 -1 -5')})"),
            (0.5 * self.risk, lambda: f"({i()} {self.one_of('// %')} {i()})"),
            (0.5, lambda: f"({i()} {self.one_of('<< >>')} {i()} % 5)"),
            (0.5, lambda: f"{self.one_of('min max')}({i()}, {i()})"),
            (0.5, lambda: f"{self.one_of('abs - ~')}({i()})"),
            (0.5, lambda: f"({i()} + int({b()}))"),
            (0.5, lambda: f"{self.one_of('int round')}(max(-50.0, min(50.0, {f()})))"),
            (0.2 * self.risk, lambda: f"int(max(min({f()}, 50.0), -50.0))"),
            (0.5, lambda: f"({i()} if {b()} else {i()})"),
        )

    def bool(self, p, depth=2):
        f, i, b = (lambda m=m: m(p, depth - 1) for m in (self.float, self.int, self.bool))
        order = self.one_of("< <= > >=")
        if depth <= 0:
            return self.one_of(["flag", f"({self.one_of(p.floats)} {order} 0.3)", "(n % 2 == 0)"])
        return self.pick(
            (1, b),
            (3, lambda: f"({f()} {order} {f()})"),
            (2, lambda: f"({i()} {self.one_of('< <= == != >')} {i()})"),
            (0.5, lambda: f"({f()} {self.one_of('== != <')} {i()})"),
            (0.5, lambda: f"({f()} {order} {f()} {order} {f()})"),
            (2, lambda: f"({b()} {self.one_of('and or & ^')} {b()})"),
            (0.5, lambda: f"(not {self.one_of([b, i, f])()})"),
            (0.3, lambda: f"{self.one_of('any all')}(each {order} {f()} for each in u)"),
        )

    def vector(self, p):
        return self.pick(
            (2, lambda: f"(u {self.one_of('+ - *')} v)"),
            (2, lambda: f"({self.one_of('u v v[::-1]')} * {self.float(p, 1)})"),
            (1, lambda: f"np.array([{', '.join(self.float(p, 1) for _ in range(3))}])"),
        )
