"""Copies the inputs of a batch's parts to pinned memory, on several threads at once.

One core copies a fifth as fast as the bus. The pieces are large, since threads that keep asking for
the interpreter only hold one another up.
"""

import itertools
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._backends.cpu import threads
from shoal._process.threads import Latch

# A target and its source.
Pair = tuple[NDArray[Any], NDArray[Any]]

_PIECE, _MOST_THREADS = 3 << 19, 8


class Staging:
    """The copies of some parts. They start at once, in order, on whichever threads are free."""

    def __init__(self, parts: Sequence[Sequence[Pair]]) -> None:
        pieces = [[(Latch(), *each) for pair in part for each in _pieces(*pair)] for part in parts]
        self._ended = [[ended for ended, _, _ in part] for part in pieces]
        self._waiting = deque(itertools.chain(*pieces))
        helpers = min(len(self._waiting), threads.thread_count(), _MOST_THREADS) - 1
        threads.post(self._help, helpers)

    def wait_for(self, part: int) -> None:
        """The caller copies too, since the threads may be busy with a kernel."""
        for ended in self._ended[part]:
            while not ended.is_set and self._copy_next():
                pass
            ended.wait()

    def _help(self) -> None:
        while self._copy_next():
            pass

    def _copy_next(self) -> bool:
        try:
            ended, target, source = self._waiting.popleft()
        except IndexError:
            return False
        np.copyto(target, source)
        ended.set()
        return True


def _pieces(target: NDArray[Any], source: NDArray[Any]) -> list[Pair]:
    rows = -(-len(target) // -(-target.nbytes // _PIECE))
    return [(target[at : at + rows], source[at : at + rows]) for at in range(0, len(target), rows)]
