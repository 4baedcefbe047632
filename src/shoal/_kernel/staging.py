"""Copies the inputs of a batch's parts to pinned memory, on several threads at once.

One core copies a fifth as fast as the bus. Each thread has one long step, since threads that keep
asking for the interpreter only hold one another up.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._backends.cpu import threads
from shoal._process.threads import Latch

# A target and its source.
Pair = tuple[NDArray[Any], NDArray[Any]]


class Staging:
    """The copies of some parts. They start at once, in order, on whichever threads are free."""

    def __init__(self, parts: Sequence[Sequence[Pair]]) -> None:
        self._ended = [Latch() for _ in parts]
        self._waiting = deque(zip(parts, self._ended, strict=True))
        threads.post(self._copy_next, min(sum(map(bool, parts)), threads.thread_count()) - 1)

    def wait_for(self, part: int) -> None:
        """The caller copies too, since the threads may be busy with a kernel."""
        while not self._ended[part].is_set and self._copy_next():
            pass
        self._ended[part].wait()

    def _copy_next(self) -> bool:
        try:
            pairs, ended = self._waiting.popleft()
        except IndexError:
            return False
        for target, source in pairs:
            np.copyto(target, source)
        ended.set()
        return True
