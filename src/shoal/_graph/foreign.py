"""Other libraries' CUDA work, as a part of a graph."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast

from shoal._array.creation import empty
from shoal._backends.cuda.backend import CudaBackend
from shoal._backends.cuda.graphs import Graphs
from shoal._backends.cuda.queue import Queue
from shoal._checks import whole_number
from shoal._errors import GraphError
from shoal._graph.nodes import ForeignWork, Node
from shoal._graph.recording import Recording, calling_line, current
from shoal._process.lifetimes import Finalizer
from shoal._runtime.devices import CPU, backend_of, ordinal_of
from shoal._runtime.streams import Stream, channel_of
from shoal._runtime.threading_state import not_recording


@contextmanager
def foreign(*, reads: Any = (), writes: Any = ()) -> Iterator[Stream]:
    """Record the CUDA work that goes to the yielded stream, which is current in PyTorch and CuPy.

    `reads` and `writes` list the arrays that the work uses. What it allocates stays with the graph.
    """
    recording, line = current("foreign"), calling_line()
    graphs, node = _graphs(recording), _node(recording, reads, writes)
    with not_recording(), ExitStack() as stack:
        stream = Stream(recording.device)
        stack.callback(setattr, channel := channel_of(stream), "captured", None)
        channel.captured = node.kept
        node.kept += (stream, *_redirect(stream, stack))
        with stream, graphs.capturing(cast(Queue, channel.queue)) as captured:
            yield stream
    node.graph, node.line = captured(), line
    refuse_unsuitable(recording, [node])
    recording.place(node)


def embed(raw_graph: Any, *, reads: Any = (), writes: Any = ()) -> None:
    """Record a copy of a CUDA graph that was made elsewhere, given as its handle."""
    recording = current("cuda.embed")
    graphs, node = _graphs(recording), _node(recording, reads, writes)
    handle = int(raw_graph) if hasattr(raw_graph, "getPtr") else raw_graph
    node.graph = graphs.cloned(whole_number(handle, "A graph's handle", 1, 2**64 - 1))
    refuse_unsuitable(recording, [node])
    recording.place(node)


def refuse_unsuitable(recording: Recording, nodes: list[Node]) -> None:
    is_conditional = recording.block is not recording.root or recording.members
    if is_conditional and any(isinstance(n, ForeignWork) and not n.graph.is_plain for n in nodes):
        raise GraphError(
            "Foreign work in a `when`, a `loop` or a member may hold only kernels, copies and "
            "memsets, not host functions, events or allocations. Move it out."
        )


def _graphs(recording: Recording) -> Graphs:
    if recording.device is CPU:
        raise GraphError("Only CUDA work can be captured. On the CPU, use shoal.host_call.")
    return cast(CudaBackend, backend_of(recording.device)).graphs


def _node(recording: Recording, reads: Any, writes: Any) -> ForeignWork:
    # All launchers share the memory that the work allocates, so each writes `private` to be ordered
    # after the others. Holding the arrays keeps them out of the arena, at the addresses that the
    # work has captured.
    private = empty(1)
    kept = [private, *(list(x) if isinstance(x, list) else x for x in (reads, writes))]
    node = ForeignWork(name="foreign", graph=None, kept=kept)
    node.reads = recording.regions_of(reads, "reads")
    node.writes = recording.regions_of(writes, "writes", is_written=True)
    node.writes += recording.regions_of(private, "")
    return node


def _redirect(stream: Stream, stack: ExitStack) -> Iterator[Any]:
    """Make a stream current in PyTorch and CuPy, and give each a memory pool of its own.

    It yields what keeps those pools alive.
    """
    handle, ordinal = stream.handle, ordinal_of(stream.device)
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(handle, ordinal)))
        stack.enter_context(torch.cuda.use_mem_pool(pool := torch.cuda.MemPool(), ordinal))
        yield _deferred(pool)
    if cupy := sys.modules.get("cupy"):
        stack.enter_context(cupy.cuda.Device(ordinal))
        adopt = getattr(cupy.cuda.Stream, "from_external", None)
        stack.enter_context(adopt(stream) if adopt else cupy.cuda.ExternalStream(handle, ordinal))
        stack.enter_context(cupy.cuda.using_allocator((pool := cupy.cuda.MemoryPool()).malloc))
        yield _deferred(pool)


def _deferred(pool: Any) -> Finalizer:
    """An owner for a pool. Freeing one calls the driver, so that is left to `release_pools`."""
    _pools[id(pool)] = pool
    return Finalizer(_dropped.append, id(pool))


_pools: dict[int, Any] = {}
_dropped: list[int] = []


def release_pools() -> None:
    for key in _dropped.copy():
        with suppress(ValueError):  # another thread has taken it
            _dropped.remove(key)
            del _pools[key]
