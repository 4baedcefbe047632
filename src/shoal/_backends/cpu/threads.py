"""Runs a launch on the caller's thread, and on helpers too once it proves long enough."""

import ctypes
import itertools
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

from shoal._backends.interface import SECONDS_OF_GRACE
from shoal._errors import ArgumentValueError, Error, OutOfMemoryError
from shoal._ir.program import Control
from shoal._process.forks import on_fork
from shoal._process.threads import Latch, aside, start, start_with_stack, this_stack

if TYPE_CHECKING:
    from shoal._backends.cpu.backend import ControlBlock
    from shoal._backends.cpu.compiler import Executable

_POLL = ctypes.CFUNCTYPE(ctypes.c_int64)

# Fuel is counted in vector operations, of which a core does a few in a nanosecond.
_FIRST_FUEL = 150_000
_HELPER_FUEL = 4_000_000
_SECONDS_ALONE = 100e-6  # about what waking a thread takes
_SECONDS_BETWEEN_POLLS = 0.05  # each one takes the GIL
_MAX_THREADS = 1024
_QUEUE, _RETIRED, _WORKERS = Control.QUEUE.value, Control.RETIRED.value, Control.WORKERS.value
_CANCEL = Control.CANCEL.value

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
        on_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._size, self.process = 0, object()

    def post(self, job: Callable[[], None], copies: int) -> None:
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


class Helpers:
    """The threads that share a launch with its caller."""

    def __init__(self, executable: "Executable", words: bytes) -> None:
        self._executable, self._words = executable, words
        self._is_open = True
        self._at_work: list[Latch] = []
        self.has_run, self.first_left = False, Latch()
        self._process = _pool.process

    def help(self) -> None:
        if this_stack.size < self._executable.stack:
            start(self._work, self._executable.stack)
        else:
            self._work()

    def lead(self) -> None:
        """Stand in for a caller whose stack is too small."""
        self._work()
        self.first_left.set()

    def _work(self) -> None:
        self._at_work.append(left := Latch())
        if self._is_open and this_stack.size >= self._executable.stack:
            self._executable.run(self._words, None, _HELPER_FUEL)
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


class Runner:
    """Makes one launch at a time, and gives its compiled code fuel, which is where Ctrl-C gets in.

    A runner whose launch has raised is not used again. The helpers may then still be at work, and
    the control block tells of them.
    """

    def __init__(self) -> None:
        self._control: ControlBlock
        self._error: BaseException | None = None
        self._fuel = _FIRST_FUEL
        next(polls := self._polls())
        self._callback = _POLL(itertools.chain(polls, itertools.repeat(_FIRST_FUEL)).__next__)
        self._address = ctypes.cast(self._callback, ctypes.c_void_p)

    def launch(
        self,
        executable: "Executable",
        words: bytes,
        threads: int,
        control: "ControlBlock",
        report: Callable[[], None] | None = None,
    ) -> None:
        """`report` is called now and then."""
        shared = control.words
        shared[_QUEUE] = shared[_RETIRED] = shared[_WORKERS] = 0
        self._launch, self._control, self._report = (executable, words, threads), control, report
        control.helpers = None
        if executable.stack > this_stack.size:
            self._hand_over()
        else:
            self._fuel = _FIRST_FUEL
            self._started = self._polled = time.perf_counter()
            executable.run(words, self._address, _FIRST_FUEL)
        if self._error is not None:
            if isinstance(self._error, Error):  # no interrupt, so nobody else will undo the cancel
                control.reset()
            try:
                raise self._error
            finally:
                self._error = None  # it would hold the caller's frames in a cycle
        if control.helpers is not None:
            control.helpers.join(report)
            control.helpers = None
        del self._launch, self._report

    def _call_helpers(self) -> Helpers:
        executable, words, threads = self._launch
        self._control.helpers = helpers = Helpers(executable, words)
        _pool.post(helpers.help, min(threads, thread_count()) - 1)
        return helpers

    def _hand_over(self) -> None:
        helpers, stack = self._call_helpers(), self._launch[0].stack
        start(helpers.lead, stack)
        helpers.first_left.wait(meanwhile=self._report)
        helpers.join(self._report)
        if not helpers.has_run:
            raise OutOfMemoryError(
                f"The kernel needs a thread with {stack / 1e6:,.1f} MB of stack, and none could be "
                "started. Raise threading.stack_size, or run fewer threads."
            )

    def _poll(self) -> int:
        now = time.perf_counter()
        elapsed, self._polled = now - self._polled, now
        if self._control.helpers is None:
            if now - self._started < _SECONDS_ALONE:
                return self._fuel
            self._call_helpers()
        if self._report:
            self._report()
        self._fuel = 1 + int(self._fuel * min(64, _SECONDS_BETWEEN_POLLS / (elapsed + 1e-9)))
        return self._fuel

    def _polls(self) -> Iterator[int]:
        """A plain function would meet an interrupt before its `try`, and ctypes would swallow it.

        Nothing can interrupt the handlers here between catching and their stores.
        """
        try:
            yield 0
            while True:
                yield self._poll()
        except GeneratorExit:
            raise
        except BaseException as error:
            self._error = error
        try:
            deadline = time.perf_counter() + SECONDS_OF_GRACE
            while time.perf_counter() < deadline:
                yield _HELPER_FUEL
        except GeneratorExit:
            raise
        except BaseException:
            pass  # the first is on its way
        self._control.words[_CANCEL] = 1


idle_runners: list[Runner] = []


def take_runner() -> Runner:
    try:
        return idle_runners.pop()
    except IndexError:
        return Runner()
