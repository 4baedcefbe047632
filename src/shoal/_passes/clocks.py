"""Keeps a float32 clock apart from the shared Python float that it starts at.

A clock is a loop's variable that moves only by steps which all samples share, as in `t += dt`. At t
= 1.7e9, `t += 1` would change nothing. So the loop carries the time since the start, and `t - t0`
or `t < t1` compare that with a difference that is worked out once, in float64.
"""

from collections.abc import Mapping
from typing import NamedTuple

from shoal._ir.builder import Builder
from shoal._ir.nodes import FALSE, TRUE, Block, Carried, Loop, Value, const, loops, values
from shoal._ir.ops import COMPARISONS, OF_SHARED_FLOAT
from shoal._ir.program import Function
from shoal._ir.types import F32, F64
from shoal._passes.rewriter import Rewriter

_SUMS = ("add", "sub")


class _Time(NamedTuple):
    """A clock's value, as a float64 start that all samples share plus a float32 time since then."""

    start: Value
    since: Value


def rebase_clocks(function: Function) -> Function:
    has_any = any(map(is_shared, values(function.body)))
    return RebaseClocks(function.body).function(function) if has_any else function


def is_shared(value: Value) -> bool:
    """Whether a value is the float32 rounding of a Python float that all samples share."""
    return value.op == "cast" and value.attr == OF_SHARED_FLOAT


def is_fixed(value: Value) -> bool:
    return value.op == "const" or is_shared(value)


def wide_of(fixed: Value) -> Value:
    """The float64 behind a constant or a shared float."""
    return fixed.args[0] if fixed.args else const(F64, fixed.attr)


def is_near(b: Builder, time: Value, start: Value) -> Value:
    """Whether a float64 has more digits in float32 if it is measured from `start`."""
    gap = b.emit("abs", b.emit("sub", time, start))
    return b.emit("lt", b.emit("add", gap, gap), b.emit("abs", start))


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
            elif value.op in _SUMS and is_fixed(value.args[1]):
                pending.append(value.args[0])
            elif value.op == "add" and is_fixed(value.args[0]):
                pending.append(value.args[1])
            else:
                return set()
    return ticks


class RebaseClocks(Rewriter):
    """The rewriter that gives each clock a second variable, the time since its start."""

    def __init__(self, body: Block) -> None:
        super().__init__()
        self._owners = {c.result: c for loop in loops(body) for c in loop.carried}
        self._times: dict[Value, _Time] = {}
        self._ticks: set[Value] = set()

    def value(self, old: Value, args: list[Value]) -> Value:
        b, times = self.b, self._times
        if is_shared(old):
            return b.cast(args[0], F32)
        if old in self._ticks:
            start = next(times[arg].start for arg in old.args if arg in times)
            parts = (times[x].since if x in times else self.new(x) for x in old.args)
            return self._note(old, _Time(start, b.emit(old.op, *parts)))
        if old.op not in (*_SUMS, *COMPARISONS) or args[0].type is not F32:
            return super().value(old, args)
        is_first = not is_fixed(old.args[0])
        other, fixed = old.args if is_first else old.args[::-1]
        if other in times and is_fixed(fixed) and old.op != "add":
            return self._against(old.op, times[other], self.new(wide_of(fixed)), is_first)
        if old.op in _SUMS and is_shared(fixed) and (old.op == "add" or not is_first):
            since = self.new(other) if old.op == "add" else b.emit("neg", self.new(other))
            times[old] = _Time(self.new(wide_of(fixed)), since)
        return super().value(old, args)

    def _against(self, op: str, time: _Time, fixed: Value, is_first: bool) -> Value:
        """Compare or subtract a time and a shared float64.

        Both are measured from the clock's start if `fixed` is near it, and otherwise from zero.
        """
        b = self.b
        origin = b.emit("select", is_near(b, fixed, time.start), time.start, const(F64, 0))
        start, fixed = (b.cast(b.emit("sub", x, origin), F32) for x in (time.start, fixed))
        sides = b.emit("add", start, time.since), fixed
        return b.emit(op, *sides if is_first else sides[::-1])

    def _note(self, old: Value, time: _Time) -> Value:
        self._times[old] = time
        self.copies[old] = self.b.emit("add", self.b.cast(time.start, F32), time.since)
        return self.copies[old]

    def loop(self, old: Loop) -> None:
        b, clocks = self.b, dict[Carried, tuple[Value, Carried]]()
        for c in old.carried:
            has_start = is_shared(c.initial) or c.initial in self._times
            if has_start and (ticks := _ticks(c, self._owners)):
                first = self._times.get(c.initial) or _Time(
                    self.new(wide_of(c.initial)), const(F32, 0)
                )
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
        with b.under(TRUE):  # samples that skip the loop have results too
            for c, (start, since) in clocks.items():
                end = since.initial if loop.enter is FALSE else since.result
                self._note(c.result, _Time(start, end))
