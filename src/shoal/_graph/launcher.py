"""`shoal.Launcher`."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Self, cast

import numpy as np

from shoal._array import moving
from shoal._backends.cuda.graphs import Replay as CudaReplay
from shoal._backends.interface import COUNT_WORD, Replayable
from shoal._checks import whole_number
from shoal._errors import ArgumentTypeError, GraphError, suggestion
from shoal._graph.bindings import Bindings
from shoal._graph.nodes import LaunchNode, Node
from shoal._graph.recorded import Recorded
from shoal._graph.replaying import Changes, Controls, Lowered, Replay, Segment
from shoal._process.forks import new_lock
from shoal._runtime.allocation import allocate
from shoal._runtime.channels import Channel, running
from shoal._runtime.devices import CPU
from shoal._runtime.streams import Stream, channel_of
from shoal._runtime.submitting import submit
from shoal._runtime.threading_state import not_recording, refuse_if_recording, this_thread
from shoal._runtime.timeline import latest, next_ticket
from shoal._runtime.views import View

_NEVER = -1
# Launchers that have given out a raw handle. They are kept alive until they are closed.
_exposed: set["Launcher"] = set()


class Launcher:
    """A graph made ready to replay on a stream, with its own switches, size, arrays and memory.

    Make one with `graph.launcher()`. A change applies to later launches, not to those under way.
    """

    def __init__(self, recorded: Recorded, stream: Stream) -> None:
        self._stream, self._channel, self._lock = stream, channel_of(stream), new_lock()
        self._controls: Controls | None = None
        self._state: _State | None = _State(recorded)
        # While no memory's users have changed since this ticket, a launch needs no ordering.
        self._ticket = _NEVER
        self._again: Replayable | None = None

    @property
    def stream(self) -> Stream:
        """The stream that it launches on."""
        return self._stream

    @property
    def valid(self) -> bool:
        """False once it is closed."""
        return self._state is not None

    @property
    def scratch_bytes(self) -> int:
        """The size of its arena, the one allocation that holds the graph's temporaries."""
        return self._open().recorded.arena.size

    def launch(self) -> None:
        """Replay the graph once, after pending work on its arrays and before any later work."""
        channel, thread, controls = self._channel, this_thread, self._controls
        timeline = channel.timeline
        is_held = timeline.is_exposed or timeline.interruptions or timeline.backlog.is_busy
        is_plain = not (is_held or channel.is_closed or thread.recorder or running.callback)
        if self._ticket == latest[0] and is_plain and controls is not None:
            if controls.failing:
                timeline.watch.replays.add(controls)
            # The floor is raised before the launch in case of an interrupt, and after it in case
            # another thread has meanwhile taken the stream's work to be done.
            timeline.floor = controls.launched_at = next_ticket()
            self._again.launch(channel.queue)  # type: ignore[union-attr]
            timeline.floor = next_ticket()
        else:
            self._launch_on(channel)

    def synchronize(self) -> None:
        """Wait for its stream, and raise the first failure."""
        self._open()
        if self._controls is not None and self in _exposed:  # other code may have launched it
            self._controls.start_on(timeline := self._channel.timeline)
            timeline.floor = next_ticket()
            timeline.watch.add_replay(self._controls)
        self._stream.synchronize()

    def enable(self, name: str, on: bool = True) -> None:
        """Switch a member. Its results keep their last values while it is off."""
        state = self._changing()
        members = state.recorded.members
        if not isinstance(name, str) or name not in members:
            raise GraphError(
                f"The graph has no member {name!r}.{suggestion(str(name), members)} It has "
                f"{list(members)}."
            )
        if not isinstance(on, bool | np.bool_):
            raise ArgumentTypeError(f"on must be True or False, not {type(on).__name__}.")
        state.stale.update(members[name])
        (state.disabled.discard if on else state.disabled.add)(name)

    def resize(self, n: int) -> None:
        """Cut the batched arrays, and the results derived from them, to their first `n` entries."""
        state = self._changing()
        length = whole_number(n, "The length", 0, state.recorded.length)
        state.recorded.resizable.refuse_if_too_short(length)
        state.stale.update(state.recorded.resizable.factors)
        if state.length is None:
            state.views = None
        state.length = length

    def rebind(self, old: Any, new: Any) -> None:
        """Use `new` wherever the graph used `old`, which has the same type, shape and strides."""
        state = self._changing()
        state.stale.update(state.recorded.nodes)
        state.views = None
        state.bindings.rebind(old, new)

    @property
    def raw_graph(self) -> int:
        """A `CUgraph` of its present state, for launching on its stream. It lasts until `close`."""
        return self._raw().raw_graph()

    @property
    def raw_exec(self) -> int:
        """Its `CUgraphExec`, for launching on its stream. It lasts until `close`."""
        return self._raw().raw_exec()

    def close(self) -> None:
        """Wait for its work, then release all that it holds."""
        refuse_if_recording("a launcher cannot be closed", "Do that after the recording.")
        if self._state is not None:
            try:
                if not self._channel.is_closed:
                    self.synchronize()
            finally:
                self._state, self._again, self._ticket = None, None, _NEVER
                self._controls = None
                _exposed.discard(self)

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise ArgumentTypeError("A launcher belongs to its process, and cannot be pickled.")

    def _open(self) -> "_State":
        if self._state is None:
            raise GraphError("This launcher has been closed. Make another with graph.launcher().")
        return self._state

    def _changing(self) -> "_State":
        self._ticket = _NEVER
        return self._open()

    def _launch_on(self, channel: Channel) -> None:
        state = self._changing()
        if this_thread.recorder is not None or channel.timeline.is_capturing():
            raise GraphError(
                "A launcher cannot be recorded. In a shoal recording, call the graph to embed it."
            )
        with self._lock:
            lowered, reads, writes = state.prepared(channel)
            steps = [partial(submit, channel, [Replay(lowered.segments[0], reads, writes)])]
            for call, segment in zip(lowered.host_calls, lowered.segments[1:], strict=True):
                if state.disabled.isdisjoint(call.members):
                    steps.append(partial(channel.call, call.function))
                steps.append(partial(submit, channel, [Replay(segment, reads, writes)]))
            _run_all(steps)
        is_direct = not (channel.device is CPU or channel.is_default or channel.backlog.is_busy)
        is_alone = not (running.callback or any(v.memory.shared_with for v in (*reads, *writes)))
        if is_direct and is_alone and not lowered.host_calls and lowered.segments[0].items:
            self._again, self._controls = lowered.segments[0].ready(), lowered.controls
            self._ticket = lowered.controls.stamp = writes[-1].memory.writer[1]  # type: ignore[index]

    def _raw(self) -> CudaReplay:
        state, channel = self._changing(), self._channel
        if channel.device is CPU:
            raise GraphError("A graph on the CPU has no CUDA handle.")
        with not_recording():
            lowered, reads, writes = state.prepared(channel)
            if lowered.host_calls:
                raise GraphError(
                    "A graph with a host_call is several CUDA graphs, with no one handle."
                )
            submit(channel, [Replay(lowered.segments[0], reads, writes, launches=False)])
        channel.backlog.join()
        self._controls = lowered.controls
        lowered.controls.stamp = writes[-1].memory.writer[1]  # type: ignore[index]
        _exposed.add(self)
        return cast(CudaReplay, lowered.segments[0].ready())


def launch_on(launcher: Launcher, channel: Channel) -> None:
    """Replay on a stream that need not be the launcher's own."""
    launcher._launch_on(channel)


def _run_all(steps: list[partial[None]]) -> None:
    """Run every step, and then raise the first error.

    On a default stream a step raises its failure at once, which must not stop the later nodes.
    """
    errors = []
    for step in steps:
        try:
            step()
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]


class _State:
    """An open launcher's switches, length, bindings and arena.

    `stale` has the nodes whose words or switches must be worked out again before the next launch.
    """

    def __init__(self, recorded: Recorded) -> None:
        self.recorded, self.bindings = recorded, Bindings(recorded)
        self.disabled: set[str] = set()
        self.length: int | None = None
        self.stale: set[Node] = set(recorded.nodes)
        self.views: tuple[list[View], list[View]] | None = None
        self._arena: View | None = None
        self._lowered: Lowered | None = None

    def prepared(self, channel: Channel) -> tuple[Lowered, list[View], list[View]]:
        """What to launch, and the views that it reads and writes. The arena is the last of them."""
        recorded = self.recorded
        if self._arena is None:
            arena = allocate((recorded.arena.size // 8,), np.dtype(np.int64), channel)
            moving.assign(arena.indexed(np.s_[: recorded.arena.lasting // 8]), 0, channel)
            self._arena = arena
        if self.views is None:
            self.bindings.refuse_aliases()
            views = {region: self.bindings.view(region) for region in recorded.shared}
            written = (
                views[region] for region, is_written in recorded.shared.items() if is_written
            )
            # Overwritten arrays do not count as read, so an earlier failure in one spoils nothing.
            unread = recorded.overwritten if self.length is None else ()
            read = (view for region, view in views.items() if region not in unread)
            self.views = _distinct(read), [*_distinct(written), self._arena]
        self._lowered = lowered = self._lowered or Lowered(recorded)
        changes: dict[Segment, Changes] = {}
        for node in self.stale & lowered.items.keys():
            segment, item = lowered.items[node]
            changes.setdefault(segment, {})[item] = self._settings(node, self._arena.pointer)
        for segment, each in changes.items():
            segment.pending.append(each)
        self.stale.clear()
        return lowered, *self.views

    def _settings(self, node: Node, arena: int) -> tuple[list[Any], bool]:
        words, offsets = node.words.copy(), self.recorded.arena.offsets
        for at, region in node.addresses:
            if (buffer := region.buffer) is not None and buffer in offsets:
                words[at] += arena + offsets[buffer] - buffer.start
            else:
                words[at] += self.bindings.shift(region)
            words[at] %= 2**64  # a partition's pointer may lie far before its array, and wrap
        if self.length is not None:
            for at, factor in self.recorded.resizable.factors.get(node, ()):
                words[at] = factor * self.length
        has_work = not isinstance(node, LaunchNode) or words[COUNT_WORD] > 0
        return words, has_work and self.disabled.isdisjoint(node.members)


def _distinct(views: Iterable[View]) -> list[View]:
    return list({id(view.memory): view for view in views}.values())
