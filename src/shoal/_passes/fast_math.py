"""Replaces division, roots, powers and sines by faster sequences that are good to 4 ulp."""

import math

import numpy as np

from shoal._ir.nodes import Block, Value, const, values
from shoal._ir.program import Function
from shoal._ir.types import F32
from shoal._passes.edges import is_whole, near_edges, rounded_values
from shoal._passes.rewriter import Rewriter

# Each multiplication adds at most one ulp.
_MAX_PRODUCT_POWER = 5
# Beyond this exponent, the general routine costs hardly more.
_MAX_COMPENSATED_POWER = 32
_SEARCH_DEPTH = 6


def relax(function: Function) -> Function:
    return _Relax(function.body).function(function)


class _Relax(Rewriter):
    """The rewriter that substitutes the faster operations, except where `edges` forbids it."""

    def __init__(self, body: Block) -> None:
        super().__init__()
        self._keep_exact, self._near_edges = rounded_values(body), near_edges(body)
        sines, cosines = ({v.args for v in values(body) if v.op == op} for op in ("sin", "cos"))
        self._paired = sines & cosines

    def value(self, old: Value, args: list[Value]) -> Value:
        if old.op in ("sin", "cos") and old.type is F32 and old.args not in self._paired:
            return self.b.emit(f"lone_{old.op}", *args)
        if old.op == "pow" and args[0] is const(old.type, 2):
            return self.b.emit("exp2", args[1])
        if old not in self._keep_exact and (old.op == "pow" or old not in self._near_edges):
            if old.op == "sqrt":
                return self.b.emit("fast_sqrt", *args)
            if old.op == "div" and not is_whole(old.args[0]):
                return self._divide(*args)
            if old.op == "pow" and args[1].op == "const":
                return self._power(args[0], args[1].attr) or super().value(old, args)
        return super().value(old, args)

    def _divide(self, a: Value, divisor: Value) -> Value:
        b = self.b
        if divisor.op == "const":
            smallest = float(np.finfo(a.type.dtype).smallest_normal)
            if smallest <= abs(divisor.attr) <= 1 / smallest:
                return b.emit("mul", a, const(a.type, 1 / divisor.attr))
            return b.emit("div", a, divisor)
        base, halves = as_root_power(divisor, "fast_sqrt")
        if halves == 1:
            return b.emit("fast_div_sqrt", a, base)
        # With such a numerator, the reciprocal cannot overflow unless the quotient does.
        is_large = a.op == "const" and 1 <= abs(a.attr) < math.inf
        if halves == 3 and base not in divisor.args and not _is_never_negative(base, _SEARCH_DEPTH):
            # sqrt(-0.0) ** 3 is negative, unlike the x * sqrt(x) that replaces it.
            a = b.emit("mul", a, b.emit("copysign", const(a.type, 1), base))
        if halves == 3 and is_large:
            return b.emit("mul", a, b.emit("fast_rsqrt3", base))
        if halves == 3:
            return b.emit("fast_div_sqrt3", a, base)
        return b.emit("fast_div", a, divisor)

    def _power(self, x: Value, exponent: float) -> Value | None:
        b, one, size = self.b, const(x.type, 1), abs(exponent)
        if exponent in range(3, _MAX_PRODUCT_POWER + 1):
            square = b.emit("mul", x, x)
            even = square if exponent == 3 else b.emit("mul", square, square)
            return even if exponent == 4 else b.emit("mul", even, x)
        if exponent in range(_MAX_PRODUCT_POWER + 1, _MAX_COMPENSATED_POWER + 1):
            return self._compensated_power(x, int(exponent))
        if exponent == -2:
            reciprocal = b.emit("fast_div", one, x)
            return b.emit("mul", reciprocal, reciprocal)
        if size not in (1.5, 0.5, 0.25, 0.125):
            return None
        if not _is_never_negative(x, _SEARCH_DEPTH):
            # Unlike a root, a power takes -0.0 and -inf as it does 0.0 and inf.
            at_infinity = b.emit("eq", x, const(x.type, -math.inf))
            x = b.emit("add", x, const(x.type, 0.0))
            x = b.emit("select", at_infinity, const(x.type, math.inf), x)
        if size == 1.5:
            if exponent < 0:
                return b.emit("fast_rsqrt3", x)
            return b.emit("mul", x, b.emit("fast_sqrt", x))
        for _ in range(round(-math.log2(size)) - 1):
            x = b.emit("fast_sqrt", x)
        return b.emit("fast_sqrt", x) if exponent > 0 else b.emit("fast_div_sqrt", one, x)

    def _compensated_power(self, x: Value, exponent: int) -> Value:
        """By squaring and multiplying, with the rounding errors gathered on the side."""
        b, high, low = self.b, x, None
        for is_square in (each for bit in f"{exponent:b}"[1:] for each in (1, 0)[: 1 + int(bit)]):
            factor = high if is_square else x
            product = b.emit("mul", high, factor)
            error = b.emit("fma", high, factor, b.emit("neg", product))
            if low is not None:
                error = b.emit("fma", low, b.emit("add", high, high) if is_square else x, error)
            high, low = product, error
        assert low is not None
        # Beside a zero, an infinity or NaN, the error means nothing.
        is_finer = b.emit("lt", b.emit("abs", low), b.emit("abs", high))
        return b.emit("select", is_finer, b.emit("add", high, low), high)


def as_root_power(value: Value, root: str, depth: int = _SEARCH_DEPTH) -> tuple[Value, int]:
    """`(x, n)` such that the value is sqrt(x) ** n, where `root` is the operation for sqrt."""
    if value.op == root:
        return value.args[0], 1
    if value.op == "mul" and depth:
        for a, b in (value.args, value.args[::-1]):
            base, halves = as_root_power(a, root, depth - 1)
            if halves == 1 and b is base:
                return base, 3
            if halves == 1 and b.op == "mul" and b.args == (a, a):
                return base, 3
    return value, 2


def _is_never_negative(value: Value, depth: int) -> bool:
    if value.op == "const":
        return math.copysign(1, value.attr) > 0
    if value.op in ("abs", "exp", "hypot") or (value.op == "mul" and len(set(value.args)) == 1):
        return True
    if value.op in ("add", "mul", "fast_sqrt", "fast_div", "select") and depth:
        return all(_is_never_negative(arg, depth - 1) for arg in value.args[-2:])
    return False
