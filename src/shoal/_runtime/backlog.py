"""Jobs that a thread runs in order. The thread lives only while there are some."""

import threading
from collections import deque
from collections.abc import Callable


class Backlog:
    def __init__(self) -> None:
        self.is_busy = False
        self.errors: list[BaseException] = []
        self._jobs: deque[Callable[[], object]] = deque()
        self._changed = threading.Condition()

    def add(self, job: Callable[[], object]) -> None:
        with self._changed:
            self._jobs.append(job)
            if not self.is_busy:
                self.is_busy = True
                threading.Thread(target=self._serve, name="shoal-stream").start()

    def join(self) -> None:
        """Wait for the jobs that have been added so far."""
        if self.is_busy:
            self.add((reached := threading.Event()).set)
            reached.wait()
            with self._changed:
                self._changed.wait_for(lambda: not self.is_busy or self._jobs)

    def _serve(self) -> None:
        while True:
            with self._changed:
                if not self._jobs:
                    self.is_busy = False
                    self._changed.notify_all()
                    return
                job = self._jobs.popleft()
            try:
                job()
            except BaseException as error:
                self.errors.append(error)
            del job  # it may hold the last reference to an array
