"""A stretch of IR that is differentiated, and ways to run it again that change nothing."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from shoal._ir.analysis import free_values
from shoal._ir.builder import Builder
from shoal._ir.nodes import TRUE, Block, Loop, LoopKind, Value, loops, values
from shoal._ir.ops import COMPARISONS
from shoal._ir.program import Local
from shoal._passes.clocks import RebaseClocks, is_shared
from shoal._passes.derivatives.dependence import is_load, is_write
from shoal._passes.derivatives.memories import Memories, Memory, loaded, written
from shoal._passes.rewriter import Rewriter
from shoal._passes.set_clocks import CompareSetClocks

_REPORTS = ("check", "note")


@dataclass
class Region:
    """The nodes of one call, cut out of their block, and the differentiation that they belong to.

    The local arrays that it makes have numbers from `first_local` on.
    """

    nodes: Block
    guard: Value
    level: int
    first_local: int

    def is_older(self, memory: Memory) -> bool:
        return not isinstance(memory, Local) or memory.number < self.first_local

    @property
    def has_effects(self) -> bool:
        """Whether it writes to the caller's arrays."""
        return not all(isinstance(memory, Local) for memory in written(self.nodes))

    @property
    def may_have_clocks(self) -> bool:
        return any(map(is_shared, (*values(self.nodes), *free_values(self.nodes))))

    def put_back(self, b: Builder) -> None:
        for node in self.nodes:
            if isinstance(node, Loop):
                b.add(node)
            else:
                b.put_back(node)

    def relieved(self) -> "Region":
        """The same values with no checks or steps, so that they are dropped if nobody uses them."""
        return replace(self, nodes=_relieved(self.nodes))

    def cloned(self) -> tuple["Region", Callable[[Value], Value]]:
        """A copy that stands in no block, and what gives the copy of each value."""
        # The passes that keep a float32 clock's digits would not know it behind a replay's asides.
        first = CompareSetClocks(self.nodes)
        first.block(self.nodes)
        second = RebaseClocks(first.b.block)
        second.block(first.b.block)
        return replace(self, nodes=second.b.block), lambda value: second.new(first.new(value))

    def snapshots(self, memories: Memories, of_all: bool) -> dict[Memory, Local]:
        """Copy the older arrays that it reads and writes, or all that it reads which can change."""
        changed = written(self.nodes)
        return {
            memory: memories.copied(memory, type)
            for memory, type in loaded(self.nodes).items()
            if self.is_older(memory)
            and (memory in changed or (of_all and memories.is_stored_to(memory)))
        }


def _relieved(block: Block) -> Block:
    return [
        replace(node, kind=replayed(node.kind), body=_relieved(node.body))
        if isinstance(node, Loop)
        else node
        for node in block
        if isinstance(node, Loop) or node.op not in _REPORTS
    ]


def replayed(kind: LoopKind) -> LoopKind:
    return LoopKind.REPLAYED if kind is LoopKind.COUNTED else kind


class Replay(Rewriter):
    """A copier whose copy reads and writes the arrays that `renamed` gives, and writes no others.

    Writes to the arrays in `kept` stay too. Only a copy that `leads` checks and takes steps.

    Fast math rounds a value by its uses, and an adaptive loop that is rounded otherwise takes other
    steps. So what is outside one of the `cores` reads it through `aside`, in each copy of a loop.
    """

    def __init__(
        self, memories: Memories, renamed: Mapping[Memory, Local], leads: bool = False
    ) -> None:
        super().__init__(memories.b)
        self.memories, self.renamed, self.leads = memories, dict(renamed), leads
        self.kept: set[Memory] = set()
        self.cores: list[set[Value]] = []
        # For some loads, a local array and the index at which to note, or to find, their value.
        self.to_log: dict[Value, tuple[Local, Value]] = {}
        self.from_log: dict[Value, tuple[Local, Value]] = {}

    def stand_apart(
        self, region: Region, snapshots: Mapping[Memory, Local], roots: Iterable[Value]
    ) -> None:
        """Get ready to copy a whole region, on arrays of its own."""
        memories, read = self.memories, loaded(region.nodes)
        self.renamed |= snapshots
        for memory, type in written(region.nodes).items():
            if memory in snapshots:
                self.renamed[memory] = memories.copied(snapshots[memory], type)
            elif memory not in self.kept and (isinstance(memory, Local) or memory in read):
                self.renamed[memory] = memories.like(memory)
        with self.b.under(TRUE):
            for value in free_values(region.nodes, roots):
                if value.type.kind == "f":
                    self.copies[value] = self.b.emit("aside", value)

    def read(self, old: Value, reader: Value | None = None) -> Value:
        """The copy of a value, for a reader in the block or for an adjoint."""
        copy = self.new(old)
        is_apart = any(old in core and reader not in core for core in self.cores)
        is_float = copy.type.kind == "f" and copy.op not in ("const", "aside")
        return self.b.emit("aside", copy) if is_apart and is_float else copy

    def value(self, old: Value, args: list[Value]) -> Value:
        memories = self.memories
        if self.cores:
            args = [self.read(arg, old) for arg in old.args]
        if old in self.from_log:
            return memories.load(*self.from_log[old], TRUE, old.type)
        if (is_load(old) or is_write(old)) and (local := self.renamed.get(old.attr)):
            position = memories.position(old.attr, args[0])
            if is_write(old):
                memories.write(local, position, *args[1:])
                return old
            found = memories.load(local, position, args[1], old.type)
            if old in self.to_log:
                memories.write(*self.to_log[old], TRUE, found)
            return found
        if (is_write(old) and old.attr not in self.kept) or (old.op in _REPORTS and not self.leads):
            return old
        is_source = old.op in ("load", "lookup", "cast")
        if _may_read_a_clock(old.op, args):
            args, is_source = [arg.args[0] for arg in args], True
        copy = super().value(old, args)
        # The region itself may have the very same value, and must not share its products.
        is_float = copy.type.kind == "f" and copy.op != "const"
        return self.b.emit("aside", copy) if is_source and is_float else copy

    def open_loop(self, old: Loop) -> Loop:
        loop = super().open_loop(old)
        loop.kind = old.kind if self.leads else replayed(old.kind)
        return loop


def _may_read_a_clock(op: str, args: list[Value]) -> bool:
    """Whether it is like `t - t0` for a `t` from outside the region, which `clocks` must see."""
    if op not in ("sub", *COMPARISONS) or any(arg.op != "aside" for arg in args):
        return False
    return any(is_shared(arg.args[0]) for arg in args)


def has_loops(block: Block) -> bool:
    """Whether it has any loop of its own, beyond those of built-ins."""
    return any(loop.kind is not LoopKind.INTERNAL for loop in loops(block))
