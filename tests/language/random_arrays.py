"""Writes random kernels that are mostly about a sample's arrays: their views, copies and lives.

The arrays are short, so that a test can choose where they live by lowering the limits.
"""

import re
from dataclasses import dataclass, replace

from tests.language.random_kernels import _HEADER, STEP, TABLE_LENGTH, _indented, _Place, _Writer

LENGTH = 7  # of `v`, `row`, and the rows of a matrix
MATRIX = (3, LENGTH)

# The variables that hold arrays, by the letter of their elements' type and their shape.
_VARIABLES = {
    ("f", 3): "u w",
    ("f", 5): "d e",
    ("f", LENGTH): "a b v",
    ("f", MATRIX): "g h",
    ("i", LENGTH): "p r",
    ("b", LENGTH): "q",
}
_FIRST_VALUES = {
    "u": "np.array([x, 1.0, y])",
    "w": "v[2:5] * y",
    "d": "table * y",
    "e": "np.zeros(5)",
    "a": "v + x",
    "b": "np.arange(7) * 0.5",
    "g": "np.outer(v[:3], v)",
    "h": "np.ones((3, 7))",
    "p": "np.arange(7) * k % 5",
    "r": "np.zeros(7, np.int64)",
    "q": "v > 0.0",
    # Only the sample knows the lengths of these.
    "c": "v[n % 7 :] * y",
    "o": "v[: n % 9].copy()",
}


@dataclass
class _ArrayPlace(_Place):
    views: tuple[tuple[str, int], ...] = ()  # names for vectors of floats, and their lengths


def write_kernel(seed: int) -> str:
    """The source of a module whose function `sample` is a kernel's body."""
    return _ArrayWriter(seed).module()


class _ArrayWriter(_Writer):
    def __init__(self, seed):
        super().__init__(seed)
        # Statements meet more often if they are about few arrays.
        self.forms = [("f", LENGTH), *self.random.sample(list(_VARIABLES), 2)]
        self.unevenness = self.random.choice([0, 1, 10])
        self.aliasing = self.random.choice([0, 0, 1])

    def module(self):
        lines = []
        for at in range(self.random.choice([0, 0, 1, 2])):
            lines += self.function(f"helper{at}(x, y, n, k, v, table, row)", "fa", 3)
            self.helpers.append(f"helper{at}")
        arguments = f"x, y, n, k, v: shoal.Vec[{LENGTH}], table: shoal.Table, row: shoal.Row"
        lines += self.function(f"sample({arguments})", "fiaA", 7 if self.is_jumpy else 10)
        return _HEADER + "\n".join(lines) + "\n"

    def function(self, heading, result, budget):
        self.budget, body = budget, []
        place = _ArrayPlace(["x", "y", "z"], ["k", "m"], result)
        while self.budget > 0:
            body += self.statement(place)
        ending = f"x + z + total, {self.one_of(['a', 'b', 'a - b'])}"
        if result != "fa":
            ending = f"x + z + total, k + m + flag, {self.one_of('a b v')}, {self.digest()}"
        body.append(f"return {ending}")
        used = set(re.findall(r"\w+", "\n".join(body)))
        start = ["z, m, flag, total, maybe = 0.25, 1, False, 0.0, y"]
        start += [f"{name} = {value}" for name, value in _FIRST_VALUES.items() if name in used]
        return ["", "", f"def {heading}:", *_indented(start + body)]

    def digest(self):
        """A matrix that depends on most arrays in use. The others are dead at the end."""
        terms = ["np.zeros((3, 7))"]
        for kind, shape in dict.fromkeys(self.forms):
            for name in _VARIABLES[kind, shape].split():
                if self.random.random() < 0.8:
                    joined = f"np.concatenate(({name}, {name}, {name}))[:7]"
                    terms.append(f"{joined if shape in (3, 5) else name} * {len(terms)}")
        if self.unevenness:
            terms.append("np.concatenate((c, o, np.ones(7)))[np.arange(7)]")
        return " + ".join(terms)

    def of_kind(self, kind, p):
        if kind == "A":
            return self.digest()
        return self.fresh(p, "f", LENGTH) if kind == "a" else super().of_kind(kind, p)

    def statement(self, p):
        nests = self.budget > 1 and p.depth < 4
        return self.pick(
            (10, lambda: _Writer.statement(self, p)),
            (1.5 * nests, lambda: self.with_name(p)),
            (0.7 * (nests and p.loops < 3), lambda: self.loop_over_array(p)),
        )

    def with_name(self, p):
        """A view or a temporary, and some statements that may use it or change its sources."""
        name, n = self.name("s"), self.one_of([3, 5, LENGTH])
        value = self.one_of([self.fresh, self.target])(p, "f", n)
        inner = replace(p, views=(*p.views, (name, n)), depth=p.depth + 1)
        lines = [line for _ in range(self.random.randint(1, 2)) for line in self.statement(inner)]
        return [f"{name} = {value}", *lines, f"total += {name}[{self.index(p, n)}]"]

    def loop_over_array(self, p):
        inner, name = replace(p, loops=p.loops + 1), self.name("s")
        heading = self.pick(
            (2, lambda: [f"for z in {self.one_of([self.fresh, self.own])(p, 'f', 5)}:"]),
            (1, lambda: [f"for z in {self.one_of('a b')}[: {self.varying(p, 9)}]:", f"    {STEP}"]),
            (1, lambda: [f"for {name} in {self.one_of('g h')}:"]),
        )
        if name in heading[0]:
            inner = replace(inner, views=(*p.views, (name, LENGTH)))
        return heading + self.block(inner, may_leave=self.is_jumpy)

    def simple(self, p):
        kind, shape = self.one_of(self.forms)
        names = _VARIABLES[kind, shape].split()
        # A helper's v is its caller's too. If it were so on some paths only, shoal would refuse.
        names = [name for name in names if name != "v" or p.result != "fa" or self.aliasing]
        self.random.shuffle(names)
        first, second = names[0], names[-1]
        n = shape if shape == MATRIX else self.one_of([shape, shape, 3, min(shape, 5)])
        update = self.one_of({"f": "= = += -= *=", "i": "= ^=", "b": "= ^= |="}[kind])
        target, number = (lambda: self.target(p, kind, n)), (lambda: self.number(p, kind))
        fresh, array = (lambda: self.fresh(p, kind, shape)), (lambda: self.array(p, kind, n))
        return self.pick(
            (2, lambda: f"{self.one_of(p.floats)} {self.one_of('= += -=')} {self.float(p)}"),
            (1, lambda: f"{self.one_of(p.ints)} = {self.int(p)} % 101 - 20"),
            (0.5, lambda: f"flag = {self.bool(p)}"),
            (5, lambda: f"{first} = {fresh()}"),
            (1, lambda: f"{first}, {second} = {self.one_of([second, fresh()])}, {fresh()}"),
            (2, lambda: f"{', '.join(names)} = {', '.join([*names[1:], first])}"),
            (0.5, lambda: f"{first} = {first}[::-1]"),
            (0.5, lambda: f"{first} = {fresh()} if {self.bool(p, 1)} else {first}"),
            (self.aliasing, lambda: f"{first} = {self.own(p, kind, shape)}"),
            (4, lambda: f"{self.element(p, kind, shape, 'row')} {update} {number()}"),
            (4, lambda: f"{target()}[:] {update} {array()}"),
            (1, lambda: f"{first} {'+=' if kind == 'f' else '^='} {self.array(p, kind, shape)}"),
            (0.5, lambda: f"{target()}[:] {update} {number()}"),
            (1.5, lambda: self.stretch(p)),
            (self.unevenness, lambda: self.uneven(p)),
            (0.7, lambda: f"{self.one_of('a b v')}[{self.fresh(p, 'b', LENGTH)}] = y"),
            (0.3, lambda: f"{self.one_of('a b v')}[p % 7] = {self.array(p, 'f', LENGTH, 1)}"),
            (0.3, lambda: f"{self.one_of('p r')}.sort()"),
            (0.3 * self.risk, lambda: f"assert not {self.rarely(p)}"),
            (3 * bool(self.helpers), lambda: f"z, {self.one_of('a b _')} = {self.helper_call(p)}"),
        )

    def helper_call(self, p):
        vector = self.one_of([self.own, self.own, self.fresh])(p, "f", LENGTH)
        return f"{self.one_of(self.helpers)}(z, y, n, {self.int(p, 1)} % 50, {vector}, table, row)"

    def stretch(self, p):
        """An assignment between slices whose length only the sample knows."""
        target, source = (self.target(p, "f", LENGTH) for _ in range(2))
        source, j = self.one_of([source, target]), f"({self.varying(p, LENGTH)})"
        ends = [f":{j}", f"1 : {j} + 1", f"7 - {j} :"]
        value = f"{source}[{self.one_of(ends)}]{self.one_of(['', '[::-1]', ' * y', ' + 1.0'])}"
        return f"{target}[{self.one_of(ends)}] {self.one_of('= +=')} {value}"

    def uneven(self, p):
        first, second = self.random.sample("co", 2)
        source, j = self.array(p, "f", LENGTH, 1), self.varying(p, 9)
        return self.one_of(
            [
                f"{first} = {source}[: {j}] * y",
                f"{first} = {first}[1:] - {first}[:-1]",
                f"{first} = {first}[:-1] + {first}[:-1][::-1]",
                f"{first} = {first}[{self.one_of('1: ::2 ::-1')}]",
                f"{first}, {second} = {second}{self.one_of(['', ' + z'])}, {first}",
                f"{first}[{j} :] += {self.float(p, 1)}",
                f"total += len({first}) and {first}[{self.int(p, 1)} % len({first})]",
            ]
        )

    def number(self, p, kind):
        return f"({self.int(p, 1)} % 9)" if kind == "i" else super().of_kind(kind, p)

    def element(self, p, kind, shape, *others):
        if shape == MATRIX:
            return f"{self.one_of('g h')}[{self.index(p, 3)}, {self.index(p, LENGTH)}]"
        return f"{self.stored(p, kind, shape, *others)}[{self.index(p, shape)}]"

    def target(self, p, kind, shape):
        return self.stored(p, kind, shape, "row")

    def own(self, p, kind, shape):
        """No view of `row`, which cannot take an array's place, and whose loops count steps."""
        return self.stored(replace(p, views=()), kind, shape)

    def stored(self, p, kind, shape, *others):
        """A variable or a view of one. It may also be of the arguments named in `others`."""
        if shape == MATRIX:
            return self.one_of("g h") + self.one_of(["", "", "", "[::-1]", "[:, ::-1]"])
        sources = [
            (name, n)
            for k, n in [*self.forms, (kind, LENGTH)]
            for name in _VARIABLES[k, n].split()
            if k == kind
        ]
        if kind == "f":
            arguments = {"row": LENGTH, "table": TABLE_LENGTH}
            sources += [*p.views * 4, *((x, n) for x, n in arguments.items() if x in others)]
        name, n = self.one_of([(x, n) for x, n in sources if n == MATRIX or n >= shape])
        if n == MATRIX and shape == 3 and self.random.random() < 0.5:
            return f"{name}[:, {self.index(p, LENGTH)}]"
        if n == MATRIX:
            name, n = f"{name}[{self.index(p, 3)}]", LENGTH
        if n == shape:
            return name + self.one_of(["", "", "", "[::-1]"])
        start, moving = self.random.randint(0, n - shape), self.varying(p, n - shape + 1)
        return name + self.pick(
            (3, lambda: f"[{start}:{start + shape}]"),
            (1, lambda: f"[{start}:{start + shape}][::-1]"),
            (1.5, lambda: f"[{moving} : {moving} + {shape}]"),
            (n >= 2 * shape - 1, lambda: f"[::{self.one_of('2 -2')}][:{shape}]"),
        )

    def array(self, p, kind, shape, depth=2):
        if depth <= 0 or self.random.random() < 0.45:
            return self.stored(p, kind, shape, "row", "table")
        return self.fresh(p, kind, shape, depth)

    def fresh(self, p, kind, shape, depth=2):
        """A new array."""
        f, i, b, same = (lambda k=k: self.array(p, k, shape, depth - 1) for k in (*"fib", kind))
        number = lambda: self.number(p, kind) if kind != "f" else self.float(p, 0)  # noqa: E731
        dtype = {"f": "np.float64", "i": "np.int64", "b": "np.bool_"}[kind]
        if shape == MATRIX:
            line, column = (lambda n=n: self.array(p, "f", n, depth - 1) for n in (LENGTH, 3))
            return self.pick(
                (3, lambda: f"({f()} {self.one_of('+ - *')} {self.one_of([f, line, number])()})"),
                (1, lambda: f"({column()}[:, None] * {line()})"),
                (1, lambda: f"np.roll({f()}, {self.int(p, 1)}, {self.one_of('0 1')})"),
                (1, lambda: f"np.array([{line()}, {line()}, {line()}])"),
                (1, lambda: f"{f()}.copy()"),
            )
        operator = self.one_of({"f": "+ - *", "i": "^ & |", "b": "^ & |"}[kind])
        cut = self.random.randint(1, shape - 1)
        return self.pick(
            (5, lambda: f"({same()} {operator} {self.one_of([same, same, number])()})"),
            (2, lambda: f"{same()}.copy()"),
            (1, lambda: f"np.full({shape}, {number()}, {dtype})"),
            (0.5, lambda: f"np.zeros({shape}, {dtype})"),
            (1, lambda: f"np.roll({same()}, {self.one_of(['1', '-2', self.int(p, 1)])})"),
            (1, lambda: f"np.concatenate(({same()}[{cut}:], {same()}[:{cut}]))"),
            (1, lambda: f"np.where({b()}, {same()}, {self.one_of([same, number])()})"),
            (0.4, lambda: f"{same()}[{i()} % {shape}]"),
            (0.2 * self.risk, lambda: f"{same()}[{i()} % {shape} + ({self.rarely(p)})]"),
            (3 * (kind == "b"), lambda: f"({f()} {self.one_of('< >=')} {f()})"),
            (1 * (kind == "i"), lambda: f"(np.cumsum({i()}) % 11)"),
            (0.5 * (kind == "f"), lambda: f"({f()} * {self.one_of([i, b])()})"),
            # The zeros of both signs count as equal, so their order is open.
            (0.4 * (kind == "f"), lambda: f"np.sort({f()} + 0.0)"),
        )

    def float(self, p, depth=2):
        if depth <= 0 or self.random.random() < 0.5:
            return super().float(p, min(depth, 1))
        shape = self.one_of([n for kind, n in self.forms if kind == "f"])
        vector = lambda: self.array(p, "f", self.one_of([3, 5, LENGTH]), depth - 1)  # noqa: E731
        return self.pick(
            (4, lambda: f"float({self.element(p, 'f', shape)})"),
            (1, lambda: f"float({vector()}[{self.index(p, 3)}])"),
            (1, lambda: f"float(np.{self.one_of('max min')}({vector()}) + 0.0)"),
            (1, lambda: f"float(np.cumsum({vector()})[-1] + 0.0)"),
        )

    def int(self, p, depth=2):
        if depth <= 1 or self.random.random() < 0.5:
            return super().int(p, min(depth, 1))
        return self.pick(
            (2, lambda: f"int({self.element(p, 'i', LENGTH)})"),
            (1, lambda: f"int({self.array(p, self.one_of('i b'), LENGTH, 1)}.sum())"),
            (1, lambda: f"int({self.array(p, 'i', LENGTH, 1)}[{self.varying(p, 9)} :].sum())"),
            (1, lambda: f"int(np.argmax({self.array(p, 'f', 5, 1)}))"),
        )

    def bool(self, p, depth=2):
        if depth <= 1 or self.random.random() < 0.7:
            return self.one_of([super().bool(p, min(depth, 1)), f"({self.varying(p, 2)} == 0)"])
        return f"bool({self.array(p, 'b', 3, 1)}.{self.one_of('any all')}())"
