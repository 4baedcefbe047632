"""Turns failures and step counts into ordinary values.

A failed sample runs on harmlessly to the end of its pass, but writes nothing and enters no loop.
Whatever nobody reads afterwards is pruned, so a kernel pays only for what is asked of it.
"""

import enum
from typing import NamedTuple

import numpy as np

from shoal._errors import error_from, warn_of_accuracy
from shoal._ir import program
from shoal._ir.analysis import varying_values
from shoal._ir.counting import Counting, counting_of
from shoal._ir.nodes import (
    FALSE,
    TRUE,
    Block,
    Carried,
    Loop,
    LoopKind,
    Value,
    const,
    loops,
)
from shoal._ir.ops import OPS
from shoal._ir.program import Control, Output, Site, Status
from shoal._ir.types import I8, I32, I64, INT64, U64
from shoal._passes.rewriter import Rewriter
from shoal._passes.safe_passes import safe_passes


class Report(enum.Enum):
    """What a launch tells of the samples that fail, beyond blanking their results."""

    NOTHING = "nothing"
    FIRST_FAILURE = "first failure"  # the count and the lowest failure, in the control words
    PER_SAMPLE = "per sample"  # a status and a step count for each sample
    WITH_STEPS = "with steps"  # the first failure, and the low 32 bits of each sample's step count


def index_and_code(word: int) -> tuple[int, int]:
    return divmod(program.FAILURE_LIMIT - word, 1 << program.SITE_BITS)


def decode_failure(word: int) -> tuple[int, int, bool]:
    """The sample, the site and whether it ran out of steps, from `Control.FIRST_FAILURE`."""
    index, code = index_and_code(word)
    site, out_of_steps = divmod(code - 1, 2)
    return index, site, bool(out_of_steps)


def warn_of_wrap(name: str, site: Site) -> Exception | None:
    """Warn that a Python int wrapped, which a launch reports as a first failure with no count."""
    message = f"An integer of {name} has wrapped: {site.message}.\n{site.where}"
    return error_from(warn_of_accuracy, message)


class _Fate(NamedTuple):
    """A sample's state so far: whether it is `alive`, and if not, the `code` of its failure.

    A code is 1 + 2 * site, plus 1 for running out of steps. A living sample's code means nothing,
    so a pass with one check needs no code of its own, and each further check costs one select.
    """

    alive: Value = TRUE
    code: Value = const(I32, 0)


class FailureLowering(Rewriter):
    """A rewriter that turns checks and step limits into values that each sample carries along."""

    def __init__(self, block: Block, limits_steps: bool) -> None:
        super().__init__()
        self._varying = varying_values(block)
        self._limits_steps = limits_steps
        self._fate = _Fate()
        self._steps = const(I64, 0)

    def alive(self) -> Value:
        return self._fate.alive

    def value(self, old: Value, args: list[Value]) -> Value:
        b = self.b
        if old.op == "check":
            self._require(b.guard, args[0], 1 + 2 * old.attr)
            return old
        if old.op == "if_alive":
            return b.emit("and", args[0], self.alive())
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
        if loop.enter is FALSE:
            self.close_loop(old, loop)
        elif counting and loop.counts and is_innermost:
            self._counting_loop(old, loop, counting)
        else:
            self._stepping_loop(old, loop)
        b.guard = entry_guard

    def _counting_loop(self, old: Loop, loop: Loop, counting: Counting) -> None:
        """Lower a loop that counts up to a bound, at no cost to a pass.

        The counter gives the steps. The step limit, and any check whose failing pass can be
        foreseen, cut the bound instead of being tested in each pass.
        """
        b, counter = self.b, loop.carried[old.carried.index(counting.counter)]
        bound, has_steps = self.new(counting.bound), old.kind is LoopKind.COUNTED
        with b.under(TRUE):
            safe = safe_passes(self, old, counting.counter)
            further = [*(safe or ())]
            if self._limits_steps and has_steps:
                room = b.emit("sub", b.emit("param", type=I64, attr=program.MAX_STEPS), self._steps)
                further.append(b.cast(b.emit("sub", room, const(I64, 1)), U64))
            cut = self._cut(counter.initial, bound, further)
        before, self._fate = self._fate, _Fate()
        with b.inside(loop):
            self.block(old.body)
            loop.again = b.emit("lt", self.new(counting.counter.next), cut)
            loop.again = b.both(loop.again, self.alive() if safe is None else TRUE)
        self.close_loop(old, loop)
        self._leave(loop, before)
        if has_steps:
            with b.under(TRUE):
                passes = b.emit("sub", counter.result, counter.initial)
                self._steps = b.emit("add", self._steps, passes)
                if self._limits_steps:
                    is_through = b.emit("le", bound, counter.result)
                    self._require(loop.enter, is_through, 2 + 2 * old.site)

    def _cut(self, start: Value, bound: Value, further: list[Value]) -> Value:
        """The bound, cut so that no more passes follow the first than the least of `further`."""
        b = self.b
        # The first test follows the first pass, in which the counter may have wrapped.
        second = b.emit("add", start, const(I64, 1))
        for most in further:
            is_cut = b.emit("lt", most, b.cast(b.emit("sub", bound, second), U64))
            is_cut = b.emit("and", is_cut, b.emit("lt", second, bound))
            bound = b.emit("select", is_cut, b.emit("add", second, b.cast(most, I64)), bound)
        return bound

    def _stepping_loop(self, old: Loop, loop: Loop) -> None:
        b, steps = self.b, Carried.starting_at(self._steps)
        before, self._fate, self._steps = self._fate, _Fate(), steps.inside
        with b.inside(loop):
            if old.kind is LoopKind.COUNTED:
                self._steps = b.emit("add", steps.inside, const(I64, 1))
            elif old.kind is LoopKind.REPEATED:
                self._steps = steps.initial
            self.block(old.body)
            loop.again = self._may_pass(old, self.new(old.again))
        self.close_loop(old, loop)
        steps.next, self._steps = self._steps, steps.initial
        if steps.next is not steps.inside:
            loop.carried.append(steps)
            self._steps = steps.result
        self._leave(loop, before)

    def _leave(self, loop: Loop, before: _Fate) -> None:
        """Carry the fate of the last pass out of a loop."""
        last, self._fate = self._fate, before
        if last.alive is TRUE:
            return

        def result(initial: Value, following: Value) -> Value:
            loop.carried.append(Carried.starting_at(initial))
            loop.carried[-1].next = following
            return loop.carried[-1].result

        code = last.code if last.code.op == "const" else result(const(I32, 0), last.code)
        self._fate = _Fate(result(before.alive, last.alive), self._code_for(loop.enter, code))

    def status_and_steps(self) -> list[Output]:
        b = self.b
        even = b.emit("eq", b.emit("and", self._fate.code, const(I32, 1)), const(I32, 0))
        status = b.emit("select", even, const(I8, Status.MAX_STEPS), const(I8, Status.FAILED))
        status = b.emit("select", self.alive(), const(I8, Status.DONE), status)
        return [Output(np.dtype(np.int8), (), (status,)), Output(INT64, (), (self._steps,))]

    def report_first_failure(self, index: Value) -> None:
        b = self.b
        with b.under(b.both(b.guard, b.negation(self.alive()))):
            place = b.emit("shl", index, const(I64, program.SITE_BITS))
            failure = b.emit("or", place, b.cast(self._fate.code, I64))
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
                has_room = b.emit("lt", self._steps, limit)
            self._require(wanted, has_room, 2 + 2 * loop.site)
        return b.both(wanted, self.alive())

    def _require(self, guard: Value, condition: Value, code: int) -> None:
        """Fail the samples of a guard that do not meet a condition."""
        b = self.b
        passes = condition if guard is TRUE else b.negation(b.both(guard, b.negation(condition)))
        if passes is not TRUE:
            blamed = self._code_for(guard, const(I32, code))
            self._fate = _Fate(b.both(self.alive(), passes), blamed)

    def _code_for(self, guard: Value, code: Value) -> Value:
        """The next failure code: `code` for a guard's living samples, and else the old one."""
        if self.alive() is TRUE:
            return code
        with self.b.under(TRUE):
            return self.b.emit("select", self.b.both(guard, self.alive()), code, self._fate.code)
