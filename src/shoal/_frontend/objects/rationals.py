"""A `Fraction` or a `Decimal` beside a run-time number, which Python would treat exactly."""

import math
import operator
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from shoal._frontend.scalars import COMPARISONS, Operator
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Number

_MIRRORED: dict[Operator, Operator] = {operator.lt: operator.gt, operator.le: operator.ge}
_MIRRORED |= {after: before for before, after in _MIRRORED.items()}
# If both operands are scaled, the first sort's results are too, and the second's stay the same.
_SUMS, _QUOTIENTS = (
    (operator.add, operator.sub, operator.mod),
    (operator.truediv, operator.floordiv),
)
_LARGEST_TERM = 2**31


def by_operator(t: Tracer, op: Operator, a: Any, b: Any) -> Any:
    """The result, or None if these are other operands. Where Python has a Fraction, a float."""
    x, exact = (a, b) if type(a) is Number else (b, a)
    if type(x) is not Number or type(exact) not in (Fraction, Decimal):
        return None
    if op in COMPARISONS and x.kind.category != "c" and math.isfinite(exact):
        return _compared(t, op if x is a else _MIRRORED.get(op, op), x, Fraction(exact))
    if type(exact) is Decimal:
        return None
    p, q = exact.as_integer_ratio()
    if x.kind.category == "i" and max(abs(p), q) < _LARGEST_TERM:  # so that it rounds only once
        if op is operator.mul:
            return t.call(operator.truediv, t.call(op, t.call(int, x), p), q)
        if op in (*_SUMS, *_QUOTIENTS):
            scaled = t.call(operator.mul, t.call(int, x), q)
            found = t.call(op, scaled, p) if x is a else t.call(op, p, scaled)
            return t.call(operator.truediv, found, q) if op in _SUMS else found
    return t.call(op, x, float(exact)) if x is a else t.call(op, float(exact), x)


def _compared(t: Tracer, op: Any, x: Number, bound: Fraction) -> Any:
    """A comparison with a neighbour of the bound, such that no value of `x` lies between them."""
    is_float = x.kind.category == "f"
    x, near = (t.call(np.float64, x), float(bound)) if is_float else (x, math.floor(bound))
    if near == bound:
        return t.call(op, x, near)
    if op in (operator.eq, operator.ne):
        return op is operator.ne
    below, above = (operator.le, operator.gt) if near < bound else (operator.lt, operator.ge)
    return t.call(below if op in (operator.lt, operator.le) else above, x, near)
