"""Sorts the values that a variable may hold by the path taken, though they share no form."""

from collections.abc import Callable, Hashable
from enum import Enum
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

from shoal._frontend.objects.classes import can_change, is_standard
from shoal._frontend.sparse.entries import is_sparse
from shoal._frontend.values import (
    BASE,
    IRRELEVANT,
    NUMBERS,
    TRACED,
    Array,
    Choice,
    Closure,
    Derived,
    Indexed,
    List,
    Method,
    Raised,
    Record,
    Slot,
    Table,
    Text,
)

Reader: TypeAlias = Callable[[Slot], Any]


class OfClass(NamedTuple):
    """A label for a number or an array that is of a subclass, and has these attributes."""

    cls: type
    attributes: tuple[tuple[str, Any], ...]


def is_label(value: Any) -> bool:
    """Whether a value has no form at run time, but can be told from others by a number."""
    is_named = value is None or isinstance(value, str | Enum | Closure | Method | Derived)
    is_named = is_named or type(value) in (Raised, Text, Indexed)
    is_named = is_named or callable(value) or is_sparse(value) or _is_outsider(value)
    return is_named and not isinstance(value, NUMBERS)


def _is_outsider(value: Any) -> bool:
    cls = type(value)
    is_ours = f"{cls.__module__}".startswith("shoal.")
    is_users = can_change(cls) and not (is_ours or is_standard(cls))
    return (is_users or cls is SimpleNamespace) and not isinstance(value, tuple)


def class_made(value: Any, read: Reader) -> type | None:
    """The class of an object that the kernel has made, unless that is a number or a container."""
    held = read(value.slot) if isinstance(value, Record) else None
    return value.cls if isinstance(held, dict) and BASE not in held else None


def size_of(value: Any, read: Reader) -> Hashable:
    """The length of a tuple or a list, or the keys of a dict. None for anything else."""
    held = read(value.slot) if isinstance(value, List) and not value.mixed else value
    return len(held) if type(held) is tuple else tuple(held) if type(held) is dict else None


def is_tagged(value: Any, read: Reader) -> bool:
    return isinstance(value, Choice) or parted(value, read)[0] is not IRRELEVANT


def parted(value: Any, read: Reader) -> tuple[Any, Any]:
    """A value's label, and the part of it that has a form. Either may be `IRRELEVANT`."""
    if is_label(value):
        return value, IRRELEVANT
    held = read(value.slot) if isinstance(value, Record) else None
    if isinstance(held, dict) and isinstance(held.get(BASE), (*NUMBERS, Array, Table)):
        attributes = tuple(pair for pair in held.items() if pair[0] is not BASE)
        if not any(isinstance(item, (*TRACED, tuple)) for _, item in attributes):
            return OfClass(value.cls, attributes), held[BASE]
    return IRRELEVANT, value


def options_of(value: Any) -> tuple[Any, ...]:
    return value.options if isinstance(value, Choice) else (value,)
