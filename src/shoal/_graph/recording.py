"""The recorder, which turns operations and scopes into nodes."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from shoal._errors import GraphError
from shoal._graph.dependencies import Dependencies
from shoal._graph.nodes import Buffer, LaunchNode, Line, Node, Path, Region
from shoal._kernel.binding.batch import require_writable
from shoal._runtime.bridges import library_of, view_of
from shoal._runtime.devices import Device
from shoal._runtime.launch import Launch
from shoal._runtime.operations import Operation
from shoal._runtime.threading_state import this_thread
from shoal._runtime.views import View


class Block:
    """The nodes recorded so far at one level: the graph's top, or inside a `when` or a `loop`."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.key = object()
        self.dependencies = Dependencies()
        self.awaited: frozenset[int] = frozenset()  # what `shoal.after` makes later nodes follow


class Recording:
    """A graph while it is recorded. `block`, `members` and `path` say where the next node goes."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.root = self.block = Block()
        self.members: tuple[str, ...] = ()
        self.path: Path = ()
        self.open_scopes = 0
        self.is_torn = False  # whether an interrupt has left a call half recorded
        self.inside: Callable[[], object] | None = None  # a weak reference to its `with` block
        self.batched: list[Region] = []
        self.sets: list[Region] = []
        self.member_names: dict[str, None] = {}
        self.buffers: list[Buffer] = []
        self._by_owner: dict[int, tuple[Buffer, View]] = {}
        self._regions: dict[tuple[Any, ...], Region] = {}

    @property
    def place_key(self) -> object:
        return self.block.key, self.members

    @property
    def is_open(self) -> bool:
        return self.inside is not None and self.inside() is not None

    def adopt(self, view: View) -> None:
        if view.device is self.device:
            self.buffers.append(buffer := Buffer.of(view))
            self._by_owner[id(view.owner)] = buffer, _with_owner(view, None)

    def add(self, operations: Sequence[Operation]) -> None:
        nodes, was_torn = [self._step(operation) for operation in operations], self.is_torn
        self.is_torn = True
        try:
            for node in nodes:
                self.place(node)
        except GraphError:
            self.is_torn = was_torn
            raise
        self.is_torn = was_torn

    def place(self, node: Node, also_after: Iterable[int] = ()) -> None:
        block = self.block
        node.line = node.line if node.line.number else calling_line()
        node.members, node.path = (*self.members, *node.members), self.path
        found = block.dependencies.place(node, len(block.nodes))
        node.after = block.dependencies.nearest(
            len(block.nodes), found.union(block.awaited, also_after)
        )
        block.nodes.append(node)

    @contextmanager
    def scope(self, **changes: Any) -> Iterator[None]:
        before, outer = {name: getattr(self, name) for name in changes}, self.block
        awaited = outer.awaited
        vars(self).update(changes)
        self.open_scopes += 1
        try:
            yield
        finally:
            self.open_scopes -= 1
            vars(self).update(before)
            outer.awaited = awaited

    def region(self, view: View) -> Region:
        if view.device is not self.device or view.memory.is_copy:
            what = "needs a conversion" if view.device is self.device else f"is on {view.device}"
            raise GraphError(
                f"A graph on {self.device} holds its arrays by reference, but this one {what}. "
                f'Make it with shoal.asarray(x, "{self.device}") before the recording.'
            )
        buffer, _ = self._by_owner.get(id(view.owner), (None, None))
        if buffer is None or buffer.owner() is not view.owner:
            return self._interned(view, None)
        return self._interned(_with_owner(view, None), buffer)

    def regions_of(self, arrays: Any, name: str, is_written: bool = False) -> list[Region]:
        listed = arrays if isinstance(arrays, list | tuple) else [arrays]
        views = [view_of(library_of(array), array, name) for array in listed]
        for view in views if is_written else ():
            require_writable(name, view)
        return [self.region(view) for view in views]

    def keep_what_is_held(self) -> list[View]:
        """Mark the buffers that the program still holds as kept, and return their views."""
        for buffer, view in self._by_owner.values():
            if (owner := buffer.owner()) is not None:
                buffer.kept = _with_owner(view, owner)
        return [buffer.kept for buffer in self.buffers if buffer.kept]

    def embed(self, block: list[Node], buffers: dict[Buffer, Buffer]) -> None:
        """Add a copy of another graph's nodes, with temporaries of its own."""

        def mine(regions: Iterable[Region]) -> list[Region]:
            return [self.imported(region, buffers) for region in regions]

        first = len(self.block.nodes)
        for node in block:
            blocks = []
            for inner in node.blocks:
                with self.scope(block=(copy := Block())):
                    self.embed(inner, buffers)
                blocks.append(copy.nodes)
            addresses = [(at, *mine([region])) for at, region in node.addresses]
            twin = dataclasses.replace(node, reads=mine(node.reads), writes=mine(node.writes))
            twin.addresses, twin.blocks = addresses, tuple(blocks)  # type: ignore[assignment]
            if isinstance(twin, LaunchNode):
                twin.operands = dict(zip(twin.operands, mine(twin.operands.values()), strict=True))
            self.place(twin, [first + at for at in node.after])

    def imported(self, region: Region, buffers: dict[Buffer, Buffer]) -> Region:
        if (buffer := region.buffer) is None or buffer.kept:
            return self._interned(live_view(region), None)
        if buffer not in buffers:
            buffers[buffer] = Buffer(buffer.start, buffer.size, lambda: None)
            self.buffers.append(buffers[buffer])
        return self._interned(region.view, buffers[buffer])

    def _interned(self, view: View, buffer: Buffer | None) -> Region:
        key = buffer, view.pointer, view.dtype, view.shape, view.strides
        if key not in self._regions:
            self._regions[key] = Region(view, buffer)
        return self._regions[key]

    def _step(self, launch: Operation) -> LaunchNode:
        assert isinstance(launch, Launch), "in a recording, even copies are launches"
        views = {at: x for at, x in enumerate(launch.operands) if isinstance(x, View)}
        operands = {at: self.region(view) for at, view in views.items()}
        return LaunchNode(
            name=launch.template.name,
            reads=[self.region(view) for view in launch.reads if view.size],
            writes=[self.region(view) for view in launch.writes if view.size],
            words=launch.words,
            addresses=[(at, operands[operand]) for at, operand in launch.template.pointers],
            template=launch.template,
            operands=operands,
            explain=launch.template.explain,
        )


def current(what: str) -> Recording:
    if not isinstance(recording := this_thread.recorder, Recording):
        raise GraphError(f"shoal.{what} needs a recording. Use it inside `with shoal.Graph():`.")
    return recording


def live_view(region: Region) -> View:
    """The view of a region outside the arena, with an owner that keeps its memory alive."""
    kept = region.buffer and region.buffer.kept
    return _with_owner(region.view, kept.owner) if kept else region.view


def calling_line() -> Line:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in (
        "shoal",
        "contextlib",
    ):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


def _with_owner(v: View, owner: Any) -> View:
    return View(v.device, v.pointer, v.shape, v.strides, v.dtype, v.memory, owner, v.is_writable)
