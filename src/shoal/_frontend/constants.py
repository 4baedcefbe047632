"""Brings Python objects into a trace, noting what was read, and takes constants back out."""

import operator
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from shoal._frontend import arrays, buffers, kinds
from shoal._frontend.large import making, merging
from shoal._frontend.tracer import Dependency, Tracer
from shoal._frontend.values import (
    TRACED,
    Array,
    Container,
    Dict,
    List,
    Number,
    Slot,
    Table,
)
from shoal._ir.types import SUPPORTED_DTYPES

MISSING = object()


class NotConstantError(Exception):
    pass


def observe(t: Tracer, key: Any, read: Callable[[], Any]) -> Any:
    """Read something outside the kernel, so that a later change to it makes a new trace."""
    value = read()
    if not t.frames or not t.in_builtin:
        t.dependencies.setdefault(key, Dependency(read, value))
    return value


def observe_attribute(t: Tracer, owner: Any, name: str) -> Any:
    return observe(t, (id(owner), ".", name), partial(getattr, owner, name, MISSING))


def is_unchanged(now: Any, before: Any) -> bool:
    """Equality that tells 1 from 1.0 and True, and 0.0 from -0.0."""
    if now is before:
        return True
    if type(now) is not type(before):
        return False
    if isinstance(now, tuple):
        return len(now) == len(before) and (
            all(map(operator.is_, now, before)) or all(map(is_unchanged, now, before))
        )
    if isinstance(now, float | complex | np.generic):
        return repr(now) == repr(before)
    return isinstance(now, int | str | bytes | range | np.dtype | MethodType) and bool(
        now == before
    )


def import_value(t: Tracer, value: Any, name: str) -> Any:
    """An object from outside the kernel, which the kernel may read but not change."""
    if isinstance(value, np.generic) and value.dtype in SUPPORTED_DTYPES:
        return kinds.constant_number(value, value.dtype)
    if not isinstance(value, tuple | list | dict | set | np.ndarray):
        return value
    if id(value) not in t.imported:
        t.imported[id(value)] = value, _import_container(t, value, name)
    return t.imported[id(value)][1]


def _import_container(t: Tracer, value: Any, name: str) -> Any:
    if isinstance(value, np.ndarray):
        observe(t, (id(value), "form"), lambda: (value.shape, value.dtype))
        return buffers.global_table(t, value, name)
    if isinstance(value, tuple):
        return _with_items(value, [import_value(t, item, name) for item in value])
    if isinstance(value, dict):
        observe(t, (id(value), "items"), lambda: (*value, *value.values()))
        contents = {key: import_value(t, item, name) for key, item in value.items()}
        return Dict(Slot(contents, 0, read_only=f"The dict {name!r}"))
    items = observe(t, (id(value), "items"), partial(tuple, value))
    if isinstance(value, set):
        return frozenset(items)
    return List(Slot(import_value(t, items, name), 0, read_only=f"The list {name!r}"))


def _with_items(old: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    # Some tuples, such as sys.float_info, cannot be made anew.
    return old if all(map(operator.is_, old, items)) else tuple.__new__(type(old), items)


def export_value(t: Tracer, value: Any) -> Any:
    """The Python object that a traced value is known to be. Raises `NotConstantError` if none."""
    if isinstance(value, Number) and not isinstance(number := kinds.known(value), Number):
        return number if value.kind.weak else value.kind.dtype.type(number)
    if isinstance(value, tuple):
        return _with_items(value, [export_value(t, item) for item in value])
    if isinstance(value, List):
        return [export_value(t, item) for item in t.read(value.slot)]
    if isinstance(value, Dict):
        return {key: export_value(t, item) for key, item in t.read(value.slot).items()}
    if isinstance(value, Table):
        if (data := making.constant_data(t, value)) is None:
            raise NotConstantError
        return np.array(data, value.dtype)
    if isinstance(value, Array):
        elements, dtype = arrays.elements_of(t, value)
        return np.array([export_value(t, x) for x in elements.flat], dtype).reshape(elements.shape)
    if isinstance(value, TRACED):
        raise NotConstantError
    return value


def require_constant(t: Tracer, value: Any, subject: str) -> Any:
    try:
        return export_value(t, value)
    except NotConstantError:
        hint = " Annotate the arguments that it comes from as shoal.Static."
        hint = "" if isinstance(value, Container) else hint
        t.refuse(f"{subject} must be known at compile time.{hint}")


def require_key(t: Tracer, value: Any) -> Any:
    key = require_constant(t, value, "The key of a dict")
    evaluate(t, hash, key)
    return key


def is_intact(used: Any, fresh: Any) -> bool:
    """Whether an exported value that a function was given still equals a new export."""
    if isinstance(used, np.ndarray):
        return bool(used.shape == fresh.shape and used.tobytes() == fresh.tobytes())
    if isinstance(used, dict):
        return list(used) == list(fresh) and all(map(is_intact, used.values(), fresh.values()))
    if isinstance(used, tuple | list):
        return len(used) == len(fresh) and all(map(is_intact, used, fresh))
    return is_unchanged(used, fresh)


def link_shared(t: Tracer, arguments: tuple[Any, Any], result: tuple[Any, Any]) -> None:
    """Tie a result to the arguments that it is a view of. Each is a traced and a Python value."""
    earlier = list(_containers(t, *arguments))
    for slot, made in _containers(t, *result) if earlier else ():
        for source, given in earlier:
            are_arrays = isinstance(made, np.ndarray) and isinstance(given, np.ndarray)
            if made is given or (are_arrays and np.may_share_memory(made, given)):
                slot.mirror(source)


def _containers(t: Tracer, traced: Any, python: Any) -> Iterator[tuple[Slot, Any]]:
    yield from ((slot, python) for slot in merging.slots_of(traced))
    if isinstance(traced, tuple | List):
        items = t.read(traced.slot) if isinstance(traced, List) else traced
        for pair in zip(items, python, strict=True):
            yield from _containers(t, *pair)


def quietly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return function(*args, **kwargs)


def evaluate(t: Tracer, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function on Python objects now. What it raises is a mistake in the kernel."""
    try:
        return quietly(function, *args, **kwargs)
    except Exception as error:
        t.refuse(f"{name_of(function)} raised {type(error).__name__}: {error}")


def name_of(function: Any) -> str:
    return f"{getattr(function, '__name__', None) or type(function).__name__}()"


def adopt(t: Tracer, value: Any, weak: bool) -> Any:
    """The result of a call made at compile time. A `weak` one came from Python numbers alone."""
    if isinstance(value, np.ndarray) and value.ndim and value.dtype in SUPPORTED_DTYPES:
        return arrays.from_numpy(t, value, weak)
    if isinstance(value, np.generic | np.ndarray):
        return value.item() if weak else import_value(t, np.asarray(value)[()], "")
    if isinstance(value, tuple):
        return _with_items(value, [adopt(t, item, weak) for item in value])
    if isinstance(value, list):
        return List(t.slot(tuple(adopt(t, item, weak) for item in value)))
    if isinstance(value, dict):
        return Dict(t.slot({key: adopt(t, item, weak) for key, item in value.items()}))
    return frozenset(value) if isinstance(value, set) else value
