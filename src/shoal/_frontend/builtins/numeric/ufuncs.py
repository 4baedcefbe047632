"""NumPy's elementwise functions, on numbers and on small arrays."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shoal._frontend import arrays, kinds, scalars
from shoal._frontend.arrays import ARRAYS
from shoal._frontend.builtins.numeric.forms import Forms, apply, evaluate, taking
from shoal._frontend.library import complex_functions, elementwise, integers, reals
from shoal._frontend.registry import FOLDED, FUNCTIONS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin, Kind, describe
from shoal._ir.nodes import Value
from shoal._ir.types import BOOLEAN

_SAME = Builtin(lambda t, x: x)
_NEVER, _ALWAYS = Builtin(lambda t, x: False), Builtin(lambda t, x: True)
_SQUARE = Builtin(lambda t, x: scalars.binary(t, operator.mul, x, x))
_RECIPROCAL = Builtin(lambda t, x: scalars.binary(t, operator.truediv, 1.0, x))
_ANALYTIC = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh"
_ANALYTIC += " asin acos atan asinh acosh atanh"

_FORMS: dict[np.ufunc, Forms] = {
    **{getattr(np, n): Forms(n, getattr(complex_functions, n)) for n in _ANALYTIC.split()},
    **{getattr(np, n): Forms(n) for n in ("cbrt", "atan2", "hypot", "copysign")},
    **{getattr(np, n): Forms(n, None, _SAME, _SAME) for n in ("floor", "ceil", "trunc")},
    **dict.fromkeys((np.degrees, np.rad2deg), Forms(reals.degrees)),
    **dict.fromkeys((np.radians, np.deg2rad), Forms(reals.radians)),
    np.absolute: Forms("abs", abs, abs, _SAME),
    np.rint: Forms("rint", complex_functions.rint),
    np.fabs: Forms("abs"),
    np.negative: Forms("neg", operator.neg, "neg"),
    np.positive: Forms(_SAME, _SAME, _SAME),
    np.conjugate: Forms(_SAME, complex_functions.conjugate, _SAME),
    np.square: Forms(_SQUARE, _SQUARE, _SQUARE),
    np.reciprocal: Forms(_RECIPROCAL, _RECIPROCAL, integers.reciprocal),
    np.sign: Forms(reals.sign, complex_functions.sign, integers.sign),
    np.maximum: Forms(reals.maximum, None, integers.maximum, "or"),
    np.minimum: Forms(reals.minimum, None, integers.minimum, "and"),
    np.fmax: Forms(reals.fmax, None, integers.maximum, "or"),
    np.fmin: Forms(reals.fmin, None, integers.minimum, "and"),
    np.fmod: Forms("fmod", None, integers.fmod),
    np.float_power: Forms(operator.pow, operator.pow),
    np.heaviside: Forms(reals.heaviside),
    np.logaddexp: Forms(reals.logaddexp),
    np.logaddexp2: Forms(reals.logaddexp2),
    np.isnan: Forms(reals.isnan, complex_functions.isnan, _NEVER),
    np.isinf: Forms(reals.isinf, complex_functions.isinf, _NEVER),
    np.isfinite: Forms(reals.isfinite, complex_functions.isfinite, _ALWAYS),
    np.signbit: Forms(reals.signbit),
    np.gcd: Forms(integer=integers.gcd),
    np.lcm: Forms(integer=integers.wrapping_lcm),
    np.invert: Forms(integer="not", boolean="not"),
    np.bitwise_count: Forms(integer=integers.narrow_bit_count),
}
_OPERATORS: dict[np.ufunc, scalars.Operator] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
}


def on_elements(
    count: int, on_numbers: Callable[..., Any], spread: Any = arrays.elementwise
) -> Builtin:
    """A ufunc of `count` operands, from a function of the tracer and numbers."""

    def run(t: Tracer, *operands: Any, out: Any = None) -> Any:
        result = spread(t, partial(on_numbers, t), *operands)
        if out is None:
            return result
        if not isinstance(out, ARRAYS):
            t.refuse(f"out= must be an array, but this is {describe(out)}.")
        arrays.assign(t, out, result)
        return out

    return taking(count, run, "out")


def _by_forms(name: str, forms: Forms) -> Callable[..., Any]:
    return lambda t, *operands: apply(t, f"{name}()", forms, *operands)


def _by_operator(op: scalars.Operator) -> Callable[..., Any]:
    return lambda t, a, b: arrays.ufunc(t, op, a, b)


def _truth(t: Tracer, x: Any) -> Value:
    return scalars.convert(t, x, BOOLEAN).value


def _logical(op: str) -> Callable[..., Any]:
    return lambda t, *xs: kinds.boolean(t.b.emit(op, *(_truth(t, x) for x in xs)))


def _real_kind(t: Tracer, *operands: Any) -> Kind:
    kind = kinds.inexact_kind(t, kinds.common_kind(t, *operands))
    if kind.category == "c":
        t.refuse("A real number is needed here. Take z.real or abs(z).")
    return kind


def _by_neighbour(form: Any) -> Callable[..., Any]:
    def run(t: Tracer, *operands: Any) -> Any:
        kind = _real_kind(t, *operands)
        if kind.dtype.itemsize == 2:
            t.refuse(f"{kind.dtype} is computed in float32, so it has no neighbours. Convert it.")
        return evaluate(t, form, kind, *operands)

    return run


def _ldexp(t: Tracer, x: Any, n: Any) -> Any:
    return evaluate(t, reals.ldexp, _real_kind(t, x), x, n=kinds.as_integer(t, n, "The exponent"))


_ON_NUMBERS: dict[np.ufunc, Callable[..., Any]] = {
    **{ufunc: _by_forms(ufunc.__name__, forms) for ufunc, forms in _FORMS.items()},
    **{ufunc: _by_operator(op) for ufunc, op in _OPERATORS.items()},
    **{getattr(np, f"logical_{op}"): _logical(op) for op in ("and", "or", "xor", "not")},
    np.nextafter: _by_neighbour(reals.nextafter),
    np.spacing: _by_neighbour(reals.spacing),
    np.ldexp: _ldexp,
}
FUNCTIONS.update({ufunc: on_elements(ufunc.nin, run) for ufunc, run in _ON_NUMBERS.items()})
FOLDED.update(_FORMS)

FUNCTIONS.update(
    {
        np.sinc: on_elements(1, _by_forms("sinc", Forms(reals.sinc, reals.sinc))),
        np.clip: elementwise.clip,
        np.round: elementwise.around,
        np.around: elementwise.around,
        np.isclose: elementwise.isclose,
        np.allclose: elementwise.allclose,
        np.array_equal: elementwise.array_equal,
        np.nan_to_num: elementwise.nan_to_num,
        np.isposinf: elementwise.isposinf,
        np.isneginf: elementwise.isneginf,
        np.angle: elementwise.angle,
        np.select: elementwise.select,
        np.divmod: elementwise.divmod,
    }
)


@implements(np.where)
def _where(t: Tracer, condition: Any, x: Any, y: Any, /) -> Any:
    def choose(chosen: Any, a: Any, b: Any) -> Any:
        return kinds.select(t, _truth(t, chosen), a, b)

    return arrays.elementwise(t, choose, condition, x, y)


@implements(np.modf)
def _modf(t: Tracer, x: Any, /) -> tuple[Any, ...]:
    return _both_results(t, reals.modf, x)


@implements(np.frexp)
def _frexp(t: Tracer, x: Any, /) -> tuple[Any, ...]:
    fraction, exponent = _both_results(t, reals.frexp, x)
    return fraction, t.call(np.int32, exponent)


def _both_results(t: Tracer, form: Any, x: Any) -> tuple[Any, ...]:
    def result(at: int, item: Any) -> Any:
        return evaluate(t, form, _real_kind(t, item), item)[at]

    return tuple(arrays.elementwise(t, partial(result, at), x) for at in (0, 1))
