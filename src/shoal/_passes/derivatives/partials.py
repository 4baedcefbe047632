"""The slope of each operation on floats, by each of its operands."""

import math
from collections.abc import Callable

from shoal._ir.builder import Builder
from shoal._ir.nodes import Value, const

# Operations that pass a slope on as it is, or with its sign changed.
SIGNS: dict[str, tuple[int, ...]] = {
    "add": (1, 1),
    "sub": (1, -1),
    "neg": (-1,),
    "plus_slope": (1, 1),
    **dict.fromkeys(("seed", "stopped", "no_slope", "aside"), (1,)),
}
FLAT = frozenset({"floor", "ceil", "trunc", "rint", "lookup", "slope_error"})
# Their slopes are infinite at the ends of their domains.
STEEP = frozenset(
    "sqrt fast_sqrt normal_sqrt pow log log2 log10 log1p asin acos acosh atanh".split()  # noqa: SIM905
)


class _Term:
    """A value with Python's operators, which emit operations."""

    def __init__(self, b: Builder, value: Value) -> None:
        self.b, self.value = b, value

    def apply(self, op: str, *others: "_Term | float") -> "_Term":
        return _Term(self.b, self.b.emit(op, self.value, *map(self.like, others)))

    def like(self, other: "_Term | float") -> Value:
        return other.value if isinstance(other, _Term) else const(self.value.type, other)

    def constant(self, number: float) -> "_Term":
        return _Term(self.b, self.like(number))

    def pick(self, op: str, other: float, a: "_Term | float", b: "_Term | float") -> "_Term":
        """`a` where this compares so with `other`, and else `b`."""
        holds = self.b.emit(op, self.value, self.like(other))
        return _Term(self.b, self.b.emit("select", holds, self.like(a), self.like(b)))

    def __add__(self, other: "_Term | float") -> "_Term":
        return self.apply("add", other)

    def __sub__(self, other: "_Term | float") -> "_Term":
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> "_Term":
        return self.constant(other) - self

    def __mul__(self, other: "_Term | float") -> "_Term":
        return self.apply("mul", other)

    def __truediv__(self, other: "_Term | float") -> "_Term":
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> "_Term":
        return self.constant(other) / self

    def __neg__(self) -> "_Term":
        return self.apply("neg")


def _sign(x: _Term) -> _Term:
    return x.constant(1).apply("copysign", x)


def _gaussian(x: _Term) -> _Term:
    return (-(x * x)).apply("exp") * (2 / math.sqrt(math.pi))


def _sech_squared(x: _Term) -> _Term:
    # 1 - tanh(x) ** 2 would lose all its digits in the tails.
    small = (x.pick("lt", 0, x, -x) * 2).apply("exp")
    return small * 4 / ((small + 1) * (small + 1))


def _power_by_base(power: _Term, x: _Term, y: _Term) -> _Term:
    if y.value.op == "const" and y.value.attr in range(6):
        factors = [x] * (int(y.value.attr) - 1)
        return math.prod(factors, start=y)
    b, size = x.b, power.apply("abs")
    least = 2.0 ** (-126 if x.value.type.bits == 32 else -1022)
    is_normal = b.emit(
        "and", b.emit("le", x.like(least), size.value), size.apply("lt", math.inf).value
    )
    usual = y * (power / x)
    is_usual = b.emit("and", is_normal, x.apply("ne", 0).value)
    is_special = b.both(b.guard, b.emit("rarely", b.emit("not", is_usual)))
    with b.under(is_special):
        special = y.pick("eq", 0, 0, y * x.apply("pow", y - 1))
    return _Term(b, b.emit("select", is_special, special.value, usual.value))


def _leg(hypotenuse: _Term, x: _Term) -> _Term:
    return x / hypotenuse.pick("eq", 0, 1, hypotenuse)


def _over_squares(top: _Term, x: _Term, y: _Term) -> _Term:
    radius = x.apply("hypot", y)
    return top / radius / radius


# For each operand, its partial as a function of the result and the operands, or None for 0.
_Rule = tuple[Callable[..., _Term] | None, ...]
_QUOTIENT: _Rule = (lambda q, a, b: 1 / b, lambda q, a, b: -(q * (1 / b)))
_REMAINDER: _Rule = (lambda r, x, y: r.constant(1), lambda r, x, y: ((r - x) / y).apply("rint"))
RULES: dict[str, _Rule] = {
    "mul": (lambda r, a, b: b, lambda r, a, b: a),
    "fma": (lambda r, a, b, c: b, lambda r, a, b, c: a, lambda r, a, b, c: r.constant(1)),
    **dict.fromkeys(("div", "fast_div", "normal_div"), _QUOTIENT),
    **dict.fromkeys(("sqrt", "fast_sqrt", "normal_sqrt"), (lambda r, x: (0.5 / r).apply("abs"),)),
    **dict.fromkeys(("fmod", "remainder"), _REMAINDER),
    "abs": (lambda r, x: x.pick("eq", 0, 0, _sign(x)),),
    "copysign": (lambda r, a, b: _sign(a) * _sign(b), None),
    "exp": (lambda r, x: r,),
    "exp2": (lambda r, x: r * math.log(2),),
    "expm1": (lambda r, x: x.apply("exp"),),
    "log": (lambda r, x: 1 / x,),
    "log2": (lambda r, x: math.log2(math.e) / x,),
    "log10": (lambda r, x: math.log10(math.e) / x,),
    "log1p": (lambda r, x: 1 / (x + 1),),
    "cbrt": (lambda r, x: 1 / (r * r * 3),),
    "sin": (lambda r, x: x.apply("cos"),),
    "cos": (lambda r, x: -x.apply("sin"),),
    "tan": (lambda r, x: r * r + 1,),
    "asin": (lambda r, x: 1 / ((1 - x) * (x + 1)).apply("sqrt"),),
    "acos": (lambda r, x: -1 / ((1 - x) * (x + 1)).apply("sqrt"),),
    "atan": (lambda r, x: 1 / (x * x + 1),),
    "sinh": (lambda r, x: x.apply("cosh"),),
    "cosh": (lambda r, x: x.apply("sinh"),),
    "tanh": (lambda r, x: _sech_squared(x),),
    "asinh": (lambda r, x: 1 / x.apply("hypot", 1),),
    "acosh": (lambda r, x: 1 / ((x - 1).apply("sqrt") * (x + 1).apply("sqrt")),),
    "atanh": (lambda r, x: 1 / ((1 - x) * (x + 1)),),
    "erf": (lambda r, x: _gaussian(x),),
    "erfc": (lambda r, x: -_gaussian(x),),
    "pow": (_power_by_base, lambda r, x, y: r * x.pick("eq", 0, 1, x).apply("log")),
    "hypot": (lambda r, x, y: _leg(r, x), lambda r, x, y: _leg(r, y)),
    "atan2": (lambda r, y, x: _over_squares(x, x, y), lambda r, y, x: _over_squares(-y, x, y)),
}


def partial(b: Builder, op: str, at: int, result: Value, *args: Value) -> Value:
    """The slope of an operation by its operand `at`."""
    rule = RULES[op][at]
    assert rule is not None
    return rule(*(_Term(b, value) for value in (result, *args))).value
