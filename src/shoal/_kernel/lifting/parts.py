"""Looks into the objects that a program makes anew for each call, and makes copies of them."""

import functools
from collections.abc import Sequence
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

from shoal._frontend.foreign import is_standard_library
from shoal._frontend.objects.classes import can_change
from shoal._frontend.structures import attributes_of
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Record, Slot
from shoal._frontend.variables import cell_contents
from shoal._kernel.binding.statics import Itself, is_shoals

_PLAIN_BASES = ("object", "ABC", "Generic", "Protocol", "SimpleNamespace")
_LIBRARIES = ("shoal", "numpy", "scipy", "pandas", "xarray", "sympy", "torch", "jax", "numba")


class Parts(NamedTuple):
    """What an object holds. Objects whose `head`s are equal differ only in their `items`."""

    head: tuple[Any, ...]
    items: Sequence[Any]


def parts_of(value: Any) -> Parts | None:
    cls: type = type(value)
    if cls is FunctionType:
        # A solver reads annotations and attributes, but those of shoal's own follow from the rest.
        marks = () if is_shoals(value) else (value.__annotations__ or None, vars(value) or None)
        held = *(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__, *marks
        return Parts((cls, Itself(value.__code__), Itself(value.__globals__)), held)
    if cls is CellType:
        return Parts((cls,), (cell_contents(value),))
    if cls in (tuple, list) or (isinstance(value, tuple) and _is_named_tuple(cls)):
        return Parts((cls, len(value)), value if cls is list else (*tuple.__iter__(value),))
    if cls is dict:
        return Parts((cls, *value, *map(type, value)), (*value.values(),))
    if cls is MethodType:
        return Parts((cls,), (value.__func__, value.__self__))
    if cls is functools.partial:
        return Parts((cls,), (value.func, value.args, value.keywords, vars(value) or None))
    if _is_plain_class(cls):
        return Parts((cls, *(attributes := attributes_of(value))), (*attributes.values(),))
    return None


def names_of(value: Any, name: str) -> list[str | None]:
    """The user's name for each of its items, or None where it is not one for the user's numbers."""
    cls: Any = type(value)
    if cls is FunctionType and is_shoals(value):
        return [None] * (len(value.__closure__ or ()) + 2)
    if cls is FunctionType:
        defaults = f"{value.__name__}'s defaults"
        return [*value.__code__.co_freevars, defaults, defaults, None, None]
    if cls is MethodType:
        return [None, "self"]
    if cls is functools.partial:
        return [None, f"{name or 'partial'}.args", f"{name or 'partial'}.keywords", None]
    if cls is CellType:
        return [name or None]
    if cls in (tuple, list, dict):
        keys = value if cls is dict else range(len(value))
        return [f"{name}[{key!r}]" if name else None for key in keys]
    fields = cls._fields if issubclass(cls, tuple) else attributes_of(value)
    return [None if is_shoals(cls) else f"{name or cls.__name__}.{field}" for field in fields]


def remade(t: Tracer, like: Any, items: Sequence[Any]) -> Any:
    """An object with other items, which may be traced, for the trace to read in its place."""
    cls = type(like)
    if cls is FunctionType:
        count = len(like.__closure__ or ())
        defaults, keywords, *marks = items[count:]
        cells = tuple(items[:count])
        made = FunctionType(like.__code__, like.__globals__, like.__name__, defaults, cells)
        functools.update_wrapper(made, like, updated=())
        made.__kwdefaults__, made.__dict__ = (
            keywords,
            dict((marks[1] if marks else vars(like)) or {}),
        )
        return made
    if cls in (CellType, MethodType):
        return cls(*items)
    if cls is functools.partial:
        vars(bound := cls(items[0], *items[1], **items[2])).update(items[3] or {})
        return bound
    if cls is dict:
        return dict(zip(like, items, strict=True))
    if isinstance(like, tuple | list):
        return list(items) if cls is list else tuple.__new__(cls, items)
    attributes = dict(zip(attributes_of(like), items, strict=True))
    return Record(Slot(attributes, 0, read_only=f"A {cls.__name__} from outside"), cls)


def _is_named_tuple(cls: type) -> bool:
    return hasattr(cls, "_fields") and can_change(cls) and not cls.__dictoffset__


@functools.lru_cache(maxsize=1024)
def _is_plain_class(cls: type) -> bool:
    """Whether it is the user's, and keeps all its state in a dict or in slots."""

    def is_plain(each: type) -> bool:
        package = str(each.__module__).partition(".")[0]
        if is_standard_library(package):
            return each.__name__ in _PLAIN_BASES
        return can_change(each) and package not in _LIBRARIES

    is_users = cls is SimpleNamespace or can_change(cls)
    return is_users and all(map(is_plain, cls.__mro__))
