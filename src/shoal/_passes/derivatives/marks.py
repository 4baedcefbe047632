"""Removes the operations that only differentiation needs."""

from shoal._ir.nodes import Block, Loop, Value, const, loops, values, walk
from shoal._ir.program import Function
from shoal._ir.types import BOOL
from shoal._passes.derivatives.dependence import spread
from shoal._passes.rewriter import Rewriter
from shoal._passes.simplify import pruned

MARKS = frozenset({"seed", "stopped", "no_slope", "plus_slope"})


def unmark(function: Function) -> Function:
    """Changes a finished trace in place, since rebuilding it would wrap Python's integers."""
    plain: dict[Value, Value] = {}
    for value in values(function.body):
        if value.op in MARKS:
            plain[value] = plain.get(value.args[0], value.args[0])
        elif value.op == "slope_error":
            plain[value] = const(value.type, 0)
    if not plain:
        return function

    def new(value: Value) -> Value:
        return plain.get(value, value)

    for node in walk(function.body):
        if isinstance(node, Loop):
            node.enter, node.again = new(node.enter), new(node.again)
            for c in node.carried:
                c.initial, c.next = new(c.initial), new(c.next)
        else:
            node.args, node.guard = tuple(map(new, node.args)), new(node.guard)
    for block in (function.body, *(loop.body for loop in loops(function.body))):
        block[:] = [node for node in block if node not in plain]
    outputs = [each._replace(parts=tuple(map(new, each.parts))) for each in function.outputs]
    return Function(function.body, outputs, function.sites)


def has_op(block: Block, op: str) -> bool:
    return any(value.op == op for value in values(block))


def choose_device(function: Function, is_gpu: bool) -> Function:
    """Keep the form of each Jacobian that suits the device."""
    if not has_op(function.body, "on_gpu"):
        return function
    return pruned(_Resolve(("on_gpu",), const(BOOL, is_gpu)).function(function))


def join_asides(function: Function) -> Function:
    """Once all roundings are fixed, a derivative may share work with its value."""
    if not any(value.op in ("aside", "kept") for value in values(function.body)):
        return function
    return pruned(_Resolve(("aside", "kept")).function(function))


def read_aside(block: Block) -> set[Value]:
    """The values that are computed from an `aside`, which are those of derivatives."""
    if not (found := {value for value in values(block) if value.op == "aside"}):
        return found
    sources = {value: [*value.args] for value in values(block)}
    for c in (c for loop in loops(block) for c in loop.carried):
        sources[c.inside] = sources[c.result] = [c.initial, c.next]
    return set(spread(sources, dict.fromkeys(found, 1)))


class _Resolve(Rewriter):
    """The rewriter that replaces some operations by a constant, or else by their operands."""

    def __init__(self, ops: tuple[str, ...], constant: Value | None = None) -> None:
        super().__init__()
        self._ops, self._constant = ops, constant

    def value(self, old: Value, args: list[Value]) -> Value:
        return (self._constant or args[0]) if old.op in self._ops else super().value(old, args)
