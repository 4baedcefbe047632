"""The functions that take objects apart by their fields, and the operators of dataclasses."""

import copy
import dataclasses
import operator
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from shoal._frontend import aliasing, constants, flow, iteration
from shoal._frontend.objects import classes, members
from shoal._frontend.registry import METHODS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin, Choice, Derived, Dict, List, Record, describe


@implements(SimpleNamespace)
def _namespace(t: Tracer, /, **attributes: Any) -> Record:
    return Record(t.slot(attributes), SimpleNamespace)


implements(vars)(lambda t, owner, /: t.call(getattr, owner, "__dict__"))


@implements(dataclasses.is_dataclass)
def _is_dataclass(t: Tracer, obj: Any) -> bool:
    return dataclasses.is_dataclass(obj if isinstance(obj, type) else members.class_of(obj))


@implements(dataclasses.fields)
def _fields(t: Tracer, class_or_instance: Any) -> tuple[dataclasses.Field[Any], ...]:
    if not _is_dataclass(t, given := class_or_instance):
        t.refuse(f"A dataclass is needed here, but this is {describe(given)}.")
    return dataclasses.fields(given.cls if isinstance(given, Record) else given)


def _compare_fields(op: Any, t: Tracer, cls: type, a: Any, b: Any, /) -> Any:
    """A comparison that `dataclass` writes for `cls`."""
    if members.class_of(a) is not (other := members.class_of(b)):
        definer, equals = members.find(t, other or object, "__eq__")
        declines = other and (definer is object or classes.is_written_by_dataclass(definer, equals))
        return False if op is operator.eq and declines else NotImplemented
    names = [field.name for field in _fields(t, cls) if field.compare]
    return t.call(op, *(tuple(t.call(getattr, x, name) for name in names) for x in (a, b)))


for _op in (operator.eq, operator.lt, operator.le, operator.gt, operator.ge):
    METHODS[Record, f"__{_op.__name__}__"] = Builtin(partial(_compare_fields, _op))


@implements(dataclasses.astuple)
def _astuple(t: Tracer, obj: Any) -> Any:
    _fields(t, obj)
    return _unpacked(t, lambda fields: tuple(fields.values()), obj)


@implements(dataclasses.asdict)
def _asdict(t: Tracer, obj: Any) -> Any:
    _fields(t, obj)
    return _unpacked(t, lambda fields: Dict(t.slot(fields)), obj)


def _unpacked(t: Tracer, pack: Callable[[dict[str, Any]], Any], value: Any) -> Any:
    """A deep copy, with what `pack` makes of its fields for each dataclass."""
    within = partial(flow.each_case, t, partial(_unpacked, t, pack))
    if _is_dataclass(t, value) and not isinstance(value, type):
        return pack({f.name: within(t.call(getattr, value, f.name)) for f in _fields(t, value)})
    if isinstance(value, tuple):
        return constants.with_items(value, within)
    if isinstance(value, List) and not value.mixed:
        return List(t.slot(tuple(map(within, iteration.items_of(t, value)))))
    if isinstance(value, Dict):
        return Dict(t.slot({key: within(item) for key, item in t.read(value.slot).items()}))
    return _deepcopy(t, value)


@implements(copy.deepcopy)
def _deepcopy(t: Tracer, x: Any) -> Any:
    copies: dict[Any, Any] = {}  # so that what the original holds twice, the copy does too

    def copied(value: Any) -> Any:
        if isinstance(value, Choice):
            return flow.each_case(t, copied, value)
        if isinstance(value, dict):
            return {key: copied(item) for key, item in value.items()}
        if any(members.special(t, value, name) for name in ("__deepcopy__", "__copy__")):
            t.refuse(f"A kernel cannot make a deep copy of {describe(value)}. Build a new one.")
        if isinstance(value, tuple):
            return constants.with_items(value, copied)
        if not isinstance(value, Record | Derived) and aliasing.identity(t, value) is None:
            return value
        if value not in copies:
            copies[value] = new = t.call(copy.copy, value)
            if isinstance(new, List | Dict | Record):
                t.write(new.slot, copied(t.read(new.slot)))
        return copies[value]

    return copied(x)
