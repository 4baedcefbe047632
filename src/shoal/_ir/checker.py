"""Checks that IR is well formed, so that a compiler bug is an error, not a wrong result."""

from collections.abc import Callable, Iterable
from typing import NoReturn

from shoal._errors import Error
from shoal._ir.nodes import Block, Loop, Value, definitions
from shoal._ir.ops import LOCAL_OPS, OPERAND_OPS, OPS
from shoal._ir.program import Local, Param, Program
from shoal._ir.types import BOOL, F32, I64, U16, VOID

_NAMED_TYPES = {"B": BOOL, "I": I64, "V": VOID}
_SHORT_FLOATS = ("float16", "bfloat16")
# What the letters of `OPS` cannot say.
_RULES: dict[str, Callable[[Value], bool]] = {
    "bitcast": lambda v: v.type.bits == v.args[0].type.bits,
    **{f"from_{n}": lambda v: (v.args[0].type, v.type) == (U16, F32) for n in _SHORT_FLOATS},
    **{f"to_{n}": lambda v: (v.args[0].type, v.type) == (F32, U16) for n in _SHORT_FLOATS},
    "lookup": lambda v: {(entry.op, entry.type) for entry in v.attr} == {("const", v.type)},
    **dict.fromkeys(OPERAND_OPS, lambda v: isinstance(v.attr, Param)),
    **dict.fromkeys(LOCAL_OPS, lambda v: isinstance(v.attr, Local)),
}


def check_program(program: Program) -> None:
    checker = _Checker()
    checker.block(program.prologue, program.roots)
    checker.block(program.body)


def check_block(block: Block, roots: Iterable[Value] = (), given: Iterable[Value] = ()) -> None:
    """`roots` are used after the block, and `given` are defined before it."""
    _Checker(given).block(block, roots)


def _fail(problem: str, culprit: object) -> NoReturn:
    raise Error(f"shoal built a faulty program ({problem}: {culprit}). Please report it.")


class _Checker:
    """A walk through blocks in order, which knows what is defined and what is still in scope."""

    def __init__(self, given: Iterable[Value] = ()) -> None:
        self._visible = set(given)
        self._defined = set(self._visible)

    def block(self, block: Block, roots: Iterable[Value] = ()) -> None:
        for node in block:
            if isinstance(node, Loop):
                self._loop(node)
            else:
                self._use((*node.args, node.guard))
                _check_types(node)
                self._define(node)
        self._use(roots)

    def _use(self, used: Iterable[Value]) -> None:
        for value in used:
            if value not in self._visible and value.op != "const":
                _fail("used out of scope", value)
            if value.type is VOID:
                _fail("used, but has no result", value)

    def _define(self, value: Value) -> None:
        if value in self._defined:
            _fail("defined twice", value)
        self._defined.add(value)
        self._visible.add(value)

    def _loop(self, loop: Loop) -> None:
        self._use([loop.enter, *(c.initial for c in loop.carried)])
        for condition in (loop.enter, loop.again):
            if condition.type is not BOOL:
                _fail("not a condition", condition)
        for c in loop.carried:
            if (c.inside.op, c.result.op) != ("carried", "result"):
                _fail("not a variable of a loop", c.inside)
            if not c.initial.type is c.inside.type is c.next.type is c.result.type:
                _fail("changes type", c.inside)
            self._define(c.inside)
        self.block(loop.body, [loop.again, *(c.next for c in loop.carried)])
        self._visible.difference_update(v for node in (loop, *loop.body) for v in definitions(node))
        for c in loop.carried:
            self._define(c.result)


def _check_types(value: Value) -> None:
    spec = OPS.get(value.op)
    if spec is None:
        _fail("not an operation", value)
    if len(value.args) != len(spec.operands):
        _fail("wrong number of operands", value)
    if value.guard.type is not BOOL:
        _fail("not a condition", value.guard)
    shared = None
    for letter, each in zip(spec.operands + spec.result, (*value.args, value), strict=True):
        if letter == "T":
            shared = shared or each.type
            is_right = each.type is shared and shared.kind in spec.kinds
        else:
            is_right = each.type is not VOID if letter == "?" else each.type is _NAMED_TYPES[letter]
        if not is_right:
            _fail("wrong type", value)
    if value.op in _RULES and not _RULES[value.op](value):
        _fail("wrong type", value)
