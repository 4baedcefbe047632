"""The line that says that a compile is still running, where somebody is waiting for it."""

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from shoal._process import threads
from shoal._process.forks import as_barrier, new_lock

_T = TypeVar("_T")

SECONDS_UNSEEN = 3.0
# The packages whose streams lead to a notebook's cell.
_NOTEBOOKS = ("ipykernel", "marimo")

_is_timed = ContextVar("is_timed", default=False)
_writing = as_barrier(new_lock())


class Notice:
    """The clock of one compile, which may run in several stretches. It speaks at most once."""

    def __init__(self, subject: str) -> None:
        self._subject, self._seconds, self._is_given = subject, 0.0, False

    def during(self, work: Callable[[], _T]) -> _T:
        """Do a stretch of the compile. Other notices stay silent within it."""
        if _is_timed.get() or not _is_watched(sys.stderr):
            return work()
        return copy_context().run(self._timed, work)

    def _timed(self, work: Callable[[], _T]) -> _T:
        _is_timed.set(True)
        started, working = time.monotonic(), threading.Lock()
        # A notebook knows from the context which cell a thread writes to.
        wait = functools.partial(copy_context().run, self._wait, working)
        try:
            with working:  # no interrupt can leave it held, and so leave the other thread waiting
                with contextlib.suppress(RuntimeError):  # there is no room for another thread
                    threads.start(wait, stack=0)
                return work()
        finally:
            with _writing:  # so that the line comes before whatever the caller prints
                self._seconds += time.monotonic() - started

    def _wait(self, working: threading.Lock) -> None:
        if working.acquire(timeout=max(SECONDS_UNSEEN - self._seconds, 0)):
            return
        with _writing, contextlib.suppress(AttributeError, OSError, ValueError):
            if working.locked() and not self._is_given and _is_watched(stream := sys.stderr):
                self._is_given = True
                stream.write(f"shoal: still compiling {self._subject} ...\n")
                stream.flush()


def _is_watched(stream: Any) -> bool:
    if any(cls.__module__.partition(".")[0] in _NOTEBOOKS for cls in type(stream).__mro__):
        return True
    try:
        return bool(stream.isatty())
    except (AttributeError, OSError, ValueError):  # there is none, or it is closed
        return False
