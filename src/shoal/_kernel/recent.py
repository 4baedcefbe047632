"""A dict that forgets its oldest entries."""

from typing import Any, TypeVar

_V = TypeVar("_V")


class Recent(dict[Any, _V]):
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity

    def put(self, key: Any, value: _V) -> None:
        if len(self) >= self._capacity:
            for old in list(self)[: self._capacity // 2]:
                self.pop(old, None)
        self[key] = value
