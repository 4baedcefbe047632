"""Simplifications that hold bit for bit, applied to each operation as it is built."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._ir.nodes import FALSE, TRUE, Value, const
from shoal._ir.types import BOOL, Type

_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": np.divide,
    "neg": operator.neg,
    "abs": abs,
    "sqrt": np.sqrt,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
}


def fold(op: str, type: Type, args: tuple[Value, ...], attr: Any) -> Value | None:
    """An existing value or a constant that equals the operation, if there is one."""
    if op == "select":
        return _fold_select(*args)
    if args and all(arg.op == "const" for arg in args):
        return _evaluate(op, type, args, attr)
    if len(args) == 1:
        (a,) = args
        if op in ("cast", "bitcast") and a.type is type:
            return a
        if op in ("neg", "not") and a.op == op:
            return a.args[0]
    elif len(args) == 2:
        return _fold_binary(op, *args)
    return None


def _evaluate(op: str, type: Type, args: tuple[Value, ...], attr: Any) -> Value | None:
    # Float64 holds more than twice float32's digits, so rounding twice is rounding once.
    a, b = args[0].attr, args[-1].attr
    if op in _ON_NUMBERS:
        with np.errstate(all="ignore"):
            return const(type, _ON_NUMBERS[op](*(arg.attr for arg in args)))
    if op == "rarely":
        return args[0]
    if op == "not":
        return const(type, not a if type is BOOL else ~a)
    if op in ("shl", "shr"):
        return const(type, a << b % type.bits if op == "shl" else a >> b % type.bits)
    if op in ("quot", "rem") and b != 0:
        return const(type, a // b if op == "quot" else a % b)
    if op in ("cast", "bitcast"):
        number = np.array(a, args[0].type.dtype)
        with np.errstate(all="ignore"):
            converted = number.astype(type.dtype) if op == "cast" else number.view(type.dtype)
        # A constant NaN does not keep its payload.
        return None if op == "bitcast" and np.isnan(converted) else const(type, converted.item())
    if op == "lookup" and 0 <= a < len(attr):
        return attr[a]  # type: ignore[no-any-return]
    return None


def _fold_select(condition: Value, a: Value, b: Value) -> Value | None:
    if condition is TRUE or a is b:
        return a
    if condition is FALSE:
        return b
    return condition if a is TRUE and b is FALSE else None


def _fold_binary(op: str, a: Value, b: Value) -> Value | None:
    exact = a.type.kind != "f"
    if op in ("add", "mul", "and", "or", "xor") and a.op == "const":
        a, b = b, a
    if b.op == "const":
        if b.attr == 1 and op in ("mul", "div"):
            return a
        if exact and b.attr == 0:
            if op in ("add", "sub", "or", "xor", "shl", "shr"):
                return a
            if op in ("mul", "and"):
                return b
        if b is TRUE and op in ("and", "or"):
            return a if op == "and" else TRUE
    elif exact and a is b:
        if op in ("and", "or"):
            return a
        if op in ("sub", "xor"):
            return const(a.type, 0)
    elif exact and op == "sub" and a.op == "add" and b in a.args:
        return a.args[1] if a.args[0] is b else a.args[0]
    return None
