"""Brings Python objects into a trace, noting what was read, and takes constants back out."""

import cmath
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from shoal._frontend import aliasing, arrays, buffers, kinds
from shoal._frontend.large import making
from shoal._frontend.objects import classes
from shoal._frontend.quiet import quietly
from shoal._frontend.sparse.entries import is_sparse
from shoal._frontend.staleness import (
    array_form,
    fingerprint,
    home_of,
    is_settled,
    is_unchanged,
    items_in,
)
from shoal._frontend.tracer import MAX_UNROLLING, Dependency, Tracer
from shoal._frontend.values import (
    BASE,
    MISSING,
    PYTHON_NUMBERS,
    TRACED,
    Array,
    Container,
    Derived,
    Dict,
    Indexed,
    List,
    Number,
    Record,
    Slot,
    Table,
)
from shoal._ir.types import SUPPORTED_DTYPES

_WITH_VALUES = (tuple, list, dict, set, frozenset, np.ndarray, np.generic, *PYTHON_NUMBERS)
# Where `Tracer.lifted` has the objects that the trace has met as themselves, by their ids.
MET = "met"
_AS_IMPORTED = {each: vars(each).copy() for each in (np, np.linalg, math, cmath, operator)}


class NotConstantError(Exception):
    """The signal that a traced value is known only at run time."""


class Iterated(tuple[Any, ...]):
    """The items of an iterator that a compile-time call has given."""

    __slots__ = ()


def observe(t: Tracer, key: Any, read: Callable[[], Any]) -> Any:
    """Read something outside the kernel, so that a later change to it makes a new trace."""
    if key in t.lifted:
        return t.lifted[key]
    value = read()
    if not t.frames or not t.in_builtin:
        t.dependencies.setdefault(key, Dependency(read, value))
    return value


def observe_attribute(t: Tracer, owner: Any, name: str) -> Any:
    read = partial(getattr, owner, name, MISSING)
    if isinstance(owner, ModuleType) and not t.in_users_code:
        # shoal's own Python means the library's function, whatever replaces it.
        return _AS_IMPORTED.get(owner, {}).get(name, read())
    return watch(t, (id(owner), ".", name), read)


def watch(t: Tracer, key: Any, read: Callable[[], Any]) -> Any:
    """As `observe`, for what is the user's even when a built-in reads it."""
    t.dependencies.setdefault(key, Dependency(read, value := read()))
    return value


def import_value(t: Tracer, value: Any, name: str) -> Any:
    """An object from outside the kernel, which the kernel may read but not change."""
    if type(value) in PYTHON_NUMBERS:
        return value
    if t.lifted and contents_key(value) in t.lifted:
        value = t.lifted[contents_key(value)]
    note_met(t, value)
    if not issubclass(type(value), _WITH_VALUES) or is_sparse(value):  # one format is a dict
        return value
    if id(value) not in t.imported:
        imported = _as_built_in(t, value, name)
        if _has_overrides(t, type(value)):
            imported, t.has_subclasses = Derived(value, imported), True
        elif isinstance(value, PYTHON_NUMBERS) and not isinstance(value, np.generic):
            imported = value  # which keeps an enum's name
        t.imported[id(value)] = value, imported
        if isinstance(imported, Container | Table):
            t.imported[id(imported)] = value, imported
    return t.imported[id(value)][1]


def note_met(t: Tracer, value: Any) -> None:
    """Lifting must not put a copy in this object's place, since `is` would tell the two apart."""
    if MET in t.lifted and not issubclass(type(value), TRACED):
        t.lifted[MET][id(value)] = value
        if type(value) in (dict, set, frozenset):
            t.lifted[MET].update((id(key), key) for key in value)


def contents_key(container: Any) -> Any:
    """Where `Tracer.lifted` has what stands for a list, a dict or an array that is edited."""
    return "contents", id(container)


def original_of(t: Tracer, value: Any) -> Any:
    """The instance of a subclass that a traced value stands for, or None."""
    if isinstance(value, Derived):
        return value.original
    original, _ = t.imported.get(id(value), (None, None))
    is_imported = isinstance(value, Container | Table) and original is not None
    return original if is_imported and type(original) not in (list, dict, np.ndarray) else None


def _has_overrides(t: Tracer, cls: type) -> bool:
    if classes.is_built_in(cls) or issubclass(cls, tuple):  # a tuple keeps its class
        return False
    for each in filter(classes.can_change, cls.__mro__):
        if not classes.is_standard(each):
            watch(t, (each, "size"), vars(each).__len__)
    return bool(classes.overrides(cls))


def _as_built_in(t: Tracer, value: Any, name: str) -> Any:
    """Its contents, read without a subclass's overrides."""
    base = classes.built_in_base(type(value))
    if isinstance(value, np.generic):
        is_number = value.dtype in SUPPORTED_DTYPES
        return kinds.constant_number(np.asarray(value)[()], value.dtype) if is_number else value
    if isinstance(value, PYTHON_NUMBERS):
        return base.__pos__(value)
    if isinstance(value, np.ndarray):
        watch(t, (id(value), "form"), partial(array_form, value))
        is_masked = isinstance(value, np.ma.MaskedArray)
        table = buffers.global_table(t, value if is_masked else np.asarray(value), name)
        return table if value.ndim else aliasing.without_axes(t, table)
    if isinstance(value, tuple):
        return with_items(value, partial(import_value, t, name=name))
    if isinstance(value, dict):
        watch(t, (id(value), "items"), partial(items_in, base, value))
        contents = {key: import_value(t, item, name) for key, item in base.items(value)}
        return Dict(Slot(contents, 0, read_only=f"The dict {name!r}"))
    if base is frozenset:
        return value if type(value) is base else frozenset(base.__iter__(value))
    items = watch(t, (id(value), "items"), partial(items_in, base, value))
    if base is set:
        return frozenset(items)
    return List(Slot(import_value(t, items, name), 0, read_only=f"The list {name!r}"))


def with_items(old: tuple[Any, ...], change: Callable[[Any], Any]) -> tuple[Any, ...]:
    """A tuple of the same class, with each item changed."""
    items = [*map(change, tuple.__iter__(old))]
    # Some tuples, such as sys.float_info, cannot be made anew.
    if all(map(operator.is_, tuple.__iter__(old), items)):
        return old
    new = tuple.__new__(type(old), items)
    if type(old).__dictoffset__:
        object.__setattr__(new, "__dict__", vars(old))
    return new


def export_value(t: Tracer, value: Any) -> Any:
    """The Python object that a traced value is known to be. Raises `NotConstantError` if none."""
    if isinstance(value, Number) and not isinstance(number := kinds.known(value), Number):
        if aliasing.has_no_axes(t, value):
            return np.array(number, value.kind.dtype)
        return number if value.kind.weak else value.kind.dtype.type(number)
    if isinstance(value, tuple):
        return with_items(value, partial(export_value, t))
    if isinstance(value, Indexed) and value.constants is not None:
        return export_value(t, value.constants)
    if isinstance(value, slice):
        return slice(*export_value(t, (value.start, value.stop, value.step)))
    if isinstance(value, TRACED) and (original := original_of(t, value)) is not None:
        return original
    if isinstance(value, Record) and issubclass(value.cls, np.ndarray):
        attributes = dict(t.read(value.slot))
        return of_subclass(value.cls, export_value(t, attributes.pop(BASE)), attributes)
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
    if isinstance(value, TRACED) or id(value) in t.lifted:
        raise NotConstantError
    return value


def of_subclass(cls: type, data: Any, attributes: dict[str, Any]) -> Any:
    array: Any = np.asarray(data).view(cls)
    if attributes:
        vars(array).update(attributes)
    return array


def is_constant(t: Tracer, *values: Any) -> bool:
    try:
        export_value(t, values)
    except NotConstantError:
        return False
    return True


def require_constant(t: Tracer, value: Any, subject: str) -> Any:
    try:
        return export_value(t, value)
    except NotConstantError:
        hint = " Annotate the arguments that it comes from as shoal.Static."
        hint = "" if isinstance(value, Container) else hint
        t.refuse(f"{subject} must be known at compile time.{hint}")


def require_key(t: Tracer, value: Any) -> Any:
    key = require_constant(t, value, "The key of a dict")
    if classes.lookup(type(key), "__hash__")[0] is not object:
        evaluate(t, hash, key)
    return key


def is_intact(used: Any, fresh: Any) -> bool:
    """Whether an exported value that a function was given still equals a new export."""
    if used is fresh:
        return True
    if isinstance(used, np.ndarray):
        return bool(used.shape == fresh.shape and used.tobytes() == fresh.tobytes())
    if isinstance(used, dict):
        return list(used) == list(fresh) and all(map(is_intact, used.values(), fresh.values()))
    if isinstance(used, tuple | list):
        return len(used) == len(fresh) and all(map(is_intact, used, fresh))
    return is_unchanged(used, fresh)


def link_shared(t: Tracer, arguments: tuple[Any, Any], result: tuple[Any, Any]) -> None:
    """Tie a result to the arguments that it is a view of.

    `arguments` and `result` are each a pair of a traced value and the Python value for it.
    """
    earlier = list(_containers(t, *arguments))
    for own, made in _containers(t, *result) if earlier else ():
        for source, given in earlier:
            are_arrays = isinstance(made, np.ndarray) and isinstance(given, np.ndarray)
            if made is given or (are_arrays and np.may_share_memory(made, given)):
                aliasing.link(t, own, source)


def _containers(t: Tracer, traced: Any, python: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(traced, Container | Table) or aliasing.has_no_axes(t, traced):
        yield traced, python
    if isinstance(traced, tuple | List):
        items = t.read(traced.slot) if isinstance(traced, List) else traced
        for pair in zip(items, python, strict=False):
            yield from _containers(t, *pair)


def evaluate(t: Tracer, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function on Python objects now. What it raises is a mistake in the kernel.

    Nothing tells what a call on a mutable object has read. So the trace holds only for as long as
    that call gives the same result.
    """

    def run() -> Any:
        result = function(*args, **kwargs)
        if isinstance(result, Iterator):
            return Iterated(itertools.islice(result, MAX_UNROLLING + 1))
        return result

    def repeat() -> Any:
        try:
            return fingerprint(quietly(run))
        except Exception:
            return None  # the next trace reports it

    if any(id(each) in t.lifted for each in (function, *args, *kwargs.values())):
        t.refuse(f"{name_of(function)} needs constants, but is given a closure that changes.")
    try:
        result = quietly(run)
    except Exception as error:
        raises = None if home_of(function).startswith("shoal.") else type(error)
        t.refuse(f"{name_of(function)} raised {type(error).__name__}: {error}", raises)
    if not is_settled((function, args, kwargs), as_text=isinstance(result, str)):
        key = id(function), *map(id, (*args, *kwargs.values())), *kwargs
        if key not in t.dependencies:
            require_repeatable(t, name_of(function), fingerprint(result), watch(t, key, repeat))
    return result


def require_repeatable(t: Tracer, subject: str, first: Any, second: Any) -> None:
    """Refuse what has given two different fingerprints in a row."""
    if isinstance(first, bytes) and first != second:
        t.refuse(
            f"{subject} gives another result each time, but a kernel would ask for it only once. "
            "Work it out outside the kernel, and pass the result in."
        )


def name_of(function: Any) -> str:
    return f"{getattr(function, '__name__', None) or type(function).__name__}()"


def adopt(t: Tracer, value: Any, weak: bool) -> Any:
    """The result of a call made at compile time. A `weak` one came from Python numbers alone."""
    if isinstance(value, np.ndarray) and _has_overrides(t, type(value)):
        return subclass_array(t, adopt(t, np.asarray(value), weak), like=value)
    if isinstance(value, np.ndarray) and value.ndim and value.dtype in SUPPORTED_DTYPES:
        return arrays.from_numpy(t, np.asarray(value), weak)
    if isinstance(value, np.generic | np.ndarray):
        return value.item() if weak and not value.ndim else import_value(t, value, "The result")
    if isinstance(value, tuple):
        return with_items(value, partial(adopt, t, weak=weak))
    if type(value) is list:
        return List(t.slot(tuple(adopt(t, item, weak) for item in value)))
    if type(value) is dict:
        return Dict(t.slot({key: adopt(t, item, weak) for key, item in value.items()}))
    return frozenset(value) if type(value) is set else import_value(t, value, "the result")


def subclass_array(t: Tracer, array: Any, like: Any) -> Record:
    """A sample's own array, with the class and the attributes of another."""
    t.has_subclasses = True
    attributes: dict[Any, Any] = getattr(like, "__dict__", {})
    return Record(t.slot(attributes | {BASE: array}), type(like))
