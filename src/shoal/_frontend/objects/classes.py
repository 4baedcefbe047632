"""What a class defines, and what it leaves to the built-in classes that the compiler knows."""

import dataclasses
from collections import OrderedDict, defaultdict
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from shoal._frontend.values import MISSING

_BUILT_IN = {object, type, tuple, str, list, dict, set, frozenset, bool, int, float, complex}
_BUILT_IN |= {OrderedDict, defaultdict, SimpleNamespace, np.ndarray, np.memmap, np.recarray}
_STANDARD_MODULES = ("builtins", "fractions", "enum", "numpy", "collections")
_IMMUTABLE_TYPE = 1 << 8

# What a subclass may define without changing what an instance is in a computation.
_INCIDENTAL = """array_finalize class_getitem deepcopy del delattr delitem dir doc format getattr
    getnewargs getstate hash init init_subclass module new reduce reduce_ex repr setattr setitem
    replace setstate sizeof str annotate_func"""
_HARMLESS = {f"__{name}__" for name in _INCIDENTAL.split()}


def lookup(cls: type, name: str, after: type | None = None) -> tuple[type, Any]:
    """The class that defines a member, and the member, unbound. `after` is as for `super`."""
    for each in cls.__mro__[cls.__mro__.index(after) + 1 if after else 0 :]:
        if name in vars(each):
            return each, vars(each)[name]
    return object, MISSING


def is_built_in(cls: type) -> bool:
    return cls in _BUILT_IN or (issubclass(cls, np.generic) and not can_change(cls))


def built_in_base(cls: type) -> Any:
    return next(filter(is_built_in, cls.__mro__))


def can_change(cls: type) -> bool:
    return not cls.__flags__ & _IMMUTABLE_TYPE


def is_standard(thing: Any) -> bool:
    return (getattr(thing, "__module__", None) or "").partition(".")[0] in _STANDARD_MODULES


def has_source(function: FunctionType) -> bool:
    # Pickling by value loses the file name of what `dataclasses` writes.
    code = function.__code__
    return code.co_filename != "<string>" and not code.co_qualname.startswith("__create_fn__")


def is_written_by_dataclass(definer: type, member: Any) -> bool:
    is_function = isinstance(member, FunctionType)
    return is_function and dataclasses.is_dataclass(definer) and not has_source(member)


def overrides(cls: type) -> frozenset[str]:
    """The members by which a subclass of a number or a container behaves differently."""
    base = built_in_base(cls)

    def bears_on_values(name: str, member: Any) -> bool:
        is_special = name.startswith("__") and (callable(member) or hasattr(member, "__get__"))
        is_storage = name in ("__dict__", "__weakref__", "__objclass__")
        return (is_special or hasattr(base, name)) and not (is_storage or name in _HARMLESS)

    return frozenset(
        name
        for each in cls.__mro__
        if each not in base.__mro__
        for name, member in vars(each).items()
        if bears_on_values(name, member) and lookup(cls, name)[0] is each
        if not _is_enums(each, member)
    )


def is_modelled(definer: type, member: Any) -> bool:
    """Whether a member means what it does for a plain number or container."""
    # `subclasses` knows where a matrix differs. An enum's own members only name its values.
    return is_built_in(definer) or definer is np.matrix or _is_enums(definer, member)


def _is_enums(definer: type, member: Any) -> bool:
    return "enum" in (definer.__module__, getattr(member, "__module__", None))
