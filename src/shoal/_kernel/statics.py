"""Tells which compile-time arguments may share code."""

from enum import Enum
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError
from shoal._frontend.objects.classes import can_change

_EXACT = {type(None), bool, int, str, bytes, FunctionType, type}
_WITH_ITEMS = (tuple, frozenset, list, set, dict)


class _Itself:
    """A key that equals only another for the very same object."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return type(other) is _Itself and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def static_key(value: Any, name: str) -> Any:
    """Equal only for values that compile alike: not for 1, 1.0 and True, or 0.0 and -0.0.

    An object's own `==` may overlook what a kernel reads, so all that it holds is compared instead.
    """
    try:
        hash(value)
    except TypeError:
        raise ArgumentTypeError(
            f"The shoal.Static argument {name!r} must be hashable, but this {type(value).__name__} "
            "is not. Pass a tuple or a frozen dataclass, or make the parameter a shoal.Table."
        ) from None
    return _key(value, ())


def _key(value: Any, within: tuple[int, ...]) -> Any:
    cls: Any = type(value)
    if cls in _EXACT:
        return cls, value
    if cls is float:
        return cls, repr(value)
    # A kernel reads an array in place, so an equal one will not do.
    if (
        cls.__eq__ is object.__eq__
        or isinstance(value, np.ndarray | Enum | type)
        or id(value) in within
    ):
        return _Itself(value)
    within += (id(value),)
    if cls is MethodType:
        return cls, value.__func__, _key(value.__self__, within)
    base: Any = next(each for each in cls.__mro__ if not can_change(each))
    if base in _WITH_ITEMS:
        items = [*base.__iter__(value), *(dict.values(value) if base is dict else ())]
        contents: Any = tuple([_key(item, within) for item in items])
    elif base is object:
        contents = None
    elif isinstance(value, float | complex | np.generic):
        contents = np.asarray(value).tobytes(), base.__repr__(value)  # since NaN equals nothing
    elif base.__hash__ is None:
        return _Itself(value)
    else:
        contents = value, base.__repr__(value)
    if cls is base:
        return cls, contents
    return cls, contents, _key(object.__getstate__(value), within)
