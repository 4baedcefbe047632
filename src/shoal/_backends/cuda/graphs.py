"""The life of CUDA graphs: instantiating, updating, reusing and, in good time, destroying them."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from shoal._backends.cuda.emitter import header
from shoal._backends.cuda.lowering import Lowering, Mode, Parameters, Slot, is_library_call
from shoal._backends.interface import Replayable
from shoal._backends.schedule import Child, Item, Kernel, walk
from shoal._errors import DeviceError, GraphError
from shoal._ir.program import Control

if TYPE_CHECKING:
    from shoal._backends.cuda.backend import CudaBackend
    from shoal._backends.cuda.queue import Queue

_MOST_IDLE = 8
_RELAXED_CAPTURE = 2
# Kernels, copies, memsets and empty nodes.
_PLAIN_NODES = {0, 1, 2, 5}
_CHILD_NODE = 4


class _Instance(NamedTuple):
    """`slots` has a list for each item, in the order of `walk`."""

    shape: Any
    graph: Any
    executable: Any
    slots: list[list[Slot]]
    disabled: set[int]


class Foreign:
    """Our own copy of a graph from elsewhere. `is_plain` ones may stand in a conditional."""

    def __init__(self, graphs: "Graphs", handle: Any) -> None:
        self._graphs, self.handle = graphs, handle
        self.is_plain = graphs.is_plain(handle)

    def __del__(self) -> None:
        self._graphs.doomed.append(self.handle)


class Graphs:
    """What is let go waits in `idle` or `doomed`, since a finalizer must not call the driver."""

    def __init__(self, backend: "CudaBackend") -> None:
        self._backend, self.context, self._api = backend, backend.context, backend.context.api
        self.idle: list[_Instance] = []
        self.doomed: list[Any] = []
        self._lock = threading.Lock()

    @functools.cached_property
    def decide(self) -> Any:
        modes = ", ".join(f"{mode.name} = {mode.value}" for mode in Mode)
        source = f"enum {{ {modes}, CANCEL = {Control.CANCEL.value} }};\n{header('conditions.cuh')}"
        module = self._backend.load_module(self._backend.compiler.compile(source))
        return self.context.call(self._api.cuModuleGetFunction, module, b"decide")

    def reused(self, shape: Any) -> _Instance | None:
        context, api = self.context, self._api
        with self._lock:
            found = next((at for at, each in enumerate(self.idle) if each.shape == shape), None)
            instance = None if found is None or shape is None else self.idle.pop(found)
            while len(self.idle) > _MOST_IDLE or (self.idle and self.idle[0].shape is None):
                context.call(api.cuGraphExecDestroy, (oldest := self.idle.pop(0)).executable)
                self.doomed.append(oldest.graph)
            while self.doomed:
                context.call(api.cuGraphDestroy, self.doomed.pop())
        return instance

    def cloned(self, address: int) -> Foreign:
        try:
            return Foreign(
                self, self.context.call(self._api.cuGraphClone, self._api.CUgraph(address))
            )
        except DeviceError as error:
            raise GraphError(
                f"CUDA cannot embed this graph, perhaps since it holds a conditional or an "
                f"allocation. Call a shoal.Graph to embed it. {error}"
            ) from None

    @contextmanager
    def capturing(self, queue: "Queue") -> Iterator[Callable[[], Foreign]]:
        """Yields a function that gives the graph, once the block has ended."""
        api = self._api
        made: list[Foreign] = []
        self.context.call(
            api.cuStreamBeginCapture, queue.stream, api.CUstreamCaptureMode(_RELAXED_CAPTURE)
        )
        try:
            yield lambda: made[0]
        finally:
            try:
                made.append(Foreign(self, self.context.call(api.cuStreamEndCapture, queue.stream)))
            except DeviceError as error:
                raise GraphError(
                    "The foreign work cannot be recorded. It must not wait for the GPU or read "
                    f"from it, and must join any stream that it starts. {error}"
                ) from None

    def captured(self, call: Kernel) -> Foreign:
        with self.capturing(queue := self._backend.new_queue()) as result:
            call.executable.call(call.words, queue)
        return result()

    def is_plain(self, graph: Any) -> bool:
        context, api = self.context, self._api
        count = context.call(api.cuGraphGetNodes, graph, 0)
        for node in context.call(lambda: api.cuGraphGetNodes(graph, count)[:2]) if count else ():
            kind = int(context.call(api.cuGraphNodeGetType, node))
            inner = kind == _CHILD_NODE and context.call(api.cuGraphChildGraphNodeGetGraph, node)
            if kind not in _PLAIN_NODES and (kind != _CHILD_NODE or not self.is_plain(inner)):
                return False
        return True


class Replay(Replayable):
    def __init__(self, graphs: Graphs, schedule: list[Item], control: int) -> None:
        self._graphs, self._schedule = graphs, schedule
        self._context, self._api = graphs.context, graphs.context.api
        self._parameters = Parameters(graphs.context, lambda: graphs.decide, control)
        self._places = {item: at for at, item in enumerate(walk(schedule))}
        self._instance: _Instance | None = None
        self._snapshots: list[Any] = []
        self._is_snapshot_current = False

    def update(self, items: Iterable[Item]) -> None:
        self._is_snapshot_current = False
        if (instance := self._instance) is None:
            return
        if any(map(is_library_call, items := list(items))):
            self._graphs.idle.append(instance)
            self._instance = None
            return
        context, change = self._context, self._api.cuGraphExecKernelNodeSetParams
        for item in items:
            for node, decision in instance.slots[self._places[item]]:
                context.call(change, instance.executable, node, self._parameters.of(item, decision))
            self._switch(instance, item)

    def launch(self, queue: "Queue") -> None:
        instance = self._instance or self._instantiate()
        self._context.call(self._api.cuGraphLaunch, instance.executable, queue.stream)

    def raw_graph(self) -> int:
        if not self._is_snapshot_current:
            with self._context.beside_capture():
                lowering = Lowering(
                    self._parameters, self._schedule, self._graphs.captured, omits_disabled=True
                )
            self._snapshots.append(lowering.graph)
            self._is_snapshot_current = True
        return int(self._snapshots[-1])

    def raw_exec(self) -> int:
        return int((self._instance or self._instantiate()).executable)

    def retire(self) -> None:
        self._graphs.doomed += self._snapshots
        if self._instance is not None:
            self._graphs.idle.append(self._instance)
        self._instance, self._snapshots = None, []

    def _instantiate(self) -> _Instance:
        has_children = any(
            isinstance(item, Child) or is_library_call(item) for item in self._places
        )
        shape = None if has_children else _shape(self._schedule)
        with self._context.beside_capture():
            if instance := self._graphs.reused(shape):
                self._instance = instance
                self.update(self._places)
                return instance
            lowering = Lowering(
                self._parameters, self._schedule, self._graphs.captured, omits_disabled=False
            )
            try:
                executable = self._context.call(self._api.cuGraphInstantiate, lowering.graph, 0)
            except BaseException:
                self._graphs.doomed.append(lowering.graph)
                raise
        slots = [lowering.slots.get(item, []) for item in self._places]
        self._instance = instance = _Instance(shape, lowering.graph, executable, slots, set())
        for item in self._places:
            self._switch(instance, item)
        return instance

    def _switch(self, instance: _Instance, item: Item) -> None:
        at = self._places[item]
        if item.is_enabled == (at in instance.disabled):
            instance.disabled.symmetric_difference_update([at])
            for node, _ in instance.slots[at]:
                switch = self._api.cuGraphNodeSetEnabled
                self._context.call(switch, instance.executable, node, int(item.is_enabled))


def _shape(block: list[Item]) -> list[Any]:
    return [
        (
            item.executable if isinstance(item, Kernel) else type(item),
            item.after,
            *map(_shape, item.blocks),
        )
        for item in block
    ]
