"""The bar that `progress=True` shows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from shoal._backends.interface import Watcher
from shoal._process.forks import as_barrier, new_lock
from shoal._process.threads import aside

# A run that is over sooner shows nothing.
_SECONDS_UNSEEN = 0.25
_drawing = as_barrier(new_lock())


@contextmanager
def progress_bar(name: str, count: int) -> Iterator[Watcher]:
    """tqdm is called `aside`, since an interrupt would leave it locked."""
    started = time.time()
    bar: Any = None

    def draw(finished: int) -> None:
        nonlocal bar
        with _drawing:
            if bar is None:
                from tqdm.auto import tqdm  # slow to import

                bar = tqdm(desc=name, total=count, unit=" samples", miniters=0)
                bar.start_t = started
            bar.update(finished - bar.n)

    def close() -> None:
        nonlocal bar
        with _drawing:
            if bar is not None:
                bar = bar.close()

    def show(finished: int) -> None:
        if time.time() - started >= _SECONDS_UNSEEN:
            aside(lambda: draw(finished))

    try:
        yield show
        show(count)
    finally:
        if bar is not None:
            aside(close)
