"""The part of a warm call that takes its values apart, and checks all that are not arrays."""

import math
import numbers
from collections.abc import Callable, Sequence
from enum import Enum
from fractions import Fraction
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.staleness import is_unchanged
from shoal._frontend.structures import attributes_of, is_array_like, is_record
from shoal._ir.types import SUPPORTED_DTYPES
from shoal._kernel.binding.statics import compiled_key
from shoal._kernel.live_samples import LiveSamples
from shoal._kernel.rng import RandomState
from shoal._kernel.warm.holes import Holes
from shoal._kernel.warm.text import Text, Unrepeatable
from shoal._runtime.bridges import library_of
from shoal._runtime.devices import Device
from shoal._runtime.transcript import Origin, Path, Transcript

_MOST_VALUES = 16384
_COMPARED_AS_THEY_ARE = (int, str, bytes)
_UNIQUE = (type(None), bool, FunctionType, type, np.ufunc, Enum)
_IMMUTABLE, _IMMUTABLE_ELSEWHERE = (Fraction, Device), ("torch.dtype", "torch.device")
_NUMBERS = (int, float, complex)


class Leaf(NamedTuple):
    """One value of a call, and its variable."""

    name: str
    value: Any


class Values:
    """The checks of a call's values, whose variables are `names`. Its `arrays` are left to others.

    A number with an origin is `varying`: any of its type and range will do. All other values must
    be the same.
    """

    def __init__(self, text: Text, transcript: Transcript, values: Sequence[Any]) -> None:
        self._statics = {*map(id, transcript.statics)}
        self._text, self._room = text, _MOST_VALUES
        self._origins: dict[Path, list[Origin]] = {}
        for origin in (*transcript.origins.values(), *transcript.lengths.values()):
            self._origins.setdefault(origin.path, []).append(origin)
        self._branches = {path[:length] for path in self._origins for length in range(len(path))}
        self.arrays: list[Leaf] = []
        self.varying: dict[Path, str] = {}
        self._holes = Holes(text, transcript.lifted)
        self.names = [text.new_name() for _ in values]
        for at, (name, value) in enumerate(zip(self.names, values, strict=True)):
            self._add(name, value, (at,))
        self._holes.finish(self._add)

    def _add(self, name: str, value: Any, path: Path, is_static: bool = False) -> None:
        self._room -= 1 + (len(value) if type(value) in (tuple, list) else 0)
        is_static |= id(value) in self._statics
        if self._room < 0:
            raise Unrepeatable
        cls, text = type(value), self._text
        is_open = path in self._branches or (
            cls in (tuple, list) and any(map(self._holes.has, value))
        )
        if (is_static or callable(value)) and self._holes.has(value) and path not in self._origins:
            self._holes.match(name, value, self._add)
        elif path in self._origins and (cls in _NUMBERS or cls is RandomState or _is_scalar(value)):
            self._add_varying(name, value, path)
        elif _is_constant(value) and not is_open:
            text.require(_is_same(text, name, value))
        elif cls is list and not is_open and _is_constant(items := tuple(value)):
            text.require(f"type({name}) is list and {_is_same(text, f'tuple({name})', items)}")
        elif cls in (list, dict) or (isinstance(value, tuple) and not cls.__dictoffset__):
            self._add_items(name, value, path, is_static)
        elif is_static:
            text.require(f"{text.constant(_matcher(value))}({name})")
        elif isinstance(value, LiveSamples) or library_of(value).names_results:
            self.arrays.append(Leaf(name, value))
        elif callable(value):
            text.require(f"{text.constant(_matcher(value))}({name})")
        elif is_record(cls) and not is_array_like(value):
            text.require(f"type({name}) is {text.constant(cls)}")
            fields = text.let(f"{text.constant(attributes_of)}({name})")
            self._add_items(fields, attributes_of(value), path, is_static)
        elif cls in _IMMUTABLE or f"{cls.__module__}.{cls.__name__}" in _IMMUTABLE_ELSEWHERE:
            text.require(
                f"type({name}) is {text.constant(cls)} and {name} == {text.constant(value)}"
            )
        else:
            raise Unrepeatable  # it may give another number, or other data, each time it is asked

    def _add_varying(self, name: str, value: Any, path: Path) -> None:
        text, origins = self._text, self._origins[path]
        text.require(f"type({name}) is {text.constant(type(value))}")
        least, most = max(each.least for each in origins), min(each.most for each in origins)
        if type(value) is int:  # one that is converted to a float must not overflow
            least, most = max(least, -(2**64)), min(most, 2**64)
        self.varying[path] = name
        if (least, most) == (-math.inf, math.inf):
            return
        if isinstance(value, numbers.Real) and least <= _plain(value) <= most:
            plain = f"{name}.item()" if isinstance(value, np.generic) else name
            text.require(f"{text.constant(least)} <= {plain} <= {text.constant(most)}")
        elif any(each.convert for each in origins) and most < abs(value) < math.inf:
            raise Unrepeatable  # NumPy may have warned of an overflow
        else:
            text.require(_is_same(text, name, value))

    def _add_items(self, name: str, value: Any, path: Path, is_static: bool) -> None:
        text, cls = self._text, type(value)
        text.require(f"type({name}) is {text.constant(cls)} and len({name}) == {len(value)}")
        if not value:
            return
        if cls is dict:
            if not _is_constant(keys := tuple(value)):
                raise Unrepeatable
            text.require(f"(*{name},) == {text.constant(keys)}")
        elif cls.__iter__ not in (tuple.__iter__, list.__iter__):
            raise Unrepeatable
        names = [text.new_name() for _ in value]
        text.add(f"{', '.join(names)}, = {name}{'.values()' * (cls is dict)}")
        for each, (key, item) in zip(
            names, value.items() if cls is dict else enumerate(value), strict=True
        ):
            self._add(each, item, (*path, key), is_static)


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number


def _is_scalar(value: Any) -> bool:
    """Whether it is one of NumPy's numbers, and no subclass."""
    is_numpys = isinstance(value, np.generic) and type(value) is value.dtype.type
    return is_numpys and value.dtype in SUPPORTED_DTYPES and value.dtype.kind != "b"


def _is_constant(value: Any) -> bool:
    """Whether it cannot change, or else only in ways that a trace watches for."""
    if type(value) is tuple:
        return all(map(_is_constant, value))
    is_plain = type(value) in (*_NUMBERS, *_COMPARED_AS_THEY_ARE, range, np.bool_)
    return is_plain or _is_scalar(value) or isinstance(value, (*_UNIQUE, np.dtype))


def _is_same(text: Text, name: str, value: Any) -> str:
    if value is None:
        return f"{name} is None"
    same = f"{name} is {(known := text.constant(value))}"
    if isinstance(value, _UNIQUE):
        return same
    if type(value) in _COMPARED_AS_THEY_ARE or (type(value) is float and abs(value) > 0):
        return f"({same} or type({name}) is {text.constant(type(value))} and {name} == {known})"
    return f"({same} or {text.constant(is_unchanged)}({name}, {known}))"


def _matcher(value: Any) -> Callable[[Any], bool]:
    """What tells whether an object would compile as this one did."""
    cls, key = type(value), compiled_key(value)
    fields = getattr(value, "__dict__", None)
    state = (*fields, *fields.values()) if type(fields) is dict else None
    # Working the key out takes long, and it stays the same while such an object's fields do.
    is_simple = cls.__mro__[1:] == (object,) and not hasattr(cls, "__slots__")
    is_quick = is_simple and state is not None and _is_constant(state)

    def matches(other: Any) -> bool:
        if (
            is_quick
            and other is value
            and is_unchanged((*vars(other), *vars(other).values()), state)
        ):
            return True
        return type(other) is cls and bool(compiled_key(other) == key)

    return matches
