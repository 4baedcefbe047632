"""Pools of the memory that a GPU can reach, since the driver's own allocator is slow and waits."""

import functools
import mmap
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._backends.interface import Accelerator
from shoal._errors import OutOfMemoryError
from shoal._process.forks import new_lock
from shoal._process.lifetimes import Finalizer
from shoal._runtime import foreign_streams
from shoal._runtime.channels import Channel, running, wrapping
from shoal._runtime.devices import CPU, Device, backend_of
from shoal._runtime.timeline import is_any_capturing, is_idle, next_ticket, wait_for_queues
from shoal._runtime.views import Memory, address_of

_SMALLEST_BLOCK = 512
# With this many idle blocks of a size still in use, waiting for one beats making another.
_PATIENCE = 8
_NEWEST = slice(None, -1 - _PATIENCE, -1)
# Idle memory is given back beyond this share of the device, to leave room for other libraries.
_IDLE_SHARE = 1 / 8
_MOST_LOCKED = 2**31  # bytes

_Block = tuple[int, Memory]


class Lease(Finalizer):
    """The owner of a block. That returns to the pool with its tickets, for its next user."""

    __slots__ = ("block", "nbytes")

    def __init__(self, block: _Block, idle: list[_Block], size: int) -> None:
        self.__del__ = functools.partial(idle.append, block)
        self.block, self.nbytes = block, size


class Pool:
    """The blocks of one GPU's own memory, or of pinned host memory, by size."""

    def __init__(self, device: Device, is_pinned: bool) -> None:
        backend = backend_of(device)
        assert isinstance(backend, Accelerator)
        self._device, self._backend, self._is_pinned = device, backend, is_pinned
        self._idle: defaultdict[int, list[_Block]] = defaultdict(list)
        self._lock = new_lock()

    def lease(self, size: int, channel: Channel) -> Lease:
        with self._lock:
            block = self._reused(idle, channel) if (idle := self._idle[_rounded(size)]) else None
        memory = (block := block or self._fresh(size, channel))[1]
        memory.home, memory.pending_failures, memory.shared_with = channel, (), []
        if (writer := memory.writer) is not None and writer[0].timeline.watch.cancelled:
            memory.readers.setdefault(*writer)  # what became of its last values is no matter
            memory.writer = None
        return Lease(block, idle, size)

    def empty(self) -> None:
        """The lock is not held while it waits, since a stream may run Python that allocates."""
        if running.callback is None and not is_any_capturing():
            blocks = [block for idle in list(self._idle.values()) for block in list(idle)]
            for user, ticket in (use for _, memory in blocks for use in memory.uses()):
                if not user.timeline.has_reached(ticket):
                    user.timeline.drain()
        with self._lock:
            self._give_back()

    def _reused(self, idle: list[_Block], channel: Channel) -> _Block | None:
        # Work inside a `stream.call` waits for nothing.
        is_ordered = running.callback is None
        memory = idle[at := len(idle) - 1][1]  # as a rule, only this channel has used the newest
        writer, readers = memory.writer, memory.readers
        is_mine = (writer is None or writer[0] is channel) and len(readers) == (channel in readers)
        if is_mine and is_ordered and not memory.has_untracked_users:
            return idle.pop(at)
        for at in range(len(idle))[_NEWEST]:
            memory = idle[at][1]
            for user, ticket in memory.uses():
                if not (user is channel and is_ordered) and not user.timeline.has_reached(ticket):
                    break
            else:
                if not memory.has_untracked_users or self._waited_for_untracked_users(memory):
                    return idle.pop(at)
        must_wait = len(idle) >= _PATIENCE and is_ordered and not self._is_pinned
        return idle.pop(0) if must_wait and not idle[0][1].has_untracked_users else None

    def _fresh(self, size: int, channel: Channel) -> _Block:
        if size > self._backend.properties.memory and not self._is_pinned:
            raise no_room(self._device, size, self._backend.free_memory())
        with self._lock:
            block = self._new(_rounded(size), channel)
        return block or self._after_waiting(_rounded(size), channel)

    def _waited_for_untracked_users(self, memory: Memory) -> bool:
        if not is_any_capturing():
            wait_for_queues(self._device)
            self._backend.synchronize()
            memory.has_untracked_users = False
        return not memory.has_untracked_users

    def _new(self, size: int, channel: Channel) -> _Block | None:
        unused = sum(each * len(idle) for each, idle in self._idle.items())
        if unused > _IDLE_SHARE * self._backend.properties.memory:
            self._give_back()
        if (address := self._obtain(size)) is None:
            return None
        memory = Memory(channel)
        memory.is_pinned = self._is_pinned
        return address, memory

    def _obtain(self, size: int) -> int | None:
        return self._backend.allocate(size, self._is_pinned)

    def _release(self, address: int) -> None:
        self._backend.free(address, self._is_pinned)

    def _after_waiting(self, size: int, channel: Channel) -> _Block:
        self.empty()
        with self._lock:
            if block := self._new(size, channel):
                return block
        if self._is_pinned:
            raise no_room(CPU, size)
        raise no_room(self._device, size, self._backend.free_memory())

    def _give_back(self) -> None:
        if is_any_capturing():
            return
        for idle in list(self._idle.values()):
            for at in reversed(range(len(idle))):
                if all(user.timeline.has_reached(ticket) for user, ticket in idle[at][1].uses()):
                    wait_for_queues(self._device)
                    self._release(idle.pop(at)[0])


class LockedPool(Pool):
    """Ordinary host memory whose pages are locked, for results that come from a GPU.

    Unlike the driver's pinned memory, a forked child gets a copy of its own.
    """

    def __init__(self, device: Device) -> None:
        super().__init__(device, is_pinned=True)
        self._arrays: dict[int, NDArray[Any]] = {}
        self._room = min(_MOST_LOCKED, CPU.properties.memory // 8)

    def _reused(self, idle: list[_Block], channel: Channel) -> _Block | None:
        return super()._reused(idle, channel) if self._are_others_idle() else None

    def _give_back(self) -> None:
        if self._are_others_idle():
            super()._give_back()

    def _are_others_idle(self) -> bool:
        """A library that was told not to wait may still be copying from a dropped result."""
        streams = foreign_streams.current_streams(self._device).items()
        channels = (wrapping(self._device, handle, theirs) for handle, theirs in streams)
        return all(each.timeline.has_reached(next_ticket()) for each in channels)

    def _obtain(self, size: int) -> int | None:
        if size + sum(each.size for each in self._arrays.values()) > self._room:
            return None
        array = np.empty(size + mmap.PAGESIZE, np.uint8)
        start = address_of(array) + -address_of(array) % mmap.PAGESIZE
        self._arrays[start] = array  # first, so that locked pages are never freed
        if self._backend.lock_pages(start, size):
            return start
        del self._arrays[start]
        return None

    def _release(self, address: int) -> None:
        self._backend.unlock_pages(address)
        del self._arrays[address]

    def _after_waiting(self, size: int, channel: Channel) -> _Block:
        """Ordinary memory will do, so it makes room only where that needs no waiting."""
        if size > self._room or not is_idle(self._device):
            raise no_room(CPU, size)
        return super()._after_waiting(size, channel)


class _Pools(dict[tuple[Device, str], Pool]):
    """A GPU's pools of "device", "pinned" and "locked" memory."""

    def __missing__(self, key: tuple[Device, str]) -> Pool:
        device, kind = key
        pool = LockedPool(device) if kind == "locked" else Pool(device, kind == "pinned")
        return self.setdefault(key, pool)


pools = _Pools()


def empty_pools() -> None:
    """Free all dropped blocks, once their work has ended."""
    for pool in list(pools.values()):
        pool.empty()


@functools.lru_cache(maxsize=1024)
def _rounded(size: int) -> int:
    """Eight sizes to each doubling."""
    grain = max(_SMALLEST_BLOCK, 1 << size.bit_length() >> 4)
    return -(-size // grain) * grain or grain


def no_room(device: Device, size: int, free: int | None = None) -> OutOfMemoryError:
    room = "" if free is None else f"{free / 1e6:,.0f} MB free of "
    return OutOfMemoryError(
        f"{device} has no room for {size / 1e6:,.0f} MB: it has {room}"
        f"{device.properties.memory / 1e6:,.0f} MB. Drop some arrays, or run a smaller batch."
    )
