"""Replaces float32 functions by approximations, in terms of a GPU's own instructions.

They are spelled out here as far as possible, so that their constant factors merge with the
kernel's, and so that a reciprocal or a logarithm is shared and leaves loops.
"""

import math

from shoal._ir.nodes import Value, const
from shoal._ir.ops import OPS
from shoal._ir.program import Function
from shoal._ir.types import F32
from shoal._passes.edges import is_whole, rounded_values
from shoal._passes.fast_math import as_root_power
from shoal._passes.rewriter import Rewriter

_LOGARITHMS = {"log": math.log(2), "log2": 1.0, "log10": math.log10(2)}
_MAX_PRODUCT_POWER = 32
# A factor between these is a normal number, and so is its reciprocal.
_LEAST, _GREATEST = 2.0**-126, 2.0**126


def approximate(function: Function) -> Function:
    return _Approximate(rounded_values(function.body)).function(function)


class _Approximate(Rewriter):
    """The rewriter that approximates float32 operations, except those in `keep_exact`."""

    def __init__(self, keep_exact: set[Value]) -> None:
        super().__init__()
        self._keep_exact = keep_exact

    def value(self, old: Value, args: list[Value]) -> Value:
        is_open = old.type is F32 and old not in self._keep_exact
        return (is_open and self._replacement(old.op, args)) or super().value(old, args)

    def _replacement(self, op: str, args: list[Value]) -> Value | None:
        match op, args:
            case "div", [a, divisor]:
                return self._divide(a, divisor)
            case "pow", [x, y]:
                return self._power(x, y)
            case "hypot", [x, y]:
                return self._hypot(x, y)
            case "exp", [x]:
                return self._rough("exp2", self._times(x, math.log2(math.e)))
            case "log" | "log2" | "log10", [x]:
                return self._times(self._rough("log2", x), _LOGARITHMS[op])
            case "mul", [x, y] if y.op == "const" and _is_logarithm(x):
                return self._times(x, y.attr)
            case "mul", [x, y] if x.op == "const" and _is_logarithm(y):
                return self._times(y, x.attr)
        return self._rough(op, *args) if f"approximate_{op}" in OPS else None

    def _rough(self, op: str, *args: Value) -> Value:
        return self.b.emit(f"approximate_{op}", *args)

    def _times(self, x: Value, factor: float) -> Value:
        base, own = _without_factor(x)
        if _LEAST <= abs(own * factor) <= _GREATEST:
            x, factor = base, own * factor
        return self.b.emit("mul", x, const(F32, factor))

    def _divide(self, a: Value, divisor: Value) -> Value | None:
        if divisor.op == "const":
            is_exact = is_whole(a) or not _LEAST <= abs(divisor.attr) <= _GREATEST
            return None if is_exact else self.b.emit("mul", a, const(F32, 1 / divisor.attr))
        base, halves = as_root_power(divisor, "approximate_sqrt")
        if halves == 2:
            return self.b.emit("mul", a, self._rough("reciprocal", divisor))
        return self.b.emit("mul", a, self._product(self._rough("rsqrt", base), halves))

    def _hypot(self, x: Value, y: Value) -> Value:
        b = self.b
        square = b.emit("fma", x, x, b.emit("mul", y, y))
        root = self._rough("sqrt", square)
        bounds = (
            b.emit("le", const(F32, _LEAST), square),
            b.emit("le", square, const(F32, _GREATEST)),
        )
        return b.unless_rarely(root, b.emit("not", b.emit("and", *bounds)), "hypot", x, y)

    def _power(self, x: Value, y: Value) -> Value:
        if x.op == "const" and 0 < x.attr < math.inf and x.attr != 1:
            return self._rough("exp2", self._times(y, math.log2(x.attr)))
        if y.op != "const" or not 0 < abs(y.attr) < math.inf:
            return self._any_power(x, y)
        size, is_positive = abs(y.attr), y.attr > 0
        if size in range(_MAX_PRODUCT_POWER + 1):
            return self._product(x if is_positive else self._rough("reciprocal", x), int(size))
        if size in (0.5, 1.5):
            return self._product(self._rough("sqrt" if is_positive else "rsqrt", x), int(2 * size))
        if size.is_integer():
            return self._rough("pow", x, y)
        return self._rough("exp2", self.b.emit("mul", self._rough("log2", x), y))

    def _any_power(self, x: Value, y: Value) -> Value:
        b = self.b
        exponent = b.emit("mul", self._rough("log2", x), y)
        power = self._rough("exp2", exponent)
        # A negative base, 0**0 and the like give NaN here, and go to the full routine.
        return b.unless_rarely(power, b.emit("ne", exponent, exponent), "approximate_pow", x, y)

    def _product(self, x: Value, count: int) -> Value:
        if count == 1:
            return x
        half = self._product(x, count // 2)
        square = self.b.emit("mul", half, half)
        return self.b.emit("mul", square, x) if count % 2 else square


def _without_factor(value: Value) -> tuple[Value, float]:
    """`(x, c)` such that the value is x times the constant c."""
    if value.op == "neg":
        x, factor = _without_factor(value.args[0])
        return x, -factor
    if value.op == "mul":
        for x, other in (value.args, value.args[::-1]):
            if other.op == "const":
                return x, other.attr
    return value, 1.0


def _is_logarithm(value: Value) -> bool:
    return _without_factor(value)[0].op == "approximate_log2"
