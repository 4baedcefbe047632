"""What stays the same in a value from call to call, with holes for the numbers that do not."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._frontend import buffers, constants
from shoal._frontend.staleness import is_unchanged
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Buffer, Table
from shoal._frontend.views import whole_view
from shoal._ir.annotations import Role
from shoal._ir.types import FLOAT32, FLOAT64, SUPPORTED_DTYPES, DType
from shoal._kernel.binding.statics import compiled_key, family_of, is_shoals
from shoal._kernel.lifting.parts import names_of, parts_of, remade

_FLOATS = (float, np.float64, np.float32)
_WITHOUT_IDENTITY = (CellType, MethodType)
_MOST_IN_WORDS = 32  # elements of an array that travels in the launch
_LARGEST_COMPARED = 1 << 16  # bytes
_MOST_ITEMS, _DEEPEST = 512, 16

# A launch's operands for the holes, in order, and what reads the number in one of them.
Supply = tuple[Iterator[int], Callable[[int], Any]]


class Found(list[Any]):
    """What is in some patterns' holes. A trace sees copies of the `objects` that have fitted."""

    __slots__ = ("objects",)

    def __init__(self) -> None:
        self.objects: list[int] = []  # their ids


class Pattern(ABC):
    """A set of values that one trace can serve. Each gives `size` numbers and tables."""

    size = 0

    @abstractmethod
    def fits(self, value: Any, found: Found) -> bool:
        """Whether the value is one of them. What is in its holes is added to `found`."""

    @abstractmethod
    def filled(self, t: Tracer, value: Any, supply: Supply) -> Any:
        """A value that fits as a trace is to see it, with run-time numbers in its holes."""

    def taken(self, value: Any) -> Found | None:
        found = Found()
        return found if self.fits(value, found) else None


class Same(Pattern):
    """One value. If it is an object that can change, the trace watches what it reads of that."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def fits(self, value: Any, found: Found) -> bool:
        if is_unchanged(value, self.value):
            return True
        is_fixed = (cls := type(value)) in (frozenset, Fraction) or is_shoals(cls)
        is_alike = is_fixed and cls is type(self.value) and not isinstance(value, tuple)
        return is_alike and bool(compiled_key(value) == compiled_key(self.value))

    def filled(self, t: Tracer, value: Any, supply: Supply) -> Any:
        constants.note_met(t, value)
        return value


class Equal(Pattern):
    """Any array with the same elements as one."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.value = array.copy()

    def fits(self, value: Any, found: Found) -> bool:
        found.objects.append(id(value))
        return _is_like(value, self.value) and value.tobytes() == self.value.tobytes()

    def filled(self, t: Tracer, value: Any, supply: Supply) -> Any:
        return _only_copy(t, value, self.value)


class Hole(Pattern):
    """Any float of one class."""

    size = 1

    def __init__(self, cls: type) -> None:
        self._cls = cls

    def fits(self, value: Any, found: Found) -> bool:
        found.append(value)
        return type(value) is self._cls

    def filled(self, t: Tracer, value: Any, supply: Supply) -> Any:
        return supply[1](next(supply[0]))


class ArrayHole(Pattern):
    """Any array of one shape and type. A few floats go one by one, and others as a table."""

    def __init__(self, like: NDArray[Any], name: str) -> None:
        self.shape: tuple[int, ...] = like.shape
        self.dtype: DType = like.dtype
        self._name = name
        self._is_table = like.size > _MOST_IN_WORDS or like.dtype not in (FLOAT32, FLOAT64)
        self.size = 1 if self._is_table else like.size

    def fits(self, value: Any, found: Found) -> bool:
        if is_like := _is_like(value, self):
            found.objects.append(id(value))
            found += [np.ascontiguousarray(value)] if self._is_table else value.flat
        return is_like

    def filled(self, t: Tracer, value: Any, supply: Supply) -> Any:
        if self._is_table:
            buffer = Buffer(self._name, Role.TABLE, self.dtype, next(supply[0]))
            t.tables.append(table := Table(buffer, 0, self.shape, buffers.c_strides(self.shape)))
            return _only_copy(t, value, table)
        numbers = [supply[1](next(supply[0])) for _ in range(self.size)]
        if not self.shape:
            return numbers[0]
        array = whole_view(numbers, self.shape, self.dtype)
        array.slot.read_only = f"The array {self._name!r}"
        return _only_copy(t, value, array)


class Node(Pattern):
    """Any object that is made alike, with a pattern for each thing that it holds."""

    def __init__(self, head: tuple[Any, ...], items: Sequence[Pattern]) -> None:
        self.head, self.items, self.size = head, items, sum(item.size for item in items)

    def fits(self, value: Any, found: Found) -> bool:
        if (parts := parts_of(value)) is None or parts.head != self.head:
            return False
        if type(value) not in _WITHOUT_IDENTITY:
            found.objects.append(id(value))
        for pattern, item in zip(self.items, parts.items, strict=True):
            if not pattern.fits(item, found):
                return False
        return True

    def filled(self, t: Tracer, value: Any, supply: Supply) -> Any:
        made = remade(t, value, [each.filled(t, x, supply) for each, x in self.paired(value)])
        if self.size and callable(made):
            t.lifted[id(made)] = made  # which Python itself must not call
        return made if type(value) in _WITHOUT_IDENTITY else _only_copy(t, value, made)

    def paired(self, value: Any) -> Iterator[tuple[Pattern, Any]]:
        parts = parts_of(value)
        return zip(self.items, parts.items if parts else (), strict=True)


@dataclass
class Widening:
    """Makes patterns fit new values. Only what has a name gets a hole, and not if that is `fixed`.

    An optimiser may move one number at a time, so floats of the `eager` classes get holes for
    being new objects alone. `opened` has the names of the new holes, and `changed` those of the
    numbers that got none. `relabelled` has those of the fields whose text has changed.
    """

    fixed: Collection[str]
    eager: tuple[type, ...] = ()
    opened: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    relabelled: list[str] = field(default_factory=list)
    is_like: bool = True  # whether nothing at all has changed outside the holes
    _room: int = _MOST_ITEMS

    def widened(self, old: Pattern, value: Any, name: str | None, depth: int = 0) -> Pattern:
        before = old.value if isinstance(old, Same | Equal) else None
        if before is value and isinstance(old, Same):
            return old
        fits, may_open = old.taken(value) is not None, name is not None and name not in self.fixed
        is_due = not fits or (isinstance(old, Same) and type(value) in self.eager)
        if type(value) in _FLOATS and is_due and may_open and _was_number(old):
            self.opened.append(str(name))
            return Hole(type(value))
        if type(value) is np.ndarray and not fits and _is_like(value, before):
            is_small = value.nbytes <= _LARGEST_COMPARED
            if is_small and isinstance(old, Same) and (equal := Equal(value)).fits(before, Found()):
                return equal
            if may_open and value.dtype in SUPPORTED_DTYPES and _can_be_open(value):
                self.opened.append(str(name))
                return ArrayHole(value, str(name))
        if depth < _DEEPEST and (node := self._node(old, value, name or "", depth)):
            return old if fits and not node.size else node
        if not fits:
            self.is_like = False
            self.changed += [name] if name and (_is_data(value) or depth >= _DEEPEST) else []
            self.relabelled += [name] if name and type(value) is str and is_field(name) else []
            if not name and _are_kernels_of_one_code(value, before):
                self.changed.append(f"the kernel {value.__name__}")
        return old if fits else Same(value)

    def _node(self, old: Pattern, value: Any, name: str, depth: int) -> Node | None:
        if isinstance(old, Same) and (before := parts_of(old.value)):
            old = Node(before.head, list(map(Same, before.items)))
        parts = parts_of(value)
        if not isinstance(old, Node) or parts is None or parts.head != old.head:
            return None
        self._room -= len(parts.items)
        if self._room < 0:
            return None
        rows = zip(old.items, parts.items, names_of(value, name), strict=True)
        return Node(parts.head, [self.widened(*row, depth + 1) for row in rows])


def _only_copy(t: Tracer, value: Any, copy: Any) -> Any:
    """All paths to one object lead to the first copy of it."""
    return t.lifted.setdefault(("copy", id(value)), (value, copy))[1]


def _is_like(value: Any, like: Any) -> bool:
    is_array = type(value) is np.ndarray and type(like) in (np.ndarray, ArrayHole)
    return is_array and value.shape == like.shape and value.dtype == like.dtype


def _can_be_open(array: NDArray[Any]) -> bool:
    """Integers are likely to be indices, from which a solver finds a Jacobian's pattern."""
    is_inexact = array.dtype.kind in "fc" if array.ndim else array.dtype in (FLOAT32, FLOAT64)
    return is_inexact and math.prod(array.shape) > 0


def _was_number(old: Pattern) -> bool:
    return isinstance(old, Hole) or (isinstance(old, Same) and type(old.value) in (*_FLOATS, int))


def is_field(name: str) -> bool:
    return "." in name or "['" in name


def _are_kernels_of_one_code(a: Any, b: Any) -> bool:
    if type(a) is not type(b) or not (callable(a) and is_shoals(type(a))):
        return False
    functions = [getattr(each, "__wrapped__", None) for each in (a, b)]
    return functions[0] is not functions[1] and family_of(functions[0]) == family_of(functions[1])


def _is_data(value: Any) -> bool:
    """Another function or mode is meant to be another kernel."""
    is_code = isinstance(value, FunctionType | MethodType | type | np.ufunc | type(len))
    return not (is_code or isinstance(value, str | bool | None))
