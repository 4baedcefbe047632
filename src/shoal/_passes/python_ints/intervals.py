"""The least and the greatest value of each integer. A Python int's may lie beyond int64."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shoal._ir.nodes import TRUE, Block, Carried, Loop, Value
from shoal._ir.ops import is_pythons
from shoal._ir.types import BOOL, I64, Type
from shoal._passes.conditions import chosen, following_from, in_a_pass

# No array is as long as this, and a sample would take days over so many passes.
_MOST = 2**48
# Stands for no bound. It is beyond any float, and keeps the arithmetic here short.
_ENDLESS = 2**1030
# The thresholds to which a growing interval is widened.
_THRESHOLDS = (0, 1, 2**32 - 1, 2**50 - 1, 2**63 - 1, 2**64 - 1, _ENDLESS)
_NARROWINGS = 4
# A limit that moves with its variable would let it creep upwards for ever.
_MOST_LIMITED_ROUNDS = 16
_KEEPING_SIZE = ("select", "and", "or", "xor", "not", "rejoined")
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


class Interval(NamedTuple):
    """The least and the greatest value that an integer can have."""

    low: int
    high: int

    @classmethod
    def around(cls, *numbers: int) -> "Interval":
        low, high = max(min(numbers), -_ENDLESS), min(max(numbers), _ENDLESS)
        return cls(min(low, _ENDLESS // 2), max(high, -_ENDLESS // 2))

    @classmethod
    def of_bits(cls, bits: int) -> "Interval":
        return cls(-(2**bits), 2**bits - 1)

    @classmethod
    def of_type(cls, type: Type) -> "Interval":
        return cls.of_bits(type.bits - 1) if type.kind == "i" else cls(0, 2**type.bits - 1)

    @property
    def bits(self) -> int:
        """How many bits its values take, apart from the sign."""
        return max(self.high, ~self.low, 0).bit_length()

    @property
    def fits(self) -> bool:
        return self.bits < 64

    @property
    def is_unsigned(self) -> bool:
        """Whether 64 bits hold it, if none of them is a sign."""
        return self.low >= 0 and self.bits <= 64

    def within(self, other: "Interval") -> "Interval":
        return Interval(*(max(other.low, min(other.high, end)) for end in self))


INT64 = Interval.of_type(I64)


class Limit(NamedTuple):
    """A bound that a loop's variable must not pass if another pass is to follow.

    If `counts`, the variable rises in every pass. If `is_square`, the bound is on its square.
    """

    value: Value
    is_upper: bool
    counts: bool = False
    is_square: bool = False


class Intervals:
    """The interval of every integer in a block, found by widening and then narrowing.

    `integer_bits` has the size of some Python ints that the call shares, by operand.

    `given` has the intervals of the values that the block does not define.
    """

    def __init__(
        self,
        block: Block,
        integer_bits: Mapping[int, int],
        given: Mapping[Value, Interval] | None = None,
    ) -> None:
        self._integer_bits = integer_bits
        self._found = dict(given or {})
        self._around: dict[Value, tuple[Loop, ...]] = {}
        self._variables: dict[Value, Carried] = {}
        self._limits: dict[Carried, list[Limit]] = defaultdict(list)
        self._tallies: dict[Carried, tuple[list[Value], list[tuple[Value, Value]]]] = {}
        self._order = list(self._in_order(block, ()))
        # Widen until the intervals hold every loop's variables. Narrowing keeps that true.
        rounds = 0
        while self._update_all(widens=True, obeys_limits=rounds < _MOST_LIMITED_ROUNDS):
            rounds += 1
        for _ in range(_NARROWINGS):
            if not self._update_all(widens=False):
                break

    def __getitem__(self, value: Value) -> Interval:
        if value.op == "const":
            return Interval(int(value.attr), int(value.attr))
        return self._found[value]

    def is_oversized(self, value: Value) -> bool:
        return value.type is I64 and not self[value].fits

    def most_bits(self) -> int:
        return max((self[value].bits for value in self._found if value.type is I64), default=0)

    def _in_order(self, block: Block, around: tuple[Loop, ...]) -> Iterator[Value]:
        for node in block:
            if isinstance(node, Loop):
                variables = [c for c in node.carried if c.inside.type.is_integer]
                for c, limit in limits_of(node):
                    self._limits[c].append(limit)
                for c in variables:
                    self._variables[c.inside] = self._variables[c.result] = c
                    self._around[c.inside], self._around[c.result] = (*around, node), around
                yield from (c.inside for c in variables)
                yield from self._in_order(node.body, (*around, node))
                yield from (c.result for c in variables)
            elif node.type.is_integer:
                self._around[node] = around
                yield node

    def _update_all(self, widens: bool, obeys_limits: bool = True) -> bool:
        found, has_changed = self._found, False
        for value in self._order:
            before = found.get(value)
            if value.op == "carried":
                c = self._variables[value]
                interval = self._widened(c) if widens else self._narrowed(c)
                found[value] = self._limited(c, interval) if obeys_limits else interval
            elif value.op == "result":
                c = self._variables[value]
                found[value] = Interval.around(*self[c.initial], *self[c.next])
            else:
                found[value] = self._wrapped(value, self._exact(value))
            has_changed |= found[value] != before
        return has_changed

    def _limited(self, c: Carried, interval: Interval) -> Interval:
        low, high = interval
        for value, is_upper, _, is_square in self._limits[c]:
            if value in self._found or value.op == "const":
                least, most = self[value]
                low = low if is_upper else max(low, least)
                if is_upper and most < _ENDLESS // 2:
                    high = min(high, math.isqrt(max(most, 0)) if is_square else most)
        first = self[c.initial]
        return Interval(min(low, first.low), max(high, first.high))

    def _widened(self, c: Carried) -> Interval:
        if c.inside not in self._found:
            return self[c.initial]
        before = self[c.inside]
        low, high = Interval.around(*before, *self[c.initial], *self[c.next])
        if high > before.high:
            high = next(threshold for threshold in _THRESHOLDS if threshold >= high)
        if low < before.low:
            low = next(~threshold for threshold in (-1, *_THRESHOLDS) if ~threshold <= low)
        return Interval.around(low, high)

    def _narrowed(self, c: Carried) -> Interval:
        """A variable is one of the values that it is set to, plus all that the passes may add."""
        narrowed = Interval.around(*self[c.initial], *self[c.next]).within(self[c.inside])
        if c not in self._tallies:
            self._tallies[c] = self._tally(c)
        starts, strides = self._tallies[c]
        low, high = Interval.around(*(end for start in starts for end in self[start]))
        depth = len(self._around[c.inside]) - 1
        for step, stride in strides:
            times = min(_MOST, math.prod(map(self._passes, self._around[step][depth:])))
            ends = [0, *(end * (-times if step.op == "sub" else times) for end in self[stride])]
            low, high = low + min(ends), high + max(ends)
        tally = Interval.around(low, high)
        may_wrap = not all(is_pythons(step) for step, _ in strides)
        if may_wrap and tally.within(Interval.of_type(c.inside.type)) != tally:
            return narrowed
        return narrowed.within(tally)

    def _tally(self, c: Carried) -> tuple[list[Value], list[tuple[Value, Value]]]:
        """What a variable may be set to, and the sums that change it, each with its stride."""
        loop = self._around[c.inside][-1]
        users: dict[Value, list[Value]] = defaultdict(list)
        pending = [c.next]
        while pending:
            value = pending.pop()
            if value is not c.inside and loop in self._around.get(value, ()):
                for source in self._terms(value):
                    pending += [source] * (source not in users)
                    users[source].append(value)
        following, pending = {c.inside}, [c.inside]
        while pending:
            fresh = [user for user in users[pending.pop()] if user not in following]
            following.update(fresh)
            pending += fresh

        starts, strides, seen, pending = [c.initial], [], {c.inside}, [c.next]
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            if value not in following:
                starts.append(value)
            elif value.op in ("add", "sub"):
                a, b = value.args if value.args[0] in following else value.args[::-1]
                strides.append((value, b))
                pending.append(a)
            else:
                pending += self._terms(value)
        return starts, strides

    def _terms(self, value: Value) -> tuple[Value, ...]:
        """The values that this one may equal, or differ from by a stride."""
        if c := self._variables.get(value):
            return c.initial, c.next
        return {"add": value.args, "sub": value.args[:1], "select": value.args[1:]}.get(
            value.op, ()
        )

    def _passes(self, loop: Loop) -> int:
        spans = (
            self[limit.value].high - self[c.initial].low
            for c in loop.carried
            for limit in self._limits[c]
            if limit.counts
        )
        return max(0, min(spans, default=_MOST)) + 1

    def _wrapped(self, value: Value, exact: Interval | None) -> Interval:
        whole = Interval.of_type(value.type)
        if exact is None:
            return whole
        keeps_size = is_pythons(value) or value.op in _KEEPING_SIZE
        is_held = exact.within(whole) == exact
        return exact if is_held or (keeps_size and value.type is I64) else whole

    def _exact(self, value: Value) -> Interval | None:
        op, attr = value.op, value.attr
        if op == "big":
            return Interval.around(attr.number)
        if op == "input" and attr.operand in self._integer_bits:
            return Interval.of_bits(self._integer_bits[attr.operand])
        if op == "sample_index" or (op == "param" and attr.role == "extent"):
            return Interval(0, _MOST)
        if op == "lookup":
            return Interval.around(*(entry.attr for entry in attr))
        if op == "rejoined":
            return self[value.args[-1]]
        if op == "select":
            return self._selected(*value.args)
        if op == "cast" and not (source := value.args[0]).type.is_integer:
            # The greatest float below 2**63 leaves room for the likes of `int(x) + 1`.
            return Interval(0, 1) if source.type is BOOL else INT64._replace(high=2**63 - 1024)
        if not value.args or not all(arg.type.is_integer for arg in value.args):
            return None
        a, b = self[value.args[0]], self[value.args[-1]]
        if op == "add" and is_pythons(value) and (end := _halfway_to(*value.args)):
            return Interval.around(*a, *self[end])
        if op in ("shl", "shr") and not (
            is_pythons(value) or 0 <= b.low <= b.high < value.type.bits
        ):
            return Interval.around(0, *a) if op == "shr" else None
        return result_of(op, a, b)

    def _selected(self, condition: Value, a: Value, b: Value) -> Interval:
        if condition.op in ("lt", "le") and {*condition.args} == {a, b}:
            pick = min if condition.args[0] is a else max
            return Interval(*map(pick, self[a], self[b]))
        return Interval.around(*self[a], *self[b])


def limits_of(loop: Loop) -> Iterator[tuple[Carried, Limit]]:
    going_on = in_a_pass(loop, TRUE)
    nexts = {chosen(c.next, going_on): c for c in loop.carried if c.inside.type is I64}
    for test, holds in following_from(loop.again, TRUE).items():
        if test.op in ("lt", "le"):
            lesser, greater = test.args if holds is TRUE else test.args[::-1]
            if c := nexts.get(lesser):
                is_step = lesser.op == "add" and lesser.args[0] is c.inside
                counts = is_step and lesser.args[1].op == "const" and lesser.args[1].attr > 0
                yield c, Limit(greater, True, counts)
            is_square = lesser.op == "mul" and is_pythons(lesser) and len({*lesser.args}) == 1
            if is_square and (c := nexts.get(lesser.args[0])):
                yield c, Limit(greater, True, is_square=True)
            if c := nexts.get(greater):
                yield c, Limit(lesser, False)


def _halfway_to(start: Value, step: Value) -> Value | None:
    """The `end` of a bisection's `start + (end - start) // 2`."""
    if step.op == "shr" and (span := step.args[0]).op == "sub" and is_pythons(span):
        return span.args[0] if span.args[1] is start else None
    return None


def result_of(op: str, a: Interval, b: Interval) -> Interval | None:
    largest = max(map(abs, a))
    match op:
        case "add" | "sub" | "mul":
            return Interval.around(*(_ARITHMETIC[op](x, y) for x in a for y in b))
        case "cast":
            return a
        case "neg" | "not":
            return Interval.around(*(-x - (op == "not") for x in a))
        case "abs":
            return Interval(max(0, a.low, -a.high), largest)
        case "and" if max(a.low, b.low) >= 0:
            return Interval(0, min(side.high for side in (a, b) if side.low >= 0))
        case "and" | "or" | "xor":
            low, high = Interval.of_bits(max(a.bits, b.bits))
            return Interval.around(0 if min(a.low, b.low) >= 0 else low, high)
        case "rem":
            return Interval(min(0, b.low + 1), max(0, b.high - 1))
        case "quot" if b.low > 0 and largest < _ENDLESS // 2:
            return Interval.around(*(x // y for x in a for y in b))
        case "quot":
            return Interval.around(0, *a, *(-x for x in a if b.low < 0))
        case "shr" if largest >= _ENDLESS // 2:
            return Interval.around(0, *a)
        case "shl" | "shr":
            shift = operator.lshift if op == "shl" else operator.rshift
            counts = b.within(Interval(0, _ENDLESS.bit_length()))
            return Interval.around(*(shift(x, count) for x in a for count in counts))
        case "power":
            bits = max(largest - 1, 0).bit_length() * max(b.high, 0)
            most = 2 ** min(bits, _ENDLESS.bit_length())
            return Interval.around(0 if a.low >= 0 else -most, most)
    return None
