"""New memory. A GPU's comes from a pool, since the driver's own allocator is slow and waits."""

import functools
import math
from collections import defaultdict

import numpy as np

from shoal._backends.interface import Accelerator
from shoal._errors import OutOfMemoryError
from shoal._ir.types import DType
from shoal._process.forks import new_lock
from shoal._process.lifetimes import Finalizer
from shoal._runtime.devices import CPU, Device, backend_of
from shoal._runtime.streams import Stream
from shoal._runtime.threading_state import this_thread
from shoal._runtime.timeline import is_any_capturing, wait_for_queues
from shoal._runtime.views import Memory, Shape, View, address_of, dense_strides

_SMALLEST_BLOCK = 512
# With this many idle blocks of a size still in use, waiting for one beats making another.
_PATIENCE = 8
_NEWEST = slice(None, -1 - _PATIENCE, -1)
# Idle memory is given back beyond this share of the device, to leave room for other libraries.
_IDLE_SHARE = 1 / 8

_Block = tuple[int, Memory]


def allocate(shape: Shape, dtype: DType, stream: Stream, strides: Shape | None = None) -> View:
    """An array in C order on the stream's device. `strides`, if known, save working them out."""
    device, size = stream._device, math.prod(shape) * dtype.itemsize
    strides = dense_strides(shape) if strides is None else strides
    if device is CPU:
        try:
            owner = np.empty(size, np.uint8)
        except (MemoryError, ValueError) as error:
            raise _no_room(device, size) from error
        view = View(device, address_of(owner), shape, strides, dtype, Memory(stream), owner)
    else:
        lease = (_pools.get((device, False)) or _new_pool(device, False)).lease(size, stream)
        address, memory = lease.block
        view = View(device, address, shape, strides, dtype, memory, lease)
    if (recorder := this_thread.recorder) is not None:
        recorder.adopt(view)
    return view


def allocate_pinned(shape: Shape, dtype: DType, stream: Stream) -> View:
    """Host memory that a GPU can copy to and from while the program goes on."""
    gpu = Device("cuda")
    pool = _pools.get((gpu, True)) or _new_pool(gpu, True)
    lease = pool.lease(math.prod(shape) * dtype.itemsize, stream)
    return View(CPU, lease.block[0], shape, dense_strides(shape), dtype, lease.block[1], lease)


def empty_pools() -> None:
    """Free all dropped blocks, once their work has ended."""
    for pool in list(_pools.values()):
        pool.empty()


class _Lease(Finalizer):
    """A block returns to the pool with its tickets, so its next user waits for its last."""

    __slots__ = ("block", "nbytes")

    def __init__(self, block: _Block, idle: list[_Block], size: int) -> None:
        self.__del__ = functools.partial(idle.append, block)
        self.block, self.nbytes = block, size


class _Pool:
    def __init__(self, device: Device, is_pinned: bool) -> None:
        backend = backend_of(device)
        assert isinstance(backend, Accelerator)
        self._device, self._backend, self._is_pinned = device, backend, is_pinned
        self._idle: defaultdict[int, list[_Block]] = defaultdict(list)
        self._lock = new_lock()

    def lease(self, size: int, stream: Stream) -> _Lease:
        with self._lock:
            block = self._reused(idle := self._idle[_rounded(size)], stream)
        memory = (block := block or self._fresh(size, stream))[1]
        memory.home, memory.pending_failures, memory.shared_with = stream, (), []
        if (writer := memory.writer) is not None and writer[0]._watch.cancelled:
            memory.readers.setdefault(*writer)  # what became of its last values is no matter
            memory.writer = None
        return _Lease(block, idle, size)

    def empty(self) -> None:
        """The lock is not held while it waits, since a stream may run Python that allocates."""
        if this_thread.callback is None and not is_any_capturing():
            blocks = [block for idle in list(self._idle.values()) for block in list(idle)]
            for user, ticket in (use for _, memory in blocks for use in memory.uses()):
                if not user._timeline.has_reached(ticket):
                    user._timeline.drain()
        with self._lock:
            self._give_back()

    def _reused(self, idle: list[_Block], stream: Stream) -> _Block | None:
        # Work inside a `stream.call` waits for nothing.
        is_ordered = this_thread.callback is None
        for at in range(len(idle))[_NEWEST]:
            memory = idle[at][1]
            for user, ticket in memory.uses():
                if not (user is stream and is_ordered) and not user._timeline.has_reached(ticket):
                    break
            else:
                if not memory.has_untracked_users or self._waited_for_untracked_users(memory):
                    return idle.pop(at)
        must_wait = len(idle) >= _PATIENCE and is_ordered and not self._is_pinned
        return idle.pop(0) if must_wait and not idle[0][1].has_untracked_users else None

    def _fresh(self, size: int, stream: Stream) -> _Block:
        if size > self._backend.properties.memory and not self._is_pinned:
            raise _no_room(self._device, size, self._backend.free_memory())
        with self._lock:
            block = self._new(_rounded(size), stream)
        return block or self._after_waiting(_rounded(size), stream)

    def _waited_for_untracked_users(self, memory: Memory) -> bool:
        if not is_any_capturing():
            wait_for_queues(self._device)
            self._backend.synchronize()
            memory.has_untracked_users = False
        return not memory.has_untracked_users

    def _new(self, size: int, stream: Stream) -> _Block | None:
        unused = sum(each * len(idle) for each, idle in self._idle.items())
        if unused > _IDLE_SHARE * self._backend.properties.memory:
            self._give_back()
        address = self._backend.allocate(size, self._is_pinned)
        return None if address is None else (address, Memory(stream, is_pinned=self._is_pinned))

    def _after_waiting(self, size: int, stream: Stream) -> _Block:
        self.empty()
        with self._lock:
            if block := self._new(size, stream):
                return block
        if self._is_pinned:
            raise _no_room(CPU, size)
        raise _no_room(self._device, size, self._backend.free_memory())

    def _give_back(self) -> None:
        if is_any_capturing():
            return
        for idle in list(self._idle.values()):
            for at in reversed(range(len(idle))):
                if all(user._timeline.has_reached(ticket) for user, ticket in idle[at][1].uses()):
                    wait_for_queues(self._device)
                    self._backend.free(idle.pop(at)[0], self._is_pinned)


_pools: dict[tuple[Device, bool], _Pool] = {}


@functools.lru_cache(maxsize=1024)
def _rounded(size: int) -> int:
    """Eight sizes to each doubling."""
    grain = max(_SMALLEST_BLOCK, 1 << size.bit_length() >> 4)
    return -(-size // grain) * grain or grain


def _new_pool(device: Device, is_pinned: bool) -> _Pool:
    return _pools.setdefault((device, is_pinned), _Pool(device, is_pinned))


def _no_room(device: Device, size: int, free: int | None = None) -> OutOfMemoryError:
    room = "" if free is None else f"{free / 1e6:,.0f} MB free of "
    return OutOfMemoryError(
        f"{device} has no room for {size / 1e6:,.0f} MB: it has {room}"
        f"{device.properties.memory / 1e6:,.0f} MB. Drop some arrays, or run a smaller batch."
    )
