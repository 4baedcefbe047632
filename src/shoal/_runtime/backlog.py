"""Jobs that a thread runs in order. The thread lives only while there are some."""

import threading
from collections import deque
from collections.abc import Callable

from shoal._process import threads
from shoal._process.forks import new_lock
from shoal._process.threads import Latch

Job = Callable[[], object]


class Backlog:
    """Jobs that a stream's thread has yet to run.

    Each bears a ticket, and stays listed until it has ended. `failed` hears of errors.
    """

    def __init__(self, failed: Callable[[BaseException], None]) -> None:
        self.is_busy = False
        self._failed = failed
        self._jobs: deque[tuple[int, Job | Latch]] = deque()
        self._lock, self._serving = new_lock(), new_lock()
        self._has_thread = False
        self._server: int | None = None

    @property
    def is_served_here(self) -> bool:
        return self._server == threading.get_ident()

    def add(self, ticket: int, job: Job) -> None:
        with self._lock:
            if not self._has_thread:
                threads.start(self._serve)  # an interrupt here leaves one too many, which ends
                self._has_thread = True
            self.is_busy = True
            self._jobs.append((ticket, job))

    def join(self) -> None:
        """Wait for the jobs that have been added so far."""
        if not self.is_busy or self.is_served_here:
            return
        reached = Latch()
        with self._lock:
            if not self.is_busy:
                return
            self._jobs.append((0, reached))
        reached.wait()

    def first_ticket(self) -> int | None:
        """That of the first job that has not ended."""
        with self._lock:
            return next((ticket for ticket, _ in self._jobs if ticket), None)

    def forget_thread(self) -> list[Job | Latch]:
        """In a forked child, which has none. Gives the jobs that will never end."""
        lost = [job for _, job in self._jobs]
        self._jobs.clear()
        self.is_busy = self._has_thread = False
        self._server = None
        return lost

    def _serve(self) -> None:
        with self._serving:
            self._server = threading.get_ident()
            while job := self._next():
                try:
                    job()
                except BaseException as error:
                    self._failed(error)
                # It may hold the last reference to an array, whose owner can run any code.
                self._jobs[0] = self._jobs[0][0], _nothing
                del job
                with self._lock:
                    self._jobs.popleft()

    def _next(self) -> Job | None:
        with self._lock:
            while self._jobs and isinstance(first := self._jobs[0][1], Latch):
                self._jobs.popleft()
                self.is_busy = bool(self._jobs)
                first.set()
            if self._jobs:
                assert not isinstance(first, Latch)
                return first
            self.is_busy = self._has_thread = False
            self._server = None
            return None


def _nothing() -> None:
    pass
