"""A kernel's parameters: their annotations, and how a call's arguments bind to them."""

import contextlib
import inspect
import re
import typing
from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple

from shoal._errors import ArgumentTypeError, CompileError, Error, suggestion
from shoal._ir.annotations import PLAIN_ANNOTATIONS, Annotation, Mat, Role, Vec
from shoal._kernel.options import OPTION_NAMES

_NUMBER = Annotation(Role.NUMBER)
_OURS = re.compile(r"\b(Vec|Mat|Table|Row|Accumulator|Rng|Static)\b")
_Kind = inspect.Parameter


class Parameter(NamedTuple):
    name: str
    annotation: Annotation
    by_keyword: bool


class Signature:
    """`scope` has the names beside the function's globals that its annotations may use."""

    def __init__(self, function: FunctionType, scope: dict[str, Any]) -> None:
        self._name = function.__name__
        self._python = inspect.signature(function, follow_wrapped=False)
        declared = self._python.parameters.values()
        if "out" in self._python.parameters:
            raise CompileError(
                f"{self._name} has a parameter named `out`, which a call reserves for where the "
                "results go. Rename it."
            )
        self._parameters = {
            p.name: Parameter(p.name, _annotation(function, p, scope), p.kind >= _Kind.KEYWORD_ONLY)
            for p in declared
        }
        self._plain = tuple(self._parameters.values())
        self.is_plain = all(
            p.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD) for p in declared
        )
        self._positional = sum(p.kind <= _Kind.POSITIONAL_OR_KEYWORD for p in declared)
        self._keywords = {p.name for p in declared if p.kind is not _Kind.POSITIONAL_ONLY}
        self._defaults = {p.name: p.default for p in declared if p.default is not p.empty}

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Parameter, ...], Sequence[Any]]:
        """A parameter for each value, and the values. Defaults are filled in."""
        if self.is_plain and len(args) <= self._positional:
            if len(args) == len(self._plain) and not kwargs:
                return self._plain, args
            given, rest = self._defaults | kwargs, [p.name for p in self._plain[len(args) :]]
            if all(name in given for name in rest) and kwargs.keys() <= self._keywords.intersection(
                rest
            ):
                return self._plain, (*args, *[given[name] for name in rest])
        return self._bind_in_full(args, kwargs)

    def _bind_in_full(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Parameter, ...], Sequence[Any]]:
        try:
            bound = self._python.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentTypeError(self._complaint(error, kwargs)) from None
        bound.apply_defaults()
        pairs: list[tuple[Parameter, Any]] = []
        for name, value in bound.arguments.items():
            parameter, kind = self._parameters[name], self._python.parameters[name].kind
            if kind is _Kind.VAR_POSITIONAL:
                pairs += (
                    (parameter._replace(name=f"{name}[{at}]"), v) for at, v in enumerate(value)
                )
            elif kind is _Kind.VAR_KEYWORD:
                pairs += ((parameter._replace(name=key), v) for key, v in value.items())
            else:
                pairs.append((parameter, value))
        return tuple(p for p, _ in pairs), [value for _, value in pairs]

    def _complaint(self, error: TypeError, kwargs: dict[str, Any]) -> str:
        takes_any = any(p.kind is _Kind.VAR_KEYWORD for p in self._python.parameters.values())
        for name in kwargs:
            if name not in self._parameters and not takes_any:
                hint = suggestion(name, [*self._parameters, "out"])
                if name in OPTION_NAMES:
                    hint = f" Set it with {self._name}.options({name}=...)."
                return f"{self._name} has no argument {name!r}.{hint}"
        return f"{self._name}({', '.join(self._parameters)}) cannot be called so: {error}."


def _annotation(
    function: FunctionType, parameter: inspect.Parameter, scope: dict[str, Any]
) -> Annotation:
    found = parameter.annotation
    subject = f"The annotation of {parameter.name!r} in {function.__name__}"
    # Twice, for a quoted annotation under `from __future__ import annotations`.
    for _ in range(2):
        if isinstance(found, str):
            found = _evaluated(found, function, scope, subject)
    if typing.get_origin(found) is typing.Annotated:
        marks = [m for m in typing.get_args(found)[1:] if isinstance(m, Annotation | type)]
        found = marks[0] if marks else typing.get_args(found)[0]
    if found is Vec or found is Mat:
        example = "Vec[3]" if found is Vec else "Mat[3, 3]"
        raise CompileError(f"{subject} needs a size, as in shoal.{example}.")
    if isinstance(found, Annotation):
        return found
    return PLAIN_ANNOTATIONS.get(found, _NUMBER) if isinstance(found, type) else _NUMBER


def _evaluated(text: str, function: FunctionType, scope: dict[str, Any], subject: str) -> Any:
    names = dict(scope)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            names[name] = cell.cell_contents
    try:
        return eval(text, function.__globals__, names)
    except Error:
        raise
    except Exception as error:
        if _OURS.search(text):
            raise CompileError(
                f"{subject}, {text}, cannot be evaluated: {error}. Define its names first."
            ) from None
        return None  # one for a type checker alone
