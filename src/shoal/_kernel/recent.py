"""A cache that forgets what has not been used lately."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_V = TypeVar("_V")


class Recent(Generic[_V]):
    """Values by key, in two generations. A use moves an entry to the newer, and when that is full,
    the older is dropped."""

    def __init__(self, capacity: int) -> None:
        self._half = max(1, capacity // 2)
        self._newer: dict[Any, _V] = {}
        self._older: dict[Any, _V] = {}

    def get(self, key: Any) -> _V | None:
        if (value := self._newer.get(key)) is None and (value := self._older.get(key)) is not None:
            self.put(key, value)
        return value

    def keep(self, is_wanted: Callable[[_V], bool]) -> None:
        self._newer, self._older = (
            {key: x for key, x in each.copy().items() if is_wanted(x)}
            for each in (self._newer, self._older)
        )

    def put(self, key: Any, value: _V) -> _V:
        if len(self._newer) >= self._half and key not in self._newer:
            self._older, self._newer = self._newer, {}
        self._newer[key] = value
        return value
