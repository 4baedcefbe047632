"""Tells whether what a trace has read from outside the kernel is still the same."""

import copy
import io
import operator
import pickle
import re
from enum import Enum, EnumType
from fractions import Fraction
from functools import partial
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from shoal._frontend.objects.classes import can_change, is_standard, lookup, overrides
from shoal._frontend.quiet import quietly

_IMMUTABLE = {type(None), type(...), bool, int, float, complex, bytes, range, Fraction}
_TRUSTED_PACKAGES = ("numpy", "scipy", "shoal", "statistics", "fractions")
# These read files or draw from NumPy's global generator.
_READS_OUTSIDE = re.compile(
    r"numpy\.lib\._?(npyio|format|datasource)|scipy\.linalg\.(_sketches|interpolative)"
)
_CLOCKS = ("now", "today")  # as NumPy's dates
_OWN_MODULE = re.compile(r"shoal\.(\w+\.)?_(?!demo)")
_ARRAY_FUNCTION = type(np.sum)


# Of a global array. Plain equality tells whether it has changed.
array_form = operator.attrgetter("shape", "dtype", "strides")


def items_in(base: Any, container: Any) -> tuple[Any, ...]:
    """What it holds, as its built-in class gives that. A dict's values follow its keys."""
    items = (*base.__iter__(container),)
    return (*items, *base.values(container)) if issubclass(base, dict) else items


def is_unchanged(now: Any, before: Any) -> bool:
    """Equality that tells 1 from 1.0 and True, and 0.0 from -0.0. A subclass's own is not asked."""
    if now is before:
        return True
    if (cls := type(now)) is not type(before):
        return False
    if cls is tuple or (issubclass(cls, tuple) and not cls.__dictoffset__):
        a, b = (tuple.__getitem__(each, slice(None)) for each in (now, before))
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(is_unchanged, a, b)))
    if cls in (float, complex, range):
        return repr(now) == repr(before)
    if issubclass(cls, np.generic) and not can_change(cls):
        return bool(now.dtype == before.dtype and now.tobytes() == before.tobytes())
    is_plain = cls in (int, str, bytes, MethodType, BuiltinFunctionType) or issubclass(
        cls, np.dtype
    )
    return is_plain and bool(now == before)


def reads_shoal(read: Any) -> bool:
    """Whether a dependency looks into a private module, function, class or tuple of shoal's."""
    function, args = (read.func, read.args) if isinstance(read, partial) else (read, ())
    owner: Any = args[0] if function is getattr else getattr(function, "__self__", None)
    owner = type(owner) if isinstance(owner, tuple) else owner
    if isinstance(owner, FunctionType | type):
        owner = owner.__globals__ if isinstance(owner, FunctionType) else vars(owner)
    if type(owner) not in (dict, MappingProxyType):
        return False
    home = owner.get("__name__" if type(owner) is dict else "__module__")
    return type(home) is str and _OWN_MODULE.match(home) is not None


def home_of(function: Any) -> str:
    """The name of its module. SymPy gives what it writes the name of one that it may call."""
    is_written = type(function) is FunctionType and function.__name__ == "_lambdifygenerated"
    return "" if is_written else str(getattr(function, "__module__", None) or "")


def is_settled(value: Any, as_text: bool = False) -> bool:
    """Whether a function or an argument of a compile-time call will always mean the same.

    Plain lists, dicts and arrays count, since a call is given copies of what the trace watches.
    A call that makes text may also read properties, and NumPy's options for printing.
    """
    cls, within = type(value), partial(is_settled, as_text=as_text)
    if cls is str:
        return value.lower() not in _CLOCKS
    if cls in _IMMUTABLE or isinstance(value, np.dtype):
        return True
    if isinstance(value, Enum):
        return not _runs_users_python(cls, as_text)
    if isinstance(value, EnumType):
        return lookup(value, "_missing_")[0].__module__ == "enum"
    if cls in (tuple, list, frozenset):
        return all(map(within, value))
    if issubclass(cls, tuple):
        is_plain = not (cls.__dictoffset__ or overrides(cls) or _runs_users_python(cls, as_text))
        return is_plain and all(map(within, value))
    if cls is dict:
        return within((*value, *value.values()))
    if cls is slice:
        return within((value.start, value.stop, value.step))
    if cls is np.ndarray:
        return not as_text
    if issubclass(cls, np.generic) and not can_change(cls):
        return True
    if cls is np.ufunc:  # unless it was made from a Python function
        return any("O" not in types for types in value.types)
    if cls in (BuiltinFunctionType, MethodType):
        is_free = isinstance(value.__self__, ModuleType | None)
        return is_free or is_settled((value.__self__, getattr(value, "__func__", None)))
    if isinstance(value, type) and not can_change(value):
        return True
    is_code = cls in (FunctionType, _ARRAY_FUNCTION) or isinstance(value, type)
    module = home_of(value) if is_code else ""
    return module.partition(".")[0] in _TRUSTED_PACKAGES and not _READS_OUTSIDE.match(module)


def _runs_users_python(cls: type, as_text: bool) -> bool:
    """Whether a library that is given an instance may call a method that the user wrote."""
    return any(
        as_text
        if isinstance(member, property)
        else isinstance(member, FunctionType) and name.startswith("__") and not is_standard(member)
        for each in cls.__mro__
        if not is_standard(each)
        for name, member in vars(each).items()
        if name not in ("__new__", "__init__", "__annotate_func__")
    )


class _Contents(pickle.Pickler):
    """A pickler of all that an object holds. Code counts by identity, as a name can be reused."""

    def persistent_id(self, obj: Any) -> int | None:
        return id(obj) if isinstance(obj, FunctionType | type | ModuleType) else None


def fingerprint(value: Any) -> Any:
    """Bytes that change whenever the value does, or else a token that equals nothing."""
    try:
        _Contents(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    except Exception:
        return object()
    return file.getvalue()


def changes_first_argument(function: Any, first: Any, /, *rest: Any) -> bool:
    """Whether a call changes its first argument, as tried on a copy. True if the try fails."""
    try:
        before = fingerprint(twin := copy.deepcopy(first))
        quietly(function, twin, *rest)
    except Exception:
        return True
    return bool(fingerprint(twin) != before)
