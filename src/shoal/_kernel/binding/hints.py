"""Reads annotations: a function's, a class's for its fields, and those given from outside."""

import contextlib
import functools
import inspect
import re
import sys
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from shoal._errors import ArgumentTypeError, CompileError, Error
from shoal._ir.annotations import PLAIN_ANNOTATIONS, Annotation, Mat, Role, Vec

NUMBER, STATIC = Annotation(Role.NUMBER), Annotation(Role.STATIC)
_OURS = re.compile(r"\b(Vec|Mat|Table|Row|Accumulator|Rng|Static)\b")

Hints = tuple[tuple[Any, Annotation], ...]


@dataclass(frozen=True, repr=False)
class Fields(Annotation):
    """The annotation of a structure, which has one for some of its fields."""

    hints: Hints = ()


def of_parameter(
    function: FunctionType, parameter: inspect.Parameter, scope: dict[str, Any]
) -> Annotation:
    """Text may use the function's globals and closure, and the names in `scope`."""
    names = dict(scope) if isinstance(parameter.annotation, str) else {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            names[name] = cell.cell_contents
    subject = f"The annotation of {parameter.name!r} in {function.__name__}"
    return _understood(parameter.annotation, subject, function.__globals__, names)


def of_fields(cls: type, annotation: Annotation) -> dict[Any, Annotation]:
    """What a class says of its fields, unless the annotation of the whole says otherwise."""
    return dict((*_of_class(cls), *(annotation.hints if isinstance(annotation, Fields) else ())))


def from_outside(given: Any, owner: str = "annotations") -> Hints:
    if not isinstance(given, Mapping):
        raise ArgumentTypeError(
            f'annotations is a dict by parameter, as in {{"zs": shoal.Vec[3]}}, not {given!r}.'
        )
    return tuple((name, _given(x, f"{owner}[{name!r}]")) for name, x in given.items())


def _given(found: Any, subject: str) -> Annotation:
    if isinstance(found, Mapping):
        return Fields(Role.NUMBER, hints=from_outside(found, subject))
    annotation = _understood(found, subject, {"shoal": sys.modules["shoal"]}, {})
    if annotation is NUMBER and found is not None:
        raise ArgumentTypeError(
            f"{subject} is {found!r}. Give float, int, one of shoal's annotations such as "
            "shoal.Vec[3], a dict of those for a structure's fields, or None for no annotation."
        )
    return annotation


@functools.lru_cache(maxsize=256)
def _of_class(cls: type) -> Hints:
    return tuple(
        (name, _understood(found, f"The annotation of {each.__name__}.{name}", names, {}))
        for each in reversed(cls.__mro__)
        for names in [getattr(sys.modules.get(each.__module__), "__dict__", {})]
        for name, found in inspect.get_annotations(each).items()
    )


def _understood(
    found: Any, subject: str, outer: dict[str, Any], names: dict[str, Any]
) -> Annotation:
    # Twice, for a quoted annotation under `from __future__ import annotations`.
    for _ in range(2):
        if isinstance(found := getattr(found, "__forward_arg__", found), str):
            found = _evaluated(found, subject, outer, names)
    if typing.get_origin(found) is typing.Annotated:
        marks = [m for m in typing.get_args(found)[1:] if isinstance(m, Annotation | type)]
        found = marks[0] if marks else typing.get_args(found)[0]
    if found is Vec or found is Mat:
        example = "Vec[3]" if found is Vec else "Mat[3, 3]"
        raise CompileError(f"{subject} needs a size, as in shoal.{example}.")
    if isinstance(found, Annotation):
        return found
    if typing.is_typeddict(found):
        return Fields(Role.NUMBER, hints=_of_class(found))
    return PLAIN_ANNOTATIONS.get(found, NUMBER) if isinstance(found, type) else NUMBER


def _evaluated(text: str, subject: str, outer: dict[str, Any], names: dict[str, Any]) -> Any:
    try:
        return eval(text, outer, names)
    except Error:
        raise
    except Exception as error:
        if _OURS.search(text):
            raise CompileError(
                f"{subject}, {text}, cannot be evaluated: {error}. Define its names first."
            ) from None
        return None  # one for a type checker alone
