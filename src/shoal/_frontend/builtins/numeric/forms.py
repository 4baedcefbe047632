"""Functions of numbers: promotes the operands, and picks the form for their type."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend import kinds
from shoal._frontend.kinds import WEAK_INT
from shoal._frontend.library import slopes, support
from shoal._frontend.quiet import quietly
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Builtin, Kind, Number
from shoal._ir.nodes import const
from shoal._ir.types import register_type


class Forms(NamedTuple):
    """A function's implementation for each sort of number: an IR operation's name, or a function.

    With no form of their own, bools count as integers and integers as floats.
    """

    real: Any = None
    complex: Any = None
    integer: Any = None
    boolean: Any = None


def apply(t: Tracer, name: str, forms: Forms, *operands: Any) -> Any:
    kind = kinds.common_kind(t, *operands)
    if kind.category == "b" and forms.boolean is None:
        kind = WEAK_INT
    if kind.category in "iu" and forms.integer is None:
        kind = kinds.inexact_kind(t, kind)
    others = {"f": forms.real, "c": forms.complex, "b": forms.boolean}
    form = others.get(kind.category, forms.integer)
    if form is None:
        remedy = "Take z.real or abs(z)" if kind.category == "c" else "Convert with int()"
        t.refuse(f"{name} does not apply to {kind.dtype}. {remedy}.")
    return evaluate(t, form, kind, *operands)


def evaluate(t: Tracer, form: Any, kind: Kind, *operands: Any, **options: Any) -> Any:
    """A form's result for operands converted to `kind`, in that kind's precision."""
    numbers = [kinds.coerce(t, x, kind) for x in operands]
    if t.levels and kind.category in "fc" and form in slopes.RULES:
        plain = (
            Builtin(lambda t, *xs, op=form: _operation(t, op, [*xs]))
            if isinstance(form, str)
            else form
        )
        # An option is a whole number, and the routine's tests of it are no reason for a warning.
        rule, extra = slopes.RULES[form], t.call(support.stopped, tuple(options.values()))
        form, options = Builtin(lambda t, *xs: t.call(support.sloped, plain, rule, *xs, *extra)), {}
    if isinstance(form, str):
        return _operation(t, form, numbers)
    if kind.category not in "fc":
        return _as_kind(t, t.call(form, *numbers, **options), kind)
    # The routine's literals must have its operands' precision, whatever the kernel's is.
    outer, t.weak_float = t.weak_float, Kind(register_type(kind.dtype).dtype, weak=True)
    try:
        inner = t.weak_float if kind.category == "f" else kinds.complex_kind(t.weak_float)
        result = t.call(form, *(Number(x.parts, inner) for x in numbers), **options)
    finally:
        t.weak_float = outer
    return _as_kind(t, result, kind)


def _operation(t: Tracer, op: str, numbers: list[Number]) -> Any:
    kind, values = numbers[0].kind, [x.value for x in numbers]
    # NumPy's remainder is not the IR's.
    has_twin = kind.category == "f" and op != "remainder" and hasattr(np, op)
    if has_twin and all(value.op == "const" for value in values):
        result = quietly(getattr(np, op), *(value.attr for value in values))
        return Number((const(values[0].type, result),), kind)
    return kinds.number(t.b.emit(op, *values), kind)


def _as_kind(t: Tracer, result: Any, kind: Kind) -> Any:
    if isinstance(result, tuple):
        return tuple(_as_kind(t, item, kind) for item in result)
    assert isinstance(result, NUMBERS)
    found = kinds.kind_of(t, result)
    if kind.category in "fc" and found.category in "fc":
        same = kinds.complex_kind(kind) if found.category == "c" else kinds.real_kind(kind)
        return kinds.coerce(t, result, same)
    if kind.category in "iu" and found == WEAK_INT:
        return kinds.number(kinds.coerce(t, result, kind, checked=False).value, kind)
    return result


def taking(count: int, run: Callable[..., Any], *keywords: str) -> Builtin:
    """A built-in of `count` operands, so that a call with any other number is refused."""
    parameter = inspect.Parameter
    parameters = [parameter(name, parameter.POSITIONAL_ONLY) for name in "txyzw"[: count + 1]]
    parameters += [parameter(name, parameter.KEYWORD_ONLY, default=None) for name in keywords]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return Builtin(run)
