"""Runs a launch on the caller's thread, and on helpers too once it proves long enough."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator
from time import perf_counter

from shoal._backends.cpu.compiler import Executable
from shoal._backends.cpu.control import ControlBlock
from shoal._backends.cpu.threads import Helpers, thread_count
from shoal._backends.interface import SECONDS_OF_GRACE
from shoal._errors import Error, OutOfMemoryError
from shoal._ir.program import Control
from shoal._process.threads import calling_back, start, this_stack

_POLL = ctypes.CFUNCTYPE(ctypes.c_int64)

# Fuel is counted in vector operations, of which a core does a few in a nanosecond.
_FIRST_FUEL = 150_000
_FIRST_FUEL_AS_C = ctypes.c_int64(_FIRST_FUEL)
_HELPER_FUEL = 4_000_000
_ENDLESS_FUEL = 1 << 62
_SECONDS_ALONE = 100e-6  # about what waking a thread takes
_SECONDS_BETWEEN_POLLS = 0.05  # each one takes the GIL
_QUEUE, _RETIRED, _WORKERS = Control.QUEUE.value, Control.RETIRED.value, Control.WORKERS.value
_CANCEL = Control.CANCEL.value


class Runner:
    """What makes a launch, and answers its code's polls for fuel, which is where Ctrl-C gets in.

    A runner whose launch has raised is not used again. The helpers may then still be at work, and
    the control block tells of them.
    """

    def __init__(self) -> None:
        self._control: ControlBlock
        self._error: BaseException | None = None
        next(polls := self._polls())
        self._callback = _POLL(itertools.chain(polls, itertools.repeat(_FIRST_FUEL)).__next__)

    def launch(
        self,
        executable: Executable,
        words: bytes,
        threads: int,
        control: ControlBlock,
        report: Callable[[], None] | None = None,
    ) -> None:
        """`report` is called now and then."""
        shared = control.words
        shared[_QUEUE] = shared[_RETIRED] = shared[_WORKERS] = 0
        self._launch, self._control = (executable, words, threads, report), control
        control.helpers = None
        if executable.stack > this_stack.size:
            self._hand_over()
        else:
            self._fuel, self._started = 0, perf_counter()
            executable.run(words, self._callback, _FIRST_FUEL_AS_C)
            if self._fuel:
                calling_back.forget(self)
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
        del self._launch

    def _call_helpers(self) -> Helpers:
        executable, words, threads, _ = self._launch
        run = functools.partial(executable.run, words, None, ctypes.c_int64(_HELPER_FUEL))
        self._control.helpers = helpers = Helpers(run, executable.stack)
        helpers.call(min(threads, thread_count()) - 1)
        return helpers

    def _hand_over(self) -> None:
        helpers, (executable, _, _, report) = self._call_helpers(), self._launch
        start(helpers.lead, executable.stack)
        helpers.first_left.wait(meanwhile=report)
        helpers.join(report)
        if not helpers.has_run:
            raise OutOfMemoryError(
                f"The kernel needs a thread with {executable.stack / 1e6:,.1f} MB of stack, and "
                "none could be started. Raise threading.stack_size, or run fewer threads."
            )

    def _poll(self) -> int:
        """The fuel until the next poll."""
        if not self._fuel:  # the first poll of a launch
            self._fuel, self._polled = _FIRST_FUEL, self._started
        now = perf_counter()
        elapsed, self._polled = now - self._polled, now
        if self._control.helpers is None:
            if now - self._started < _SECONDS_ALONE:
                return self._fuel
            self._call_helpers()
        if report := self._launch[-1]:
            report()
        if not calling_back.may_go_on(self):
            return _ENDLESS_FUEL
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
            deadline = perf_counter() + SECONDS_OF_GRACE
            while perf_counter() < deadline:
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
