"""Runs a launch on the caller's thread, and on helpers too once it proves long enough."""

import ctypes
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

from shoal._errors import ArgumentValueError
from shoal._ir.program import Control

if TYPE_CHECKING:
    from shoal._backends.cpu.compiler import Executable

_POLL = ctypes.CFUNCTYPE(ctypes.c_int64)

# Fuel is counted in vector operations, of which a core does a few in a nanosecond.
_FIRST_FUEL = 150_000
_HELPER_FUEL = 4_000_000
_SECONDS_ALONE = 100e-6  # about what waking a thread takes
_SECONDS_BETWEEN_POLLS = 0.05  # each one takes the GIL
_MAX_THREADS = 1024
_QUEUE, _RETIRED, _WORKERS = Control.QUEUE.value, Control.RETIRED.value, Control.WORKERS.value

# For the launches of one thread, where SHOAL_NUM_THREADS is not set. 0 is every core.
default_threads = ContextVar("default_threads", default=0)


def thread_count() -> int:
    setting = os.environ.get("SHOAL_NUM_THREADS", "").strip()
    if not setting and default_threads.get():
        return default_threads.get()
    if not setting:
        has_affinity = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    if not setting.isdecimal() or not 1 <= int(setting) <= _MAX_THREADS:
        raise ArgumentValueError(
            f"SHOAL_NUM_THREADS is {setting!r}. Set it to a whole number from 1 to {_MAX_THREADS}, "
            "or unset it to use every core."
        )
    return int(setting)


class _Pool:
    def __init__(self) -> None:
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._size = 0

    def post(self, job: Callable[[], None], copies: int) -> None:
        for at in range(copies):
            if at >= self._size:
                self._size += 1
                threading.Thread(target=self._serve, name="shoal-cpu", daemon=True).start()
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


_pool = _Pool()


class Run:
    """Launches, one after another. `report` is called now and then, and `cancel` makes all threads
    return."""

    def __init__(self, cancel: Callable[[], None], report: Callable[[], None] | None) -> None:
        self._cancel, self._report = cancel, report
        self.error: BaseException | None = None

    def __enter__(self) -> Self:
        try:
            self._poller = _idle_pollers.pop()
        except IndexError:
            self._poller = _Poller()
        self._poller.run = self
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is None:
            self._poller.run = None
            _idle_pollers.append(self._poller)

    def launch(self, executable: "Executable", words: bytes, threads: int, control: Any) -> None:
        control[_QUEUE] = control[_RETIRED] = control[_WORKERS] = 0
        self._launch, self._fuel = (executable, words, threads), _FIRST_FUEL
        self._helpers: _Helpers | None = None
        self._started = self._polled = time.perf_counter()
        try:
            executable.run(words, self._poller.address, _FIRST_FUEL)
        except BaseException as error:
            self.abort(error)
        # No thread may outlive the call, which keeps the arrays alive.
        while self._helpers is not None:
            try:
                self._helpers.join(self._report)
                break
            except BaseException as error:
                self.abort(error)
        if self.error is not None:
            raise self.error

    def abort(self, error: BaseException) -> None:
        self.error, self._report = self.error or error, None
        self._cancel()

    def poll(self) -> int:
        now = time.perf_counter()
        elapsed, self._polled = now - self._polled, now
        if self._helpers is None:
            if now - self._started < _SECONDS_ALONE:
                return self._fuel
            executable, words, threads = self._launch
            self._helpers = _Helpers(executable, words)
            _pool.post(self._helpers.help, min(threads, thread_count()) - 1)
        if self._report:
            self._report()
        self._fuel = 1 + int(self._fuel * min(64, _SECONDS_BETWEEN_POLLS / (elapsed + 1e-9)))
        return self._fuel


class _Helpers:
    def __init__(self, executable: "Executable", words: bytes) -> None:
        self._executable, self._words = executable, words
        self._is_open = True
        self._at_work: list[threading.Event] = []

    def help(self) -> None:
        self._at_work.append(left := threading.Event())
        if self._is_open:
            self._executable.run(self._words, None, _HELPER_FUEL)
        left.set()

    def join(self, report: Callable[[], None] | None) -> None:
        # A helper that has not begun is not waited for: it may be busy with another launch.
        self._is_open = False
        for left in self._at_work:
            while not left.wait(_SECONDS_BETWEEN_POLLS):
                if report:
                    report()


class _Poller:
    """The function that compiled code calls for more fuel, which is where Ctrl-C gets through.

    It resumes a generator. A plain function would meet the KeyboardInterrupt on entry, before
    its `try`, and ctypes would swallow it.
    """

    def __init__(self) -> None:
        self.run: Run | None = None
        next(polls := self._polls())
        self._callback = _POLL(polls.__next__)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p)

    def _polls(self) -> Iterator[int]:
        while True:
            try:
                while True:
                    yield self.run.poll() if self.run and not self.run.error else _FIRST_FUEL
            except GeneratorExit:
                return
            except BaseException as error:
                if self.run is None:
                    raise
                self.run.abort(error)


_idle_pollers: list[_Poller] = []
