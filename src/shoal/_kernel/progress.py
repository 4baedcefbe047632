"""The bar that `progress=True` shows."""

from collections.abc import Iterator
from contextlib import contextmanager

from shoal._backends.interface import Watcher

# A run that is over sooner shows nothing.
_SECONDS_UNSEEN = 0.25


@contextmanager
def progress_bar(name: str, count: int) -> Iterator[Watcher]:
    from tqdm.auto import tqdm  # slow to import

    with tqdm(desc=name, total=count, unit=" samples", delay=_SECONDS_UNSEEN, miniters=0) as bar:

        def show(finished: int) -> None:
            bar.update(finished - bar.n)

        yield show
        show(count)
