"""What reverse mode must keep of a loop's state, to go through its passes backwards."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from shoal._ir.analysis import defined_in
from shoal._ir.nodes import TRUE, Block, Carried, Loop, Value, const, loops, values, walk
from shoal._ir.program import Local
from shoal._ir.types import F64, I64, U64, Type
from shoal._passes.conditions import chosen, in_a_pass
from shoal._passes.derivatives.dependence import behind, influences, is_load, is_write
from shoal._passes.derivatives.memories import Memories, Memory, written
from shoal._passes.derivatives.partials import SIGNS
from shoal._passes.derivatives.regions import Replay


class State:
    """The variables and arrays of a loop that its adjoint reads, in any way.

    `strides` has what each pass adds to the variables that need no keeping, such as counters.
    `logged` has the loads whose values are kept for each pass in place of whole arrays. `core` has
    the values from which the next pass's state comes.
    """

    def __init__(self, loop: Loop, active: Container[Any], lasting: Container[Memory]) -> None:
        """`lasting` has the arrays that anything but this loop touches."""
        graph = influences([loop])
        self.needed = behind(graph, _read_by_adjoint(loop, active))
        going_on, has_inner = in_a_pass(loop, TRUE), any(loops(loop.body))
        self.strides: dict[Carried, int] = {}
        self.variables: list[Carried] = []
        for c in (c for c in loop.carried if c.inside in self.needed):
            if (stride := _stride(c, chosen(c.next, going_on))) is None:
                self.variables.append(c)
            else:
                self.strides[c] = stride
        self.changed = {
            memory: type for memory, type in written([loop]).items() if memory in self.needed
        }
        # An array that only one loop touches starts afresh in each pass, unless it is innermost.
        self.arrays: dict[Memory, Type] = {
            memory: type
            for memory, type in self.changed.items()
            if memory in lasting or not has_inner
        }
        core = behind(graph, [*(c.inside for c in self.variables), *self.arrays])
        self.core = (core & defined_in([loop])) | {c.result for c in self.variables}
        self.core |= {v for v in values(loop.body) if is_write(v) and v.attr in core}
        inner: Block = [node for node in loop.body if isinstance(node, Loop)]
        self.logged: list[Value] = []
        if not any(value.attr in self.arrays for value in values(inner) if is_load(value)):
            loads = (value for value in values(loop.body) if is_load(value))
            self.logged = [v for v in loads if v.attr in self.arrays and v in self.needed]

    @property
    def is_empty(self) -> bool:
        return not (self.variables or self.arrays)


def _stride(c: Carried, following: Value) -> int | None:
    if following is c.inside or following is c.initial:
        return 0
    if following.op in ("add", "sub") and following.type is I64:
        first, second = following.args
        if first is c.inside and second.op == "const":
            return int(second.attr) * (1 if following.op == "add" else -1)
    return None


def _read_by_adjoint(loop: Loop, active: Container[Any]) -> Iterator[Any]:
    for node in walk(loop.body):
        if isinstance(node, Loop):
            if is_active_loop(node, active):
                yield node
        elif node in active or (is_write(node) and node.attr in active):
            yield node.guard
            if is_load(node) or is_write(node):
                yield from node.args[:2]
            elif node.op == "select":
                yield node.args[0]
            elif node.op == "mul":
                yield from (x for x, other in (node.args, node.args[::-1]) if other in active)
            elif node.op not in SIGNS and node.op != "cast":
                yield node


def is_active_loop(loop: Loop, active: Container[Any]) -> bool:
    return any(c.result in active for c in loop.carried) or any(
        memory in active for memory in written([loop])
    )


class Shelf:
    """Room for so many copies of some variables and arrays."""

    def __init__(
        self, memories: Memories, slots: int, variables: list[Carried], arrays: dict[Memory, Type]
    ) -> None:
        self._memories = memories
        self._variables = {c: memories.new(slots) for c in variables}
        # A Python int may not fit a word. The sizes of those that do are dropped later.
        self._sizes = {c: memories.new(slots) for c in variables if c.inside.type is I64}
        self.results: dict[Carried, Value] = {}  # of the loop's first run, once that has ended
        self._arrays = {
            memory: (memories.new(slots * memories.length(memory)), type)
            for memory, type in arrays.items()
        }

    def put(self, slot: Value, variables: Sequence[Value], copier: Replay) -> None:
        for c, value in zip(self._variables, variables, strict=True):
            self._put_variable(c, slot, value)
        for memory, (local, type) in self._arrays.items():
            source = copier.renamed[memory]
            self._memories.copy(local, source, type, to=self._start(slot, source))

    def take(self, slot: Value, copier: Replay) -> list[Value]:
        """The variables. The arrays go to those of `copier`."""
        for memory, (local, type) in self._arrays.items():
            target = copier.renamed[memory]
            self._memories.copy(target, local, type, start=self._start(slot, target))
        return [self._take_variable(c, slot) for c in self._variables]

    def _put_variable(self, c: Carried, slot: Value, value: Value) -> None:
        b, memories = self._memories.b, self._memories
        if c in self._sizes:
            size = b.emit("size_of", value, self.results.get(c, value), type=F64)
            memories.write(self._sizes[c], slot, TRUE, size)
            value = b.cast(value, U64)
        memories.write(self._variables[c], slot, TRUE, value)

    def _take_variable(self, c: Carried, slot: Value) -> Value:
        b, memories = self._memories.b, self._memories
        if c not in self._sizes:
            return memories.load(self._variables[c], slot, TRUE, c.inside.type)
        low = b.cast(memories.load(self._variables[c], slot, TRUE, U64), I64)
        size = memories.load(self._sizes[c], slot, TRUE, F64)
        return b.emit("rejoined", size, low, self.results[c])

    def _start(self, slot: Value, array: Local) -> Value:
        return self._memories.b.emit("mul", slot, const(I64, array.length))
