"""Finds a class's member for an instance, as Python does: through the MRO and descriptors."""

import functools
from types import FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any, Generic

from shoal._errors import CompileError
from shoal._frontend import aliasing, compile_time, constants
from shoal._frontend.objects import classes
from shoal._frontend.registry import FUNCTIONS, METHODS, meaning_of
from shoal._frontend.sparse.entries import Sparse, is_sparse
from shoal._frontend.staleness import changes_first_argument
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import BASE, MISSING, TRACED, Builtin, Derived, Method, Record

SLOT_METHODS = (WrapperDescriptorType, MethodDescriptorType)
CACHED_FUNCTION = type(functools.cache(int))
_NOT_QUERIES = {f"__{name}__" for name in ("init", "call", "setattr", *compile_time.IN_PLACE)}


def class_of(value: Any) -> type | None:
    """The class of an instance that may have members of its own."""
    if isinstance(value, Record):
        return value.cls
    if isinstance(value, Derived):
        return type(value.original)
    return None if isinstance(value, TRACED) else type(value)


def is_derived(value: Any) -> bool:
    """Whether it is a number or a container whose class has operators of its own."""
    if isinstance(value, Record):
        return isinstance(value.slot.value, dict) and BASE in value.slot.value
    return isinstance(value, Derived)


def base_of(t: Tracer, value: Any) -> Any:
    if isinstance(value, Derived):
        return value.base
    return t.read(value.slot)[BASE] if is_derived(value) else value


def find(t: Tracer, cls: type, name: str, after: type | None = None) -> tuple[type, Any]:
    """As `classes.lookup`, noting that the trace depends on what the user's classes define."""
    definer, member = classes.lookup(cls, name, after)
    for each in cls.__mro__[: cls.__mro__.index(definer) + 1]:
        if _is_the_users(each):
            constants.watch(t, (each, name), functools.partial(vars(each).get, name, MISSING))
    return definer, member


def watch_class(t: Tracer, instance: Any) -> None:
    """Make the trace depend on an instance's class, since `__class__` can be assigned to."""
    if not isinstance(instance, (*TRACED, tuple, type)) and _is_the_users(type(instance)):
        constants.watch(t, (id(instance), type), functools.partial(type, instance))


def _is_the_users(cls: type) -> bool:
    is_ours = (cls.__module__ or "").startswith("shoal.")
    return classes.can_change(cls) and not (is_ours or classes.is_standard(cls))


def defines(t: Tracer, cls: type, name: str) -> bool:
    return find(t, cls, name)[1] is not MISSING


def is_users(function: Any) -> bool:
    is_function = isinstance(function, FunctionType)
    return is_function and classes.has_source(function) and not classes.is_standard(function)


def special(t: Tracer, owner: Any, name: str) -> Any:
    """A method such as `__add__`, unless a built-in class has it or Python can run it as it is."""
    is_subscript = name == "__getitem__" and isinstance(owner, type)
    if is_subscript and id(find(t, owner, "__class_getitem__")[0]) == id(Generic):
        return Builtin(lambda t, parameters: owner)  # which only a type checker reads
    if (cls := class_of(owner)) is None or classes.is_built_in(cls):
        return None
    if is_sparse(owner):
        return Method(METHODS[Sparse, name], owner) if (Sparse, name) in METHODS else None
    definer, member = find(t, cls, name)
    watch_class(t, owner)
    if isinstance(member, FunctionType) and not is_users(member) and meaning_of(member):
        return Method(member, owner)
    if member is MISSING or classes.is_modelled(definer, member):
        return None
    if is_derived(owner) and name not in _NOT_QUERIES:
        return Method(Builtin(_override), (owner, member))
    if isinstance(owner, Record | Derived):
        if not classes.is_written_by_dataclass(definer, member):
            return bind(t, member, owner)
        written = METHODS.get((Record, name))
        return written and Method(Method(written, definer), owner)
    is_compiled = isinstance(member, SLOT_METHODS) or classes.is_standard(definer)
    if is_compiled or (isinstance(member, FunctionType) and not is_users(member)):
        return None
    return bind(t, member, owner)


def _override(t: Tracer, found: tuple[Any, Any], /, *args: Any) -> Any:
    """Call a subclass's special method.

    On constants Python can run what a kernel cannot, unless that changes the object.
    """
    owner, member = found
    is_function = isinstance(member, (FunctionType, *SLOT_METHODS))
    if not (is_function and constants.is_constant(t, owner, *args)):
        return t.call(bind(t, member, owner), *args)
    if is_users(member):
        try:
            return t.call(member, owner, *args)
        except CompileError:
            if changes_first_argument(member, *constants.export_value(t, (owner, *args))):
                raise
    return compile_time.call(t, member, owner, *args)


def bind(t: Tracer, member: Any, receiver: Any, cls: type | None = None) -> Any:
    """What a class's member gives when it is read through an instance."""
    sort, cls = type(member), cls or class_of(receiver) or object
    getter = classes.lookup(sort, "__get__")[1]
    if getter is MISSING:
        return constants.import_value(t, member, "a class attribute")
    if sort in (FunctionType, CACHED_FUNCTION, *SLOT_METHODS):
        return Method(member, receiver)
    if getter is staticmethod.__get__:
        return member.__func__
    if getter is classmethod.__get__:
        return Method(member.__func__, cls)
    if getter is property.__get__:
        return t.call(member.fget, receiver)
    if getter is functools.cached_property.__get__:
        # Computed at each use, which is right for as long as what it reads stays the same.
        t.cached_from |= {(cls, name) for name in member.func.__code__.co_names}
        return aliasing.cached(t, (member, id(receiver)), t.call(member.func, receiver))
    if sort is functools.partialmethod:
        args = constants.import_value(t, member.args, "args")
        keywords = t.read(constants.import_value(t, member.keywords, "keywords").slot)
        method = bind(t, member.func, receiver, cls)
        return t.call(FUNCTIONS[functools.partial], method, *args, **keywords)
    if sort is functools.singledispatchmethod:
        return Method(METHODS[sort, "__call__"], (member, receiver, cls))
    if not is_users(getter):
        t.refuse(f"A kernel cannot use a {sort.__name__} in a class. Use a method or a property.")
    return t.call(find(t, sort, "__get__")[1], member, receiver, cls)
