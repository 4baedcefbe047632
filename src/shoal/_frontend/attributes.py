"""Reads and assigns attributes."""

import dataclasses
import inspect
from collections import namedtuple
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from shoal._errors import suggestion, warn_of_accuracy
from shoal._frontend import aliasing, constants, doubts, exceptions, numpy_scalars
from shoal._frontend.objects import classes, members, subclasses
from shoal._frontend.quiet import quietly
from shoal._frontend.registry import ATTRIBUTES, METHODS
from shoal._frontend.sparse.entries import Sparse, is_sparse
from shoal._frontend.staleness import fingerprint
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    MISSING,
    NUMBERS,
    PYTHON_NUMBERS,
    TRACED,
    Array,
    Derived,
    Dict,
    List,
    Method,
    Number,
    Raised,
    Record,
    Super,
    Table,
    Text,
    describe,
)
from shoal._ir import notes

TUPLE_FIELD = type(vars(namedtuple("_", "field"))["field"])
_ANNOTATE = (
    " A parameter is one number unless it is annotated: as shoal.Rng for a random stream, or as "
    "shoal.Vec[n] or shoal.Table for an array. Pass named fields as a NamedTuple, a dataclass or a "
    "DataFrame."
)


def get_attribute(t: Tracer, owner: Any, name: str) -> Any:
    if isinstance(owner, Super):
        return _inherited(t, owner, name)
    if isinstance(owner, Record | tuple):
        if method := members.special(t, owner, "__getattribute__"):
            return t.call(method, name)
        return of_instance(t, owner, name)
    if isinstance(owner, Raised) and name == "args" and exceptions.is_plain(owner.cls):
        text = Text(notes.literal(owner.site.message))
        return (text,) if owner.args is None else constants.adopt(t, owner.args, weak=True)
    if isinstance(owner, Derived):
        definer, member = members.find(t, type(owner.original), name)
        if member is MISSING or not classes.is_modelled(definer, member):
            return _of_outsider(t, owner.original, name, owner)
        if isinstance(owner.original, np.ndarray) or not inspect.isdatadescriptor(member):
            return subclasses.inherited(t, owner, member, name)
        return _of_outsider(t, owner.original, name, owner)
    doubts.require_no_field(t, owner, name)
    if isinstance(owner, NUMBERS) and any(AttributeError in (x.classes or ()) for x in t.handlers):
        # Such a `try` tells an array from Python's number, which lacks `shape` and the rest.
        is_pythons = t.in_users_code and not numpy_scalars.among(t, owner)
        if is_pythons and not any(hasattr(cls, name) for cls in PYTHON_NUMBERS):
            t.fail("AttributeError", f"a number has no {name!r}")
    if (found := _of_built_in(t, owner, name)) is not MISSING:
        return found
    if not isinstance(owner, TRACED):
        return _of_outsider(t, owner, name, owner)
    original = constants.original_of(t, owner)
    if original is not None and not hasattr(classes.built_in_base(type(original)), name):
        return _of_outsider(t, original, name, owner)
    known = [each for table in (METHODS, ATTRIBUTES) for cls, each in table if cls is type(owner)]
    hint = suggestion(name, known) + _ANNOTATE * isinstance(owner, Number)
    is_lacking = isinstance(owner, (*NUMBERS, Array, Table, List, Dict)) and not t.call(
        hasattr, owner, name
    )
    message = f"In a kernel, {describe(owner)} has no {name!r}.{hint}"
    t.refuse_name(message, AttributeError if is_lacking else None)


def _of_built_in(t: Tracer, owner: Any, name: str) -> Any:
    sort = Number if isinstance(owner, NUMBERS) else tuple if isinstance(owner, tuple) else None
    key = sort or (Sparse if is_sparse(owner) else type(owner)), name
    if key not in METHODS and key not in ATTRIBUTES:
        return MISSING
    # A subclass, or its instance, may use a name that a number has only in a kernel.
    instance = constants.original_of(t, owner) if isinstance(owner, TRACED) else owner
    if (
        instance is not None
        and key[0] not in (tuple, Sparse)
        and not classes.is_built_in(type(instance))
    ):
        definer, member = members.find(t, type(instance), name)
        is_own = member is not MISSING and not classes.is_built_in(definer)
        if is_own or name in getattr(instance, "__dict__", ()):
            return _of_outsider(t, instance, name, owner)
    if key in METHODS:
        return Method(METHODS[key], owner, name if key[0] in (Number, Array, Table) else "")
    found = t.call(ATTRIBUTES[key], owner)
    return (
        owner
        if name in ("T", "real") and aliasing.has_no_axes(t, owner) and found.kind == owner.kind
        else found
    )


def _of_outsider(t: Tracer, instance: Any, name: str, receiver: Any) -> Any:
    """An attribute of an object from outside, whose own methods are to get `receiver`."""
    cls = type(instance)
    member = classes.lookup(cls, name)[1]
    getter = classes.lookup(type(member), "__get__")[1]
    is_intercepted = isinstance(classes.lookup(cls, "__getattribute__")[1], FunctionType)
    if getter is property.__get__ and members.is_users(member.fget) and not is_intercepted:
        members.watch_class(t, instance)
        return members.bind(t, members.find(t, cls, name)[1], receiver, cls)
    if (key := (id(instance), ".", name)) in t.lifted:
        return constants.import_value(t, t.lifted[key], name)
    try:
        value = quietly(constants.observe_attribute, t, instance, name)
    except Exception as error:
        t.refuse(f"Reading {name!r} raised {type(error).__name__}: {error}", type(error))
    if value is MISSING:
        subject = (
            instance.__name__ if isinstance(instance, ModuleType | type) else describe(instance)
        )
        hint = suggestion(name, dir(instance))
        t.refuse_name(f"There is no {name!r} in {subject}.{hint}", AttributeError)
    if (again := quietly(getattr, instance, name, MISSING)) is not value and not callable(value):
        constants.require_repeatable(t, f"Reading {name!r}", fingerprint(value), fingerprint(again))
    is_method = inspect.ismethod(value) and value.__self__ is instance
    if is_method and receiver is not instance and members.is_users(value.__func__):
        return Method(value.__func__, receiver)
    return constants.import_value(t, value, name)


def of_instance(t: Tracer, owner: Record | tuple[Any, ...], name: str) -> Any:
    """What `object.__getattribute__`, or else `__getattr__`, gives for what a kernel can make."""
    cls = owner.cls if isinstance(owner, Record) else type(owner)
    definer, member = members.find(t, cls, name)
    if type(member) is TUPLE_FIELD:
        return member.__get__(owner)
    if name == "__class__":
        return cls
    if isinstance(owner, Record):
        held = t.read(owner.slot)
        if name == "__dict__" and not members.is_derived(owner):
            return Dict(owner.slot)
    elif _is_compiled_tuple(cls) and (tuple, name) not in METHODS:
        return _of_outsider(t, owner, name, owner)
    else:
        own = getattr(owner, "__dict__", {}) if cls.__dictoffset__ else {}
        held = t.read(constants.import_value(t, own, name).slot) if own else {}
    is_slot = inspect.ismemberdescriptor(member)
    if name in held and (is_slot or not inspect.isdatadescriptor(member)):
        if isinstance(owner, Record) and owner.slot.read_only:  # a copy of an object from outside
            return t.usable(constants.import_value(t, held[name], name), repr(name))
        return t.usable(held[name], repr(name))
    if member is not MISSING and not is_slot:
        return _member(t, owner, definer, member, name)
    if method := members.special(t, owner, "__getattr__"):
        return t.call(method, name)
    public = [each for each in (*held, *dir(cls)) if isinstance(each, str) and each[0] != "_"]
    listed = f" It has {', '.join(dict.fromkeys(public))}." * bool(public)
    hint = suggestion(name, public) or listed
    t.refuse(f"In a kernel, {describe(owner)} has no {name!r}.{hint}", AttributeError)


def _is_compiled_tuple(cls: type) -> bool:
    """Whether its fields are those of C, as in `sys.float_info` and `time.struct_time`."""
    return not classes.can_change(cls) or "n_sequence_fields" in vars(cls)


def of_class(t: Tracer, owner: Any, name: str) -> Any:
    """A member of the class, whatever the instance holds."""
    return _member(t, owner, *members.find(t, members.class_of(owner) or object, name), name)


def _member(t: Tracer, owner: Any, definer: type, member: Any, name: str) -> Any:
    is_standard = definer is tuple or classes.is_standard(member)
    if isinstance(owner, tuple) and (tuple, name) in METHODS and is_standard:
        return Method(METHODS[tuple, name], owner)
    if members.is_derived(owner) and classes.is_modelled(definer, member) and definer is not object:
        return subclasses.inherited(t, owner, member, name)
    if name == "__init__" and classes.is_written_by_dataclass(definer, member):
        return Method(Method(METHODS[Record, name], definer), owner)
    return members.bind(t, member, owner)


def _inherited(t: Tracer, owner: Super, name: str) -> Any:
    receiver = owner.receiver
    is_of_class = isinstance(receiver, type) and issubclass(receiver, owner.cls)
    original = constants.original_of(t, receiver)
    cls = receiver if is_of_class else members.class_of(receiver if original is None else original)
    if cls is None or not issubclass(cls, owner.cls):
        t.refuse(f"super() needs an instance of {owner.cls.__name__}, not {describe(receiver)}.")
    definer, member = members.find(t, cls, name, after=owner.cls)
    if member is MISSING:
        t.refuse(f"No class after {owner.cls.__name__} has {name!r}.")
    if is_of_class:
        is_bound = isinstance(member, classmethod)
        return Method(member.__func__, cls) if is_bound else getattr(super(owner.cls, cls), name)
    return _member(t, receiver, definer, member, name)


def set_attribute(t: Tracer, owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, Record):
        if method := members.special(t, owner, "__setattr__"):
            t.call(method, name, value)
            return
        if _is_frozen(owner.cls, name):
            warn_of_accuracy(
                f"A kernel assigns to {name!r} of the frozen {owner.cls.__name__}, where Python "
                f"would raise an error. Use dataclasses.replace().\n{t.where()}"
            )
    store(t, owner, name, value)


def _is_frozen(cls: Any, name: str) -> bool:
    is_frozen = dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen  # type: ignore[union-attr]
    return is_frozen and name in cls.__dataclass_fields__


def store(t: Tracer, owner: Any, name: str, value: Any) -> None:
    """What `object.__setattr__` does."""
    if not isinstance(owner, Record):
        t.refuse(
            f"A kernel cannot assign to an attribute of {describe(owner)} that it did not make. "
            "Use a local variable, and return the result."
        )
    if (owner.cls, name) in t.cached_from and name in t.read(owner.slot):
        t.refuse(f"A cached_property has read {name!r}, so it cannot change. Use a property.")
    member = members.find(t, owner.cls, name)[1]
    setter = members.find(t, type(member), "__set__")[1]
    if setter is property.__set__ and member.fset:
        t.call(member.fset, owner, value)
    elif members.is_users(setter):
        t.call(setter, member, owner, value)
    elif inspect.ismemberdescriptor(member) or (setter is MISSING and owner.cls.__dictoffset__):
        t.mutate(owner.slot, t.read(owner.slot) | {name: value})
    else:
        t.refuse(
            f"{name!r} of a {owner.cls.__name__} cannot be assigned to. Give it a setter or a "
            "slot, or use another name."
        )
