"""Compares a float32 clock that a loop sets, as in `t = t0 + i * dt`, with shared floats.

At t0 = 1.7e9 that sum has lost its second term, so the loop also carries the term by itself. The
clock must also be able to equal `t0 + n * dt`, so that end is worked out in float32 too.
"""

from collections import defaultdict
from typing import NamedTuple

from shoal._ir.nodes import FALSE, Block, Carried, Loop, Value, loops, values
from shoal._ir.ops import COMPARISONS
from shoal._ir.program import Function
from shoal._ir.types import F32
from shoal._passes.clocks import is_fixed, is_near, is_shared, wide_of
from shoal._passes.rewriter import Rewriter

_ARITHMETIC = ("add", "sub", "mul", "div")
_DEPTH = 4


class _Setting(NamedTuple):
    """The value that a clock is set to: a float64 argument, plus a float32 formula if any."""

    start: Value
    since: Value | None = None


def compare_set_clocks(function: Function) -> Function:
    has_any = any(map(is_shared, values(function.body)))
    return CompareSetClocks(function.body).function(function) if has_any else function


def _shared_terms(value: Value, depth: int = _DEPTH) -> set[Value] | None:
    """The float64s in a formula of nothing but them and integers."""
    if is_fixed(value):
        return {value.args[0] if value.args else value}
    if value.op == "cast" and value.args[0].type.is_integer:
        return set()
    if not depth or value.op not in _ARITHMETIC:
        return None
    first, second = (_shared_terms(arg, depth - 1) for arg in value.args)
    return None if first is None or second is None else first | second


def _is_exact(value: Value) -> bool:
    """Whether a value's float64 is known. A constant such as 0.1 has been rounded."""
    return is_shared(value) or (value.op == "const" and not value.attr % 1 > 0)


def _is_argument(wide: Value) -> bool:
    """Whether a float64 is one of the kernel's, which a derivative may have renamed."""
    return wide.op == "input" or (wide.op in ("seed", "stopped") and _is_argument(wide.args[0]))


def _is_counted(value: Value) -> bool:
    factors = value.args if value.op in ("mul", "div") else (value,)
    return any(not is_fixed(each) and _shared_terms(each) is not None for each in factors)


def _as_setting(value: Value) -> _Setting | None:
    for start, since in (value.args, value.args[::-1]) if value.op == "add" else ():
        if is_shared(start) and _is_argument(start.args[0]) and _is_counted(since):
            return _Setting(start.args[0], since)
    return None


def _against_fixed(value: Value) -> tuple[Value, Value] | None:
    """The operands of a float32 comparison or difference, of which the second is fixed."""
    if value.op in ("sub", *COMPARISONS) and value.args[0].type is F32:
        for own, fixed in (value.args, value.args[::-1]):
            if is_fixed(fixed) and not is_fixed(own):
                return own, fixed
    return None


def _last_set(c: Carried) -> Value:
    """What a pass sets a variable to, where it does not leave it alone."""
    value = c.next
    while value.op == "select" and c.inside in value.args[1:]:
        value = value.args[1 + (value.args[1] is c.inside)]
    return value


class CompareSetClocks(Rewriter):
    """The rewriter of comparisons and differences between such a clock and a shared float."""

    def __init__(self, body: Block) -> None:
        super().__init__()
        carried = (c for loop in loops(body) for c in loop.carried)
        self._owners = {value: c for c in carried for value in (c.inside, c.result)}
        # The starts that a variable or a select is measured from, and its time since each.
        self._starts: dict[Value, dict[Value, None]] = defaultdict(dict)
        self._since: dict[tuple[Value, Value], Value] = {}
        pairs = dict.fromkeys(filter(None, map(_against_fixed, values(body))))
        self._clocks = {pair: self._follow(*pair) for pair in pairs}

    def _follow(self, clock: Value, fixed: Value) -> _Setting | None:
        """How a variable is set, if on each path it is exact or is set from one start."""
        joins, pending, found, has_shared = set(), [clock], None, False
        while pending:
            if (value := pending.pop()) in joins or _is_exact(value):
                has_shared |= is_shared(value)
            elif c := self._owners.get(value):
                joins |= {c.inside, c.result}
                pending += c.initial, c.next
            elif value.op == "select":
                joins.add(value)
                pending += value.args[1:]
            elif (setting := _as_setting(value)) and (found or setting).start is setting.start:
                found = setting
            else:
                return None
        if not found and has_shared:  # as when the loop was unrolled
            wide = wide_of(fixed)
            terms = wide.args if wide.op == "add" else (wide,)
            found = next((_Setting(term) for term in terms if _is_argument(term)), None)
        if not (found and joins):
            return None
        for value in joins:
            self._starts[value][found.start] = None
        return found

    def value(self, old: Value, args: list[Value]) -> Value:
        b = self.b
        for start in self._starts.get(old, ()):
            arms = (self._time_since(start, arm) for arm in old.args[1:])
            self._since[old, start] = b.emit("select", args[0], *arms)
        if not (pair := _against_fixed(old)):
            return super().value(old, args)
        (clock, fixed), (own, end) = pair, self.all_new(pair)
        if setting := self._clocks[pair]:
            own, end = self._from_start(clock, setting, fixed)
        elif clock in self._owners and is_shared(fixed):
            for form in self._forms(_last_set(self._owners[clock]), fixed.args[0]):
                end = b.emit("select", b.emit("eq", own, form), form, end)
        return b.emit(old.op, *(own, end) if clock is old.args[0] else (end, own))

    def _from_start(self, clock: Value, setting: _Setting, fixed: Value) -> tuple[Value, Value]:
        """Both are measured from the start if `fixed` is near it."""
        b, start, wide = self.b, setting.start, wide_of(fixed)
        near, since = is_near(b, self.new(wide), self.new(start)), self._since[clock, start]
        own = b.emit("select", near, since, self.new(clock))
        end = b.emit("select", near, self._time_since(start, fixed), self.new(fixed))
        if setting.since and wide.op == "add" and start in wide.args:
            for form in self._forms(setting.since, wide.args[wide.args[0] is start]):
                end = b.emit("select", b.emit("eq", since, form), own, end)
        return own, end

    def _time_since(self, start: Value, old: Value) -> Value:
        if is_fixed(old):
            return self.b.cast(self.b.emit("sub", *self.all_new((wide_of(old), start))), F32)
        setting = _as_setting(old)
        return self.new(setting.since) if setting and setting.since else self._since[old, start]

    def _forms(self, formula: Value, end: Value) -> list[Value]:
        """What the shared float64 `end` may come to in float32, if it is like a formula."""
        if end.op != formula.op or end.op not in _ARITHMETIC:
            return []
        if not (terms := _shared_terms(formula)):
            return []

        def rounded(wide: Value, depth: int) -> Value:
            if wide in terms or not depth or wide.op not in _ARITHMETIC:
                return self.b.cast(self.new(wide), F32)
            return self.b.emit(wide.op, *(rounded(arg, depth - 1) for arg in wide.args))

        plain = rounded(end, _DEPTH)
        # Fast math may yet fuse the loop's product with its sum.
        pairs = (plain.args, plain.args[::-1]) if plain.op == "add" else ()
        return [plain, *(self.b.emit("fma", *x.args, y) for x, y in pairs if x.op == "mul")]

    def loop(self, old: Loop) -> None:
        twins = {
            (c, start): Carried.starting_at(self._time_since(start, c.initial))
            for c in old.carried
            for start in self._starts.get(c.inside, ())
        }
        loop = self.open_loop(old)
        loop.carried += twins.values()
        self._since |= {(c.inside, start): twin.inside for (c, start), twin in twins.items()}
        with self.b.inside(loop):
            self.block(old.body)
            for (c, start), twin in twins.items():
                twin.next = self._time_since(start, c.next)
        loop.again = self.new(old.again)
        self.close_loop(old, loop)
        for (c, start), twin in twins.items():
            self._since[c.result, start] = twin.initial if loop.enter is FALSE else twin.result
