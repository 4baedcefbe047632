"""Copies the inputs of a batch's part to pinned memory, on several threads at once.

One core copies a fifth as fast as the bus. The pieces are large, since threads that keep asking for
the interpreter only hold one another up.
"""

import contextlib
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._backends.cpu import threads
from shoal._process.threads import Latch

# A target and its source.
Pair = tuple[NDArray[Any], NDArray[Any]]

_PIECE, _MOST_HELPERS = 3 << 19, 7


class Staging:
    """The copies of one part. They start at once, on whichever threads are free."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._waiting = deque((Latch(), *piece) for pair in pairs for piece in _pieces(*pair))
        self._ended = [ended for ended, _, _ in self._waiting]
        threads.post(self._help, min(len(self._ended), threads.thread_count() - 1, _MOST_HELPERS))

    def wait(self) -> None:
        """The caller copies too, since the threads may be busy with a kernel."""
        self._help()
        for ended in self._ended:
            ended.wait()

    def _help(self) -> None:
        with contextlib.suppress(IndexError):  # none is left
            while True:
                ended, target, source = self._waiting.popleft()
                np.copyto(target, source)
                ended.set()


def _pieces(target: NDArray[Any], source: NDArray[Any]) -> list[Pair]:
    target, source = np.atleast_1d(target.squeeze(), source.squeeze())
    rows = -(-len(target) // -(-target.nbytes // _PIECE))
    return [(target[at : at + rows], source[at : at + rows]) for at in range(0, len(target), rows)]
