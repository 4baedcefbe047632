"""Checks that a program is well formed, so that a compiler bug is an error, not a wrong result."""

from collections.abc import Iterable

from shoal._errors import Error
from shoal._ir.nodes import Block, Loop, Value, definitions
from shoal._ir.ops import OPS
from shoal._ir.program import Program
from shoal._ir.types import BOOL, I64, VOID

_NAMED_TYPES = {"B": BOOL, "I": I64, "V": VOID}


def check_program(program: Program) -> None:
    visible: set[Value] = set()
    _check_block(program.prologue, visible)
    _check_visible(program.roots, visible)
    _check_block(program.body, visible)


def _require(condition: bool, problem: str, culprit: object) -> None:
    if not condition:
        raise Error(f"shoal built a faulty program ({problem}: {culprit}). Please report it.")


def _check_visible(used: Iterable[Value], visible: set[Value]) -> None:
    for value in used:
        _require(value in visible or value.op == "const", "used out of scope", value)


def _check_block(block: Block, visible: set[Value]) -> None:
    for node in block:
        if isinstance(node, Loop):
            _check_loop(node, visible)
            continue
        _check_visible((*node.args, node.guard), visible)
        _check_types(node)
        _require(node not in visible, "defined twice", node)
        visible.add(node)


def _check_loop(loop: Loop, visible: set[Value]) -> None:
    _check_visible([loop.enter, *(c.initial for c in loop.carried)], visible)
    _require(loop.enter.type is loop.again.type is BOOL, "not a condition", loop.again)
    for c in loop.carried:
        _require(c.initial.type is c.inside.type is c.next.type, "changes type", c.inside)
    visible.update(c.inside for c in loop.carried)
    _check_block(loop.body, visible)
    _check_visible([loop.again, *(c.next for c in loop.carried)], visible)
    visible.difference_update(value for node in (loop, *loop.body) for value in definitions(node))
    visible.update(c.result for c in loop.carried)


def _check_types(value: Value) -> None:
    spec = OPS[value.op]
    _require(len(value.args) == len(spec.operands), "wrong number of operands", value)
    _require(value.guard.type is BOOL, "not a condition", value.guard)
    shared = None
    for letter, each in zip(spec.operands + spec.result, (*value.args, value), strict=True):
        if letter == "T":
            shared = shared or each.type
            _require(each.type is shared and shared.kind in spec.kinds, "wrong type", value)
        elif letter != "?":
            _require(each.type is _NAMED_TYPES[letter], "wrong type", value)
