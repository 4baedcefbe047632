"""Turns failures and step counts into ordinary values.

A failed sample runs on harmlessly to the end of its pass, but writes nothing and enters no loop.
Whatever nobody reads afterwards is pruned, so a kernel pays only for what is asked of it.
"""

import enum

import numpy as np

from shoal._ir import program
from shoal._ir.analysis import varying_values
from shoal._ir.counting import Counting, counting_of
from shoal._ir.nodes import FALSE, TRUE, Block, Carried, Loop, LoopKind, Value, const, loops, walk
from shoal._ir.ops import OPS
from shoal._ir.program import Control, Output, Status
from shoal._ir.types import I8, I32, I64, INT64, U64
from shoal._passes.rewriter import Rewriter

# A sample's code is 0 while it lives, then 1 + 2 * site, plus 1 if it ran out of steps.
_ALIVE = const(I32, 0)


class Report(enum.Enum):
    FIRST_FAILURE = "first failure"  # the count and the lowest failure, in the control words
    PER_SAMPLE = "per sample"  # a status and a step count for each sample


def index_and_code(word: int) -> tuple[int, int]:
    return divmod(program.FAILURE_LIMIT - word, 1 << program.SITE_BITS)


def decode_failure(word: int) -> tuple[int, int, bool]:
    """The sample, the site and whether it ran out of steps, from `Control.FIRST_FAILURE`."""
    index, code = index_and_code(word)
    site, out_of_steps = divmod(code - 1, 2)
    return index, site, bool(out_of_steps)


class FailureLowering(Rewriter):
    def __init__(self, block: Block, limits_steps: bool) -> None:
        super().__init__()
        self._varying = varying_values(block)
        self._limits_steps = limits_steps
        self._code = _ALIVE
        self._steps = const(I64, 0)

    def alive(self) -> Value:
        with self.b.under(TRUE):
            return self.b.emit("eq", self._code, _ALIVE)

    def value(self, old: Value, args: list[Value]) -> Value:
        b = self.b
        if old.op == "check":
            self._fail(b.both(b.guard, b.negation(args[0])), 1 + 2 * old.attr)
            return old
        if OPS[old.op].ordered:
            args[1] = b.emit("and", args[1], self.alive())
        return super().value(old, args)

    def loop(self, old: Loop) -> None:
        b = self.b
        b.guard, entry_guard = self._may_pass(old, b.guard), b.guard
        loop = self.open_loop(old)
        # Failures are rare, so they do not make a loop worth refilling.
        loop.divergent = old.enter in self._varying or old.again in self._varying
        loop.counts = (counting := counting_of(old)) is not None and counting.is_exact
        is_innermost = not any(inner.kind is LoopKind.COUNTED for inner in loops(old.body))
        if counting and loop.counts and old.kind is LoopKind.COUNTED and is_innermost:
            self._counting_loop(old, loop, counting)
        else:
            self._stepping_loop(old, loop)
        b.guard = entry_guard

    def _counting_loop(self, old: Loop, loop: Loop, counting: Counting) -> None:
        """Its counter tells the steps and its bound takes in their limit, at no cost to a pass."""
        b, counter = self.b, loop.carried[old.carried.index(counting.counter)]
        bound = cut = self.new(counting.bound)
        if self._limits_steps:
            with b.under(TRUE):
                room = b.emit("sub", b.emit("param", type=I64, attr=program.MAX_STEPS), self._steps)
                gap = b.emit("sub", bound, counter.initial)
                is_cut = b.emit("lt", b.cast(room, U64), b.cast(gap, U64))
                # The first test follows the first pass, in which the counter may have wrapped.
                second = b.emit("add", counter.initial, const(I64, 1))
                is_cut = b.emit("and", is_cut, b.emit("lt", second, bound))
                cut = b.emit("select", is_cut, b.emit("add", counter.initial, room), bound)
        code = Carried.starting_at(self._code)
        with b.inside(loop):
            self._code = _ALIVE
            self.block(old.body)
            loop.again = b.both(b.emit("lt", self.new(counting.counter.next), cut), self.alive())
        code.next, self._code = self._code, code.initial
        if code.next is not _ALIVE and loop.enter is not FALSE:
            loop.carried.append(code)
            self._code = code.result
        self.close_loop(old, loop)
        with b.under(TRUE):
            reached = self.new(counting.counter.result)
            self._steps = b.emit("add", self._steps, b.emit("sub", reached, counter.initial))
            if self._limits_steps:
                self._fail(b.both(loop.enter, b.emit("lt", reached, bound)), 2 + 2 * old.site)

    def _stepping_loop(self, old: Loop, loop: Loop) -> None:
        b = self.b
        code, steps = Carried.starting_at(self._code), Carried.starting_at(self._steps)
        with b.inside(loop):
            self._code, self._steps = _ALIVE, steps.inside
            if old.kind is LoopKind.COUNTED:
                self._steps = b.emit("add", steps.inside, const(I64, 1))
            self.block(old.body)
            loop.again = self._may_pass(old, self.new(old.again))
        code.next, steps.next = self._code, self._steps
        self._code, self._steps = code.initial, steps.initial
        if code.next is not _ALIVE:
            loop.carried.append(code)
            self._code = code.result
        if any(isinstance(n, Loop) and n.kind is LoopKind.COUNTED for n in walk([old])):
            loop.carried.append(steps)
            self._steps = steps.result
        self.close_loop(old, loop)
        if loop.enter.op == "const" and not loop.enter.attr:
            self._code, self._steps = code.initial, steps.initial

    def status_and_steps(self) -> list[Output]:
        b = self.b
        even = b.emit("eq", b.emit("and", self._code, const(I32, 1)), _ALIVE)
        status = b.emit("select", even, const(I8, Status.MAX_STEPS), const(I8, Status.FAILED))
        status = b.emit("select", self.alive(), const(I8, Status.DONE), status)
        return [Output(np.dtype(np.int8), (), (status,)), Output(INT64, (), (self._steps,))]

    def report_first_failure(self, index: Value) -> None:
        b = self.b
        with b.under(b.both(b.guard, b.negation(self.alive()))):
            place = b.emit("shl", index, const(I64, program.SITE_BITS))
            failure = b.emit("or", place, b.cast(self._code, I64))
            inverted = b.emit("sub", const(I64, program.FAILURE_LIMIT), failure)
            for op, word, value in (
                ("atomic_add", Control.FAILURES, const(I64, 1)),
                ("atomic_max", Control.FIRST_FAILURE, inverted),
            ):
                b.emit(op, const(I64, word), TRUE, value, attr=program.CONTROL)

    def _may_pass(self, loop: Loop, wanted: Value) -> Value:
        b = self.b
        if self._limits_steps and loop.kind is LoopKind.COUNTED:
            with b.under(TRUE):
                limit = b.emit("param", type=I64, attr=program.MAX_STEPS)
                spent = b.emit("le", limit, self._steps)
            self._fail(b.both(wanted, spent), 2 + 2 * loop.site)
        return b.both(wanted, self.alive())

    def _fail(self, condition: Value, code: int) -> None:
        b = self.b
        first = b.both(condition, self.alive())
        with b.under(TRUE):
            self._code = b.emit("select", first, const(I32, code), self._code)
