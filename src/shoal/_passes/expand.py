"""Replaces the operations that a back end lacks by routines written in simpler ones."""

from collections.abc import Callable

from shoal._ir.nodes import Block, Value
from shoal._ir.program import Function
from shoal._passes.rewriter import Rewriter

# Gives the routine for an operation, or None if the back end has it.
Routines = Callable[[Value], Function | None]


def expand(block: Block, roots: list[Value], routines: Routines) -> tuple[Block, list[Value]]:
    rewriter = _Expand(routines)
    rewriter.block(block)
    return rewriter.b.block, rewriter.all_new(roots)


class _Expand(Rewriter):
    """The rewriter that inlines routines. Each call gets one of its own, with the call's `args`."""

    def __init__(self, routines: Routines, caller: Rewriter | None = None, *args: Value) -> None:
        super().__init__(caller.b if caller else None)
        self._routines, self._args = routines, args

    def value(self, old: Value, args: list[Value]) -> Value:
        if old.op == "input":
            operand: int = old.attr.operand
            return self._args[operand]
        if old.op == "check":
            return old  # a routine is defined for every input
        routine = self._routines(old)
        if routine is None:
            return super().value(old, args)
        callee = _Expand(self._routines, self, *args)
        callee.block(routine.body)
        return callee.new(routine.results[0])
