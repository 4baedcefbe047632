"""Slopes of a function that passes through an infinity, as `1 / (1 + k / c)` does at `c = 0`.

The chain rule gives 0 * inf there. But the infinity stays one while `k` moves, and so what is made
of it has a slope of 0. Only if the pole itself moves is the slope unknown.
"""

import functools
import math
from typing import Any

from shoal._frontend.tracer import Tracer
from shoal._ir.builder import Builder
from shoal._ir.nodes import Block, Loop, Value, const, values
from shoal._passes.derivatives import dependence
from shoal._scientific.solving import intrinsic

_GROWING = frozenset({"exp", "exp2", "expm1", "sinh", "cosh"})
_WITH_POLES = frozenset({"div", "pow", "log", "log2", "log10", "log1p", "atanh"})
# These can make a finite number of an infinite last operand, and `pow` of its first too.
_ENDING = frozenset({"div", "pow", "exp", "exp2", "expm1", "atan", "tanh", "erf", "erfc"})
_CARRYING = (
    _GROWING | _WITH_POLES | _ENDING | {"add", "sub", "mul", "fma", "hypot", "sqrt", "asinh"}
)


@intrinsic
def past_infinities(t: Tracer, function: Any, x: Any) -> Any:
    """`function(x)`, with the same bits."""
    mark = t.b.mark()
    result = t.call(function, x)
    # Even with no slopes wanted here, a later call may share these operations.
    if chosen := passing(t.b.since(mark)):
        _put_back(t.b, t.b.cut(mark), chosen)
    return result


def passing(block: Block) -> set[Value]:
    """The operations that lead to a finite result by way of an infinity, if one occurs."""
    graph = dependence.slopes(block, level=-1)
    floats = [x for x in values(block) if x.op in _CARRYING and x.type.kind == "f"]
    sources = [x for x in floats if x.op in _GROWING or _poles(x) or _has_infinity(x)]
    reached = dependence.spread(graph, dict.fromkeys(sources, 1))
    ends = {
        x: [each for each in x.args[x.op == "div" :] if each in reached]
        for x in floats
        if x.op in _ENDING
    }
    before = dependence.behind(graph, (each for given in ends.values() for each in given))
    return {x for x in floats if x in before or ends.get(x)}


def _poles(value: Value) -> list[Value]:
    """The operands for which a finite number may give an infinite result."""
    operands = value.args[value.op == "div" :] if value.op in _WITH_POLES else ()
    return [x for x in operands if x.op != "const" or x.attr == 0]


def _has_infinity(value: Value) -> bool:
    return any(x.op == "const" and math.isinf(x.attr) for x in value.args)


def _put_back(b: Builder, block: Block, chosen: set[Value]) -> None:
    for node in block:
        if isinstance(node, Loop):
            body, node.body = node.body, []
            with b.inside(node):
                _put_back(b, body, chosen)
            b.add(node)
            continue
        if node in chosen:
            with b.under(node.guard):
                node.op, node.args = "plus_slope", _with_carrier(b, node)
        b.put_back(node)


def _with_carrier(b: Builder, value: Value) -> tuple[Value, Value]:
    """An operation's value, and what carries its slope."""
    zero, poles = const(value.type, 0), _poles(value)

    def size(x: Value) -> Value:
        return b.emit("abs", b.emit("aside", x))

    def is_infinite(x: Value) -> Value:
        return b.emit("eq", size(x), const(x.type, math.inf))

    def cause(x: Value) -> Value:
        """An operand, if its moving would change the infinity."""
        if x in poles and len(value.args) == 1:
            return x
        is_cause = is_infinite(x)
        if x in poles:
            is_cause = b.emit("or", is_cause, b.emit("eq", size(x), zero))
        return b.emit("select", is_cause, x, zero)

    # The marks keep a later call from sharing the bare operation.
    marked = (x if x.op == "const" else b.emit("plus_slope", x, zero) for x in value.args)
    bare = b.emit(value.op, *marked)
    is_met = functools.reduce(
        functools.partial(b.emit, "or"), map(is_infinite, (bare, *value.args))
    )
    is_met = b.both(
        b.guard, b.emit("rarely", b.emit("and", is_met, b.emit("le", zero, size(bare))))
    )
    with b.under(is_met):
        causes = functools.reduce(functools.partial(b.emit, "add"), map(cause, value.args))
        # The slope of sqrt(z) + sqrt(-z) at 0 is NaN, unless z stands still.
        z = b.emit("plus_slope", zero, causes)
        steep = b.emit("add", b.emit("sqrt", z), b.emit("sqrt", b.emit("neg", z)))
    return b.emit("stopped", bare), b.emit("select", is_met, steep, bare)
