"""What the standard library derives from classes: single dispatch, enums' members and mixins."""

import enum
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal._frontend import compile_time, constants
from shoal._frontend.objects import members
from shoal._frontend.registry import FUNCTIONS, METHODS, PACKAGES, implements, member
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin, Method

_DISPATCH = functools.singledispatch(int).dispatch.__code__


def _implementation(t: Tracer, dispatch: Any, cls: type, /) -> Any:
    """The function that is registered for a class. A later registration makes a new trace."""

    def find(each: type) -> Any:
        return constants.watch(t, (dispatch, each), functools.partial(dispatch, each))

    if find(cls) is find(object) and issubclass(cls, np.number):
        # As for isinstance, a number of any width also counts as Python's own of that sort.
        return find(type(cls(0).item()))
    return find(cls)


def _meaning_in_functools(function: Any) -> Method | None:
    is_dispatch = getattr(function, "__code__", None) is _DISPATCH
    return Method(Builtin(_implementation), function) if is_dispatch else None


PACKAGES["functools"] = _meaning_in_functools


@member(METHODS, "__call__", functools.singledispatchmethod)
def _dispatch_method(t: Tracer, bound: Any, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    method, receiver, cls = bound
    found = _implementation(t, method.dispatcher.dispatch, t.call(type, first))
    return t.call(members.bind(t, found, receiver, cls), first, *args, **kwargs)


implements(enum.EnumType.__getitem__)(
    lambda t, cls, name, /: compile_time.call(t, operator.getitem, cls, name)
)
implements(enum.EnumType.__iter__)(lambda t, cls, /: constants.import_value(t, (*cls,), "a member"))
implements(enum.EnumType.__len__)(lambda t, cls, /: len(cls))


def _items(sequence: Any) -> Any:
    return (sequence[at] for at in range(len(sequence)))


def _items_backwards(sequence: Any) -> Any:
    return (sequence[at] for at in reversed(range(len(sequence))))


FUNCTIONS.update({Sequence.__iter__: _items, Sequence.__reversed__: _items_backwards})
