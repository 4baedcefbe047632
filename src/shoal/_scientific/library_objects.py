"""Instances of NumPy's and SciPy's classes, whose methods have routines.

One from outside is the object itself. One that a kernel makes of run-time values is a record of the
same class, with just the attributes that the routines read.
"""

from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any

from shoal._frontend import constants
from shoal._frontend.objects import classes
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import MISSING, Method, Record, Table, describe


def method_of(called: Any) -> Method | None:
    """The routine for a bound method or a callable instance, with its receiver."""
    if isinstance(called, MethodType):
        function, receiver = called.__func__, called.__self__
    else:
        function, receiver = classes.lookup(type(called), "__call__")[1], called
    has_routine = isinstance(function, FunctionType) and function in FUNCTIONS
    return Method(function, receiver) if has_routine else None


def made(cls: type, **attributes: Any) -> Any:
    """An instance with these attributes, which its class has no say in."""
    raise NotImplementedError("It exists only in traced code.")


implements(made)(lambda t, cls, /, **attributes: Record(t.slot(attributes), cls))


def held(instance: Any, name: str) -> Any:
    """An attribute. No element of an array becomes a constant, so new ones compile nothing."""
    return getattr(instance, name)


@implements(held)
def _held(t: Tracer, instance: Any, name: str) -> Any:
    if isinstance(instance, Record):
        value = t.read(instance.slot).get(name, MISSING)
    else:
        value = constants.import_value(t, constants.observe_attribute(t, instance, name), name)
    if value is MISSING:
        t.refuse(f"A kernel needs the attribute {name!r} of {describe(instance)}, which has none.")
    return _loaded(t, value)


def _loaded(t: Tracer, value: Any) -> Any:
    if type(value) is tuple:
        return tuple(_loaded(t, item) for item in value)
    if not isinstance(value, Table) or (buffer := value.buffer).data is None or not buffer.name:
        return value
    if buffer.operand is None:
        buffer.operand = len(t.operand_shapes) + len(t.captured)
        t.captured.append(buffer.data)
    return replace(value, buffer=replace(buffer, data=None))


def hold_properties(cls: type, *names: str) -> None:
    """Let a kernel read those attributes of a record that its class has properties for."""
    for name in names:
        if isinstance(member := classes.lookup(cls, name)[1], property):
            _hold_property(member, name)


def _hold_property(member: property, name: str) -> None:
    @implements(member.fget)
    def read(t: Tracer, instance: Any) -> Any:
        if isinstance(instance, Record):
            return _held(t, instance, name)
        return constants.import_value(t, constants.observe_attribute(t, instance, name), name)
