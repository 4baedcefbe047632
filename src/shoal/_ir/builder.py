"""Builds blocks, folding and sharing operations on the way."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from shoal._ir.constant_folding import fold
from shoal._ir.nodes import FALSE, TRUE, Block, Loop, Value, const
from shoal._ir.ops import OPS
from shoal._ir.types import BOOL, VOID, Type

# Giving up on an implication only costs a repeated operation.
_IMPLICATION_DEPTH = 32


@dataclass
class _Scope:
    """A block being built, its entry guard, and the operations in it that can be reused."""

    block: Block
    enter: Value
    known: dict[tuple[Any, ...], Value] = field(default_factory=dict)


class Builder:
    """The writer of new IR, which folds constants and reuses equal operations.

    It appends operations, under the current `guard`, to `block` or to the open loop's body.
    """

    def __init__(self) -> None:
        self.block: Block = []
        self.guard = TRUE
        self.emitted = 0
        self._scopes = [_Scope(self.block, TRUE)]

    def emit(self, op: str, *args: Value, type: Type | None = None, attr: Any = None) -> Value:
        spec = OPS[op]
        if type is None:
            type = BOOL if spec.result == "B" else VOID if spec.result == "V" else args[-1].type
        if not args:
            return self._source(op, type, attr)
        if self.guard is FALSE or (op == "check" and implies(self.guard, args[0])):
            return FALSE if type is VOID else const(type, 0)
        key = (op, type, args, attr)
        shareable = not spec.ordered or op == "check"
        if shareable and (found := fold(op, type, args, attr) or self._known(key)):
            return found
        value = self._scopes[-1].known[key] = Value(op, type, args, attr, self.guard)
        self._scopes[-1].block.append(value)
        self.emitted += 1
        return value

    def cast(self, value: Value, type: Type) -> Value:
        return self.emit("cast", value, type=type)

    def both(self, a: Value, b: Value) -> Value:
        return a if b is TRUE else self._predicate("and", a, b)

    def either(self, a: Value, b: Value) -> Value:
        return self._predicate("or", a, b)

    def negation(self, a: Value) -> Value:
        return self._predicate("not", a)

    def unless_rarely(self, usual: Value, condition: Value, op: str, *args: Value) -> Value:
        """`usual`, or the result of `op` in a rare branch where the condition holds."""
        is_special = self.both(self.guard, self.emit("rarely", condition))
        with self.under(is_special):
            special = self.emit(op, *args)
        return self.emit("select", is_special, special, usual)

    @contextmanager
    def under(self, guard: Value) -> Iterator[None]:
        outer, self.guard = self.guard, guard
        try:
            yield
        finally:
            self.guard = outer

    @contextmanager
    def inside(self, loop: Loop) -> Iterator[None]:
        """Build `loop`'s body. The loop joins the block only when it is passed to `add`."""
        self._scopes.append(_Scope(loop.body, loop.enter))
        try:
            with self.under(TRUE):
                yield
        finally:
            self._scopes.pop()

    def add(self, loop: Loop) -> None:
        self._scopes[-1].block.append(loop)

    def put_back(self, value: Value) -> None:
        """Append a value that `cut` has taken out."""
        self._scopes[-1].block.append(value)
        self._scopes[-1].known[value.op, value.type, value.args, value.attr] = value

    def cut(self, mark: tuple[int, int]) -> Block:
        """Take out what was built since `mark` was made in this same block."""
        nodes = [node for node in self.since(mark) if isinstance(node, Loop) or node.args]
        self.rewind((mark[0], self.emitted))
        return nodes

    def mark(self) -> tuple[int, int]:
        return len(self._scopes[-1].block), self.emitted

    def since(self, mark: tuple[int, int]) -> Block:
        return self._scopes[-1].block[mark[0] :]

    def rewind(self, mark: tuple[int, int]) -> None:
        """Take back what was built since `mark` was made in this same block."""
        scope, (length, self.emitted) = self._scopes[-1], mark
        for node in scope.block[length:]:
            if isinstance(node, Value) and node.args:
                scope.known.pop((node.op, node.type, node.args, node.attr), None)
        scope.block[length:] = [
            n for n in scope.block[length:] if isinstance(n, Value) and not n.args
        ]

    @property
    def is_unconditional(self) -> bool:
        """Whether every sample that has not failed gets here."""
        return self.guard is TRUE and all(scope.enter is TRUE for scope in self._scopes)

    def _predicate(self, op: str, *args: Value) -> Value:
        # A guard must be right for every sample, so it cannot have one itself.
        outer, self.guard = self.guard, TRUE
        value = self.emit(op, *args)
        self.guard = outer
        return value

    def _source(self, op: str, type: Type, attr: Any) -> Value:
        # Operations without operands go to the outermost block, where all code can see them.
        outermost = self._scopes[0]
        if (op, type, attr) not in outermost.known:
            outermost.known[op, type, attr] = Value(op, type, attr=attr)
            self.block.append(outermost.known[op, type, attr])
        return outermost.known[op, type, attr]

    def _known(self, key: tuple[Any, ...]) -> Value | None:
        guard = self.guard
        for scope in reversed(self._scopes):
            found = scope.known.get(key)
            if found is not None and implies(guard, found.guard):
                return found
            guard = scope.enter
        return None


def implies(premise: Value, conclusion: Value) -> bool:
    """Whether `premise` is `conclusion`, or was built from it by `and`ing further conditions."""
    for _ in range(_IMPLICATION_DEPTH):
        if conclusion is TRUE or premise is conclusion:
            return True
        if premise.op != "and":
            break
        premise = premise.args[0]
    return False
