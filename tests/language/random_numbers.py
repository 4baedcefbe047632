"""Writes random kernels whose numbers could lose their size or their digits.

Each has assignments, branches and loops over three variables, and one sort of expression.
"""

import random

_HEADER = "import math\n\n\n"


class _Writer:
    """`heading`, `start` and `ending` frame the body, whose expressions `number` writes."""

    heading = start = ending = ""
    has_loops = True

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []

    def module(self):
        lines = [self.start, *self.statements(self.random.randint(2, 5), 0), self.result()]
        return f"{_HEADER}def sample({self.heading}):\n" + "".join(f"    {x}\n" for x in lines)

    def result(self):
        return f"return {self.ending}"

    def one_of(self, words):
        return self.random.choice(words.split() if isinstance(words, str) else words)

    def statements(self, count, depth):
        return [line for _ in range(count) for line in self.statement(depth)]

    def block(self, depth):
        return [f"    {line}" for line in self.statements(self.random.randint(1, 2), depth + 1)]

    def statement(self, depth):
        chance = self.random.random() if depth < 2 else 1
        if chance < 0.2:
            lines = [f"if {self.condition()}:", *self.block(depth)]
            return [*lines, "else:", *self.block(depth)] if chance < 0.07 else lines
        if chance < 0.45 and self.has_loops:
            return self.loop(depth)
        return [self.assignment()]

    def loop(self, depth):
        i, passes = f"i{depth}", self.one_of(["k % 7", "k", "3", "k // 2"])
        self.counters.append(i)
        body = self.block(depth)
        if self.random.random() < 0.2:
            body += [f"    if {self.condition()}:", "        break"]
        self.counters.pop()
        if self.random.random() < 0.7:
            return [f"for {i} in range({passes}):", *body]
        return [f"{i} = 0", f"while {i} < {passes}:", *body, f"    {i} += 1"]

    def condition(self):
        if self.random.random() < 0.3:
            return self.one_of(["k % 3 == 0", "k > 9"])
        return f"{self.number(1)} {self.one_of('< <= == != >')} {self.number(1)}"

    def assignment(self):
        return f"{self.one_of('p q r')} {self.one_of('= = += -=')} {self.number(2)}"


class LargeIntegers(_Writer):
    """Python ints of every size, on their way to results, floats, masks and comparisons."""

    heading, start = "a: int, b: int, k: int, shared", "p, q, r = a, 1, shared"
    _CONSTANTS = "1 2 3 -1 -7 31 1000003 2**31 2**62 (2**63-1) (2**64-1) 10**19 10**30 -3**50"

    def result(self):
        ends = ["float({})", "{} & 0xFFFF", "{} % 1009", "{}", "{} > b", "({} >> 40) & 255"]
        return "return " + ", ".join(self.one_of(ends).format(name) for name in "pqr")

    def assignment(self):
        # Squaring in a loop would take Python for ever.
        name, number = self.one_of("p q r"), self.number(2)
        if self.counters and any(each in number for each in ("* p", "* q", "* r", "** ", "* (")):
            return f"{name} = {number} {self.one_of(['% 1000003', '& (2**64-1)', '% (2**61-1)'])}"
        return f"{name} {self.one_of('= = += -=')} {number}"

    def number(self, depth):
        if depth <= 0:
            return self.one_of([*"pqrpqrabk", "shared", *self.counters, self.constant()])
        x, y = self.number(depth - 1), self.number(self.random.randrange(depth))
        count = self.one_of(["1", "13", "32", "63", "64", "70", "k", "(3 * k)"])
        return self.one_of(
            [
                *[f"({x} {self.one_of('+ - *')} {y})"] * 6,
                f"({x} * {self.constant()})",
                f"({x} {self.one_of('& | ^')} {y})",
                f"({x} {self.one_of('// %')} {self.one_of([y, self.constant(), '(b | 1)'])})",
                f"({x} {self.one_of('<< >>')} {count})",
                f"({x} ** {self.one_of(['2', '3', '(k % 5)'])})",
                f"{self.one_of('abs - ~')}({x})",
                f"{self.one_of('min max')}({x}, {y})",
                x,
            ]
        )

    def constant(self):
        return f"({self.one_of(self._CONSTANTS)})"


class NarrowPaths(_Writer):
    """Counters that become NumPy's narrow integers on the paths of some samples."""

    heading, start = "narrow, k: int", "p, q, r = 0, 1, 100"
    ending = "p * 0.5, int(q), r > 120"

    def assignment(self):
        name = self.one_of("p q r")
        if self.random.random() < 0.35:
            return f"if k == {self.random.randint(0, 25)}: {name} {self.one_of('= +=')} narrow"
        step = self.one_of(["1", "7", "100", "50"])
        return f"{name} = {name} {self.one_of('+ + + - // % ^')} {step}"

    def number(self, depth):
        return self.one_of(["p", "q", "r", "0", "100", "300", "(p // 3)", "abs(q)", "min(r, 90)"])


class SharedFloats(_Writer):
    """Python floats of sizes that float32 cannot hold, or cannot tell apart."""

    heading, start = "x, t0, t1, tiny, k", "p, q, r = t0, t1, tiny"
    ending = "x * (q - p), x * math.log(abs(r) + 1e-300), p < q"
    has_loops = False

    def number(self, depth):
        if depth <= 0:
            return self.one_of("p q r p q r t0 t1 tiny k 0.1 3 1e40")
        x, y = self.number(depth - 1), self.number(depth - 1)
        return self.one_of(
            [
                *[f"({x} {self.one_of('+ - *')} {y})"] * 4,
                f"({x} {self.one_of('/ % //')} (abs({y}) + tiny))",
                f"{self.one_of('abs - float')}({x})",
                f"math.sqrt(abs({x}))",
                f"{self.one_of('min max')}({x}, {y})",
                f"({x} if k > 3 else {y})",
            ]
        )
