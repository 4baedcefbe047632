"""A launcher's hold on its device: lowered schedules, control blocks, and the operation itself."""

import functools
from collections import deque
from collections.abc import Sequence
from typing import Any

from shoal._backends import schedule
from shoal._backends.interface import Backend, Cancellable, ControlBlock, Queue, Replayable
from shoal._graph.nodes import ForeignWork, HostCall, LaunchNode, Loop, Node, When
from shoal._graph.recorded import Recorded
from shoal._process.forks import new_lock
from shoal._process.lifetimes import Finalizer
from shoal._runtime.channels import Channel
from shoal._runtime.devices import backend_of
from shoal._runtime.operations import Operation
from shoal._runtime.timeline import Chore, Timeline, chores, latest, next_ticket, recycle, tidy
from shoal._runtime.views import View
from shoal._runtime.watch import Explain, PendingFailure

# An item's new words, and whether it is enabled.
Changes = dict[schedule.Item, tuple[list[Any], bool]]


class Controls(PendingFailure, Cancellable):
    """A launcher's control blocks, where failures stay, launch after launch, until someone asks.

    A cancel stays set until the cancelled launches have stopped. A chore then undoes it, or else
    the next launch does.
    """

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        tidy()
        self._backend, self._lock = backend, new_lock()
        self.blocks: list[ControlBlock] = []
        self.failing: list[tuple[ControlBlock, Explain]] = []
        self.launched_at = self.stamp = self.cancels = self._undone = 0
        self._streams: set[Timeline] = set()
        release = functools.partial(recycle, backend, self.blocks)
        self._finalizer = Finalizer(chores.add, Chore(self._streams, release, self.blocks))
        self.common = self._new()

    @property
    def is_busy(self) -> bool:
        return any(control.is_busy for control in self.blocks)

    def for_step(self, step: LaunchNode) -> ControlBlock:
        if step.explain:
            self.failing.append((self._new(), step.explain))
            return self.blocks[-1]
        return self._new() if step.template.executable.needs_own_control else self.common

    def start_on(self, timeline: Timeline) -> None:
        if timeline not in self._streams:
            self._streams -= {each for each in self._streams.copy() if each.has_ended()}
            timeline.replays.add(self)
            self._streams.add(timeline)
        self.launched_at = next_ticket()

    def poll(self) -> None:
        if self.failing:
            self._backend.collect([control for control, _ in self.failing])
            for control, explain in self.failing:
                self.take_failure(control, explain)

    def cancel(self) -> None:
        with self._lock:
            self.cancels, latest[0] = self.cancels + 1, next_ticket()
            for control in self.blocks:
                control.cancel()
            undo = functools.partial(self.undo, self.cancels)
            chores.add(Chore(self._streams.copy(), undo, self.blocks))

    def undo(self, cancels: int, queue: Queue | None = None) -> None:
        """Reset the blocks after cancel number `cancels`, unless that is done or another came."""
        if self._undone < cancels:
            if queue is not None:
                queue.synchronize()
            with self._lock:
                if self._undone < cancels == self.cancels:
                    for control in self.blocks:
                        control.reset()
                    self._undone = cancels

    def _new(self) -> ControlBlock:
        self.blocks.append(self._backend.new_control())
        return self.blocks[-1]


class Segment:
    """The nodes between two host calls. It is lowered at first need, in the stream's order."""

    def __init__(self, backend: Backend, controls: Controls, kept: Recorded) -> None:
        self._backend, self.controls, self._kept = backend, controls, kept
        self.items: list[schedule.Item] = []
        self.pending: deque[Changes] = deque()
        self._applied, self._lock = 0, new_lock()
        self._replayable: Replayable | None = None

    @property
    def version(self) -> int:
        with self._lock:
            return self._applied + len(self.pending)

    def ready(self, version: int = 0) -> Replayable:
        """The lowered segment, with the changes up to `version`.

        Later changes were made after this launch was asked for, and wait for the next.
        """
        with self._lock:
            while self._applied < version:
                for item, state in self.pending[0].items():
                    item.words, item.is_enabled = state
                if self._replayable is not None:
                    self._replayable.update(self.pending[0])
                self._applied += 1
                self.pending.popleft()
            if self._replayable is None:
                self._replayable = self._backend.lower(self.items, self.controls.common)
            return self._replayable


class Replay(Operation):
    """The launch of a segment. With `launches` off, it only orders the stream after the arrays."""

    __slots__ = ("_cancels", "_launches", "_segment", "_version")
    may_be_long = True

    def __init__(
        self, segment: Segment, reads: Sequence[View], writes: Sequence[View], launches: bool = True
    ) -> None:
        self._segment, self.reads, self.writes, self._launches = segment, reads, writes, launches

    def started_on(self, channel: Channel) -> PendingFailure | None:
        controls, self._version = self._segment.controls, self._segment.version
        controls.start_on(channel.timeline)
        self._cancels = controls.cancels
        if not controls.failing:
            return None
        channel.timeline.watch.add_replay(controls)
        return controls

    def replayed(self) -> Cancellable:
        return self._segment.controls

    def run(self, queue: Queue) -> None:
        self._segment.controls.undo(self._cancels, queue)
        replayable = self._segment.ready(self._version)
        if self._launches and self._segment.items:
            replayable.launch(queue)


class Lowered:
    """A launcher's graph as segments, with a host call between each and the next."""

    def __init__(self, recorded: Recorded) -> None:
        backend = backend_of(recorded.device)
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
            case LaunchNode():
                executable, control = node.template.executable, self.controls.for_step(node)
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
