"""Gives Python's integers their meaning in 64 bits: the true result, or else a report.

Every operation keeps the right low bits, which is all that a mask needs. Where more is needed, and
the intervals allow an overflow, a cheap test sends the sample to a rare branch for the rest.
"""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import replace

from shoal._ir.builder import implies
from shoal._ir.nodes import FALSE, TRUE, Block, Carried, Loop, Value, const, loops, values
from shoal._ir.ops import COMPARISONS, is_pythons
from shoal._ir.program import Function
from shoal._ir.types import BOOL, F64, I64, U64
from shoal._passes.python_ints.intervals import INT64, Interval, Intervals
from shoal._passes.python_ints.needs import (
    ALL,
    BITWISE,
    SIZE,
    WORD,
    finite_floats,
    is_to_float,
    needs_of,
    of_operands,
)
from shoal._passes.python_ints.overflow_tests import any_may_wrap, any_outside, overflow_test
from shoal._passes.python_ints.reports import Reports
from shoal._passes.python_ints.safe_bounds import SafeBounds, safe_bounds_of
from shoal._passes.python_ints.wide import SHARP_BITS, Integer, Wide
from shoal._passes.rewriter import Rewriter
from shoal._passes.simplify import pruned

# Each use of an integer goes back through the operations that made it, so a chain longer than this
# is cut, and replaced by an estimate.
_MAX_DEPTH = 24


def may_overflow(function: Function) -> bool:
    """Whether some Python int could outgrow 64 bits, given arguments of any size."""
    has_any = any(map(is_pythons, values(function.body)))
    return has_any and Intervals(function.body, {}).most_bits() > 63


def lower_python_ints(function: Function, integer_bits: Mapping[int, int]) -> Function:
    """Lower the operations on Python's ints to ones on 64 bits.

    This must be the first pass to rebuild a function, since constants wrap as they are folded.
    """
    if not any(is_pythons(value) or value.op == "size_of" for value in values(function.body)):
        return function
    function = pruned(function)
    lowering = _Lowering(function, Intervals(function.body, integer_bits))
    lowered = lowering.function(function)
    for result in function.results:
        lowering.require_fit(result)
    lowering.reports.finish()
    return lowered


class _Lowering(Rewriter):
    """The rewriter that gives each Python int its low word, and overflow tests where needed."""

    def __init__(self, function: Function, intervals: Intervals) -> None:
        super().__init__()
        self._intervals, self._needs = intervals, needs_of(function, intervals)
        self.reports, self._outermost = Reports(self.b, function, intervals), set(function.body)
        self._oversized: dict[Value, Integer] = {}
        # Variables that carry an overflow flag, and no estimate.
        self._flagged: set[Value] = set()
        self._must_be_finite = finite_floats(function, intervals)
        variables = (c.inside for loop in loops(function.body) for c in loop.carried)
        has_flags = any(self._needs[v] == ALL and intervals.is_oversized(v) for v in variables)
        self._trusts_estimates = intervals.most_bits() <= SHARP_BITS and not has_flags
        # The guards in a block under which each integer must fit. There one test serves all uses.
        self._must_fit: dict[Value, set[Value]] = {}

    def _wide(self) -> Wide:
        return Wide(self.b, self._trusts_estimates)

    def block(self, block: Block) -> None:
        outer, self._must_fit = self._must_fit, {}
        for value in (node for node in block if isinstance(node, Value)):
            for arg in self._fitting_operands(value):
                self._must_fit.setdefault(arg, set()).add(value.guard)
        super().block(block)
        self._must_fit = outer

    def _fitting_operands(self, value: Value) -> list[Value]:
        if not any(map(self._intervals.is_oversized, value.args)):
            return []
        is_through = value.op in ("select", "add", "sub", "mul", "neg", "abs", *BITWISE)
        if is_through and (is_pythons(value) or value.op in ("select", *BITWISE)):
            return []
        if self._is_unsigned(value):
            return []
        need = self._needs[value] if value.type is I64 else ALL
        pairs = list(of_operands(value, need, self._intervals))
        if is_pythons(value) or value.op == "rem":
            pairs = pairs[-1:]
        return [arg for arg, need in pairs if need == ALL and self._intervals.is_oversized(arg)]

    def _is_unsigned(self, value: Value) -> bool:
        """Whether an operation is right on unsigned words, as those of a 64-bit hash are."""
        divides = value.op in ("shr", "quot", "rem") and is_pythons(value)
        applies = divides or value.op in COMPARISONS or is_to_float(value)
        return applies and all(
            arg.type is I64 and self._intervals[arg].is_unsigned for arg in value.args
        )

    def _integer(self, old: Value) -> Integer:
        if x := self._oversized.get(old):
            return x
        return Integer(self.new(old), self._intervals[old].within(INT64))

    def value(self, old: Value, args: list[Value]) -> Value:
        if old.op == "size_of":
            return self._wide().estimate(self._integer(old.args[0]))
        if old.op == "rejoined":
            self.copies[old] = args[1]
            if self._needs[old] > WORD:
                self._note_variable(old, None if self._intervals[old].is_unsigned else args[0])
            return args[1]
        for arg in self._fitting_operands(old):
            self.require_fit(arg)
        is_oversized = self._intervals.is_oversized(old)
        if not (is_oversized or is_pythons(old)) and self._oversized.keys().isdisjoint(old.args):
            return super().value(old, args)
        operands = [self._operand(old, arg) for arg in old.args if arg.type is I64]
        new = self._result(old, args, operands)
        if is_oversized and self._needs[old] > WORD:
            self._note(old, new, operands)
        return new

    def _operand(self, user: Value, old: Value) -> Integer:
        is_whole = user.type is not I64 or self._needs[user] > WORD
        is_now = old in self._flagged and user.op != "select" and is_whole
        if is_now or any(implies(user.guard, guard) for guard in self._must_fit.get(old, ())):
            self.require_fit(old)
            return Integer(self.new(old), INT64)
        return self._integer(old)

    def _result(self, old: Value, args: list[Value], operands: list[Integer]) -> Value:
        """The result, or its low word."""
        b, op = self.b, old.op
        if op == "big":
            return const(I64, old.attr.number)
        if op in COMPARISONS and (outcome := _settled(op, *(x.interval for x in operands))):
            return outcome
        may_wrap = any_may_wrap(b, operands)
        if may_wrap is not FALSE and self._is_unsigned(old):
            words = [b.cast(arg, U64) for arg in args]
            result = words[0] if op == "cast" else self._plain(old, words)
            return b.cast(result, old.type)
        usual, x = self._plain(old, args), operands[0]
        if may_wrap is FALSE:
            return usual
        if op in COMPARISONS:
            return self._comparison(old, usual, *operands)
        if is_to_float(old):
            if not implies(old.guard, old.args[0].guard):  # where paths meet, all are converted
                may_wrap = b.both(self.new(old.args[0].guard), may_wrap)
            return self._unless(may_wrap, usual, lambda wide: self._as_float(wide, old, x))
        if op == "abs":

            def magnitude(wide: Wide) -> Value:
                is_negative = b.emit("lt", self._size(wide, old, x), const(F64, 0))
                return b.emit("select", is_negative, b.emit("neg", x.low), x.low)

            return self._unless(may_wrap, usual, magnitude)
        needs_all = next(of_operands(old, self._needs[old], self._intervals))[1] == ALL
        if op in ("shr", "quot", "rem") and needs_all:
            return self._unless(
                may_wrap, usual, lambda wide: self._divide(wide, old, x, args[1], usual)
            )
        return usual

    def _plain(self, old: Value, args: list[Value]) -> Value:
        """The operation as it is for operands that fit int64."""
        b, type = self.b, args[0].type
        if not is_pythons(old):
            return b.emit(old.op, *args, type=None if type is U64 else old.type, attr=old.attr)
        if old.op == "power":
            return args[0]
        result = b.emit(old.op, *args)
        if old.op not in ("shl", "shr") or self._intervals[old.args[1]].high < 64:
            return result
        fills = old.op == "shr" and type is I64
        beyond = b.emit("shr", args[0], const(I64, 63)) if fills else const(type, 0)
        return b.emit("select", b.emit("lt", args[1], const(type, 64)), result, beyond)

    def _comparison(self, old: Value, usual: Value, x: Integer, y: Integer) -> Value:
        b, op, may_wrap = self.b, old.op, any_may_wrap(self.b, (x, y))
        large = x if y.may_wrap is FALSE else y if x.may_wrap is FALSE else None
        if large and large.is_sure and (op in ("eq", "ne") or large.interval.low >= INT64.low):
            holds = getattr(operator, op)(large is x, large is y)
            return b.emit("select", may_wrap, const(BOOL, holds), usual)
        if op in ("eq", "ne"):  # if the low words differ, so do the integers
            may_wrap = b.emit("and", may_wrap, b.emit("eq", x.low, y.low))

        def by_difference(wide: Wide) -> Value:
            low, interval = b.emit("sub", x.low, y.low), Interval.of_bits(1024)
            difference = Integer(low, interval, TRUE, "sub", (x, y), is_sure=False)
            return b.emit(op, self._size(wide, old, difference), const(F64, 0))

        return self._unless(may_wrap, usual, by_difference)

    def _size(self, wide: Wide, user: Value, x: Integer) -> Value:
        size = wide.size(x)
        # Two terms that are too large for a float have NaN as their difference.
        if wide.may_fail or any(each.interval.bits >= 1024 for each in x.operands):
            self.reports.unless(is_known := self.b.emit("eq", size, size), user)
            return self.b.emit("select", is_known, size, self.b.cast(x.low, F64))
        return size

    def _as_float(self, wide: Wide, old: Value, x: Integer) -> Value:
        b, size = self.b, self._size(wide, old, x)
        if x.interval.bits >= 1024 and old in self._must_be_finite:
            self.reports.unless(b.emit("lt", b.emit("abs", size), const(F64, math.inf)), old)
        return b.cast(size, old.type)

    def _divide(self, wide: Wide, old: Value, x: Integer, by: Value, usual: Value) -> Value:
        b = self.b
        if old.op == "shr":
            result, is_known = wide.shifted(x, by)
        else:
            results, is_known = wide.divided(x, by)
            result = results[old.op]
        if old.op == "rem" and is_known is not TRUE:
            # A power of two needs only the low word.
            rest = b.emit("and", by, b.emit("sub", by, const(I64, 1)))
            is_known = b.emit("or", is_known, b.emit("eq", rest, const(I64, 0)))
        self.reports.unless(is_known, old)
        return b.emit("select", is_known, result, usual)

    def _note(self, old: Value, low: Value, operands: list[Integer]) -> None:
        b, interval = self.b, self._intervals[old]
        if interval.is_unsigned:
            self._oversized[old] = Integer(
                low, interval, b.emit("lt", low, const(I64, 0)), "unsigned"
            )
            return
        if old.op == "rem":  # a remainder is smaller than its divisor, which fits
            return
        if old.op == "big":
            self._oversized[old] = Integer(low, interval, TRUE, "big", (), old.attr.number)
            return
        detail: Value | int = 0
        if old.op == "select":
            detail, is_sure = self.new(old.args[0]), all(x.is_sure for x in operands)
            may_wrap = b.emit("select", detail, *(x.may_wrap for x in operands))
        else:
            operands = operands[1:] if old.op == "power" else operands
            may_wrap, is_sure = overflow_test(b, old.op, low, operands)
        if may_wrap is FALSE:
            return
        depth = 1 + max(x.depth for x in operands)
        x = Integer(low, interval, may_wrap, old.op, tuple(operands), detail, depth, is_sure)
        if depth > _MAX_DEPTH:
            estimate = self._unless(may_wrap, b.cast(low, F64), lambda wide: wide.size(x))
            x = Integer(low, interval, may_wrap, "estimated", (), estimate, is_sure=is_sure)
        self._oversized[old] = x

    def _unless(self, may_wrap: Value, usual: Value, work: Callable[[Wide], Value]) -> Value:
        """`usual`, or the result of `work` in a rare branch where an overflow is suspected."""
        b = self.b
        if may_wrap is FALSE:
            return usual
        is_special = b.both(b.guard, b.emit("rarely", may_wrap))
        with b.under(is_special):
            special = work(self._wide())
        return special if may_wrap is TRUE else b.emit("select", is_special, special, usual)

    def require_fit(self, old: Value) -> None:
        """Report the samples under the present guard for which an integer does not fit."""
        if (x := self._oversized.get(old)) is None:
            return
        if x.interval.low > INT64.high or x.interval.high < INT64.low:
            self.reports.refuse_if_all_fail(old)

        def test(wide: Wide) -> Value:
            self.reports.unless(wide.fits(x), old)
            return TRUE

        if x.is_sure:
            self.reports.unless(self.b.emit("not", x.may_wrap), old)
        else:
            self._unless(x.may_wrap, TRUE, test)

    def loop(self, old: Loop) -> None:
        safe = safe_bounds_of(old, self._intervals, self._needs) if old in self._outermost else None
        if safe:
            self._two_loops(old, safe)
        else:
            self._one_loop(old)

    def _two_loops(self, old: Loop, safe: SafeBounds) -> None:
        """Copy a loop twice: without overflow tests, and with them in a rare branch."""
        b, intervals, oversized = self.b, self._intervals, self._oversized
        with b.under(TRUE):
            bounds = [(self._integer(v), bound) for v, bound in safe.bounds.items()]
            unsafe = any_outside(b, bounds)
        self._intervals = safe.intervals
        self._oversized = {v: x for v, x in oversized.items() if v not in safe.bounds}
        with b.under(b.both(b.guard, b.negation(unsafe))):
            self._one_loop(old)
        usual = [self.new(c.result) for c in old.carried]
        self._intervals, self._oversized = intervals, oversized
        with b.under(b.both(b.guard, b.emit("rarely", unsafe))):
            self._one_loop(old)
        with b.under(TRUE):
            for c, result in zip(old.carried, usual, strict=True):
                low = b.emit("select", unsafe, self.new(c.result), result)
                self.copies[c.result] = low
                self._flagged.discard(c.result)
                if x := oversized.get(c.result):
                    may_wrap = b.emit("and", unsafe, x.may_wrap)
                    either = x, Integer(result, INT64)
                    oversized[c.result] = replace(
                        x, low=low, may_wrap=may_wrap, op="select", operands=either, detail=unsafe
                    )

    def _one_loop(self, old: Loop) -> None:
        """Copy a loop, giving a companion to each variable that may outgrow 64 bits.

        The companion is a float estimate of the variable. If a pass needs the exact value, an
        estimate is of no use, and the companion is an overflow flag instead.
        """
        b, intervals = self.b, self._intervals
        large = [c for c in old.carried if intervals.is_oversized(c.result)]
        large = [c for c in large if self._needs[c.inside] > WORD]
        companions = {
            c: Carried.starting_at(self._companion(c, c.initial))
            for c in large
            if not intervals[c.result].is_unsigned
        }
        loop = self.open_loop(old)
        with self.reports.through(loop), b.inside(loop):
            for c in large:
                self._note_variable(c.inside, companions[c].inside if c in companions else None)
            self.block(old.body)
            for c, companion in companions.items():
                companion.next = self._companion(c, c.next)
        loop.again = self.new(old.again)
        loop.carried += companions.values()
        self.close_loop(old, loop)
        ends = {c: x.initial if loop.enter is FALSE else x.result for c, x in companions.items()}
        with b.under(TRUE):  # samples that skip the loop have results too
            for c in large:
                self._note_variable(c.result, ends.get(c))

    def _companion(self, variable: Carried, old: Value) -> Value:
        b, x = self.b, self._integer(old)
        with b.under(TRUE):
            if self._needs[variable.inside] == SIZE:
                return self._wide().estimate(x)
            if x.is_sure:
                return x.may_wrap
            return self._unless(x.may_wrap, FALSE, lambda wide: b.emit("not", wide.fits(x)))

    def _note_variable(self, old: Value, companion: Value | None) -> None:
        b, low, interval = self.b, self.new(old), self._intervals[old]
        if interval.fits:
            return
        if companion is None:
            self._note(old, low, [])
        elif companion.type is F64:
            may_wrap = b.emit("not", b.emit("lt", b.emit("abs", companion), const(F64, 2.0**62)))
            self._oversized[old] = Integer(
                low, interval, may_wrap, "estimated", (), companion, is_sure=False
            )
        else:
            self._oversized[old] = Integer(low, interval, companion, "lost")
            self._flagged.add(old)


def _settled(op: str, a: Interval, b: Interval) -> Value | None:
    """The outcome of a comparison, if the intervals of its sides do not overlap."""
    if (a.high < b.low or b.high < a.low) and min(a.bits, b.bits) < 1024:
        return const(BOOL, getattr(operator, op)(a.low, b.low))
    return None
