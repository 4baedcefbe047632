"""Silences the warnings of compile-time work, and those of no other thread."""

import warnings
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

import numpy as np

_is_quiet = ContextVar("is_quiet", default=False)


class _MatchesWhileQuiet(type):
    """A metaclass whose classes have every class as a subclass, within `quietly`."""

    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_quiet.get()


class _Silenced(Warning, metaclass=_MatchesWhileQuiet):
    """A category that holds every warning of a quiet thread. Filters are shared by all threads."""


def quietly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not warnings.filters or warnings.filters[0][2] is not _Silenced:
        warnings.simplefilter("ignore", _Silenced)

    def run() -> Any:
        _is_quiet.set(True)
        np.seterr(all="ignore")
        return function(*args, **kwargs)

    return copy_context().run(run)  # which no interrupt can leave set
