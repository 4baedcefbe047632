"""The containers that a kernel takes and returns: how they come apart, and are put together."""

import dataclasses
import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import suggestion
from shoal._frontend.objects import classes
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import BASE, Dict, List, Record

_ARRAY_PROTOCOLS = (
    *("__array__", "__array_interface__", "__array_struct__"),
    *("__cuda_array_interface__", "__dlpack__", "__dlpack_device__"),
)
_NO_TRUTH = "A row of a table is neither true nor false. Test one of its columns."


class Columns(dict[Any, Any]):
    """One row of a table, in a kernel. Its columns are items, and attributes too."""

    def __getattr__(self, name: str) -> Any:
        return self[name]


class Row(Columns):
    """One row of a data frame. Like a Series, it iterates over its values, and has no truth."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values())

    def __reversed__(self) -> Iterator[Any]:
        return reversed(self.values())

    def __bool__(self) -> bool:
        raise ValueError(_NO_TRUTH)


class Fields(Row):
    """One element of a structured array. Its values are also found by place, and by `in`."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else tuple(self)[key]

    def __contains__(self, item: Any) -> bool:
        return item in tuple(self)


def _columns_of(t: Tracer, row: Record) -> dict[Any, Any]:
    columns: dict[Any, Any] = t.read(t.read(row.slot)[BASE].slot)
    return columns


def has_column(t: Tracer, row: Record, name: str) -> bool | None:
    """None for another attribute that a real row may have."""
    if name in _columns_of(t, row):
        return True
    real = np.void, getattr(sys.modules.get("pandas"), "Series", dict)
    return None if any(hasattr(cls, name) for cls in real) else False


@implements(Row.__iter__)
def _values(t: Tracer, row: Record, /) -> Any:
    return t.call(iter, tuple(t.usable(x, repr(key)) for key, x in _columns_of(t, row).items()))


@implements(Row.__reversed__)
def _reversed(t: Tracer, row: Record, /) -> Any:
    return t.call(reversed, t.call(tuple, row))


@implements(Row.__bool__)
def _truth(t: Tracer, row: Record, /) -> Any:
    t.refuse(_NO_TRUTH)


@implements(Columns.__getattr__)
def _column(t: Tracer, row: Record, name: str, /) -> Any:
    if name not in (columns := _columns_of(t, row)):
        hint = suggestion(name, map(str, columns)) or f" There are {list(columns)}."
        t.refuse_name(f"There is no column {name!r}.{hint}", AttributeError)
    return t.usable(columns[name], repr(name))


class Structure(NamedTuple):
    """A container without its items. The keys of a sequence are its indices."""

    cls: type
    keys: tuple[Any, ...]

    def made(self, items: Iterable[Any]) -> Any:
        """The Python object. None of its class's own code runs."""
        cls: Any = dict if issubclass(self.cls, Columns) else self.cls
        if issubclass(cls, tuple | list):
            return list(items) if cls is list else tuple.__new__(cls, items)
        pairs = zip(self.keys, items, strict=True)
        if issubclass(cls, dict):
            dict.update(made := dict.__new__(cls), pairs)
            return made
        instance = (SimpleNamespace if issubclass(cls, SimpleNamespace) else object).__new__(cls)
        for name, item in pairs:
            object.__setattr__(instance, name, item)
        return instance

    def traced(self, t: Tracer, items: Iterable[Any]) -> Any:
        """The same, as the sample's own."""
        if issubclass(self.cls, tuple | list):
            return List(t.slot(tuple(items))) if self.cls is list else self.made(items)
        slot = t.slot(dict(zip(self.keys, items, strict=True)))
        if issubclass(self.cls, Columns):
            t.has_subclasses = True
            return Record(t.slot({BASE: Dict(slot)}), self.cls)
        return Dict(slot) if self.cls is dict else Record(slot, self.cls)


def is_record(cls: type) -> bool:
    """Whether its instances are no more than named fields."""
    if issubclass(cls, SimpleNamespace):
        return True
    is_users = dataclasses.is_dataclass(cls) and not cls.__module__.startswith("shoal.")
    return is_users and classes.built_in_base(cls) is object


def is_array_like(value: Any) -> bool:
    """Whether it offers a way to be read as an array, be that a broken one."""
    cls = type(value)
    if hasattr(cls, "__len__") and hasattr(cls, "__getitem__"):
        return True
    try:
        return any(hasattr(cls, name) or hasattr(value, name) for name in _ARRAY_PROTOCOLS)
    except Exception:  # which the array's bridge meets again, and reports
        return True


def in_order(cls: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """With a dataclass's fields first, as they are declared."""
    declared = getattr(cls, "__dataclass_fields__", ())
    return {name: attributes[name] for name in declared if name in attributes} | attributes


def attributes_of(instance: Any) -> dict[str, Any]:
    """All that its slots and its dict hold."""
    cls, found = type(instance), {}
    for each in filter(classes.can_change, cls.__mro__):
        for name in each.__dict__ if "__slots__" in each.__dict__ else ():
            if inspect.ismemberdescriptor(member := each.__dict__[name]):
                with suppress(AttributeError):  # an empty slot
                    found[name] = member.__get__(instance)
    if cls.__dictoffset__:
        found |= object.__getattribute__(instance, "__dict__")
    return in_order(cls, found)


def opened(value: Any) -> tuple[Structure, Sequence[Any]] | None:
    """A tuple's, a dict's or a record's structure and items. None for anything else."""
    cls = type(value)
    if issubclass(cls, tuple):
        items = tuple.__getitem__(value, slice(None))
        return Structure(cls, tuple(range(len(items)))), items
    if issubclass(cls, dict):
        is_plain = classes.built_in_base(cls) is dict
        entries = dict(dict.items(value) if is_plain else value.items())
        return Structure(cls if is_plain else dict, tuple(entries)), tuple(entries.values())
    if is_record(cls) and not is_array_like(value):
        return Structure(cls, tuple(held := attributes_of(value))), tuple(held.values())
    return None


def leaves(value: Any) -> list[Any]:
    """All that nested tuples, dicts and records hold, in order."""
    parts = opened(value)
    return [value] if parts is None else [leaf for item in parts[1] for leaf in leaves(item)]


def assembled(
    t: Tracer | None, structures: Sequence[Structure | None], values: Sequence[Any]
) -> dict[int, Any]:
    """Whole values by their places, from a list in which each container comes before its items.

    They are a kernel's if there is a tracer, and otherwise Python's.
    """
    places = iter(range(len(values)))

    def whole(at: int) -> Any:
        if (structure := structures[at]) is None:
            return values[at]
        items = [whole(next(places)) for _ in structure.keys]
        return structure.made(items) if t is None else structure.traced(t, items)

    return {at: whole(at) for at in places}


def call_with(t: Tracer, parameters: Sequence[Any], values: Sequence[Any]) -> Iterator[Any]:
    """The positional and the keyword arguments of a call, from its parameters' values."""
    wholes = assembled(t, [each.structure for each in parameters], values).items()
    yield tuple(x for at, x in wholes if not parameters[at].by_keyword)
    yield {parameters[at].name: x for at, x in wholes if parameters[at].by_keyword}
