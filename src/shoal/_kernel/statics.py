"""Tells which compile-time arguments may share code."""

import dataclasses
from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError


def static_key(value: Any, name: str) -> Any:
    """Equal only for values that compile alike: not for 1, 1.0 and True, or 0.0 and -0.0."""
    if isinstance(value, float | complex | np.generic):
        return type(value), repr(value)
    if isinstance(value, tuple | frozenset):
        return type(value), *(static_key(item, name) for item in value)
    try:
        hash(value)
    except TypeError:
        raise ArgumentTypeError(
            f"The shoal.Static argument {name!r} must be hashable, but this {type(value).__name__} "
            "is not. Pass a tuple or a frozen dataclass, or make the parameter a shoal.Table."
        ) from None
    if (
        dataclasses.is_dataclass(value)
        and not isinstance(value, type)
        and type(value).__eq__ is not object.__eq__
    ):
        fields = (getattr(value, field.name) for field in dataclasses.fields(value))
        return value, *(static_key(field, name) for field in fields)
    return type(value), value
