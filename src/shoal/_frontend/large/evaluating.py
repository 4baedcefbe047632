"""Works out an elementwise function of large constant arrays at compile time, with NumPy."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._ir.nodes import Value
from shoal._ir.ops import is_pythons

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "quot": np.floor_divide,
    "rem": np.remainder,
    "neg": np.negative,
    "abs": np.abs,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": lambda x, count: x << count % (8 * x.itemsize),
    "shr": lambda x, count: x >> count % (8 * x.itemsize),
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "select": np.where,
    "cast": np.asarray,
    "rarely": np.asarray,
}


class UnknownError(Exception):
    """The signal that a value cannot be worked out at compile time."""


def evaluator(given: dict[Value, Any]) -> Callable[[Value], Any]:
    """Gives a value's elements, from those of others. Each is what folding it alone would give."""

    @functools.cache
    def elements(value: Value) -> Any:
        if value in given or value.op == "const":
            found = given.get(value, value.attr)
        elif is_pythons(value):  # which NumPy would wrap
            raise UnknownError
        elif value.op in _OPERATIONS:
            found = _OPERATIONS[value.op](*map(elements, value.args))
        elif value.op not in ("pow", "remainder") and value.args and _is_ufunc(value.op):
            found = getattr(np, value.op)(*(elements(x).astype(float) for x in value.args))
        else:
            raise UnknownError
        return np.asarray(found).astype(value.type.dtype, copy=False)

    return elements


def _is_ufunc(name: str) -> bool:
    return isinstance(getattr(np, name, None), np.ufunc)
