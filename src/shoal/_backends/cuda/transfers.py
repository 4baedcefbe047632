"""Copies between ordinary host memory and the GPU.

The bus is several times faster than one core's memcpy, so a large copy is cut into stripes. Each
has a thread that fills one pinned buffer while the other is on the bus.
"""

import ctypes
import functools
import os
from collections.abc import Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING

from shoal._backends.cuda.driver import call, is_pinned
from shoal._process.forks import new_lock
from shoal._process.threads import Latch, aside, start

if TYPE_CHECKING:
    from shoal._backends.cuda.backend import CudaBackend
    from shoal._backends.cuda.queue import Queue

# Every step of a thread needs the GIL, so smaller pieces are slower.
_PIECE = 4 << 20
_SMALLEST_STAGED = 16 << 20
_MAX_STRIPES = 8
_LARGEST_BUFFERED = 1 << 20


class _Stripe:
    """A thread with two pinned buffers. Each of its jobs comes with a list for its error."""

    def __init__(self, backend: "CudaBackend") -> None:
        context = backend.context
        self._api, self._queues = context.api, [backend.new_queue(), backend.new_queue()]
        self._streams = [queue.next_entry() for queue in self._queues]
        with context.beside_capture():
            first = int(context.call(context.api.cuMemHostAlloc, 2 * _PIECE, 0))
        self._buffers = [first, first + _PIECE]
        self.jobs: SimpleQueue[tuple[Callable[[], None], list[BaseException]]] = SimpleQueue()
        self._context = context
        start(self._serve)

    def _serve(self) -> None:
        self._context.make_current()
        while True:
            job, errors = self.jobs.get()
            try:
                job()
            except BaseException as error:
                errors.append(error)

    def upload(self, target: int, source: int, size: int) -> None:
        for turn, at in enumerate(range(0, size, _PIECE)):
            side, length = turn % 2, min(_PIECE, size - at)
            if turn > 1:
                self._drain(side)
            ctypes.memmove(self._buffers[side], source + at, length)
            self._copy(side, target + at, self._buffers[side], length)
        self._drain(0)
        self._drain(1)

    def download(self, target: int, source: int, size: int) -> None:
        self._copy(0, self._buffers[0], source, min(_PIECE, size))
        for turn, at in enumerate(range(0, size, _PIECE)):
            side, following = turn % 2, at + _PIECE
            if following < size:
                length = min(_PIECE, size - following)
                self._copy(1 - side, self._buffers[1 - side], source + following, length)
            self._drain(side)
            ctypes.memmove(target + at, self._buffers[side], min(_PIECE, size - at))

    def _copy(self, side: int, target: int, source: int, size: int) -> None:
        call(self._api.cuMemcpyAsync, target, source, size, self._streams[side])

    def _drain(self, side: int) -> None:
        call(self._api.cuStreamSynchronize, self._streams[side])


class Transfers:
    def __init__(self, backend: "CudaBackend") -> None:
        self._backend = backend
        self._lock = new_lock()
        self._stripes: list[_Stripe] = []
        self._most = min(_MAX_STRIPES, os.cpu_count() or 1)

    def upload(self, queue: "Queue", target: int, source: int, size: int) -> None:
        if size < _SMALLEST_STAGED:
            # The driver takes its own copy of pageable memory, but not of pinned memory.
            if size > _LARGEST_BUFFERED:
                queue.synchronize()  # or else the driver would wait, deaf to Ctrl-C
            queue.copy(target, source, size)
            if is_pinned(source):
                queue.synchronize()
        else:
            self._in_stripes(_Stripe.upload, queue, target, source, size, host=source)

    def download(self, queue: "Queue", target: int, source: int, size: int) -> None:
        if size < _SMALLEST_STAGED:
            queue.synchronize()  # or else the driver would wait, deaf to Ctrl-C
            queue.copy(target, source, size)
            queue.synchronize()
        else:
            self._in_stripes(_Stripe.download, queue, target, source, size, host=target)

    def _in_stripes(
        self,
        move: Callable[[_Stripe, int, int, int], None],
        queue: "Queue",
        target: int,
        source: int,
        size: int,
        host: int,
    ) -> None:
        if is_pinned(host):
            queue.copy(target, source, size)
            queue.synchronize()
            return
        queue.synchronize()
        length = _PIECE * -(-size // (_PIECE * self._most))
        starts = range(0, size, length)
        if len(self._stripes) < len(starts):
            aside(lambda: self._grow(len(starts)))
        errors: list[BaseException] = []
        try:
            for stripe, at in zip(self._stripes, starts, strict=False):
                piece = target + at, source + at, min(length, size - at)
                stripe.jobs.put((functools.partial(move, stripe, *piece), errors))
            self.finish()
        except BaseException:
            queue.is_copying = True
            raise
        if errors:
            raise errors[0]

    def finish(self) -> None:
        """Wait for the copies that are under way."""
        latches = {Latch(): stripe for stripe in self._stripes}
        for latch, stripe in latches.items():
            stripe.jobs.put((latch.set, []))
        for latch in latches:
            latch.wait()

    def _grow(self, count: int) -> None:
        with self._lock:
            while len(self._stripes) < count:
                self._stripes.append(_Stripe(self._backend))
