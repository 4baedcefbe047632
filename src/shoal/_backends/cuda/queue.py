"""CUDA streams as queues."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from shoal._backends import interface
from shoal._backends.cuda.control import ControlBlock
from shoal._backends.cuda.handles import Handles, Marker, wait_until
from shoal._backends.cuda.transfers import Transfers
from shoal._backends.interface import LEGACY_DEFAULT, PER_THREAD_DEFAULT
from shoal._process.lifetimes import Finalizer

_QUICK_TRIES = 1000  # a few milliseconds of nothing but asking
# The driver queues about a thousand entries, and then blocks, deaf to Ctrl-C. So a queue is marked
# after each batch of them, and waits by itself when it has this many batches.
_BATCH, _MOST_BATCHES = 128, 6
_MOST_CONFIGURATIONS = 256


class Queue(interface.Queue):
    """A CUDA stream: a foreign one if its `handle` is given, and else one of shoal's own."""

    def __init__(self, handles: Handles, transfers: Transfers, handle: int | None = None) -> None:
        self.handle = handles.take_stream() if handle is None else handle
        self._handles, self._transfers = handles, transfers
        self._context, self._api = handles.context, handles.context.api
        self._stream = self._api.CUstream(self.handle)
        self.handles_to_reuse = reused = [self.handle] if handle is None else []
        self._finalizer = Finalizer(handles.idle_streams.extend, reused)
        self._is_copying = False  # whether an interrupt has left threads at a copy
        self._configurations: dict[tuple[int, ...], tuple[Any, Any]] = {}  # each with its stream
        self._entries = 0
        self._batches: deque[Marker] = deque()

    @property
    def is_full(self) -> bool:
        return len(self._batches) > _MOST_BATCHES and not self._batches[0].is_reached()

    def next_entry(self) -> Any:
        """The stream, once it has room for more work."""
        self._entries += 1
        if self._entries > _BATCH:
            self._entries = 0
            if not self.is_capturing():
                self._batches.append(self.mark(False))
                while len(self._batches) > _MOST_BATCHES:
                    (oldest := self._batches[0]).synchronize()
                    with suppress(ValueError):  # other threads may have waited for it too
                        self._batches.remove(oldest)
        return self._stream

    def _asked(self) -> Any:
        """The stream that tells whether all its work has ended."""
        if self._is_copying:
            self._transfers.finish()
            self._is_copying = False
        return self._stream

    def launch(
        self,
        executable: Any,
        layout: tuple[int, ...] | None,
        words: list[Any],
        control: ControlBlock,
        reports: bool,
        watcher: interface.Watcher | None = None,
    ) -> None:
        if layout is None:
            executable.call(words, self)
            return
        stream, known = self.next_entry(), self._configurations.get(layout)
        if known is None or known[0] is not stream:
            known = self._configure(layout, stream)
        self._context.launch(
            known[1], executable.function, executable.arguments(words, control.address)
        )
        if reports:
            control.report_after(self.next_entry())
        if watcher:
            wait_until(self.is_idle, lambda: watcher(control.finished()))

    def _configure(self, layout: tuple[int, ...], stream: Any) -> tuple[Any, Any]:
        """The driver's form of a layout, which is quicker to pass than its numbers."""
        c = self._api.CUlaunchConfig()
        c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, c.blockDimY, c.blockDimZ = layout[:6]
        c.sharedMemBytes, c.hStream = layout[6], stream
        if len(self._configurations) >= _MOST_CONFIGURATIONS:
            self._configurations.clear()
        self._configurations[layout] = known = stream, c
        return known

    def copy(self, target: int, source: int, size: int) -> None:
        self._context.call(self._api.cuMemcpyAsync, target, source, size, self.next_entry())

    def upload(self, target: int, source: int, size: int) -> None:
        self._transfer(self._transfers.upload, target, source, size)

    def download(self, target: int, source: int, size: int) -> None:
        self._transfer(self._transfers.download, target, source, size)

    def _transfer(self, move: Callable[..., None], target: int, source: int, size: int) -> None:
        try:
            move(self, target, source, size)
        except BaseException:
            self._is_copying = True
            raise

    def mark(self, timed: bool) -> Marker:
        return Marker(self._handles, self._asked(), timed)

    def wait(self, marker: interface.Marker) -> None:
        if isinstance(marker, Marker):
            self._context.call(self._api.cuStreamWaitEvent, self.next_entry(), marker.event, 0)
        else:
            marker.synchronize()

    def is_idle(self) -> bool:
        return self._context.is_ready(self._api.cuStreamQuery, self._asked())

    def synchronize(self) -> None:
        if not self._context.is_ready(self._api.cuStreamQuery, self._asked(), _QUICK_TRIES):
            wait_until(self.is_idle)

    def is_capturing(self) -> bool:
        return self._context.is_capturing(self._stream)


class PerThreadQueue(Queue):
    """One thread's default stream, whose handle names another stream on any other thread.

    Those use the legacy default stream, which waits for all such streams and holds them back.
    """

    def __init__(self, handles: Handles, transfers: Transfers) -> None:
        super().__init__(handles, transfers, PER_THREAD_DEFAULT)
        self._legacy, self._home = self._api.CUstream(LEGACY_DEFAULT), threading.local()
        self._home.is_here = True
        self._has_strayed = False

    @property
    def _is_home(self) -> bool:
        return hasattr(self._home, "is_here")

    def next_entry(self) -> Any:
        stream = super().next_entry()
        if self._is_home:
            return stream
        self._has_strayed = True
        return self._legacy

    def _asked(self) -> Any:
        stream = super()._asked()
        return stream if self._is_home and not self._has_strayed else self._legacy

    def is_capturing(self) -> bool:
        return self._is_home and super().is_capturing()
