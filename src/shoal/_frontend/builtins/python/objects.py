"""The functions that ask about objects, copy them or make functions."""

import copy
import dataclasses
import functools
import operator
import typing
from types import FunctionType
from typing import Any

import numpy as np

from shoal._frontend import arrays, attributes, constants, indexing, kinds, operators
from shoal._frontend.constants import MISSING
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    Array,
    Builtin,
    Closure,
    Dict,
    Grid,
    List,
    Method,
    Number,
    Record,
    Table,
    describe,
)

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_STANDS_FOR = {Array: np.ndarray, Table: np.ndarray, Grid: np.ndarray, List: list, Dict: dict}
_STANDS_FOR |= dict.fromkeys((Closure, Method, Builtin), FunctionType)


@implements(type)
def _type(t: Tracer, x: Any, /) -> Any:
    if isinstance(x, Number):
        is_plain = x.kind.weak or x.kind.category == "b"
        return _PYTHON_TYPES[x.kind.category] if is_plain else x.kind.dtype.type
    if isinstance(x, List) and x.mixed:
        t.refuse("This is a list, a tuple or an array by the path taken. Make it one of them.")
    return x.cls if isinstance(x, Record) else _STANDS_FOR.get(type(x), type(x))


@implements(isinstance)
def _isinstance(t: Tracer, x: Any, classes: Any, /) -> bool:
    # A number of any width also counts as Python's own of that sort.
    candidates = [_type(t, x), *([_PYTHON_TYPES[x.kind.category]] if isinstance(x, Number) else [])]
    return any(constants.evaluate(t, issubclass, cls, classes) for cls in candidates)


@implements(callable)
def _callable(t: Tracer, x: Any, /) -> bool:
    return any("__call__" in vars(cls) for cls in _type(t, x).__mro__)


@implements(getattr)
def _getattr(t: Tracer, owner: Any, name: Any, default: Any = MISSING, /) -> Any:
    if default is not MISSING and not _hasattr(t, owner, name):
        return default
    return attributes.get_attribute(t, owner, _name(t, name))


@implements(hasattr)
def _hasattr(t: Tracer, owner: Any, name: Any, /) -> bool:
    name, cls = _name(t, name), _type(t, owner)
    if isinstance(owner, Record) and name in t.read(owner.slot):
        return True
    if isinstance(owner, Number) or cls is not type(owner):
        return hasattr(cls, name)
    return constants.observe_attribute(t, owner, name) is not MISSING


@implements(setattr)
def _setattr(t: Tracer, owner: Any, name: Any, value: Any, /) -> None:
    attributes.set_attribute(t, owner, _name(t, name), value)


def _name(t: Tracer, name: Any) -> str:
    if not isinstance(name, str):
        t.refuse(f"The name of an attribute must be a string, but this is {describe(name)}.")
    return name


@implements(dataclasses.replace)
def _replace(t: Tracer, instance: Any, /, **changes: Any) -> Any:
    cls = _type(t, instance)
    if not dataclasses.is_dataclass(cls):
        t.refuse(f"replace() needs a dataclass instance, but this is {describe(instance)}.")
    kept = [f.name for f in dataclasses.fields(cls) if f.init and f.name not in changes]
    return t.call(cls, **{name: _getattr(t, instance, name) for name in kept}, **changes)


@implements(copy.copy)
def _copy(t: Tracer, x: Any, /) -> Any:
    if isinstance(x, arrays.ARRAYS):
        return arrays.copy_of(t, x)
    if isinstance(x, List | Dict | Record):
        return dataclasses.replace(x, slot=t.slot(t.read(x.slot)))
    return x


@implements(typing.cast)
def _cast(t: Tracer, annotation: Any, value: Any) -> Any:
    return value


@implements(operator.getitem)
def _getitem(t: Tracer, base: Any, key: Any, /) -> Any:
    return indexing.get_item(t, base, key)


@implements(operator.contains)
def _contains(t: Tracer, container: Any, item: Any, /) -> Any:
    return kinds.boolean(operators.contains(t, container, item))


@implements(functools.partial)
def _partial(t: Tracer, function: Any, /, *args: Any, **kwargs: Any) -> Method:
    return Method(Builtin(_call_partial), (function, args, kwargs))


def _call_partial(t: Tracer, bound: tuple[Any, ...], /, *args: Any, **kwargs: Any) -> Any:
    return t.call(bound[0], *bound[1], *args, **bound[2] | kwargs)


@implements(operator.itemgetter)
def _itemgetter(t: Tracer, *keys: Any) -> Method:
    return Method(Builtin(_get_each), (indexing.get_item, keys))


@implements(operator.attrgetter)
def _attrgetter(t: Tracer, *names: Any) -> Method:
    return Method(Builtin(_get_each), (_getattr, names))


def _get_each(t: Tracer, getter: tuple[Any, ...], owner: Any, /) -> Any:
    found = tuple(getter[0](t, owner, key) for key in getter[1])
    return found[0] if len(found) == 1 else found
