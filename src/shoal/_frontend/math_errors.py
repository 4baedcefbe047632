"""What Python's arithmetic raises. A kernel raises it only where an `except` would take it."""

import cmath
import math
import operator
from functools import partial, reduce
from typing import Any

from shoal._frontend import kinds, numpy_scalars
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Array, Dict, List, Table
from shoal._ir.nodes import FALSE, TRUE, Value, const

_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_TO_INTEGER = (int, round, math.floor, math.ceil, math.trunc)
# Of the functions that can give an infinity for finite arguments, these do so by overflowing.
_GROWING = "exp exp2 expm1 sinh cosh pow gamma lgamma ldexp fma sin cos"
# These give an infinity or NaN without complaint.
_QUIET = "hypot dist degrees radians prod sumprod fsum nextafter ulp isclose"


def is_no_number(x: Any) -> bool:
    """Whether Python is sure to raise a TypeError where it needs a float."""
    if isinstance(x, Array | Table):
        return any(isinstance(extent, int) and extent > 1 for extent in x.shape)
    return x is None or type(x) in (str, tuple, List, Dict)


def before_operator(t: Tracer, op: Any, a: Any, b: Any) -> None:
    if not (t.in_users_code and t.catches(ZeroDivisionError)) or numpy_scalars.among(t, a, b):
        return
    if op in _DIVISIONS:
        t.check(kinds.is_nonzero(t, b), "ZeroDivisionError", "division by zero")
    elif op is operator.pow:
        is_finite = t.b.emit("not", _any_part(t, _is_infinite, (b,)))
        _raise_if(t, ZeroDivisionError, _is_zero(t, a), _is_negative(t, b), is_finite)


def after_operator(t: Tracer, op: Any, operands: tuple[Any, Any], result: Any) -> None:
    if not (op is operator.pow and t.in_users_code and any(each.classes for each in t.handlers)):
        return
    if numpy_scalars.among(t, *operands):
        return
    is_pole = _is_zero(t, operands[0])
    _raise_if(
        t, OverflowError, t.b.emit("not", is_pole), _is_new(_is_infinite, t, operands, result)
    )
    if kinds.kind_of(t, result).category == "f":
        message = "a negative number to a fractional power is complex. Make it so, with complex(x)"
        t.limit(t.b.emit("not", _is_new(_is_nan, t, operands, result)), "ValueError", message)


def before_call(t: Tracer, function: Any, args: tuple[Any, ...]) -> None:
    if not (t.in_users_code and args and all(isinstance(x, NUMBERS) for x in args)):
        return
    if function in _TO_INTEGER and len(args) == 1:
        _raise_if(t, OverflowError, _any_part(t, _is_infinite, args))
    elif function is math.log and len(args) == 2:
        _raise_if(t, ValueError, _any_part(t, _is_at_most_zero, args))
        _raise_if(t, ZeroDivisionError, kinds.is_nonzero(t, t.call(operator.eq, args[1], 1)))


def after_call(t: Tracer, function: Any, args: tuple[Any, ...], result: Any) -> None:
    """As in C, a NaN or an infinity that no argument had is an error."""
    name = getattr(function, "__name__", "")
    is_ours = any(getattr(module, name, None) is function for module in (math, cmath))
    are_numbers = all(isinstance(x, NUMBERS) for x in (*args, result))
    if not (is_ours and are_numbers and t.in_users_code) or name in _QUIET.split():
        return
    if function is math.log and len(args) == 2:  # a quotient, which has been seen to
        return
    is_infinite, is_pole = _is_new(_is_infinite, t, args, result), TRUE
    if name in ("gamma", "lgamma"):
        is_whole = kinds.is_nonzero(t, t.call(operator.eq, t.call(round, args[0], 0), args[0]))
        is_pole = t.b.emit("and", is_whole, _any_part(t, _is_at_most_zero, args))
    elif name in _GROWING.split():
        is_pole = _is_zero(t, args[0]) if name == "pow" else FALSE
    _raise_if(t, OverflowError, t.b.emit("not", is_pole), is_infinite)
    _raise_if(t, ValueError, is_pole, is_infinite)
    _raise_if(t, ValueError, _is_new(_is_nan, t, args, result))


def _raise_if(t: Tracer, cls: type[Exception], *conditions: Value) -> None:
    messages = {ValueError: "math domain error", OverflowError: "math range error"}
    if t.catches(cls):
        ok = t.b.emit("not", reduce(partial(t.b.emit, "and"), conditions))
        t.check(ok, cls.__name__, messages.get(cls, "division by zero"))


def _any_part(t: Tracer, test: Any, numbers: tuple[Any, ...]) -> Value:
    """Whether a test holds for any real or imaginary part."""
    found = FALSE
    for x in numbers:
        for part in _inexact_parts(t, x):
            found = t.b.emit("or", found, test(t, part))
    return found


def _inexact_parts(t: Tracer, x: Any) -> tuple[Value, ...]:
    """A constant integer may be beyond the floats, so it counts as its sign."""
    kind = kinds.inexact_kind(t, kinds.kind_of(t, x))
    return kinds.coerce(t, max(-1, min(x, 1)) if isinstance(x, int) else x, kind).parts


def _is_new(test: Any, t: Tracer, operands: tuple[Any, ...], result: Any) -> Value:
    """Whether a test holds for the result, and for none of the operands."""
    if kinds.kind_of(t, result).category not in "fc":
        return FALSE
    had_none = t.b.emit("not", _any_part(t, test, operands))
    return t.b.emit("and", had_none, _any_part(t, test, (result,)))


def _is_zero(t: Tracer, x: Any) -> Value:
    return t.b.emit("not", kinds.is_nonzero(t, x))


def _is_negative(t: Tracer, x: Any) -> Value:
    real = _inexact_parts(t, x)[0]
    return t.b.emit("lt", real, const(real.type, 0))


def _is_at_most_zero(t: Tracer, x: Value) -> Value:
    return t.b.emit("le", x, const(x.type, 0))


def _is_infinite(t: Tracer, x: Value) -> Value:
    return t.b.emit("eq", t.b.emit("abs", x), const(x.type, math.inf))


def _is_nan(t: Tracer, x: Value) -> Value:
    return t.b.emit("ne", x, x)
