"""An operation as a function of a framework's own arrays alone."""

from collections.abc import Callable, Sequence
from typing import Any

from shoal._errors import ArgumentTypeError
from shoal._gradients.operations import Operation
from shoal._kernel.binding.statics import static_key
from shoal._process.forks import new_lock


class Bound:
    """An operation with those of its values that are not the framework's arrays."""

    def __init__(self, operation: Operation, values: Sequence[Any], owns: Callable[[Any], bool]):
        self.operation = operation
        self.places = [at for at, x in enumerate(values) if owns(x)]
        self._values = [None if at in self.places else x for at, x in enumerate(values)]

    def filled(self, arrays: Sequence[Any]) -> list[Any]:
        """All the values."""
        given = dict(zip(self.places, arrays, strict=True))
        return [given.get(at, x) for at, x in enumerate(self._values)]

    def spread(self, items: Sequence[Any]) -> list[Any]:
        """Something for each array, at its place among the values, and None at the others."""
        given = dict(zip(self.places, items, strict=True))
        return [given.get(at) for at in range(len(self._values))]

    @property
    def _key(self) -> tuple[Any, ...]:
        return self.operation, tuple(self.places), *map(key_of, self._values)

    def __eq__(self, other: object) -> bool:
        return type(other) is Bound and other._key == self._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return self.operation.definition.source.name


def key_of(value: Any) -> Any:
    """Equal for values that a call treats alike. Whoever keeps it must keep the value."""
    if type(value) in (list, dict):
        return type(value), *map(key_of, value.items() if type(value) is dict else value)
    if type(value) is tuple:
        return tuple(map(key_of, value))
    try:
        return static_key(value, "")
    except ArgumentTypeError:
        return id(value)


class Handles:
    """Numbers for objects that a compiled program refers to, and that are never dropped for it."""

    def __init__(self) -> None:
        self._objects: list[Any] = []
        self._numbers: dict[Any, int] = {}
        self._lock = new_lock()

    def number(self, key: Any, value: Any) -> int:
        with self._lock:
            if key not in self._numbers:
                self._numbers[key] = len(self._objects)
                self._objects.append(value)
            return self._numbers[key]

    def __getitem__(self, number: int) -> Any:
        return self._objects[number]
