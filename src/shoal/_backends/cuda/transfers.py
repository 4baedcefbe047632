"""Copies between ordinary host memory and the GPU.

The bus is several times faster than one core's memcpy, so a large copy is cut into stripes. Each
has a thread that fills one pinned buffer while the other is on the bus.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

from shoal._backends.cuda.driver import call, is_pinned

if TYPE_CHECKING:
    from shoal._backends.cuda.backend import CudaBackend
    from shoal._backends.cuda.queue import Queue

# Every step of a thread needs the GIL, so smaller pieces are slower.
_PIECE = 4 << 20
_SMALLEST_STAGED = 16 << 20
_MAX_STRIPES = 8


class _Stripe:
    def __init__(self, backend: "CudaBackend") -> None:
        context = backend.context
        self._api, self._queues = context.api, [backend.new_queue(), backend.new_queue()]
        with context.beside_capture():
            first = int(context.call(context.api.cuMemHostAlloc, 2 * _PIECE, 0))
        self._buffers = [first, first + _PIECE]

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
        call(self._api.cuMemcpyAsync, target, source, size, self._queues[side].stream)

    def _drain(self, side: int) -> None:
        call(self._api.cuStreamSynchronize, self._queues[side].stream)


class Transfers:
    def __init__(self, backend: "CudaBackend") -> None:
        self._backend = backend
        self._lock = threading.Lock()
        self._stripes: list[_Stripe] = []
        self._most = min(_MAX_STRIPES, os.cpu_count() or 1)
        self._threads = ThreadPoolExecutor(self._most, "shoal-copy", backend.context.make_current)

    def upload(self, queue: "Queue", target: int, source: int, size: int) -> None:
        if size < _SMALLEST_STAGED:
            # The driver takes its own copy of pageable memory, but not of pinned memory.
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
        with self._lock:
            self._stripes += (_Stripe(self._backend) for _ in starts[len(self._stripes) :])
            jobs = [
                self._threads.submit(move, stripe, target + at, source + at, min(length, size - at))
                for stripe, at in zip(self._stripes, starts, strict=False)
            ]
            try:
                wait(jobs)
            finally:
                wait(jobs)  # even after Ctrl-C, since the arrays may go once this returns
        for job in jobs:
            job.result()
