"""Makes instances as Python does, and stands in for the members of the built-in classes."""

import dataclasses
import inspect
from types import BuiltinFunctionType, FunctionType
from typing import Any

from shoal._frontend import attributes, constants
from shoal._frontend.objects import classes, members, subclasses
from shoal._frontend.registry import METHODS, implements, member
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import BASE, Record, describe

_MAKEABLE = (object, tuple, float, int, complex, list, dict)


def construct(t: Tracer, cls: type, /, *args: Any, **kwargs: Any) -> Any:
    if method := members.special(t, cls, "__call__"):
        return t.call(method, *args, **kwargs)
    return _instantiate(t, cls, *args, **kwargs)


@implements(vars(type)["__call__"])
def _instantiate(t: Tracer, cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    new = members.find(t, cls, "__new__")[1]
    new = getattr(new, "__func__", new)
    has_initializer = not classes.is_built_in(members.find(t, cls, "__init__")[0])
    if classes.built_in_base(cls) not in _MAKEABLE or not (is_new(new) or members.is_users(new)):
        t.refuse(f"A kernel cannot make a {cls.__name__}. Use a NamedTuple or a dataclass.")
    if new is object.__new__ and (args or kwargs) and not has_initializer:
        t.refuse(f"{cls.__name__} takes no arguments. Give it an __init__, or make it a dataclass.")
    instance = t.call(new, cls, *args, **kwargs)
    made = members.class_of(instance)
    if made and issubclass(made, cls) and (has_initializer or issubclass(cls, list | dict)):
        t.call(attributes.of_class(t, instance, "__init__"), *args, **kwargs)
    return instance


def is_new(function: Any) -> bool:
    """Whether it is the `__new__` of a built-in class, or the one that `namedtuple` writes."""
    if isinstance(function, FunctionType):
        return "_tuple_new" in function.__code__.co_names
    is_compiled = isinstance(function, BuiltinFunctionType) and function.__name__ == "__new__"
    return is_compiled and function.__self__ in _MAKEABLE


def allocate(t: Tracer, new: Any, cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    base = getattr(new, "__self__", tuple)
    if not isinstance(cls, type) or classes.built_in_base(cls) is not base:
        t.refuse(f"{base.__name__}.__new__ cannot make {describe(cls)}. Use super().__new__.")
    if inspect.isabstract(cls):
        t.refuse(f"{cls.__name__} is abstract. Make one of its subclasses.")
    if isinstance(new, FunctionType):
        _, *fields = _arguments(t, cls, new, cls, *args, **kwargs).values()
        return tuple.__new__(cls, fields)
    if base is tuple:
        return tuple.__new__(cls, t.call(tuple, *args))
    if base is object:
        return Record(t.slot({}), cls)
    t.has_subclasses = True
    value = t.call(base) if base in (list, dict) else t.call(base, *args)
    return Record(t.slot({BASE: value}), cls)


def _arguments(t: Tracer, cls: type, function: Any, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    signature = inspect.signature(function)
    if not cls.__module__.startswith("shoal."):
        constants.observe_attribute(t, function, "__defaults__")
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        t.refuse(f"{cls.__name__} does not take these arguments: {error}.")
    return {
        name: given[name] if name in given else constants.import_value(t, each.default, name)
        for name, each in signature.parameters.items()
    }


@member(METHODS, "__init__", Record)
def _initialize_fields(t: Tracer, cls: Any, record: Any, /, *args: Any, **kwargs: Any) -> None:
    """The `__init__` that `dataclass` writes for `cls`."""
    written = vars(cls)["__init__"]
    given = _arguments(t, cls, written, record, *args, **kwargs)
    del given[next(iter(given))]
    parameters = inspect.signature(written).parameters
    assign = attributes.store if cls.__dataclass_params__.frozen else attributes.set_attribute
    for field in dataclasses.fields(cls):
        is_given = field.init and given[field.name] is not parameters[field.name].default
        value = given.pop(field.name, None)
        if field.default_factory is not dataclasses.MISSING and not is_given:
            value = t.call(field.default_factory)
        elif not field.init and field.default is dataclasses.MISSING:
            continue
        elif not field.init:
            if "__slots__" not in vars(cls):
                continue  # the class's attribute stands for it
            value = constants.import_value(t, field.default, field.name)
        assign(t, record, field.name, value)
    if "__post_init__" in written.__code__.co_names:
        order = [name for name in cls.__dataclass_fields__ if name in given]
        t.call(attributes.get_attribute(t, record, "__post_init__"), *map(given.get, order))


@implements(object.__init__)
def _do_nothing(t: Tracer, instance: Any, /) -> None:
    pass


@implements(object.__setattr__)
def _store(t: Tracer, instance: Any, name: str, value: Any, /) -> None:
    attributes.store(t, instance, name, value)


@implements(object.__getattribute__)
def _read(t: Tracer, instance: Any, name: str, /) -> Any:
    if isinstance(instance, Record | tuple):
        return attributes.of_instance(t, instance, name)
    return constants.import_value(
        t, constants.evaluate(t, object.__getattribute__, instance, name), name
    )


def call_slot(t: Tracer, method: Any, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An unbound method of a built-in class, as in `list.__getitem__(self, i)`."""
    if not t.call(isinstance, receiver, method.__objclass__):
        t.refuse(f"{method.__qualname__}() does not apply to {describe(receiver)}.")
    return subclasses.call_inherited(t, (receiver, method.__name__), *args, **kwargs)
