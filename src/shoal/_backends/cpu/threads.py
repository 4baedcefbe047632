"""The threads that help with a long launch."""

import os
import queue
import threading
from collections.abc import Callable
from contextvars import ContextVar

from shoal._errors import ArgumentValueError
from shoal._process.forks import on_fork
from shoal._process.threads import Latch, aside, start, start_with_stack, this_stack

_MAX_THREADS = 1024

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
    """The process's helper threads, which are started as they are needed."""

    def __init__(self) -> None:
        self._start_afresh()
        on_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._size, self.process = 0, object()

    def post(self, job: Callable[[], object], copies: int) -> None:
        if self._size < copies:
            aside(lambda: start_with_stack(lambda: self._grow(copies)))
        for _ in range(copies):
            self._jobs.put(job)

    def _grow(self, size: int) -> None:
        while self._size < size:
            threading.Thread(target=self._serve, name="shoal-cpu", daemon=True).start()
            self._size += 1

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


_pool = _Pool()
post = _pool.post


class Helpers:
    """The threads that share a launch with its caller."""

    def __init__(self, run: Callable[[], object], stack: int) -> None:
        """`run` takes samples until none is left, and needs `stack` bytes."""
        self._run, self._stack = run, stack
        self._is_open = True
        self._at_work: list[Latch] = []
        self.has_run, self.first_left = False, Latch()
        self._process = _pool.process

    def call(self, count: int) -> None:
        _pool.post(self._help, count)

    def _help(self) -> None:
        if this_stack.size < self._stack:
            start(self._work, self._stack)
        else:
            self._work()

    def lead(self) -> None:
        """Stand in for a caller whose stack is too small."""
        self._work()
        self.first_left.set()

    def _work(self) -> None:
        self._at_work.append(left := Latch())
        if self._is_open and this_stack.size >= self._stack:
            self._run()
            self.has_run = True
        left.set()

    @property
    def are_busy(self) -> bool:
        return self._process is _pool.process and not all(left.is_set for left in self._at_work)

    def join(self, report: Callable[[], None] | None = None) -> None:
        # A helper that has not begun is not waited for: it may be busy with another launch.
        self._is_open = False
        for left in self._at_work if self._process is _pool.process else ():
            left.wait(meanwhile=report)
