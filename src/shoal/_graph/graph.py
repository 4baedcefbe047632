"""`shoal.Graph`."""

import functools
from typing import Any, Self

from shoal._array import moving
from shoal._errors import ArgumentTypeError, ArgumentValueError, GraphError
from shoal._graph import drawing, foreign, scopes
from shoal._graph.launcher import Launcher, launch_on
from shoal._graph.nodes import Buffer
from shoal._graph.recorded import Recorded
from shoal._graph.recording import Recording
from shoal._kernel.live_samples import words_of
from shoal._primitives.active_set import ActiveSet, trim
from shoal._runtime.bridges import library_of, view_of
from shoal._runtime.channels import Channel, default_channel
from shoal._runtime.devices import CPU, Device
from shoal._runtime.streams import Stream, named_channel, stream_for
from shoal._runtime.threading_state import this_thread, watched_exit, when_left
from shoal._runtime.timeline import is_any_capturing


class Graph:
    """Work that is recorded once and replayed. Inside `with Graph():`, calls do not run.

    `batched` lists the arrays and active sets whose first axis a launcher can `resize`. With no
    `device`, the graph runs where those are, or else on the CPU.
    """

    def __init__(self, device: str | Device | None = None, *, batched: Any = ()) -> None:
        self._batched = list(batched) if isinstance(batched, list | tuple) else [batched]
        arrays = [each.indices if isinstance(each, ActiveSet) else each for each in self._batched]
        self._views = [view_of(library_of(array), array, "batched") for array in arrays]
        outer = this_thread.recorder
        implied = self._views[0].device if self._views else outer.device if outer else CPU
        self._device = Device(implied if device is None else device)
        self._recording: Recording | None = None
        self._recorded: Recorded | None = None
        self._launcher: Launcher | None = None
        self._unusable = "has not been recorded. Use it in a `with` block first"

    @property
    def device(self) -> Device:
        """Where it runs."""
        return self._device

    @property
    def members(self) -> dict[str, list[int]]:
        """For each member, its nodes, numbered as in `print(graph)`."""
        recorded = self._finished()
        numbers = recorded.numbers
        return {name: [numbers[n] for n in nodes] for name, nodes in recorded.members.items()}

    def launcher(self, stream: Stream | None = None) -> Launcher:
        """A new launcher on the given stream, or else the current one, or else one of its own."""
        recorded = self._finished()
        channel = named_channel(stream, self._device) or Channel(self._device)
        return Launcher(recorded, stream_for(channel))

    def __call__(self) -> None:
        """Launch it on the current stream, or else the default one. In a recording, embed it."""
        recorded, outer = self._finished(), this_thread.recorder
        if isinstance(outer, Recording):
            self._embed(recorded, outer)
            return
        channel = named_channel(None, self._device) or default_channel(self._device)
        self._launcher = self._launcher or Launcher(recorded, Stream.default(self._device))
        launch_on(self._launcher, channel)

    def to_dot(self) -> str:
        """A drawing in Graphviz's language."""
        return drawing.dot(self._finished())

    def __enter__(self) -> Self:
        if self._recording or self._recorded:
            raise GraphError("A Graph is recorded once. Make another.")
        outer = this_thread.recorder
        self._is_nested = isinstance(outer, Recording)
        recording = outer if isinstance(outer, Recording) else Recording(self._device)
        self._refuse_other_device(recording)
        if not self._is_nested:
            stop = functools.partial(vars(this_thread).pop, "recorder")
            recording.inside = when_left(self, stop)
        self._recording = this_thread.recorder = recording
        self._open_scopes = recording.open_scopes
        self._unusable = "is still being recorded. Use it after its `with` block"
        try:
            self._add_batched(recording)
        except BaseException as error:
            self.__exit__(type(error))
            raise
        return self

    @watched_exit
    def __exit__(self, kind: type | None, *_: object) -> None:
        recording, self._recording = self._recording, None
        assert recording is not None
        if self._is_nested:
            self._unusable = "was recorded inside another, and is a part of that. Launch that one"
            return
        last, this_thread.recorder, recording.inside = this_thread.recorder, None, None
        self._unusable = "failed while it was recorded. Record it again"
        if kind is not None:
            return
        if last is not recording or recording.is_torn:
            raise GraphError("An interrupt has left a call half recorded. Record the graph again.")
        if recording.open_scopes != self._open_scopes:
            raise GraphError("A fork, member, when or loop is still open. Use each in a `with`.")
        for view in recording.keep_what_is_held():
            moving.assign(view, False, default_channel(self._device))
        self._recorded, self._batched, self._views = Recorded(recording), [], []
        if not is_any_capturing():
            foreign.release_pools()

    def __str__(self) -> str:
        return drawing.outline(self._recorded) if self._recorded else repr(self)

    def __repr__(self) -> str:
        size = f"{len(self._recorded.nodes):,} nodes" if self._recorded else "not recorded"
        return f"<shoal.Graph on {self._device}, {size}>"

    def _repr_svg_(self) -> str | None:
        return drawing.svg(self._recorded) if self._recorded else None

    def __reduce__(self) -> tuple[Any, ...]:
        raise ArgumentTypeError("A graph belongs to its process. Record it again in the other.")

    def _finished(self) -> Recorded:
        if self._recorded is None:
            raise GraphError(f"This graph {self._unusable}.")
        return self._recorded

    def _refuse_other_device(self, recording: Recording) -> None:
        if recording.device is not self._device:
            raise GraphError(
                f"A graph on {self._device} cannot be a part of one on {recording.device}."
            )

    def _add_batched(self, recording: Recording) -> None:
        regions = [*recording.batched, *map(recording.region, self._views)]
        lengths = {region.view.shape[:1] for region in regions}
        if len(lengths) > 1 or lengths & {(), (0,)}:
            shapes = ", ".join(str(region.view.shape) for region in regions)
            raise ArgumentValueError(
                f"The batched arrays need one first axis, not empty, but have shapes {shapes}."
            )
        recording.batched = regions
        for each in self._batched:
            if isinstance(each, ActiveSet):
                recording.sets.append(recording.region(words_of(each)))
                trim(each)

    def _embed(self, recorded: Recorded, outer: Recording) -> None:
        self._refuse_other_device(outer)
        scopes.refuse_on_device(outer, recorded.root)
        foreign.refuse_unsuitable(outer, recorded.root)
        buffers: dict[Buffer, Buffer] = {}
        outer.member_names.update(dict.fromkeys(recorded.members))
        outer.embed(recorded.root, buffers)
