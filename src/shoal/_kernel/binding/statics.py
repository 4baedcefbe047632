"""Tells which compile-time arguments may share code."""

import functools
from enum import Enum
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError
from shoal._frontend.objects.classes import can_change
from shoal._frontend.sparse.entries import is_sparse
from shoal._frontend.variables import cell_contents

_EXACT = {type(None), bool, int, str, bytes, FunctionType, type}
_MOST_PARTS = 200  # beyond which an object equals only itself


class Itself:
    """A key that equals only another for the very same object."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return type(other) is Itself and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def static_key(value: Any, name: str) -> Any:
    """`compiled_key`, for a value that must be hashable."""
    try:
        hash(None if is_sparse(value) else value)
    except TypeError:
        raise ArgumentTypeError(
            f"The argument {name!r} must be hashable, but this {type(value).__name__} is not. Pass "
            "a function, a tuple or a frozen dataclass."
        ) from None
    return compiled_key(value)


def compiled_key(value: Any) -> Any:
    """Equal only for values that compile alike: not for 1, 1.0 and True, or 0.0 and -0.0.

    An object's own `==` may overlook what a kernel reads, so all that it holds is compared instead.
    """
    return Itself(value) if is_sparse(value) else _key(value, [_MOST_PARTS])


def family_of(value: Any, depth: int = 8) -> Any:
    """A key that stays when a value is made anew from the same code, with other numbers."""
    cls: Any = type(value)
    if cls is str or cls is bool or isinstance(value, type):
        return value
    if cls is FunctionType:
        if not is_shoals(value):
            return Itself(value.__code__), Itself(value.__globals__)
        parts: Any = (*map(cell_contents, value.__closure__ or ()),)
        cls = Itself(value.__code__)
    elif cls is MethodType or cls is functools.partial:
        parts = (value.func,) if cls is functools.partial else (value.__func__,)
    else:
        parts = tuple.__iter__(value) if issubclass(cls, tuple) else ()
    return cls, *[family_of(part, depth - 1) for part in (parts if depth else ())]


def is_shoals(thing: FunctionType | type) -> bool:
    is_function = type(thing) is FunctionType
    module = thing.__globals__.get("__name__") if is_function else thing.__module__  # type: ignore[union-attr]
    return str(module).startswith("shoal.")


def _key(value: Any, room: list[int]) -> Any:
    """`room` has the number of parts that may still be looked into."""
    cls: Any = type(value)
    if cls in _EXACT:
        return cls, value
    if cls is float:
        return cls, repr(value)
    if cls is MethodType:
        return cls, Itself(value.__func__), Itself(value.__self__)
    base: Any = next(each for each in cls.__mro__ if not can_change(each))
    is_container = base in (tuple, frozenset, list, set, dict)
    if base in (list, set, dict):
        room[0] -= base.__len__(value)
    is_plain = base in (tuple, frozenset) and not cls.__dictoffset__
    room[0] -= not (is_plain or isinstance(value, complex | np.generic))
    is_unique = cls.__eq__ is object.__eq__ or isinstance(value, Enum | type)
    # A kernel reads an array in place, so an equal one will not do.
    if is_unique or (room[0] < 0 and not is_plain) or (cls.__hash__ is None and not is_container):
        return Itself(value)
    if is_container:
        items = [*base.__iter__(value), *(dict.values(value) if base is dict else ())]
        contents: Any = tuple([_key(item, room) for item in items])
    elif isinstance(value, float | complex | np.generic):
        contents = np.asarray(value).dtype, np.asarray(value).tobytes()  # since NaN equals nothing
    elif base.__hash__ is None:
        return Itself(value)
    else:
        contents = None if base is object else (value, base.__repr__(value))
    return (cls, contents) if cls is base else (cls, contents, _state(value, room))


def _state(value: Any, room: list[int]) -> Any:
    state: Any = object.__getstate__(value)
    parts = state if isinstance(state, tuple) else (state,)  # its dict, and its slots
    return tuple([(name, _key(x, room)) for part in parts if part for name, x in part.items()])
