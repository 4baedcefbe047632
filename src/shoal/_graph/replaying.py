"""A launcher's hold on its device: lowered schedules, control blocks, and the operation itself."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

from shoal._backends import schedule
from shoal._backends.interface import Backend, Cancellable, ControlBlock, Queue, Replayable
from shoal._graph.nodes import ForeignWork, HostCall, Loop, Node, Step, When
from shoal._graph.recorded import Recorded
from shoal._runtime.operations import Operation
from shoal._runtime.streams import Stream, next_ticket
from shoal._runtime.views import View
from shoal._runtime.watch import Explain, Outcome, take_failure

# An item's new words, and whether it is enabled.
Changes = dict[schedule.Item, tuple[list[Any], bool]]

_retired: list[tuple[Backend, list[ControlBlock], list[Stream], int]] = []


class Controls(Outcome, Cancellable):
    """Failures stay on the device, launch after launch, until someone asks."""

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self._backend, self._retired = backend, _retired
        self.blocks: list[ControlBlock] = []
        self.streams: set[Stream] = set()
        self.failing: list[tuple[ControlBlock, Explain]] = []
        _recycle()
        self.common = self._new()

    def for_step(self, step: Step) -> ControlBlock:
        if step.explain:
            self.failing.append((self._new(), step.explain))
            return self.blocks[-1]
        return self._new() if step.recipe.executable.needs_own_control else self.common

    def poll(self) -> None:
        if self.failing:
            self._backend.collect([control for control, _ in self.failing])
            errors = [take_failure(*each) for each in self.failing]
            self.error = next(filter(None, (self.error, *errors)), None)

    def cancel(self) -> None:
        for control in self.blocks:
            control.cancel()

    def reset(self) -> None:
        for control in self.blocks:
            control.reset()

    def __del__(self) -> None:
        self._retired.append((self._backend, self.blocks, list(self.streams), next_ticket()))

    def _new(self) -> ControlBlock:
        self.blocks.append(self._backend.new_control())
        return self.blocks[-1]


def _recycle() -> None:
    for _ in range(len(_retired)):
        try:
            backend, blocks, streams, ticket = entry = _retired.pop(0)
        except IndexError:  # another thread has taken it
            return
        if not all(stream._has_reached(ticket) for stream in streams):
            _retired.append(entry)
            continue
        for control in blocks:
            control.reset()
            backend.recycle_control(control)


class Segment:
    """The nodes between two host calls. It is lowered at first need, in the stream's order."""

    def __init__(self, backend: Backend, controls: Controls, kept: Recorded) -> None:
        self._backend, self.controls, self._kept = backend, controls, kept
        self.items: list[schedule.Item] = []
        self.pending: deque[Changes] = deque()
        self._applied, self._lock = 0, threading.Lock()
        self._replayable: Replayable | None = None

    @property
    def version(self) -> int:
        with self._lock:
            return self._applied + len(self.pending)

    def ready(self, version: int = 0) -> Replayable:
        """With the changes up to a version, and not those made since its launch was asked for."""
        with self._lock:
            while self._applied < version:
                for item, state in self.pending[0].items():
                    item.words, item.is_enabled = state
                if self._replayable is not None:
                    self._replayable.update(self.pending[0])
                self.pending.popleft()
                self._applied += 1
            if self._replayable is None:
                self._replayable = self._backend.lower(self.items, self.controls.common)
            return self._replayable

    def __del__(self) -> None:
        if self._replayable is not None:
            self._replayable.retire()


class Replay(Operation):
    """It orders the stream after all the graph's arrays and, if it `launches`, runs a segment."""

    __slots__ = ("_launches", "_segment", "_version")

    def __init__(
        self, segment: Segment, reads: Sequence[View], writes: Sequence[View], launches: bool = True
    ) -> None:
        self._segment, self.reads, self.writes, self._launches = segment, reads, writes, launches

    def started_on(self, stream: Stream) -> Outcome | None:
        controls, self._version = self._segment.controls, self._segment.version
        controls.streams.add(stream)
        stream._replays.add(controls)
        if not controls.failing:
            return None
        stream._watch.replays.add(controls)
        return controls

    def run(self, queue: Queue) -> None:
        replayable = self._segment.ready(self._version)
        if self._launches and self._segment.items:
            replayable.launch(queue)


class Lowered:
    """A host call stands between each of its segments and the next."""

    def __init__(self, recorded: Recorded) -> None:
        backend = recorded.device._backend
        self.controls = Controls(backend)
        self.items: dict[Node, tuple[Segment, schedule.Item]] = {}
        self.segments = [Segment(backend, self.controls, recorded)]
        self.host_calls: list[HostCall] = []
        first = 0
        for at, node in enumerate(recorded.root):
            if isinstance(node, HostCall):
                self.host_calls.append(node)
                self.segments.append(Segment(backend, self.controls, recorded))
                first = at + 1
            else:
                self.segments[-1].items.append(self._item(node, first))

    def _item(self, node: Node, first: int = 0) -> schedule.Item:
        after = [at - first for at in node.after if at >= first]
        blocks = tuple([self._item(each) for each in block] for block in node.blocks)
        item: schedule.Item
        match node:
            case Step():
                executable, control = node.recipe.executable, self.controls.for_step(node)
                item = schedule.Kernel(after=after, executable=executable, control=control)
            case When():
                item = schedule.Branch(after=after, blocks=blocks, guard=node.guard)
            case Loop():
                item = schedule.Repeat(
                    after=after, blocks=blocks, guard=node.guard, limit=node.limit
                )
            case ForeignWork():
                item = schedule.Child(
                    after=after, graph=node.graph, can_be_disabled=bool(node.members)
                )
        self.items[node] = self.segments[-1], item
        return item
