"""Checks of plain arguments that all layers share."""

import operator
from typing import Any

from shoal._errors import ArgumentTypeError, ArgumentValueError


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    try:
        is_whole = isinstance(value, float) and value.is_integer()  # as in max_steps=1e6
        number = int(value) if is_whole else operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be a whole number, not {value!r}.") from None
    if not least <= number <= most:
        raise ArgumentValueError(f"{name} must be from {least:,} to {most:,}, not {number:,}.")
    return number
