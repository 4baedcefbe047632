"""Runs one sample in Python, with its arguments as the compiled kernel would see them."""

import functools
import operator
from collections.abc import Sequence
from contextvars import ContextVar, copy_context
from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError, Error
from shoal._frontend.builtins.sample import interpreted_index
from shoal._frontend.library.random import Generator
from shoal._frontend.structures import opened
from shoal._ir.annotations import Role
from shoal._kernel.binding import hints
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.binding.reading import Reading
from shoal._kernel.binding.signature import Parameter
from shoal._kernel.fractions import warn_of_fraction
from shoal._kernel.rng import RandomState, checked_seed
from shoal._kernel.tracing import TracedSource

# While it is set, calling a kernel interprets that too.
_interpreting: ContextVar[bool] = ContextVar("interpreting", default=False)
is_interpreting = _interpreting.get


def interpret(source: TracedSource, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    parameters, given = source.signature.bind(args, kwargs)
    values = [
        _converted(source.function.__name__, p, value)
        for p, value in zip(parameters, given, strict=True)
    ]
    as_floats = _written_as_floats(source, parameters, values)
    pairs = [
        (p, value.astype(float) if p.name in as_floats else value)
        for p, value in zip(parameters, values, strict=True)
    ]
    generators = [value for value in values if isinstance(value, Generator)]

    def run() -> Any:
        _interpreting.set(True)
        if generators:
            interpreted_index.set(generators[0].index)
        positional = [value for p, value in pairs if not p.by_keyword]
        return source.function(*positional, **{p.name: v for p, v in pairs if p.by_keyword})

    return copy_context().run(run)  # which no interrupt can leave set


def _converted(kernel: str, parameter: Parameter, value: Any) -> Any:
    name, annotation = parameter.name, parameter.annotation
    if value is None or annotation.role is Role.STATIC:
        return value
    if annotation.role is Role.RNG:
        if isinstance(value, RandomState):
            raise ArgumentTypeError(
                f"Say which sample to run: pass {name}=shoal.rng(seed).sample(i)."
            )
        return value if isinstance(value, Generator) else Generator(checked_seed(value), 0, 0)
    if annotation.role is Role.ARRAY:
        if np.shape(value) != annotation.shape:
            raise ArgumentValueError(
                f"One sample's {name!r} must have shape {annotation.shape}, not {np.shape(value)}."
            )
        return np.array(value)  # a copy, since a kernel never changes the caller's
    if annotation.role is not Role.NUMBER:
        return np.asarray(value)
    if (parts := opened(value)) and (marks := hints.of_fields(parts[0].cls, annotation)):
        names = getattr(value, "_fields", parts[0].keys)
        fields = (Parameter(f"{name}.{x}", marks.get(x, hints.NUMBER), False) for x in names)
        items = list(map(functools.partial(_converted, kernel), fields, parts[1]))
        return value if all(map(operator.is_, items, parts[1])) else parts[0].made(items)
    if isinstance(value, str | tuple | list):
        return value
    is_float = isinstance(value, np.generic) and value.dtype.kind in "fV"
    if annotation.converts_to is None or (annotation.converts_to is float and is_float):
        return value
    if annotation.converts_to is int and isinstance(value, float | np.floating) and value % 1 > 0:
        warn_of_fraction(kernel, name, repr(value))
    return annotation.converts_to(value)


def _written_as_floats(
    source: TracedSource, parameters: tuple[Parameter, ...], values: Sequence[Any]
) -> frozenset[str]:
    """The integer vectors that a compiled kernel makes floats, where NumPy would truncate."""
    pairs = list(zip(parameters, values, strict=True))
    if not any(
        p.annotation.role is Role.ARRAY and np.asarray(v).dtype.kind in "biu" for p, v in pairs
    ):
        return frozenset()
    try:
        seeded = [0 if isinstance(value, Generator) else value for value in values]
        reading = Reading(parameters, seeded, source.signature.defaults)
        return source.find(Arguments(reading.parameters, reading.values)).contract.as_floats
    except Error:
        return frozenset()  # the interpreter is for debugging such kernels too
