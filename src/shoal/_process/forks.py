"""Locks that a forked child can take, although the thread that held them is not there."""

import contextlib
import functools
import importlib
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from shoal._process.lifetimes import WeakSet

_T = TypeVar("_T")

_locks: WeakSet[Any] = WeakSet()
_barriers: list[Any] = []


def new_lock() -> threading.RLock:
    """A lock for state that is whole between any two steps. A child process finds it free."""
    _locks.add(lock := threading.RLock())
    return lock


def as_barrier(lock: threading.RLock) -> threading.RLock:
    """Make a fork wait for this lock, for work that a child could not finish, such as an import.

    Barriers are taken in the order in which they were declared.
    """
    _barriers.append(lock)
    _locks.add(lock)
    return lock


def on_fork(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


class cached_property(functools.cached_property[_T]):
    """A `functools.cached_property` whose lock a forked child can take.

    Python 3.11's holds a lock, one for all instances, while it computes.
    """

    def __init__(self, function: Callable[[Any], _T]) -> None:
        super().__init__(function)
        self.lock = new_lock()


def _take_barriers() -> None:
    for lock in _barriers:
        lock.acquire()


def _release_barriers() -> None:
    for lock in _barriers:
        if lock._is_owned():  # Ctrl-C may have ended the wait
            lock.release()


def _free_locks() -> None:
    _release_barriers()
    for lock in _locks:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()


# These lock themselves for a fork. Later hooks run first, so ours wait for other threads while
# those can still log, or submit to a pool.
for _module in ("logging", "concurrent.futures.thread"):
    with contextlib.suppress(RuntimeError):  # the main thread has ended
        importlib.import_module(_module)
on_fork(before=_take_barriers, after_in_parent=_release_barriers, after_in_child=_free_locks)
