"""Finalizers and weak collections that run no Python when an object is dropped."""

import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class Finalizer:
    """An object that calls a C function, such as a list's `append`, when it is dropped."""

    # Python looks `__del__` up on the class, where it finds this slot and reads the instance's.
    __slots__ = ("__del__", "__weakref__")

    def __init__(self, function: Callable[..., object], *args: Any) -> None:
        self.__del__: Callable[[], object] = functools.partial(function, *args)


class WeakSet(Generic[_T]):
    """A set that keeps each object for as long as something else holds it."""

    def __init__(self) -> None:
        self._references: set[weakref.ref[_T]] = set()

    def add(self, item: _T) -> None:
        self._references.add(weakref.ref(item, self._references.discard))

    def clear(self) -> None:
        self._references.clear()

    def __bool__(self) -> bool:
        return bool(self._references)

    def __iter__(self) -> Iterator[_T]:
        return (item for each in self._references.copy() if (item := each()) is not None)


class WeakValues(Generic[_T]):
    """A mapping that keeps each value for as long as something else holds it."""

    def __init__(self) -> None:
        self._references: dict[Any, weakref.ref[_T]] = {}

    def get(self, key: Any) -> _T | None:
        reference = self._references.get(key)
        return None if reference is None else reference()

    def put(self, key: Any, value: _T) -> _T:
        # The callback's argument becomes the default of `pop`.
        self._references[key] = weakref.ref(value, functools.partial(self._references.pop, key))
        return value

    def discard(self, key: Any) -> None:
        self._references.pop(key, None)

    def values(self) -> list[_T]:
        found = (each() for each in self._references.copy().values())
        return [value for value in found if value is not None]
