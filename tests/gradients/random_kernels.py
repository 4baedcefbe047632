"""Writes random kernels of floats whose results have slopes almost everywhere.

Values that reach a result stay small and finite, and every loop ends. Those that do not reach one
may be NaN or infinite.
"""

import random

TABLE_LENGTH, ROW_LENGTH, SUMS = 5, 6, 3
LARGE, GRID = 140, (17, 18)  # too large for registers
PARAMETERS = (
    "a, b, v: shoal.Vec[3], table: shoal.Table, row: shoal.Row, n, "
    "sums: shoal.Accumulator, rng: shoal.Rng"
)
ARGUMENTS = "a, b, v, table, row, n, sums, rng"
_FEATURES = "small large grid table row scratch sums complex draws nan helper failure"


def write_kernel(seed):
    """The source of a function `sample` that returns a number and a vector of two."""
    return _Writer(seed).module()


def draw_of(seed):
    """The one method that a kernel draws with, so that its draws can be made beforehand."""
    return ("normal", "random")[seed % 2]


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.draw = draw_of(seed)
        self.features = set(self.random.sample(_FEATURES.split(), self.random.randint(2, 5)))
        self.budget = self.random.randint(6, 14)
        self.names = 0
        self.counters = []
        self.depth = self.loops = 0
        self.result = "x + 0.5 * y * z"

    def module(self):
        start, ends = ["x, y, z = a, b, v[0] * v[1]"], []
        for feature, first, last in (
            ("small", "small = np.array([a, v[2], 0.5, b])", "small[n % 4]"),
            ("large", f"large = np.sin(np.arange({LARGE}) * 0.3 + a)", "0.1 * np.sum(large[::9])"),
            ("grid", f"grid = np.zeros({GRID}) + b", "0.1 * np.sum(grid[:4, :5] * grid[1, :5])"),
            ("complex", "c = complex(a, v[2])", "c.real * c.imag"),
            ("scratch", "row[0] = a * b", "row[n % 3]"),
        ):
            if feature in self.features:
                start.append(first)
                ends += [last] * self.chance(0.8)
        self.result = f"{' + '.join([self.result, *ends])}, np.array([y, z * v[2]])"
        body = [*self.block(1), *self.loop()]
        while self.budget > 0:
            body += self.statement()
        lines = [
            "def helper(p, q):",
            "    for i in range(int(2.5 + 2 * np.sin(7 * q))):",
            "        if p > 0.813:",
            "            return p * q",
            "        p = np.sin(p + q) + 0.3",
            "    return p",
            f"def sample({PARAMETERS}):",
            *_indented([*start, *body, f"return {self.result}"]),
        ]
        return "\n".join(lines) + "\n"

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def variable(self):
        return self.pick("x", "y", "z")

    def constant(self):
        return f"{self.random.uniform(0.1, 0.9):.4f}"

    def index(self, length):
        counter = self.pick("n", *self.counters, *self.counters)
        return self.pick(
            f"{self.random.randrange(min(length, 4))}",
            f"{counter} % {length}",
            f"{counter} % {min(length, 3)}",
            f"({counter} + n) % {length}",
            f"-1 - {counter} % {length}",
            f"int(1.37 + np.sin({self.variable()}))",
        )

    def window(self):
        counter = self.pick("n", *self.counters)
        return self.pick("3", "40", f"1 + {counter} % 5", f"2 + (n + {counter}) % 30")

    def atom(self):
        if self.chance(0.55):
            return self.pick("x", "y", "z", "x", "y", "z", "a", "b", "v[1]", self.constant())
        forms = {
            "small": lambda: f"small[{self.index(4)}]",
            "large": lambda: self.pick(
                f"large[{self.index(LARGE)}]", f"0.05 * np.sum(large[: {self.window()}])"
            ),
            "grid": lambda: f"grid[{self.index(GRID[0])}, {self.index(GRID[1])}]",
            "table": lambda: f"table[{self.index(TABLE_LENGTH)}]",
            "row": lambda: f"row[{self.index(ROW_LENGTH)}]",
            "scratch": lambda: f"row[{self.index(ROW_LENGTH)}]",
            "complex": lambda: self.pick("c.real", "c.imag", "abs(c + 4.1)"),
        }
        usable = [form for feature, form in forms.items() if feature in self.features]
        return self.pick(lambda: f"v[{self.index(3)}]", *usable, *usable)()

    def expression(self, depth=2):
        if not depth or self.chance(0.15):
            return self.atom()
        p, q, k = self.expression(depth - 1), self.expression(depth - 1), self.constant()
        forms = [
            f"({p} + {q})",
            f"({p} * {q} - {k})",
            f"({p} * {q} + {self.atom()})",
            f"({p} - {k} * {q})",
            f"({p} / (1.5 + {q} * {q}))",
            f"({p} / np.sqrt(1.0 + ({q}) ** 2))",
            f"np.{self.pick('sin', 'cos', 'tanh', 'arctan')}({p})",
            f"np.exp(-abs({p} + {k}))",
            f"{self.pick('min', 'max')}({p} + {k}, {q})",
            f"({p} if {self.condition()} else {q})",
        ]
        if "nan" in self.features:
            x = self.variable()
            forms += [
                f"np.where({x} > {k}, np.sqrt({x} - {k}) * ({x} - {k}), {p})",
                f"np.where({x} < {k}, {p}, np.log({x}) * {q})",
                f"np.where(n % 2 == 0, {p}, {q} / (n % 2))",
                f"(np.log({x}) * {p} if {x} > {k} else {q})",
            ]
        if "helper" in self.features and self.loops < 2:
            forms.append(f"helper({p}, {q})")
        return self.pick(*forms)

    def bounded(self):
        value = self.expression()
        if "draws" in self.features and self.chance(0.4):
            value += f" + {self.atom()} * rng.{self.draw}()"
        return self.pick(f"np.sin({value})", f"np.arctan({value})", f"0.9 * np.tanh({value})")

    def condition(self):
        counter = self.pick("n", *self.counters)
        simple = f"{self.atom()} {self.pick('<', '>')} {self.pick('', '-')}{self.constant()}1"
        return self.pick(
            simple,
            simple,
            f"({counter} + n) % 3 == 1",
            f"{simple} {self.pick('and', 'or')} {counter} % 2 == 0",
        )

    def block(self, most=3):
        return [line for _ in range(self.random.randint(1, most)) for line in self.statement()]

    def nested(self):
        self.depth += 1
        lines = _indented(self.block())
        self.depth -= 1
        return lines

    def statement(self):
        self.budget -= 1
        forms = [self.assignment] * 2
        forms += [getattr(self, f"use_{each}", self.assignment) for each in sorted(self.features)]
        if self.budget > 0 and self.depth < 3:
            forms += [self.branch] + [self.loop] * (self.loops < 2)
        if self.depth:
            forms.append(self.jump)
        return self.pick(*forms)()

    def assignment(self):
        x, y = self.random.sample("xyz", 2)
        return self.pick(
            [f"{x} = {self.bounded()}"],
            [f"{x} = 0.6 * {x} + 0.4 * {self.bounded()}"],
            [f"{x} += 0.1 * {self.bounded()}"],
            [f"{x}, {y} = {y}, {self.pick(x, self.bounded())}"],
            [f"v[{self.index(3)}] = {self.bounded()}"],
        )

    def branch(self):
        lines = [f"if {self.condition()}:", *self.nested()]
        return [*lines, "else:", *self.nested()] if self.chance(0.5) else lines

    def jump(self):
        ways = [f"return {self.result}", *["break", "continue"] * 2 * bool(self.loops)]
        return [f"if {self.condition()}:", f"    {self.pick(*ways)}"]

    def loop(self):
        i, clock, most = self.name("i"), self.name("t"), self.pick(3, 7) if self.loops else 30
        count = self.pick("n", "n + 1", "2 * n") if most == 30 else f"n % {most}"
        head = self.pick(
            [f"for {i} in range({count}):"],
            [f"for {i} in range({count}, 0, -2):"],
            [f"for {i} in range({self.pick(2, 9) if self.loops else self.pick(3, 17, 33, 70)}):"],
            [f"{i} = 0", f"while {i} < {most} and ({self.condition()}):", f"    {i} += 1"],
            [
                f"{i}, {clock} = 0, 0.0",
                f"while {clock} < {most / 7.3:.3f}:",
                f"    {i} += 1",
                f"    {clock} += 0.3 + 0.15 * np.sin({self.variable()})",
            ],
        )
        before, first = [], []
        if "nan" in self.features and self.chance(0.6):
            # Only a pass that has seen it to be a number uses it, so its last value may be NaN.
            root, x = self.name("root"), self.variable()
            before = [f"{root} = np.sqrt(1.5 + np.sin({x}))"]
            first = [
                f"if {root} == {root}:",
                f"    {x} = 0.5 * {x} + 0.3 * np.sin({root})",
                f"{root} = {self.pick('np.log', 'np.log1p')}(np.where({x} > 0.2131, {x}, {x} - 9))",
            ]
        self.counters.append(i)
        self.loops += 1
        body = [*_indented(first), *self.nested(), *_indented(self.assignment())]
        self.loops -= 1
        self.counters.pop()
        return [*before, *head, *body]

    def use_small(self):
        return self.pick(
            [f"small[{self.index(4)}] = {self.bounded()}"],
            [f"small = np.sin(small[::-1] + {self.atom()})"],
            [f"small[{self.index(4)}] *= {self.bounded()}"],
        )

    def use_large(self):
        m = self.name("m")
        sized = f"{m} = {self.window()}"
        return self.pick(
            [f"large[{self.index(LARGE)}] = {self.bounded()}"],
            [f"large[{self.index(LARGE)}] *= {self.bounded()}"],
            [f"large *= {self.bounded()}"],
            [f"large = np.sin(large + {self.atom()})"],
            [f"large[1:-1] = 0.5 * (large[2:] + large[:-2]) * {self.bounded()}"],
            [sized, f"large[:{m}] = np.sin(large[1 : {m} + 1] * large[:{m}] + {self.atom()})"],
            [sized, f"large[1 : {m} + 1] = large[:{m}]"],
        )

    def use_grid(self):
        i, j = self.index(GRID[0]), self.index(GRID[1])
        return self.pick(
            [f"grid[{i}, {j}] = {self.bounded()}"],
            [f"grid[{i}] = np.sin(grid[{self.index(GRID[0])}] * {self.atom()} + 0.3)"],
            [f"grid[:, {j}] *= {self.bounded()}"],
            [f"grid[1:4, :5] = np.cos(grid[:3, 1:6] * grid[1:4, :5] + {self.atom()})"],
        )

    def use_scratch(self):
        return self.pick(
            [f"row[{self.index(ROW_LENGTH)}] = {self.bounded()}"],
            [f"row[{self.index(ROW_LENGTH)}] *= {self.bounded()}"],
            [f"row[1:] = np.sin(row[:-1] + {self.atom()})"],
        )

    def use_row(self):
        return [f"row[{self.index(ROW_LENGTH)}] = {self.bounded()}"]

    def use_sums(self):
        return [f"sums[{self.index(SUMS)}] += {self.pick('1.0', self.bounded())}"]

    def use_complex(self):
        other = f"complex({self.bounded()}, {self.bounded()})"
        return self.pick(
            [f"c = 0.4 * c * {other} + 0.2j"],
            [f"c = {other} / (c.conjugate() * c + 1.0)"],
            [f"c = 0.5 * np.exp(1j * {self.atom()} - 0.1 * c)"],
        )

    def use_failure(self):
        return [f"assert n % 4 != 1 or {self.condition()}"]
