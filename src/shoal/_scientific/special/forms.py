"""How a function of numbers becomes a built-in, and what such functions ask of the front end."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from shoal._frontend import compile_time, constants, costly, kinds
from shoal._frontend.builtins.intrinsics import format_of, horner, normal_div
from shoal._frontend.builtins.numeric.forms import evaluate
from shoal._frontend.builtins.numeric.ufuncs import on_elements
from shoal._frontend.derivatives import transforms
from shoal._frontend.library.support import inexact
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin, Kind, Number
from shoal._ir.types import FLOAT64

# Of a short function, for the elements of an array. Those that are wide are long.
_MOST_COPIES = 16
Fit = dict[int, tuple[float, ...]]


def enter(function: Any, meaning: Any) -> None:
    """Register a meaning for run-time values. Constants are still left to the function itself."""

    def run(t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        if "out" not in kwargs and constants.is_constant(t, *args, *kwargs.values()):
            return compile_time.call(t, function, *args, **kwargs)
        return t.call(meaning, *args, **kwargs)

    if isinstance(meaning, Builtin):  # so that a wrong call is refused in the function's own name
        run.__signature__ = inspect.signature(meaning.run)  # type: ignore[attr-defined]
    FUNCTIONS[function] = Builtin(run)


def of_reals(name: str, form: Any, count: int = 1, is_wide: bool = False) -> Any:
    """A function of real arrays. One that `is_wide` is computed in float64, and then rounded."""

    def run(t: Tracer, *operands: Any) -> Any:
        kind = kinds.inexact_kind(t, kinds.common_kind(t, *operands))
        if kind.category == "c":
            t.refuse(f"{name}() does not apply to {kind.dtype}. Take z.real or abs(z).")
        found = evaluate(t, form, Kind(FLOAT64) if is_wide else kind, *operands)
        return kinds.coerce(t, found, kind)

    return on_elements(
        count, run, partial(costly.elementwise, copies=1 if is_wide else _MOST_COPIES)
    )


def bound(form: Any, *settings: Any) -> Builtin:
    """A form whose first arguments are these constants."""
    return Builtin(lambda t, *numbers: t.call(form, *settings, *numbers))


def slope_by(at: int, function: Callable[..., Any], *args: Any) -> Any:
    """The slope of a function's own steps by one argument, or 0 if that is a constant."""
    raise NotImplementedError("It exists only in traced code.")


@implements(slope_by)
def _slope_by(t: Tracer, at: int, function: Any, *args: Any) -> Any:
    if not isinstance(kinds.known(args[at]), Number):
        return 0.0
    tangents = [float(place == at) for place in range(len(args))]
    return transforms.pushed(*transforms.seeded_call(t, function, args, tangents))


def series(x: Any, coefficients: tuple[float, ...]) -> Any:
    """A polynomial, from its constant term up."""
    return horner(inexact(x), coefficients)


def fitted(x: Any, above: Fit, below: Fit | None = None) -> Any:
    """A fitted polynomial, or a quotient of two, with the coefficients for the width of x."""
    bits = bits_of(x)
    top = series(x, above[bits])
    return top if below is None else normal_div(top, series(x, below[bits]))


def bits_of(x: Any) -> int:
    return format_of(inexact(x)).bits
