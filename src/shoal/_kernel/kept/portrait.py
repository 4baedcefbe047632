"""A digest of Python objects that is equal in two processes only if a trace would take them alike.

It knows a closed list of kinds, and refuses any other. An object counts with all that it holds, but
for a module's names, a function's globals and an array's elements, which count as they are read.
"""

import dataclasses
import functools
import hashlib
import inspect
import struct
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from shoal._errors import CompileError
from shoal._frontend.attributes import TUPLE_FIELD
from shoal._frontend.foreign import is_standard_library
from shoal._frontend.objects.classes import can_change
from shoal._frontend.objects.members import CACHED_FUNCTION, SLOT_METHODS
from shoal._frontend.source import source_of
from shoal._frontend.sparse.entries import is_sparse
from shoal._frontend.staleness import is_settled
from shoal._frontend.values import MISSING
from shoal._frontend.variables import cell_contents
from shoal._ir.types import SUPPORTED_DTYPES

# Beyond so many, tracing is likely to be quicker.
_MOST_PARTS = 200_000
_VERSIONED = ("numpy", "scipy", "ml_dtypes")
# The classes of these keep all their state in a dict or in slots.
_OPEN_PACKAGES = ("abc", "dataclasses", "enum", "fractions", "numbers", "types", "typing")
_SPELT_OUT = (type(None), type(...), type(NotImplemented), bool, str, range)
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, type(np.sum))
_NUMBER_BASES = (int, float, complex)
# What Python keeps in a class for its own use. A kernel's reads of these are noted like any other.
_BOOKKEEPING = (
    *("__annot", "__dict__", "__weakref__", "__slotnames__", "__orig_bases__", "__parameters__"),
    "_abc_impl",
)
_CODE = """argcount posonlyargcount kwonlyargcount flags code names varnames freevars cellvars name
    qualname firstlineno linetable exceptiontable"""
# The built-in kinds that are no more than some of their attributes.
_ATTRIBUTES: dict[type, Sequence[str]] = {
    slice: ("start", "stop", "step"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    types.MethodType: ("__func__", "__self__"),
    types.MemberDescriptorType: ("__objclass__", "__name__"),
    types.SimpleNamespace: ("__dict__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func", "attrname"),
    CACHED_FUNCTION: ("__wrapped__",),
    dataclasses.Field: ("name", "default", "default_factory", "init", "compare", "_field_type"),
    np.finfo: ("dtype",),
    np.iinfo: ("dtype",),
    **dict.fromkeys(SLOT_METHODS, ("__objclass__", "__name__")),
}
# For other kinds, what gives all the parts that a trace may use.
PARTS: dict[type, Callable[[Any], Sequence[Any]]] = {
    inspect.Signature: lambda signature: [
        (p.name, int(p.kind), p.default, p.annotation) for p in signature.parameters.values()
    ]
}


class Unportrayable(Exception):
    """An object might differ in another process in a way that its portrait would not show."""


class Portrait:
    """A digest that grows. What it has met is numbered, alike in processes whose digests agree."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}  # by id
        self.namespaces: list[dict[str, Any]] = []  # the globals of its functions
        self.files: list[str] = []  # whose names are left out, since a notebook's change
        self._hash, self._room = hashlib.sha256(), _MOST_PARTS

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def add(self, value: Any) -> None:
        pending, words = [value], []
        while pending:
            if (word := _word_for(value := pending.pop())) is not None:
                words.append(word)
            elif id(value) in self.numbers:
                words.append(f"object {self.numbers[id(value)]}")
            else:
                self.numbers[id(value)] = len(self.objects)
                self.objects.append(value)
                label, parts = self._opened(value)
                words.append(f"{label!r} of {len(parts)}")
                self._room -= len(parts)
                if self._room < 0:
                    raise Unportrayable("so many objects")
                pending += parts
        self._hash.update("\0".join([*words, ""]).encode())

    def _opened(self, value: Any) -> tuple[Any, Sequence[Any]]:
        """A label, which `repr` spells out, and the objects within."""
        cls = type(value)
        if cls in (tuple, list, frozenset):
            return cls.__name__, tuple(value)
        if cls is set:  # whose order follows the hash seed, and counts only if it is read
            return "set", sorted(value, key=lambda each: _word_for(each) or "")
        if cls in PARTS:
            return cls.__name__, PARTS[cls](value)
        if cls is dict:
            return "dict", (*value, *value.values())
        if cls is np.ndarray:
            return ("array", value.shape, value.strides), (value.dtype,)
        if is_sparse(value):
            return "sparse", (cls,)
        if cls is types.CellType:
            return "cell", (cell_contents(value),)
        if cls is types.CodeType:
            return ("code", self._file(value.co_filename), _code_label(value)), ()
        if cls is types.FunctionType:
            return self._function(value)
        if cls is types.ModuleType and sys.modules.get(module := value.__name__) is value:
            return ("module", module, _version(module)), ()
        if cls is TUPLE_FIELD:
            return "field", value.__reduce__()[1]
        if cls in _ATTRIBUTES:
            return cls.__name__, [getattr(value, name) for name in _ATTRIBUTES[cls]]
        if cls is types.BuiltinFunctionType and not _is_free(value):
            return ("method", value.__name__), (value.__self__,)
        if name := _library_name(value):
            return name, ()
        return _class(value) if issubclass(cls, type) else _instance(value)

    def _function(self, function: types.FunctionType) -> tuple[Any, Sequence[Any]]:
        names, module = function.__globals__, function.__module__
        if not any(each is names for each in self.namespaces):
            self.namespaces.append(names)
        space = next(at for at, each in enumerate(self.namespaces) if each is names)
        home = str(names.get("__name__"))
        if _version(home) is not None and (name := _library_name(function)):
            return (name, space), ()
        maker = "shoal" if home.startswith("shoal.") else _version(home)
        # Python itself may call it, and then nothing notes what it reads.
        if maker is None and is_settled(function):
            raise Unportrayable(f"{function.__qualname__}, which passes for a library's")
        text = maker or self._text(function)
        label = "function", module, function.__name__, names.get("__package__"), space, text
        defaults = function.__defaults__, function.__kwdefaults__
        return label, (function.__code__, *defaults, *(function.__closure__ or ()))

    def _text(self, function: types.FunctionType) -> Any:
        try:
            source = source_of(function)
        except CompileError:  # as for what `dataclasses` writes
            return None
        node = source.node
        lines = source.lines[function.__code__.co_firstlineno - 1 : node.end_lineno]
        return self._file(source.filename), node.col_offset, lines

    def _file(self, name: str) -> int | str:
        if name == "<string>":
            return name
        if name not in self.files:
            self.files.append(name)
        return self.files.index(name)


def is_plain(value: Any) -> bool:
    """Whether it is a value that never changes, and that has no identity to speak of."""
    return _word_for(value) is not None


def _word_for(value: Any) -> str | None:
    cls = type(value)
    if cls is float:
        return f"float {struct.pack('<d', value).hex()}"
    if cls is int:
        return hex(value)
    if cls in _SPELT_OUT:
        return repr(value)
    if cls is complex:
        return f"complex {struct.pack('<dd', value.real, value.imag).hex()}"
    if cls is bytes:
        return f"bytes {hashlib.sha256(value).hexdigest()}"
    if issubclass(cls, np.dtype) and value.newbyteorder("=") in SUPPORTED_DTYPES:
        return f"dtype {value.name} {value.str} {value.char}"
    if issubclass(cls, np.generic) and value.dtype in SUPPORTED_DTYPES and cls is value.dtype.type:
        return f"{cls.__name__} {value.tobytes().hex()}"
    return "missing" if value is MISSING else None


def _code_label(constant: Any) -> Any:
    if isinstance(constant, types.CodeType):
        fields = [getattr(constant, f"co_{name}") for name in _CODE.split()]
        return fields, _code_label(constant.co_consts)
    if isinstance(constant, frozenset):  # whose order follows the hash seed
        return "set", sorted(repr(_code_label(each)) for each in constant)
    if isinstance(constant, tuple):
        return list(map(_code_label, constant))
    return _word_for(constant) or repr(constant)


def _version(module: str) -> str | None:
    """That of the library which a module belongs to, or None if it is not a known library's."""
    package = module.partition(".")[0]
    if package in _VERSIONED:
        return getattr(sys.modules.get(package), "__version__", None)
    return "standard" if is_standard_library(package) else None


def _is_free(function: types.BuiltinFunctionType) -> bool:
    return isinstance(function.__self__, types.ModuleType | None)


def _library_name(value: Any) -> tuple[str, str, str] | None:
    """Where a library keeps a function or a class, and the library's version."""
    if type(value) is np.ufunc:
        modules, name = ["numpy", "scipy.special"], value.__name__
    elif type(value) in _FUNCTIONS or issubclass(type(value), type):
        modules, name = [str(value.__module__)], value.__qualname__
    else:
        return None
    for module in modules:
        found: Any = sys.modules.get(module)
        for part in name.split("."):
            found = getattr(found, part, None)
        is_fixed = isinstance(value, type) and not can_change(value)
        if (found is value or is_fixed) and (version := _version(module)):
            return module, name, version
    return None


def _class(cls: type) -> tuple[Any, Sequence[Any]]:
    members = {name: x for name, x in vars(cls).items() if not name.startswith(_BOOKKEEPING)}
    label = "class", cls.__name__, cls.__qualname__, list(members)
    return label, (type(cls), *cls.__mro__[1:], *members.values())


def _instance(value: Any) -> tuple[Any, Sequence[Any]]:
    cls = type(value)
    if cls is type(sys.float_info):
        return "float_info", ()
    base: Any = next(each for each in cls.__mro__ if not can_change(each))
    for each in cls.__mro__:
        package = str(each.__module__).partition(".")[0]
        if can_change(each):
            is_known = package in _OPEN_PACKAGES or _version(package) is None
        else:
            is_known = each in (object, tuple, str, *_NUMBER_BASES) or each.__name__ == "Generic"
        if not is_known:
            raise Unportrayable(f"a {cls.__name__}")
    if base in _NUMBER_BASES:
        contents = [base.__pos__(value)]
    else:
        contents = [*base.__iter__(value)] if base in (tuple, str) else []
    return ("instance", len(contents)), (cls, *contents, *_state(value))


def _state(value: Any) -> Iterator[Any]:
    """Its slots and its dict. `object.__getstate__` would add a member to its class."""
    for cls in filter(can_change, type(value).__mro__):
        for name, member in vars(cls).items():
            if type(member) is types.MemberDescriptorType:
                with suppress(AttributeError):  # an empty slot
                    yield from (name, member.__get__(value))
    if type(value).__dictoffset__:
        names = object.__getattribute__(value, "__dict__")
        # A trace fills in a cached property, whose value counts as it is read.
        members = (each for cls in type(value).__mro__ for each in vars(cls).items())
        cached = {name for name, member in members if type(member) is functools.cached_property}
        yield {name: x for name, x in names.items() if name not in cached} if cached else names
