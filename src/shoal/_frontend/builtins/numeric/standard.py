"""The `math` and `cmath` modules."""

import cmath
import math
from contextlib import suppress
from typing import Any

import numpy as np

from shoal._frontend import constants, indexing, kinds, scalars
from shoal._frontend.builtins.numeric.forms import evaluate, taking
from shoal._frontend.kinds import WEAK_INT
from shoal._frontend.library import complex_functions, integers, reals, support
from shoal._frontend.math_errors import is_no_number
from shoal._frontend.objects import members
from shoal._frontend.registry import FOLDED, FUNCTIONS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, PYTHON_NUMBERS, TRACED, Builtin, Kind, List, describe
from shoal._ir.types import U64, common_dtype

_CIRCULAR = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
_OPERATIONS = f"{_CIRCULAR} sqrt cbrt exp exp2 expm1 log2 log10 log1p erf erfc gamma lgamma"

# By the number of operands, each function's form.
_REAL: dict[int, dict[str, Any]] = {
    1: {name: name for name in _OPERATIONS.split()}
    | {"fabs": "abs"}
    | {
        name: getattr(reals, name)
        for name in ("isnan", "isinf", "isfinite", "degrees", "radians", "modf", "frexp", "ulp")
    },
    2: {name: name for name in ("atan2", "copysign", "fmod", "remainder")}
    | {"pow": Builtin(scalars.power), "nextafter": reals.nextafter},
    3: {"fma": "fma"},
}
_COMPLEX = f"{_CIRCULAR} sqrt exp log10 phase polar isnan isinf isfinite"


def _inexact_kind(t: Tracer, *operands: Any) -> Kind:
    """Python's functions give Python's floats: the working float, unless an operand is wider."""
    dtype = t.weak_float.dtype
    for x in operands:
        if not isinstance(x, NUMBERS):
            t.refuse(
                f"The functions of math and cmath take numbers, but this is {describe(x)}. "
                "NumPy's functions take arrays.",
                TypeError if is_no_number(x) else None,
            )
        if (kind := kinds.kind_of(t, x)).category in "fc":
            dtype = common_dtype(dtype, kinds.real_kind(kind).dtype)
    return Kind(dtype, weak=dtype == t.weak_float.dtype)


def _as_float(t: Tracer, x: Any) -> Any:
    """An object that has a float, such as a `Fraction` or one of SymPy's numbers, as that."""
    if method := members.special(t, x, "__float__"):
        return t.call(method)
    is_foreign = not isinstance(x, (*NUMBERS, *TRACED)) and hasattr(type(x), "__float__")
    return constants.evaluate(t, float, x) if is_foreign else x


def _real(t: Tracer, form: Any, *operands: Any, **options: Any) -> Any:
    operands = tuple(_as_float(t, x) for x in operands)
    kind = _inexact_kind(t, *operands)
    if any(kinds.kind_of(t, x).category == "c" for x in operands):
        raises = TypeError if all(map(kinds.has_pythons_type, operands)) else None
        t.refuse("A real number is needed here. Use cmath or NumPy for a complex one.", raises)
    return evaluate(t, form, kind, *operands, **options)


def _complex(t: Tracer, form: Any, *operands: Any) -> Any:
    return evaluate(t, form, kinds.complex_kind(_inexact_kind(t, *operands)), *operands)


def _whole(t: Tracer, form: Any, *operands: Any) -> Any:
    for x in operands:
        kinds.as_integer(t, x, "The argument")
    is_unsigned = any(kinds.kind_of(t, x).dtype == U64.dtype for x in operands)
    return evaluate(
        t, form, kinds.common_kind(t, *operands) if is_unsigned else WEAK_INT, *operands
    )


def _register(function: Any, count: int, run: Any, form: Any) -> None:
    FUNCTIONS[function] = taking(count, lambda t, *operands: run(t, form, *operands))
    FOLDED.add(function)


def _rounded(t: Tracer, op: str, x: Any) -> Any:
    is_whole = isinstance(x, NUMBERS) and kinds.kind_of(t, x).category in "biu"
    return t.call(int, x if is_whole else _real(t, op, x))


def _counted(t: Tracer, form: Any, *operands: Any) -> Any:
    numbers = [kinds.as_integer(t, x, "The argument") for x in operands]
    numbers[0] = t.call(int, operands[0])  # fails for a uint64 that would be cut down
    for number in numbers:
        indexing.prefer_unrolled(t, number)  # constants get Python's unbounded integers
    return t.call(form, *numbers)


for _count, _forms in _REAL.items():
    for _name, _form in _forms.items():
        if hasattr(math, _name):
            _register(getattr(math, _name), _count, _real, _form)
for _name in _COMPLEX.split():
    _register(getattr(cmath, _name), 1, _complex, getattr(complex_functions, _name))
for _name in ("floor", "ceil", "trunc"):
    _register(getattr(math, _name), 1, _rounded, _name)
_register(cmath.rect, 2, _real, complex_functions.rect)
_register(math.isqrt, 1, _whole, integers.isqrt)
_register(math.factorial, 1, _counted, integers.factorial)
_register(math.comb, 2, _counted, integers.comb)

FUNCTIONS.update(
    {
        math.isclose: reals.isclose,
        cmath.isclose: reals.isclose,
        math.dist: reals.dist,
        math.prod: reals.prod,
    }
)
if hasattr(math, "sumprod"):
    FUNCTIONS[math.sumprod] = reals.sumprod


@implements(math.fsum)
def _fsum(t: Tracer, items: Any, /) -> Any:
    terms = t.read(items.slot) if isinstance(items, List) else items
    if type(terms) is tuple and all(type(x) in PYTHON_NUMBERS for x in terms):
        with suppress(ArithmeticError, ValueError, TypeError):  # the compiled form has the answer
            return math.fsum(terms)
    return t.call(reals.fsum, items)


@implements(math.log, folds=True)
def _log(t: Tracer, x: Any, base: Any = None, /) -> Any:
    return _real(t, "log", x) if base is None else _real(t, reals.log, x, base)


@implements(cmath.log, folds=True)
def _complex_log(t: Tracer, z: Any, base: Any = None, /) -> Any:
    return (
        _complex(t, complex_functions.log, z) if base is None else _complex(t, reals.log, z, base)
    )


@implements(math.hypot, folds=True)
def _hypot(t: Tracer, *sides: Any) -> Any:
    return _real(t, "hypot" if len(sides) == 2 else reals.hypot, *sides)


@implements(support.long_hypot)
def _long_hypot(t: Tracer, sides: Any) -> Any:
    kind = kinds.kind_of(t, _real(t, "abs", kinds.coerce(t, False, Kind(sides.dtype))))
    sides = t.call(np.asarray, sides, kinds.default_dtype(kind))
    return evaluate(t, reals.length_of, kind, sides=sides)


@implements(math.ldexp, folds=True)
def _ldexp(t: Tracer, x: Any, n: Any, /) -> Any:
    return _real(t, reals.ldexp, x, n=kinds.as_integer(t, n, "The exponent"))


@implements(math.gcd, folds=True)
def _gcd(t: Tracer, *numbers: Any) -> Any:
    return _whole(t, integers.checked_gcd, *numbers)


@implements(math.lcm, folds=True)
def _lcm(t: Tracer, *numbers: Any) -> Any:
    return _whole(t, integers.lcm, *numbers)


@implements(math.perm, folds=True)
def _perm(t: Tracer, n: Any, k: Any = None, /) -> Any:
    return _counted(t, integers.perm, n, n if k is None else k)
