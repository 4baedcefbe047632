"""Takes a call's values apart into numbers, arrays and compile-time values."""

import numbers
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError, suggestion
from shoal._frontend.sparse.entries import is_sparse
from shoal._frontend.structures import (
    Columns,
    Fields,
    Row,
    Structure,
    is_array_like,
    is_record,
    opened,
)
from shoal._frontend.values import MISSING, Unusable
from shoal._ir.annotations import ANY_FIELD, Annotation, Role
from shoal._ir.types import SUPPORTED_DTYPES
from shoal._kernel.binding import hints
from shoal._kernel.binding.hints import STATIC
from shoal._kernel.binding.signature import Parameter, Parameters
from shoal._kernel.rng import RandomState, is_numpys_generator
from shoal._runtime.bridges import library_of
from shoal._runtime.threading_state import unrepeatable
from shoal._runtime.transcript import Path

# All flags, defaults and integer fields are one doubt, and the other integers another.
_SETTINGS, _INTEGERS = "the settings", "the integers"
_MEMBERS = "the members of enums"
# The labels of pandas are told only to a function that asks, so that others compile once for all.
LABELS = "the labels"
_MOST_ITEMS, _DEEPEST = 256, 16
_SEQUENCES = (tuple, list, np.ndarray)


class Reading:
    """One way to take a call's values. A structure's parameter is followed by those of its items.

    Some values can be taken in two ways, as a tuple is a batch or one sample's. Those are the
    `doubts`, by name, and each is taken the second way if it is `flipped`. `wholes` are the doubts
    that are defaults, and `sequences` those that are passed in a default's place. The items of the
    `named` have names. `paths` lead to each value.
    A plugin has no `defaults`, and takes its values as they are.
    """

    def __init__(
        self,
        parameters: Parameters,
        values: Sequence[Any],
        defaults: Mapping[str, Any] | None,
        flipped: frozenset[str] = frozenset(),
    ) -> None:
        self.values: list[Any] = []
        self.paths: list[Path] = []
        self.doubts: dict[str, None] = {}
        self.wholes: set[str] = set()
        self.sequences: set[str] = set()
        self.named: set[str] = set()
        self._found: list[Parameter] = []
        self._flipped = flipped
        self._fields: dict[str, tuple[str, ...]] = {}
        for at, (parameter, value) in enumerate(zip(parameters, values, strict=True)):
            if defaults is None or (type(value) is float and parameter.name not in defaults):
                self._append(parameter, value, (at,))
            else:
                self._add(parameter, value, (at,), defaults.get(parameter.name, MISSING))
        self.parameters = parameters if (found := tuple(self._found)) == parameters else found

    def _add(self, parameter: Parameter, value: Any, path: Path, default: Any = MISSING) -> None:
        annotation, is_field = parameter.annotation, len(path) > 1
        if annotation.role is Role.NUMBER and value is not None:
            is_converted = annotation.converts_to and not is_field and value is not default
            if type(value) in (bool, int, float):
                if self._is_constant(annotation, value, is_field or value is default, default):
                    value, annotation = (annotation.converts_to or type(value))(value), STATIC
            elif isinstance(value, Enum) and isinstance(value, int):
                is_number = annotation.converts_to or self._is_flipped(_MEMBERS)
                annotation = annotation if is_number else STATIC
            elif not (is_converted or self._is_plain_series(parameter, value, is_field)):
                if parts := self._parts(parameter, value, is_field, default):
                    return self._add_items(parameter, *parts, path)
                value, annotation = self._whole(parameter, value, is_field, default)
        if annotation.role is Role.NUMBER and parameter.name in self.doubts:
            annotation = replace(annotation, fields=self._fields.get(parameter.name, ()))
        is_same = annotation is parameter.annotation
        return self._append(
            parameter if is_same else parameter._replace(annotation=annotation), value, path
        )

    def _is_plain_series(self, parameter: Parameter, value: Any, is_field: bool) -> bool:
        """Tells soon that it is a batch, as most are. Calls with one are planned every time."""
        if is_field or type(value) is not getattr(sys.modules.get("pandas"), "Series", None):
            return False
        labels = _labels(value)
        return labels is None or not self._is_read_by_label(parameter.name, labels)

    def _append(self, parameter: Parameter, value: Any, path: Path) -> None:
        self._found.append(parameter)
        self.values.append(value)
        self.paths.append(path)

    def _is_flipped(self, name: str) -> bool:
        self.doubts[name] = None
        return name in self._flipped

    def _is_constant(self, annotation: Annotation, number: Any, is_set: bool, default: Any) -> bool:
        """A flag, a default or an integer is fixed at compile time if nothing else works."""
        if type(number) is float:
            is_set = number is default and annotation.converts_to is not int
            return is_set and self._is_flipped(_SETTINGS)
        return self._is_flipped(_SETTINGS if is_set or type(number) is bool else _INTEGERS)

    def _is_like_default(self, name: str, value: Any, default: Any) -> bool:
        """Whether it is a sequence that the function sees whole, since its default is one."""
        if not (isinstance(default, _SEQUENCES) and isinstance(value, _SEQUENCES)):
            return False
        if value is default:
            self.wholes.add(name)
            return not self._is_flipped(name)
        if not (value.ndim if type(value) is np.ndarray else _fits(value)):
            return False
        self.sequences.add(name)
        return self._is_flipped(name)

    def _parts(
        self, parameter: Parameter, value: Any, is_field: bool, default: Any
    ) -> tuple[Structure, Sequence[Any]] | None:
        """None unless it is taken as a structure."""
        name, cls = parameter.name, type(value)
        if value is default and isinstance(value, (*_SEQUENCES, dict)):
            return None
        if isinstance(value, np.ndarray | np.void):
            return _columns(Fields, value, value.dtype.names) if value.dtype.names else None
        if isinstance(value, tuple | list):
            if not self._is_structure(parameter, value, is_field, default):
                return None
            return opened(value) or (Structure(list, tuple(range(len(value)))), value)
        if (labels := _labels(value)) is not None:
            return _columns(Row, value, labels) if self._is_read_by_label(name, labels) else None
        if isinstance(value, Mapping) and cls.__module__ not in ("builtins", "collections"):
            return _columns(Columns, value, value)
        if is_record(cls) and callable(value):
            unrepeatable()  # a warm call would take it for a function
        return opened(dict(value) if isinstance(value, Mapping) else value)

    def _is_structure(self, parameter: Parameter, value: Any, is_field: bool, default: Any) -> bool:
        name, fields = parameter.name, getattr(value, "_fields", None)
        is_flat = _fits(value) and all(isinstance(x, numbers.Number | np.number) for x in value)
        if fields is not None:
            names = (each for each in dir(value) if not each.startswith("__"))
            return is_field or not _is_numeric(value) or self._is_read_by_name(name, names)
        if isinstance(default, _SEQUENCES):
            return self._is_like_default(name, value, default)
        if not _fits(value) or isinstance(value, list):
            return is_field and is_flat and self._is_flipped(name)
        if not _is_numeric(value):  # strings alone would be meant as one for each sample
            return is_field or not all(isinstance(x, str) for x in value)
        has_rows = any(isinstance(x, tuple | list) for x in value)
        return is_field != self._is_flipped(name) if is_field or not has_rows else False

    def _is_read_by_name(self, name: str, fields: Iterable[Any]) -> bool:
        self.named.add(name)
        self._fields[name] = tuple(each for each in fields if isinstance(each, str))
        return self._is_flipped(name)

    def _is_read_by_label(self, name: str, labels: Iterable[Any]) -> bool:
        names = [*labels, "get", "items", "keys"] if self._is_flipped(LABELS) else [ANY_FIELD]
        return self._is_read_by_name(name, names)

    def _whole(
        self, parameter: Parameter, value: Any, is_field: bool, default: Any
    ) -> tuple[Any, Annotation]:
        """A value that is not taken apart, and the annotation that it is to have."""
        name = parameter.name
        is_whole = value is default or isinstance(value, np.ndarray)
        if is_whole and self._is_like_default(name, value, default):
            return value, STATIC if value is default else Annotation(Role.TABLE)
        if _is_compile_time(value) or (value is default and isinstance(value, dict)):
            return value, STATIC
        if is_field and _lacks_numbers(value):
            remedy = "Convert it to numbers, as with .cat.codes or a comparison"
            return Unusable(f"{name} does not hold a number for each sample. {remedy}"), STATIC
        return value, parameter.annotation

    def _add_items(
        self, parameter: Parameter, structure: Structure, items: Sequence[Any], path: Path
    ) -> None:
        if len(path) > _DEEPEST:
            raise ArgumentValueError(f"{parameter.name} nests too deeply, or holds itself.")
        cls, keys = structure
        names = getattr(cls, "_fields", keys) if issubclass(cls, tuple) else keys
        marks = hints.of_fields(cls, parameter.annotation)
        for key in hints.of_fields(object, parameter.annotation).keys() - set(names):
            raise ArgumentTypeError(
                f"{parameter.name} has no field {key!r}, which its annotation names."
                f"{suggestion(str(key), map(str, names))}"
            )
        self._append(parameter._replace(annotation=STATIC, structure=structure), None, path)
        for key, name, item in zip(keys, names, items, strict=True):
            is_attribute = cls is not dict and isinstance(name, str) and name.isidentifier()
            shown = parameter.name + (f".{name}" if is_attribute else f"[{name!r}]")
            self._add(Parameter(shown, marks.get(name, hints.NUMBER), False), item, (*path, key))


def _fits(sequence: Any) -> bool:
    return len(sequence) <= _MOST_ITEMS


def _is_numeric(sequence: Any) -> bool:
    """Whether NumPy could take it for an array, as far as its own items show."""
    is_item = (x is not None and not _is_compile_time(x) for x in sequence)
    return all(is_item) and not any(isinstance(x, dict) for x in sequence)


def _columns(cls: type, table: Any, names: Iterable[Any]) -> tuple[Structure, list[Any]]:
    return Structure(cls, keys := tuple(names)), [table[key] for key in keys]


def _labels(value: Any) -> list[Any] | None:
    """The columns of a data frame, or the index of a row of one."""
    if (pandas := sys.modules.get("pandas")) is None:
        return None
    if isinstance(value, pandas.DataFrame):
        labels = value.columns
    elif isinstance(value, pandas.Series) and value.index.dtype.kind == "O" and _fits(value):
        labels = value.index
    else:
        return None
    return labels.tolist() if labels.is_unique else None


def _is_compile_time(value: Any) -> bool:
    """Whether it is something that cannot be a number or an array."""
    if type(value) is np.ndarray:
        return False
    if isinstance(value, str | bytes | set | frozenset | type | np.dtype) or is_sparse(value):
        return True
    if isinstance(value, numbers.Number | RandomState) or is_numpys_generator(value):
        return False
    is_array = is_array_like(value) or library_of(value).names_results
    return isinstance(value, Enum) or not (is_array or isinstance(value, Iterable))


def _lacks_numbers(column: Any) -> bool:
    """Whether it is an array or a list of text, of dates or of other objects."""
    if isinstance(column, list):
        return any(isinstance(x, str) for x in column[:_MOST_ITEMS])
    dtype: Any = getattr(column, "dtype", None)
    if not hasattr(dtype, "kind"):
        return False
    if not isinstance(dtype, np.dtype):  # one of pandas' own
        dtype = np.asarray(column).dtype if dtype.kind in "biuf" else np.dtype(object)
    return (dtype if dtype.isnative else dtype.newbyteorder()) not in SUPPORTED_DTYPES
