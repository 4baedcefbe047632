"""Runs one sample of an integer function's IR, as badly as the IR allows.

A value whose guard fails is nonsense, and an access outside its array is an error even for a sample
that has failed. A back end would hide both most of the time.
"""

import random

from shoal._ir.constant_folding import fold
from shoal._ir.nodes import FALSE, TRUE, Loop, LoopKind, const
from shoal._ir.program import MAX_STEPS
from shoal._ir.types import BOOL, VOID


class FailedError(Exception):
    """Its argument is the failure's code."""


class Evaluator:
    """`operands` are numbers and C-ordered arrays. Lowered IR enforces `max_steps` itself."""

    def __init__(self, operands, max_steps, enforces_steps):
        self.operands, self.steps, self.control = operands, 0, {}
        self._max_steps, self._enforces_steps = max_steps, enforces_steps
        self._values, self._random = {}, random.Random(0)

    def get(self, value):
        return value if value.op == "const" else self._values[value]

    def keep(self, value, number):
        self._values[value] = number

    def block(self, block):
        for node in block:
            if isinstance(node, Loop):
                self._loop(node)
            elif self.get(node.guard) is TRUE:
                self.keep(node, self._value(node, *map(self.get, node.args)))
            elif node.type is not VOID:
                self._values[node] = self._nonsense(node.type)

    def _nonsense(self, type):
        return const(
            type, self._random.choice((0, 1) if type is BOOL else (0, -1, 2, 99, -(2**40)))
        )

    def _loop(self, loop):
        state, again = [self.get(c.initial) for c in loop.carried], self.get(loop.enter)
        while again is TRUE:
            if loop.kind is LoopKind.COUNTED:
                if self.steps == self._max_steps:
                    assert self._enforces_steps
                    raise FailedError(2 + 2 * loop.site)
                self.steps += 1
            for c, number in zip(loop.carried, state, strict=True):
                self.keep(c.inside, number)
            self.block(loop.body)
            state, again = [self.get(c.next) for c in loop.carried], self.get(loop.again)
        for c, number in zip(loop.carried, state, strict=True):
            self.keep(c.result, number)

    def _value(self, value, *args):
        op, type, attr = value.op, value.type, value.attr
        if op == "check":
            if args[0] is FALSE:
                raise FailedError(1 + 2 * attr)
            return None
        if op in ("input", "row_start"):
            return const(type, self.operands[attr.operand] if op == "input" else 0)
        if op == "param":
            return const(type, self._word(attr))
        if op in ("load", "load_written", "store", "atomic_add", "atomic_max"):
            return self._access(value, *args)
        if op == "lookup":
            return attr[min(args[0].attr % 2**64, len(attr) - 1)]
        return fold(op, type, args, attr) or self._nonsense(type)

    def _word(self, param):
        if param == MAX_STEPS:
            return self._max_steps
        array = self.operands[param.operand]
        if param.role == "extent":
            return array.shape[param.axis]
        return 1 if param.axis == array.ndim - 1 else array.shape[-1]

    def _access(self, value, offset, ok, stored=None):
        if ok is FALSE:
            return None if stored else self._nonsense(value.type)
        if value.op.startswith("atomic"):
            self.control[offset.attr] = stored.attr
            return None
        array = self.operands[value.attr.operand].reshape(-1)
        assert 0 <= offset.attr < len(array), "an access is out of bounds"
        if stored:
            array[offset.attr] = stored.attr
            return None
        return const(value.type, array[offset.attr])
