"""Drops the wraps, checks and comparisons that the ranges of integers settle, and narrows the
divisions and conversions whose operands are small."""

from shoal._ir.nodes import Loop, Value, const, operands
from shoal._ir.ops import MEMORY_OPS
from shoal._ir.program import Function
from shoal._ir.types import I64
from shoal._passes.ranges.survey import Findings, survey
from shoal._passes.rewriter import Rewriter


def use_ranges(function: Function) -> Function:
    """Afterwards a load may be safe only where it stands, so it must not leave its loop."""
    findings = survey(function.body)
    is_useful = findings.outcomes or findings.narrower or findings.inclusive
    return _Apply(findings).function(function) if is_useful else function


class _Apply(Rewriter):
    """The rewriter that acts on a survey's findings."""

    def __init__(self, findings: Findings) -> None:
        super().__init__()
        self._findings, self._bounds = findings, dict[Value, Value]()
        self._unsafe: set[Value] = set()  # what may be wrong for a sample that failed in this pass

    def loop(self, old: Loop) -> None:
        if test := self._findings.inclusive.get(old):
            # Turn `counter <= last` into `counter < last + 1`, which `counting_of` knows.
            b, last = self.b, self.new(test.args[1])
            has_next = b.emit("ne", last, const(I64, 2**63 - 1))
            self._bounds[test] = b.emit("add", last, b.cast(has_next, I64))
        outer, self._unsafe = self._unsafe, set()
        super().loop(old)
        self._unsafe = outer
        outer.update(c.result for c in old.carried if c.result in self._findings.after_checks)

    def value(self, old: Value, args: list[Value]) -> Value:
        b, outcome = self.b, self._findings.outcomes.get(old)
        if old in self._findings.after_checks or not self._unsafe.isdisjoint(operands(old)):
            self._unsafe.add(old)
        if old.op in MEMORY_OPS:
            args[1] = outcome or args[1]
            if old.op == "load" and old in self._unsafe:
                args[1] = b.emit("if_alive", args[1])
        elif outcome and old.op in ("select", "check"):
            args[0] = outcome
        elif outcome:
            return outcome
        elif old in self._bounds:
            return b.emit("lt", args[0], self._bounds[old])
        elif type := self._findings.narrower.get(old):
            args = [b.cast(arg, type) for arg in args]
            return b.cast(args[0] if old.op == "cast" else b.emit(old.op, *args), old.type)
        return super().value(old, args)
