"""Keeps a float32 clock apart from the shared Python float that it starts at.

At t = 1.7e9, `t += 1` would change nothing. So the time since the start goes round the loop, and
`t - t0` or `t < t1` set it against a difference that is worked out once, in float64. A clock
that is set to `i * dt` must reach `n * dt`, so for it that end is worked out in float32 too.
"""

from collections.abc import Mapping
from typing import NamedTuple

from shoal._ir.nodes import FALSE, TRUE, Carried, Loop, Value, const, loops, values
from shoal._ir.ops import OF_SHARED_FLOAT
from shoal._ir.program import Function
from shoal._ir.types import F32, F64
from shoal._passes.rewriter import Rewriter

_SUMS, _COMPARISONS = ("add", "sub"), ("lt", "le", "eq", "ne")
_ARITHMETIC = (*_SUMS, "mul", "div")
_DEPTH = 4


class _Time(NamedTuple):
    """A float64 that all samples share, plus a float32."""

    start: Value
    since: Value


def rebase_clocks(function: Function) -> Function:
    has_any = any(map(_is_shared, values(function.body)))
    return _Rebase(function).function(function) if has_any else function


def _is_shared(value: Value) -> bool:
    return value.op == "cast" and value.attr == OF_SHARED_FLOAT


def _is_fixed(value: Value) -> bool:
    return value.op == "const" or _is_shared(value)


def _ticks(c: Carried, owners: Mapping[Value, Carried]) -> set[Value]:
    """The values that a variable takes in a pass, if it only moves by shared steps."""
    ticks, pending = {c.inside}, [c.next]
    while pending:
        if (value := pending.pop()) not in ticks:
            ticks.add(value)
            if value.op == "select":
                pending += value.args[1:]
            elif value in owners and _ticks(owners[value], owners):
                pending.append(owners[value].initial)
            elif value.op in _SUMS and _is_fixed(value.args[1]):
                pending.append(value.args[0])
            elif value.op == "add" and _is_fixed(value.args[0]):
                pending.append(value.args[1])
            else:
                return set()
    return ticks


def _shared_terms(value: Value, depth: int = _DEPTH) -> set[Value] | None:
    """The float64s in a formula of nothing but them and integers."""
    if _is_fixed(value):
        return {value.args[0] if value.args else value}
    if value.op == "cast" and value.args[0].type.is_integer:
        return set()
    if not depth or value.op not in _ARITHMETIC:
        return None
    first, second = (_shared_terms(arg, depth - 1) for arg in value.args)
    return None if first is None or second is None else first | second


def _setting_of(c: Carried) -> Value:
    """What a pass sets a variable to, where it does not leave it alone."""
    value = c.next
    while value.op == "select" and c.inside in value.args[1:]:
        value = value.args[1 + (value.args[1] is c.inside)]
    return value


class _Rebase(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self._owners = {c.result: c for loop in loops(function.body) for c in loop.carried}
        self._settings = {
            v: _setting_of(c) for c in self._owners.values() for v in (c.inside, c.result)
        }
        self._times: dict[Value, _Time] = {}
        self._ticks: set[Value] = set()

    def value(self, old: Value, args: list[Value]) -> Value:
        b, times = self.b, self._times
        if _is_shared(old):
            return b.cast(args[0], F32)
        if old in self._ticks:
            start = next(times[arg].start for arg in old.args if arg in times)
            parts = (times[x].since if x in times else self.new(x) for x in old.args)
            return self._note(old, _Time(start, b.emit(old.op, *parts)))
        if old.op not in (*_SUMS, *_COMPARISONS) or args[0].type is not F32:
            return super().value(old, args)
        is_first = not _is_fixed(old.args[0])
        other, fixed = old.args if is_first else old.args[::-1]
        if other in times and _is_fixed(fixed) and old.op != "add":
            return self._against(old.op, times[other], self._wide(fixed), is_first)
        if old.op != "add" and (forms := self._as_it_is_set(other, fixed)):
            own, end = self.new(other), self.new(fixed)
            for form in forms:
                end = b.emit("select", b.emit("eq", own, form), form, end)
            return b.emit(old.op, *(own, end) if is_first else (end, own))
        if old.op in _SUMS and _is_shared(fixed) and (old.op == "add" or not is_first):
            since = self.new(other) if old.op == "add" else b.emit("neg", self.new(other))
            times[old] = _Time(self._wide(fixed), since)
        return super().value(old, args)

    def _as_it_is_set(self, clock: Value, end: Value) -> list[Value]:
        """What a shared formula may come to in float32, if a loop sets a variable by its like."""
        setting = self._settings.get(clock)
        if not (setting and _is_shared(end) and end.args[0].op == setting.op):
            return []
        if setting.op not in _ARITHMETIC or not (terms := _shared_terms(setting)):
            return []

        def rounded(wide: Value, depth: int) -> Value:
            if wide in terms or not depth or wide.op not in _ARITHMETIC:
                return self.b.cast(self.new(wide), F32)
            return self.b.emit(wide.op, *(rounded(arg, depth - 1) for arg in wide.args))

        plain = rounded(end.args[0], _DEPTH)
        # Fast math may yet fuse the loop's product with its sum.
        pairs = (plain.args, plain.args[::-1]) if plain.op == "add" else ()
        return [plain, *(self.b.emit("fma", *x.args, y) for x, y in pairs if x.op == "mul")]

    def _against(self, op: str, time: _Time, fixed: Value, is_first: bool) -> Value:
        """Both sides are measured from the start if they are near, and otherwise from zero."""
        b = self.b
        gap = b.emit("abs", b.emit("sub", fixed, time.start))
        is_near = b.emit("lt", b.emit("add", gap, gap), b.emit("abs", time.start))
        origin = b.emit("select", is_near, time.start, const(F64, 0))
        start, fixed = (b.cast(b.emit("sub", x, origin), F32) for x in (time.start, fixed))
        sides = b.emit("add", start, time.since), fixed
        return b.emit(op, *sides if is_first else sides[::-1])

    def _wide(self, fixed: Value) -> Value:
        return self.new(fixed.args[0]) if fixed.args else const(F64, fixed.attr)

    def _note(self, old: Value, time: _Time) -> Value:
        self._times[old] = time
        self.copies[old] = self.b.emit("add", self.b.cast(time.start, F32), time.since)
        return self.copies[old]

    def loop(self, old: Loop) -> None:
        b, clocks = self.b, dict[Carried, tuple[Value, Carried]]()
        for c in old.carried:
            has_start = _is_shared(c.initial) or c.initial in self._times
            if has_start and (ticks := _ticks(c, self._owners)):
                first = self._times.get(c.initial) or _Time(self._wide(c.initial), const(F32, 0))
                clocks[c] = first.start, Carried.starting_at(first.since)
                self._ticks |= ticks
        loop = self.open_loop(old)
        with b.inside(loop):
            for c, (start, since) in clocks.items():
                self._note(c.inside, _Time(start, since.inside))
            self.block(old.body)
        loop.again = self.new(old.again)
        for c, (_, since) in clocks.items():
            since.next = self._times[c.next].since
            loop.carried.append(since)
        self.close_loop(old, loop)
        with b.under(TRUE):  # those who do not enter have results too
            for c, (start, since) in clocks.items():
                end = since.initial if loop.enter is FALSE else since.result
                self._note(c.result, _Time(start, end))
