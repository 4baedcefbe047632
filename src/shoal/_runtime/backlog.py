"""Jobs that a thread runs in order. The thread lives only while there are some."""

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable

_busy: set["Backlog"] = set()


class Backlog:
    def __init__(self) -> None:
        self.is_busy = False
        self.errors: list[BaseException] = []
        self._jobs: deque[Callable[[], object]] = deque()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._cancel: Callable[[], None] | None = None

    def add(self, job: Callable[[], object], cancel: Callable[[], None] | None = None) -> None:
        """`cancel` makes the jobs end soon, should the program be interrupted."""
        with self._changed:
            self._jobs.append(job)
            self._cancel = cancel or self._cancel
            if not self.is_busy:
                self.is_busy = True
                _busy.add(self)
                self._thread = threading.Thread(
                    target=self._serve, name="shoal-stream", daemon=True
                )
                self._thread.start()

    def join(self) -> None:
        """Wait for the jobs that have been added so far."""
        if self.is_busy and self._thread is not threading.current_thread():
            self.add((reached := threading.Event()).set)
            reached.wait()
            with self._changed:
                self._changed.wait_for(lambda: not self.is_busy or self._jobs)

    def _serve(self) -> None:
        while True:
            with self._changed:
                if not self._jobs:
                    self.is_busy, self._cancel = False, None
                    _busy.discard(self)
                    self._changed.notify_all()
                    return
                job = self._jobs.popleft()
            try:
                job()
            except BaseException as error:
                self.errors.append(error)
            del job  # it may hold the last reference to an array


def _join_all() -> None:
    for backlog in list(_busy):
        backlog.join()


@atexit.register
def _finish() -> None:
    try:
        if getattr(sys, "last_type", None) is not KeyboardInterrupt:
            _join_all()
    finally:
        for backlog in list(_busy):
            if cancel := backlog._cancel:
                cancel()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_join_all)  # a child inherits no threads
