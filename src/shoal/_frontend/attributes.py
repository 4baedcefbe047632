"""Reads and assigns attributes."""

import functools
import inspect
from types import FunctionType, ModuleType
from typing import Any

from shoal._errors import suggestion
from shoal._frontend import constants
from shoal._frontend.registry import ATTRIBUTES, METHODS
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, TRACED, Builtin, Method, Number, Record, Super, describe

_STANDARD_MODULES = ("builtins", "fractions", "enum", "numpy", "collections")
_ANNOTATE = (
    " A parameter is one number unless it is annotated: as shoal.Rng for a random stream, or as "
    "shoal.Static for an object such as a NamedTuple."
)


def special_method(owner: Any, name: str) -> Method | None:
    """A method such as `__add__` that the user's own class defines."""
    cls = owner.cls if isinstance(owner, Record) else type(owner)
    if isinstance(owner, TRACED) and not isinstance(owner, Record):
        return None
    function = getattr(cls, name, None)
    return Method(function, owner) if _is_users(function) else None


def _is_users(function: Any) -> bool:
    if not isinstance(function, FunctionType):
        return False
    # What `dataclasses` writes has no source. Pickling by value loses its file name.
    code = function.__code__
    if code.co_filename == "<string>" or code.co_qualname.startswith("__create_fn__"):
        return False
    return (function.__module__ or "").partition(".")[0] not in _STANDARD_MODULES


def get_attribute(t: Tracer, owner: Any, name: str) -> Any:
    if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
        return getattr(owner, name)
    sort = Number if isinstance(owner, NUMBERS) else type(owner)
    if isinstance(owner, tuple) and not special_method(owner, name):
        sort = tuple
    if (sort, name) in METHODS:
        return Method(METHODS[sort, name], owner)
    if (sort, name) in ATTRIBUTES:
        return t.call(ATTRIBUTES[sort, name], owner)
    if isinstance(owner, Record):
        attributes = t.read(owner.slot)
        if name in attributes:
            return attributes[name]
        return _class_attribute(t, owner, owner.cls, name, [*attributes, *dir(owner.cls)])
    if isinstance(owner, Super):
        return _inherited(t, owner, name)
    if isinstance(owner, TRACED):
        known = [each for table in (METHODS, ATTRIBUTES) for cls, each in table if cls is sort]
        hint = suggestion(name, known) + _ANNOTATE * (sort is Number)
        t.refuse_name(f"In a kernel, {describe(owner)} has no {name!r}.{hint}")
    member = inspect.getattr_static(type(owner), name, None)
    if isinstance(member, property) and _is_users(member.fget):
        constants.observe_attribute(t, type(owner), name)
        return t.call(member.fget, owner)
    value = constants.observe_attribute(t, owner, name)
    if value is constants.MISSING:
        subject = owner.__name__ if isinstance(owner, ModuleType | type) else describe(owner)
        t.refuse_name(f"There is no {name!r} in {subject}.{suggestion(name, dir(owner))}")
    if isinstance(owner, tuple) and isinstance(member, FunctionType):
        return Method(member, owner)
    return constants.import_value(t, value, name)


def _inherited(t: Tracer, owner: Super, name: str) -> Method:
    receiver = owner.receiver
    cls = receiver.cls if isinstance(receiver, Record) else type(receiver)
    function = getattr(super(owner.cls, cls), name, None) if issubclass(cls, owner.cls) else None
    if function is object.__init__:
        return Method(Builtin(lambda t, receiver: None), receiver)
    if not _is_users(function):
        t.refuse(f"In a kernel, super() finds only plain methods, and {name!r} is not one.")
    return Method(function, receiver)


def _class_attribute(t: Tracer, owner: Record, cls: type, name: str, known: list[str]) -> Any:
    member = inspect.getattr_static(cls, name, constants.MISSING)
    if member is constants.MISSING or inspect.ismemberdescriptor(member):
        public = [each for each in known if not each.startswith("_")]
        listed = f" It has {', '.join(dict.fromkeys(public))}." * bool(public)
        hint = suggestion(name, public) or listed
        t.refuse(f"In a kernel, {describe(owner)} has no {name!r}.{hint}")
    if isinstance(member, property):
        return t.call(member.fget, owner)
    if isinstance(member, functools.cached_property):
        return _cached(t, owner, member)
    value = constants.import_value(t, constants.observe_attribute(t, cls, name), name)
    return Method(value, owner) if isinstance(member, FunctionType) else value


def _cached(t: Tracer, owner: Record, member: functools.cached_property[Any]) -> Any:
    """Compute it at each use, which is right for as long as what it reads stays the same."""
    t.cached_from |= {(owner.cls, name) for name in member.func.__code__.co_names}
    return t.call(member.func, owner)


def set_attribute(t: Tracer, owner: Any, name: str, value: Any) -> None:
    if not isinstance(owner, Record):
        t.refuse(
            f"A kernel cannot assign to an attribute of {describe(owner)} that it did not make. "
            "Use a local variable, and return the result."
        )
    if special_method(owner, "__setattr__"):
        t.refuse(
            f"A kernel cannot run the __setattr__ of {owner.cls.__name__}. Use a property with a "
            "setter."
        )
    if (owner.cls, name) in t.cached_from and name in t.read(owner.slot):
        t.refuse(f"A cached_property has read {name!r}, so it cannot change. Use a property.")
    member = inspect.getattr_static(owner.cls, name, None)
    if isinstance(member, property) and member.fset:
        t.call(member.fset, owner, value)
    else:
        t.mutate(owner.slot, t.read(owner.slot) | {name: value})
