"""The functions that ask about objects, copy them or make functions."""

import copy
import dataclasses
import functools
import inspect
import operator
import typing
from types import FunctionType, GeneratorType, UnionType
from typing import Any

import numpy as np

from shoal._frontend import (
    aliasing,
    arrays,
    attributes,
    compile_time,
    constants,
    doubts,
    exceptions,
    indexing,
    kinds,
    operators,
)
from shoal._frontend.library.sparse import Combination
from shoal._frontend.objects import members
from shoal._frontend.registry import ATTRIBUTES, implements
from shoal._frontend.structures import Columns, has_column
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    MISSING,
    Array,
    Builtin,
    Closure,
    Dict,
    Generator,
    Grid,
    Indexed,
    List,
    Method,
    Number,
    Raised,
    Record,
    Table,
    Text,
    describe,
)

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_STANDS_FOR = {Array: np.ndarray, Table: np.ndarray, Grid: np.ndarray, List: list, Dict: dict}
_STANDS_FOR |= {Text: str, **dict.fromkeys((Closure, Method, Builtin), FunctionType)}


@implements(type)
def _type(t: Tracer, x: Any, /) -> Any:
    if isinstance(x, Number):
        is_plain = x.kind.weak or x.kind.category == "b"
        return _PYTHON_TYPES[x.kind.category] if is_plain else x.kind.dtype.type
    if isinstance(x, List) and x.mixed:
        t.refuse("This is a list, a tuple or an array by the path taken. Make it one of them.")
    if (original := constants.original_of(t, x)) is not None:
        return type(original)
    if isinstance(x, Raised):
        return x.cls
    if type(x) in (Indexed, Generator):
        return range if getattr(x, "is_range", False) else GeneratorType
    if isinstance(x, Record) and x.cls is Combination:
        return t.read(x.slot)["cls"]
    if isinstance(x, Record):
        is_ours = x.cls.__module__.startswith("shoal._scientific.")
        return getattr(x.cls, "stands_for", x.cls) if is_ours else x.cls
    return _STANDS_FOR.get(type(x), type(x))


ATTRIBUTES.update({(owner, "__class__"): type for owner in (Number, Array, Table, List, Dict)})


@implements(isinstance)
def _isinstance(t: Tracer, x: Any, wanted: Any, /) -> bool:
    if isinstance(wanted, tuple | UnionType):
        options = wanted if isinstance(wanted, tuple) else typing.get_args(wanted)
        return any(_isinstance(t, x, each) for each in options)
    definer, _ = members.find(t, type(wanted), "__instancecheck__")
    if definer.__module__ not in ("builtins", "abc", "typing"):
        instance = constants.require_constant(t, x, f"What {definer.__name__} tests")
        return bool(constants.evaluate(t, isinstance, instance, wanted))
    # A number of any width also counts as Python's own of that sort.
    candidates = [_type(t, x), *([_PYTHON_TYPES[x.kind.category]] if isinstance(x, Number) else [])]
    if not isinstance(wanted, type):
        return any(constants.evaluate(t, issubclass, cls, wanted) for cls in candidates)
    try:
        tests = [functools.partial(issubclass, cls, wanted) for cls in candidates]
        if type(wanted) is type:
            return any(test() for test in tests)
        # An abstract class can gain members.
        return any(constants.watch(t, (issubclass, *test.args), test) for test in tests)
    except TypeError as error:
        if getattr(wanted, "_is_runtime_protocol", False):  # with data, which only an instance has
            return all(_hasattr(t, x, name) for name in _asked_by(wanted))
        t.refuse(f"isinstance() raised TypeError: {error}")


def _asked_by(protocol: type) -> set[str]:
    """The names that an instance of a protocol must have."""
    names = getattr(protocol, "__protocol_attrs__", None)  # from Python 3.12
    return set(vars(typing)["_get_protocol_attrs"](protocol) if names is None else names)


@implements(issubclass)
def _issubclass(t: Tracer, cls: Any, wanted: Any, /) -> bool:
    cls, wanted = constants.require_constant(t, (cls, wanted), "Each argument of issubclass()")
    return bool(constants.evaluate(t, issubclass, cls, wanted))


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
    doubts.require_no_field(t, owner, name)
    if isinstance(owner, Raised) and not exceptions.is_plain(cls):
        t.refuse(f"A kernel does not keep the attributes of {describe(owner)}. Return the value.")
    if isinstance(owner, Record):
        if name in t.read(owner.slot):
            return True
        if issubclass(cls, Columns) and (found := has_column(t, owner, name)) is not None:
            return found
        if members.special(t, owner, "__getattribute__") or (
            not members.defines(t, cls, name) and members.special(t, owner, "__getattr__")
        ):
            t.refuse(f"A kernel cannot tell if {describe(owner)} will find {name!r}. Just read it.")
        if isinstance(member := members.find(t, cls, name)[1], property):
            attributes.get_attribute(t, owner, name)  # which is refused, or fails, if it has none
        return member is not MISSING and not inspect.ismemberdescriptor(member)
    if (original := constants.original_of(t, owner)) is not None:
        owner = original
    elif isinstance(owner, Number) or cls is not type(owner):
        return hasattr(cls, name)
    if isinstance(owner, tuple) and not constants.is_constant(t, owner):
        return members.defines(t, cls, name) or name in getattr(owner, "__dict__", ())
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
    if method := members.special(t, x, "__copy__"):
        return t.call(method)
    hooks = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")
    if members.is_derived(x) or any(members.special(t, x, name) for name in hooks):
        t.refuse(f"A kernel cannot copy {describe(x)}. Give its class a __copy__.")
    if isinstance(x, arrays.ARRAYS):
        return arrays.copy_of(t, x)
    if isinstance(x, List | Dict | Record):
        return dataclasses.replace(x, slot=t.slot(t.read(x.slot)))
    if aliasing.has_no_axes(t, x):
        return aliasing.without_axes(t, x)
    return copy.copy(x) if isinstance(x, Grid) else x


def _register_of_constants(function: Any) -> None:
    implements(function)(lambda t, *args, **kwargs: compile_time.call(t, function, *args, **kwargs))


_register_of_constants(float.fromhex)
_register_of_constants(int.from_bytes)


@implements(typing.cast)
def _cast(t: Tracer, annotation: Any, value: Any) -> Any:
    return value


@implements(operator.getitem)
def _getitem(t: Tracer, base: Any, key: Any, /) -> Any:
    return indexing.get_item(t, base, key)


@implements(operator.setitem)
def _setitem(t: Tracer, base: Any, key: Any, value: Any, /) -> None:
    indexing.set_item(t, base, key, value)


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


@implements(operator.methodcaller)
def _methodcaller(t: Tracer, name: Any, /, *args: Any, **kwargs: Any) -> Method:
    return Method(Builtin(_call_method), (name, args, kwargs))


def _call_method(t: Tracer, call: tuple[Any, ...], owner: Any, /) -> Any:
    return t.call(_getattr(t, owner, call[0]), *call[1], **call[2])


def _get_each(t: Tracer, getter: tuple[Any, ...], owner: Any, /) -> Any:
    found = tuple(getter[0](t, owner, key) for key in getter[1])
    return found[0] if len(found) == 1 else found
