"""The life of CUDA graphs: instantiating, updating, reusing and, in good time, destroying them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from shoal._backends.cuda.compiler import CudaCompiler
from shoal._backends.cuda.emitter import header
from shoal._backends.cuda.handles import Handles
from shoal._backends.cuda.lowering import Lowering, Mode, Parameters, Slot, is_library_call
from shoal._backends.cuda.queue import Queue
from shoal._backends.cuda.transfers import Transfers
from shoal._backends.interface import Replayable
from shoal._backends.schedule import Child, Item, Kernel, walk
from shoal._errors import DeviceError, GraphError
from shoal._ir.program import Control
from shoal._process.forks import cached_property, new_lock
from shoal._process.lifetimes import Finalizer

_MOST_IDLE = 8
_RELAXED_CAPTURE = 2
# Kernels, copies, memsets and empty nodes.
_PLAIN_NODES = {0, 1, 2, 5}
_CHILD_NODE = 4


@dataclass(eq=False)
class _Instance:
    """An instantiated CUDA graph, which another schedule of the same `shape` can reuse.

    `slots` has each item's kernel nodes and `switches` whether it is enabled, by its index in
    `walk`. A `shape` of None rules out reuse.
    """

    shape: Any
    graph: Any
    executable: Any
    slots: list[list[Slot]]
    switches: dict[int, bool | None]  # None where an interrupt has left one unknown


class _Held(NamedTuple):
    """The driver's objects that a replay owns, which are retired when it is dropped."""

    instances: list[_Instance]
    snapshots: list[Any]


class Foreign:
    """A CUDA graph of captured or cloned work. Only one that `is_plain` may be in a conditional."""

    def __init__(self, graphs: "Graphs", handle: Any) -> None:
        self.handle, self._finalizer = handle, Finalizer(graphs.doomed.append, handle)
        self.is_plain = graphs.is_plain(handle)


class Graphs:
    """The owner of one GPU's CUDA graphs.

    A finalizer must not call the driver. So a dropped replay's objects wait in `retired`, to be
    reused or destroyed, and a dropped graph waits in `doomed`.
    """

    def __init__(self, handles: Handles, compiler: CudaCompiler, transfers: Transfers) -> None:
        self._handles, self._compiler, self._transfers = handles, compiler, transfers
        self.context, self._api = handles.context, handles.context.api
        self._idle: list[_Instance] = []
        self.retired: list[_Held] = []
        self.doomed: list[Any] = []
        self.kept_for_good: set[Any] = set()  # code that copies of a raw graph may still launch
        self._lock = new_lock()

    @cached_property
    def decide(self) -> Any:
        modes = ", ".join(f"{mode.name} = {mode.value}" for mode in Mode)
        source = f"enum {{ {modes}, CANCEL = {Control.CANCEL.value} }};\n{header('conditions.cuh')}"
        self._module = self._handles.load_module(self._compiler.compile(source))
        return self.context.call(self._api.cuModuleGetFunction, self._module.handle, b"decide")

    def reused(self, shape: Any) -> _Instance | None:
        with self._lock:
            self._take_retired()
            found = next((at for at, each in enumerate(self._idle) if each.shape == shape), None)
            instance = None if found is None or shape is None else self._idle.pop(found)
            self.trim()
        return instance

    def trim(self, most_idle: int = _MOST_IDLE) -> None:
        """Destroy what has been dropped, except up to `most_idle` instances that may be reused."""
        context, api = self.context, self._api
        with self._lock, context.beside_capture():
            self._take_retired()
            useful = [each for each in self._idle if each.shape is not None]
            kept = useful[max(0, len(useful) - most_idle) :]
            self._idle, others = kept, [each for each in self._idle if each not in kept]
            for instance in others:
                context.call(api.cuGraphExecDestroy, instance.executable)
                self.doomed.append(instance.graph)
            while self.doomed:
                context.call(api.cuGraphDestroy, self.doomed.pop())

    def _take_retired(self) -> None:
        while self.retired:
            held = self.retired.pop()
            self._idle += held.instances
            self.doomed += held.snapshots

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
    def capturing(self, queue: Queue) -> Iterator[Callable[[], Foreign]]:
        """Yields a function that gives the graph, once the block has ended."""
        api = self._api
        made: list[Foreign] = []
        stream, mode = queue.next_entry(), api.CUstreamCaptureMode(_RELAXED_CAPTURE)
        handle = queue.handles_to_reuse.pop()  # an interrupt could leave it capturing
        self.context.call(api.cuStreamBeginCapture, stream, mode)
        try:
            yield lambda: made[0]
        finally:
            try:
                made.append(Foreign(self, self.context.call(api.cuStreamEndCapture, stream)))
            except DeviceError as error:
                raise GraphError(
                    "The foreign work cannot be recorded. It must not wait for the GPU or read "
                    f"from it, and must join any stream that it starts. {error}"
                ) from None
            finally:
                if not queue.is_capturing():
                    queue.handles_to_reuse.append(handle)

    def captured(self, call: Kernel) -> Foreign:
        with self.capturing(queue := Queue(self._handles, self._transfers)) as result:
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
    """A schedule as a CUDA graph, which is instantiated at first need and updated in place."""

    def __init__(self, graphs: Graphs, schedule: list[Item], control: int) -> None:
        self._graphs, self._schedule = graphs, schedule
        self._context, self._api = graphs.context, graphs.context.api
        self._parameters = Parameters(graphs.context, lambda: graphs.decide, control)
        self._places = {item: at for at, item in enumerate(walk(schedule))}
        self._instance: _Instance | None = None
        self._held = _Held([], [])
        self._finalizer = Finalizer(graphs.retired.append, self._held)
        self._is_snapshot_current = self._is_exposed = False

    def update(self, items: Iterable[Item]) -> None:
        self._is_snapshot_current = False
        if (instance := self._instance) is None:
            return
        if any(map(is_library_call, items := list(items))):
            is_exposed, self._instance, self._is_exposed = self._is_exposed, None, False
            if not is_exposed:  # other code may hold an exposed instance's handle
                self._held.instances.remove(instance)
                self._graphs.retired.append(_Held([instance], []))
        else:
            self._change(instance, items)

    def _change(self, instance: _Instance, items: Iterable[Item]) -> None:
        context, change = self._context, self._api.cuGraphExecKernelNodeSetParams
        for item in items:
            for node, decision in instance.slots[self._places[item]]:
                context.call(change, instance.executable, node, self._parameters.of(item, decision))
            self._switch(instance, item)

    def launch(self, queue: Queue) -> None:
        instance = self._instance or self._instantiate()
        self._context.call(self._api.cuGraphLaunch, instance.executable, queue.next_entry())

    def raw_graph(self) -> int:
        if not self._is_snapshot_current:
            kernels = (item for item in self._places if isinstance(item, Kernel))
            self._graphs.kept_for_good.update(item.executable for item in kernels)
            with self._context.beside_capture():
                lowering = Lowering(
                    self._parameters, self._schedule, self._graphs.captured, omits_disabled=True
                )
            self._held.snapshots.append(lowering.graph)
            self._is_snapshot_current = True
        return int(self._held.snapshots[-1])

    def raw_exec(self) -> int:
        self._is_exposed = True
        return int((self._instance or self._instantiate()).executable)

    def _instantiate(self) -> _Instance:
        has_children = any(
            isinstance(item, Child) or is_library_call(item) for item in self._places
        )
        shape = None if has_children else _shape(self._schedule)
        with self._context.beside_capture():
            if found := self._graphs.reused(shape):
                self._held.instances.append(instance := found)
                self._change(instance, self._places)
                self._instance = instance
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
        instance = _Instance(shape, lowering.graph, executable, slots, {})
        self._held.instances.append(instance)
        for item in self._places:
            self._switch(instance, item)
        self._instance = instance
        return instance

    def _switch(self, instance: _Instance, item: Item) -> None:
        at = self._places[item]
        if instance.switches.get(at, True) != item.is_enabled:
            instance.switches[at] = None
            for node, _ in instance.slots[at]:
                switch = self._api.cuGraphNodeSetEnabled
                self._context.call(switch, instance.executable, node, int(item.is_enabled))
            instance.switches[at] = item.is_enabled


def _shape(block: list[Item]) -> list[Any]:
    return [
        (
            item.executable if isinstance(item, Kernel) else type(item),
            item.after,
            *map(_shape, item.blocks),
        )
        for item in block
    ]
