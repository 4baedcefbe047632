"""Drops the wraps, checks and comparisons that the ranges of integers settle, and narrows the
divisions and conversions whose operands are small."""

from shoal._ir.nodes import Loop, Value, operands
from shoal._ir.ops import MEMORY_OPS
from shoal._ir.program import Function
from shoal._passes.ranges.survey import Findings, survey
from shoal._passes.rewriter import Rewriter


def use_ranges(function: Function) -> Function:
    """Afterwards a load may be safe only where it stands, so it must not leave its loop."""
    findings = survey(function.body)
    return (
        _Apply(findings).function(function) if findings.outcomes or findings.narrower else function
    )


class _Apply(Rewriter):
    def __init__(self, findings: Findings) -> None:
        super().__init__()
        self._findings = findings
        self._unsafe: set[Value] = set()  # what may be wrong for a sample that failed in this pass

    def loop(self, old: Loop) -> None:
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
        elif type := self._findings.narrower.get(old):
            args = [b.cast(arg, type) for arg in args]
            return b.cast(args[0] if old.op == "cast" else b.emit(old.op, *args), old.type)
        return super().value(old, args)
