"""The base of passes that copy a block, changing some of it."""

from collections.abc import Iterable
from dataclasses import replace

from shoal._ir.builder import Builder
from shoal._ir.nodes import FALSE, Block, Carried, Loop, Value, guard_of
from shoal._ir.program import Function


class Rewriter:
    """A copier of nodes into a builder, whose `value` or `loop` a pass overrides."""

    def __init__(self, builder: Builder | None = None) -> None:
        self.b = builder or Builder()
        self.copies: dict[Value, Value] = {}

    def new(self, old: Value) -> Value:
        return self.copies.get(old, old)

    def all_new(self, old: Iterable[Value]) -> list[Value]:
        return [self.copies.get(value, value) for value in old]

    def function(self, function: Function) -> Function:
        self.block(function.body)
        outputs = [o._replace(parts=tuple(self.all_new(o.parts))) for o in function.outputs]
        return replace(function, body=self.b.block, outputs=outputs)

    def block(self, block: Block) -> None:
        """Copy a block, to run where the builder's present guard holds."""
        outer = self.b.guard
        guards: dict[Value, Value] = {}
        for node in block:
            old = guard_of(node)
            if old not in guards:
                guards[old] = self.b.both(outer, self.new(old))
            self.b.guard = guards[old]
            if isinstance(node, Loop):
                self.loop(node)
            else:
                self.copies[node] = self.value(node, self.all_new(node.args))
        self.b.guard = outer

    def value(self, old: Value, args: list[Value]) -> Value:
        return self.b.emit(old.op, *args, type=old.type, attr=old.attr)

    def loop(self, old: Loop) -> None:
        """Copy a loop. The builder's guard says who enters it."""
        loop = self.open_loop(old)
        with self.b.inside(loop):
            self.block(old.body)
        loop.again = self.new(old.again)
        self.close_loop(old, loop)

    def open_loop(self, old: Loop) -> Loop:
        carried = [Carried.starting_at(self.new(c.initial)) for c in old.carried]
        self.copies.update((c.inside, n.inside) for c, n in zip(old.carried, carried, strict=True))
        return replace(old, enter=self.b.guard, carried=carried, body=[])

    def close_loop(self, old: Loop, loop: Loop) -> None:
        for before, after in zip(old.carried, loop.carried, strict=False):
            after.next = self.new(before.next)
            self.copies[before.result] = after.initial if loop.enter is FALSE else after.result
        if loop.enter is not FALSE:
            self.b.add(loop)
