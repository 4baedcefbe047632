"""Follows the numbers that would be scalars of NumPy's, whose arithmetic raises nothing."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal._frontend.tracer import Tracer
from shoal._frontend.values import IRRELEVANT, List, Number


def among(t: Tracer, *operands: Any) -> bool:
    """Whether one is known to be such a scalar. Python's own constants are no `Number`."""
    return any(
        x in t.numpy_scalars or x in t.identities or (x.value.op == "const" and not x.kind.weak)
        for x in operands
        if type(x) is Number
    )


def note(t: Tracer, result: Any, operands: Sequence[Any] = ()) -> Any:
    """Mark a result as NumPy's, unless it is an operand that was only passed on."""
    if type(result) is Number and not any(result is x for x in operands):
        t.numpy_scalars.add(result)
    return result


def inherited(t: Tracer, result: Any, operands: Sequence[Any]) -> Any:
    """The result of arithmetic is NumPy's if an operand is."""
    return note(t, result, operands) if type(result) is Number and among(t, *operands) else result


def chosen(t: Tracer, value: Any, options: Sequence[Any]) -> Any:
    """One of several is NumPy's if all are. Otherwise a zero is most likely Python's own."""
    if not t.numpy_scalars:
        return value
    options = [x for x in options if x is not IRRELEVANT]
    if type(value) is tuple and all(type(x) is tuple and len(x) == len(value) for x in options):
        for item, *own in zip(value, *options, strict=True):
            chosen(t, item, own)
    return note(t, value, options) if options and all(among(t, x) for x in options) else value


def of_call(t: Tracer, function: Any, args: Sequence[Any], result: Any) -> Any:
    """A call of a function that is not in NumPy's own modules."""
    if function is divmod and type(result) is tuple:
        return tuple(inherited(t, each, args) for each in result)
    if type(result) is not Number or not args:
        return result
    items = args[0].slot.value if type(args[0]) is List else args[0]
    items = (*items, *args[1:]) if type(items) is tuple else args
    if function in (abs, pow, sum) or (function is round and len(args) == 2):
        return inherited(t, result, items)
    if function in (min, max):
        return chosen(t, result, items)
    if function in (float, int, complex, round) or getattr(function, "__self__", None) is math:
        return as_pythons(t, result)
    return note(t, result, args) if isinstance(function, np.ufunc) else result


def as_pythons(t: Tracer, result: Any) -> Any:
    """A conversion may have passed on its operand."""
    return copy.copy(result) if type(result) is Number and result in t.numpy_scalars else result
