"""The part of a warm call that reads the values which have been lifted from outside its kernel."""

from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

from shoal._kernel.lifting.patterns import Node, Pattern, Same
from shoal._kernel.lifting.variants import Lifted
from shoal._kernel.warm.text import Text, Unrepeatable
from shoal._runtime.transcript import Path

_Spot = tuple[Lifted, Pattern, int]  # with the place of the pattern's first hole


# Takes the variable, the value and the path of a hole. If kept, it would hold arrays in a cycle.
_Add = Callable[[str, Any, Path], None]


class Holes:
    """The patterns of a transcript."""

    def __init__(self, text: Text, launches: Sequence[Lifted]) -> None:
        self._text = text
        self._spots: dict[int, list[_Spot]] = {}  # by the id of the object that fits
        self._roots: list[tuple[_Spot, Any]] = []
        self._matched: set[_Spot] = set()
        self._found: dict[Lifted, dict[str, Any]] = {}  # by variable, what it is in this call
        self._outer: list[tuple[_Spot, Callable[[], Any]]] = []
        for lifted in launches:
            for pattern, value, read, start in lifted.places():
                if read is None:
                    self._roots.append(((lifted, pattern, start), value))
                    self._note((lifted, pattern, start), value)
                elif not isinstance(pattern, Same):
                    self._outer.append(((lifted, pattern, start), read))

    def has(self, value: Any) -> bool:
        return id(value) in self._spots

    def match(self, name: str, value: Any, add: _Add) -> None:
        """Require an argument to fit its patterns, in the place of being the same."""
        for spot in self._spots[id(value)]:
            if spot in self._matched:
                raise Unrepeatable  # two arguments that are one object may come to differ
            self._match(spot, name, value, add)

    def finish(self, add: _Add) -> None:
        """Read what no argument leads to."""
        if not all(self._is_covered(*root) for root in self._roots):
            raise Unrepeatable
        for spot, read in self._outer:
            self._match(spot, f"{self._text.constant(read)}()", read(), add)
        for lifted, found in self._found.items():
            if None in found.values() or (now := lifted.variant.aliasing(*found.values())) is None:
                raise Unrepeatable
            if now:
                aliasing, same = map(self._text.constant, (lifted.variant.aliasing, now))
                self._text.require(f"{aliasing}({', '.join(found)}) == {same}")

    def _match(self, spot: _Spot, expression: str, value: Any, add: _Add) -> None:
        (lifted, pattern, start), text = spot, self._text
        self._matched.add(spot)
        found = text.let(f"{text.constant(pattern.taken)}({expression})")
        text.require(f"{found} is not None")
        self._found.setdefault(lifted, {})[found] = pattern.taken(value)
        for at in range(pattern.size):
            add(text.let(f"{found}[{at}]"), lifted.values[start + at], (lifted, start + at))

    def _note(self, spot: _Spot, value: Any) -> None:
        if not isinstance(spot[1], Same):
            self._spots.setdefault(id(value), []).append(spot)
            for inner in _within(spot, value) or ():
                self._note(*inner)

    def _is_covered(self, spot: _Spot, value: Any) -> bool:
        if spot in self._matched or isinstance(spot[1], Same):
            return True
        inner = _within(spot, value)
        return inner is not None and all(self._is_covered(*each) for each in inner)


def _within(spot: _Spot, value: Any) -> list[tuple[_Spot, Any]] | None:
    """The items of a tuple or a method, which a solver may have made from its arguments."""
    lifted, pattern, start = spot
    if not (isinstance(pattern, Node) and isinstance(value, tuple | MethodType)):
        return None
    found = []
    for item, x in pattern.paired(value):
        found.append(((lifted, item, start), x))
        start += item.size
    return found
