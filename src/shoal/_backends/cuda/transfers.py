"""Copies between ordinary host memory and the GPU, by way of pinned buffers.

One buffer is filled while another is on the bus. The bus is several times faster than one core's
memcpy, so a large copy is also cut into stripes, each with a thread of its own.
"""

import contextlib
import ctypes
import functools
import os
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

from shoal._backends.cuda.driver import Context, call, is_pinned
from shoal._backends.cuda.handles import Handles
from shoal._backends.interface import Marker, Queue
from shoal._process.forks import new_lock
from shoal._process.threads import Latch, aside, start

# The driver stages an upload a little more quickly, but from here on it first waits for the stream.
_SMALLEST_STAGED = 1 << 20
_BUFFER, _MOST_BUFFERS = 1 << 20, 32
# Waking a thread takes long, and each of its steps needs the GIL, so its pieces are larger.
_SMALLEST_STRIPED, _SHORTEST_STRIPE, _PIECE = 8 << 20, 1 << 20, 4 << 20
_MAX_STRIPES = 8


def _pinned(context: Context, size: int) -> int:
    with context.beside_capture():
        return int(context.call(context.api.cuMemHostAlloc, size, 0))


class _Stripe:
    """A thread with two pinned buffers. Each of its jobs comes with a list for its error."""

    def __init__(self, handles: Handles) -> None:
        context, self._api = handles.context, handles.context.api
        self._streams = [self._api.CUstream(handles.take_stream()) for _ in range(2)]
        first = _pinned(context, 2 * _PIECE)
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
    """One device's pinned buffers and copying threads.

    A buffer that an interrupt catches in use is never used again.
    """

    def __init__(self, handles: Handles) -> None:
        self._handles = handles
        self._lock = new_lock()
        self._buffers: deque[tuple[int, Marker | None]] = deque()  # each with its last upload
        self._stripes: list[_Stripe] = []
        self._most = min(_MAX_STRIPES, os.cpu_count() or 1)

    def upload(self, queue: Queue, target: int, source: int, size: int) -> None:
        if is_pinned(source):  # of which the driver takes no copy
            queue.copy(target, source, size)
            queue.synchronize()
        elif size < _SMALLEST_STAGED or (size < _SMALLEST_STRIPED and queue.is_idle()):
            queue.copy(target, source, size)
        elif size < _SMALLEST_STRIPED:
            for at in range(0, size, _BUFFER):
                buffer, length = self._take_buffer(queue), min(_BUFFER, size - at)
                ctypes.memmove(buffer, source + at, length)
                queue.copy(target + at, buffer, length)
                self._buffers.append((buffer, queue.mark(False)))
        else:
            self._in_stripes(_Stripe.upload, queue, target, source, size)

    def download(self, queue: Queue, target: int, source: int, size: int) -> None:
        if size <= _BUFFER:  # with one wait, not two
            queue.copy(buffer := self._take_buffer(queue), source, size)
            queue.synchronize()
            ctypes.memmove(target, buffer, size)
            self._buffers.appendleft((buffer, None))
        elif size < _SMALLEST_STRIPED or is_pinned(target):
            queue.synchronize()  # or else the driver would wait, deaf to Ctrl-C
            queue.copy(target, source, size)
            queue.synchronize()
        else:
            self._in_stripes(_Stripe.download, queue, target, source, size)

    def finish(self) -> None:
        """Wait for the threads' copies that are under way."""
        latches = {Latch(): stripe for stripe in self._stripes}
        for latch, stripe in latches.items():
            stripe.jobs.put((latch.set, []))
        for latch in latches:
            latch.wait()

    def _take_buffer(self, queue: Queue) -> int:
        """It never waits for another queue, whose work may be long."""
        if len(self._buffers) >= _MOST_BUFFERS:
            queue.synchronize()
        with contextlib.suppress(IndexError):
            for _ in range(len(self._buffers)):
                buffer, used = self._buffers.popleft()
                if used is None or used.is_reached():
                    return buffer
                self._buffers.append((buffer, used))
        return _pinned(self._handles.context, _BUFFER)

    def _in_stripes(
        self,
        move: Callable[[_Stripe, int, int, int], None],
        queue: Queue,
        target: int,
        source: int,
        size: int,
    ) -> None:
        queue.synchronize()
        length = _SHORTEST_STRIPE * -(-size // (_SHORTEST_STRIPE * self._most))
        starts = range(0, size, length)
        if len(self._stripes) < len(starts):
            aside(lambda: self._grow(len(starts)))
        errors: list[BaseException] = []
        for stripe, at in zip(self._stripes, starts, strict=False):
            piece = target + at, source + at, min(length, size - at)
            stripe.jobs.put((functools.partial(move, stripe, *piece), errors))
        self.finish()
        if errors:
            raise errors[0]

    def _grow(self, count: int) -> None:
        with self._lock:
            while len(self._stripes) < count:
                self._stripes.append(_Stripe(self._handles))
