"""Runs one trace at a time, since each raises the recursion limit of the whole process."""

import sys
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, TypeVar

from shoal._errors import CompileError
from shoal._frontend import rehearsal
from shoal._process import forks, threads

_T = TypeVar("_T")

# Each level of the user's code takes a dozen of ours.
_RECURSION_LIMIT = 20_000
_tracing = forks.new_lock()


def run_alone(trace: Callable[..., _T], *args: Any) -> _T:
    return threads.with_room(lambda: _locked(trace, args))


def _locked(trace: Callable[..., _T], args: tuple[Any, ...]) -> _T:
    with _tracing:
        limit = sys.getrecursionlimit()
        try:
            sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
            return copy_context().run(trace, *args)
        except RecursionError:
            raise CompileError(
                "The kernel nests too deeply to compile. Split its longest expression in several."
            ) from None
        finally:
            sys.setrecursionlimit(limit)
            rehearsal.finish()
