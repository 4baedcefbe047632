"""The types of numbers: NumPy 2's promotion, and conversion between them."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Kind, Number, describe
from shoal._ir.builder import implies
from shoal._ir.nodes import TRUE, Value, const
from shoal._ir.ops import OF_WHOLE_VALUE, OPS, Big
from shoal._ir.storage import part_count
from shoal._ir.types import (
    BOOL,
    BOOLEAN,
    F32,
    FLOAT64,
    I64,
    INT64,
    U64,
    DType,
    Type,
    common_dtype,
    register_type,
)

BOOL_KIND = Kind(BOOLEAN)
WEAK_INT = Kind(INT64, weak=True)
# What may be converted to what, whatever the widths.
RANK = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
TOO_LARGE = (
    "a Python integer does not fit 64 bits. Start it as a float, or mask it or make it an np.int64 "
    "if it is meant to wrap"
)


def kind_of(t: Tracer, x: Any) -> Kind:
    if isinstance(x, Number):
        return x.kind
    if not isinstance(x, NUMBERS):
        t.refuse(f"A number is needed here, but this is {describe(x)}.")
    if isinstance(x, int):
        return BOOL_KIND if isinstance(x, bool) else WEAK_INT
    return t.weak_float if isinstance(x, float) else complex_kind(t.weak_float)


def complex_kind(kind: Kind) -> Kind:
    return Kind(np.promote_types(register_type(kind.dtype).dtype, np.complex64), kind.weak)


def real_kind(kind: Kind) -> Kind:
    return Kind(register_type(kind.dtype).dtype, kind.weak) if kind.category == "c" else kind


def widest(kind: Kind) -> Kind:
    """Python's own float or complex."""
    return Kind(np.dtype(complex if kind.category == "c" else float), weak=True)


def default_dtype(kind: Kind) -> DType:
    """The type of an array made from numbers of a kind. Constants are not rounded to 16 bits."""
    return register_type(kind.dtype).dtype if kind.weak and kind.category == "f" else kind.dtype


def inexact_kind(t: Tracer, kind: Kind) -> Kind:
    """The kind itself if it is a float or complex, or else the working float."""
    if kind.category in "fc":
        return kind
    return Kind(t.weak_float.dtype, kind.weak or kind.category == "b")


def promote(t: Tracer, a: Kind, b: Kind) -> Kind:
    if a == b:
        return a
    if RANK[a.category] < RANK[b.category]:
        a, b = b, a
    if b.category == "b" or (b.weak and not a.weak):
        return a
    if not a.weak:
        dtype = common_dtype(a.dtype, b.dtype)
        if a.category in "iu" and dtype.kind == "f":
            t.refuse(
                f"No integer type holds both {a.dtype} and {b.dtype}. Convert one of them, "
                "with np.uint64(x), int(x) or float(x)."
            )
        return Kind(dtype)
    if b.weak:
        return a
    if RANK[a.category] == RANK[b.category]:
        return b
    return complex_kind(b) if b.category == "f" else Kind(a.dtype)


def promote_all(t: Tracer, kinds: Iterable[Kind]) -> Kind:
    return functools.reduce(functools.partial(promote, t), kinds)


def common_kind(t: Tracer, *numbers: Any) -> Kind:
    kind = kind_of(t, numbers[0])
    for x in numbers[1:]:
        if type(x) is not Number or x.kind is not kind:
            kind = promote(t, kind, kind_of(t, x))
    return kind


def number(value: Value, kind: Kind) -> Any:
    """A real number. Python's own bools and ints are given as themselves when they are known."""
    if value.op == "const" and kind in (BOOL_KIND, WEAK_INT):
        return value.attr
    return Number((value,), kind)


def boolean(value: Value) -> Any:
    return number(value, BOOL_KIND)


def constant_number(x: Any, dtype: DType) -> Number:
    """A NumPy scalar as a `Number`, since it keeps its type in arithmetic."""
    parts = (x.real, x.imag) if dtype.kind == "c" else (x,)
    return Number(tuple(const(register_type(dtype), part) for part in parts), Kind(dtype))


def known(x: Any) -> Any:
    """The Python number that `x` is known to be, or else `x`."""
    if isinstance(x, Number) and all(part.op == "const" for part in x.parts):
        return x.value.attr if len(x.parts) == 1 else complex(*(part.attr for part in x.parts))
    return x


def coerce(t: Tracer, x: Any, kind: Kind, checked: bool = True) -> Number:
    """`x` as a kind that promotion chose. A Python int that does not fit it is a mistake."""
    if isinstance(x, Number) and x.twin:
        _require_twin_to_fit(t, x, kind)
        return cast(t, x, kind)
    if isinstance(x, Number) and x.kind == kind:
        return x
    type, source = register_type(kind.dtype), kind_of(t, x)
    if isinstance(x, Number):
        if checked and source == WEAK_INT and type.is_integer:
            _check_narrowing(t, x.value, kind.dtype)
        is_whole = checked and source == WEAK_INT and type is U64
        attr = OF_WHOLE_VALUE if is_whole else None
        parts = [t.b.emit("cast", part, type=type, attr=attr) for part in x.parts]
    elif isinstance(x, complex):
        parts = [const(type, x.real), const(type, x.imag)]
    else:
        if isinstance(x, int) and not _fits(x, type):
            shown = x if x.bit_length() < 200 else f"of {x.bit_length()} bits"
            t.refuse(f"The integer {shown} does not fit {kind.dtype}. Use a wider type or a float.")
        parts = [const(type, x)]
    return Number((*parts, const(type, 0))[: part_count(kind.dtype)], kind)


def _require_twin_to_fit(t: Tracer, x: Number, kind: Kind) -> None:
    assert x.twin
    python, holds = x.twin
    is_int = python is not None and x.kind.category in "iu"
    if is_int and kind.category in "iu" and is_narrow(t, kind):
        with t.under(t.b.both(t.b.guard, holds)):
            fits = _is_held(t, python_int(t, python), register_type(kind.dtype))
            t.check(
                fits,
                "OverflowError",
                f"a Python integer does not fit {kind.dtype}, which its variable holds on another "
                "path. Convert the other value with int()",
            )


def cast(t: Tracer, x: Any, kind: Kind) -> Number:
    """`x` as a kind, with no test: an integer wraps. Where a twin holds, that is converted."""
    if type(x) is int and kind.category in "iu":
        value = python_int(t, x) if kind == WEAK_INT else const(register_type(kind.dtype), x)
        return Number((value,), kind)
    if not isinstance(x, Number) or x.twin is None:
        return coerce(t, x, kind, checked=False)
    python, holds = x.twin
    if holds is TRUE:
        return alone(x) if kind == x.kind and t.in_users_code else cast(t, python, kind)
    typed = cast(t, alone(x), kind)
    if python is None or holds_its_twin(x) or typed.value.type is x.value.type:
        return typed
    pairs = zip(cast(t, python, kind).parts, typed.parts, strict=True)
    return Number(tuple(t.b.emit("select", holds, *pair) for pair in pairs), kind)


def alone(x: Any) -> Any:
    """A number without its twin."""
    return Number(x.parts, x.kind) if isinstance(x, Number) and x.twin else x


def at_full_width(t: Tracer, x: Any) -> Any:
    """A number with no twin, as a float64 or a complex128 if it had one."""
    if not isinstance(x, Number) or x.twin is None:
        return x
    return alone(x) if x.twin.number is None or holds_its_twin(x) else cast(t, x, widest(x.kind))


def is_narrow(t: Tracer, kind: Kind) -> bool:
    """Whether it is a type of NumPy's that loses some of what this kernel's Python numbers hold."""
    if kind.category in "fc":
        return register_type(kind.dtype) is F32 and t.weak_float.dtype == FLOAT64
    return kind.category in "iu" and kind.dtype != INT64


def holds_its_twin(x: Number) -> bool:
    """Whether its twin is a constant that its own type holds exactly."""
    python, type = x.twin and x.twin.number, x.value.type
    if not isinstance(python, int | float) or (isinstance(python, int) and not _fits(python, type)):
        return False
    return bool(const(type, python).attr == python or python != python)


def is_shared(t: Tracer, x: Any) -> bool:
    """Whether it is a Python number, at its full width, that is the same for all samples."""
    if not isinstance(x, Number):
        return isinstance(x, NUMBERS)
    if x.twin:
        return x.twin.holds is TRUE
    return x.kind in (WEAK_INT, BOOL_KIND) and is_uniform(t, x.value)


def is_uniform(t: Tracer, value: Value) -> bool:
    """Whether it comes from constants, shared numbers and shapes, for the samples that get here."""
    if value not in t.shared:
        if value.op == "input":
            t.shared[value] = value.attr.operand in t.scalar_operands
        elif not value.args or value.op.startswith("load") or OPS[value.op].ordered:
            t.shared[value] = value.op in ("const", "big", "param")
        else:
            is_settled = value.op == "and" and implies(t.b.guard, value.args[0])
            t.shared[value] = all(is_uniform(t, arg) for arg in value.args[is_settled:])
    return t.shared[value]


def python_int(t: Tracer, x: Any) -> Value:
    """The value of a Python int or bool. A constant may have any size."""
    if isinstance(x, int) and not I64.holds(x):
        return t.b.emit("big", type=I64, attr=Big(x, overflow_site(t)))
    return coerce(t, x, WEAK_INT).value


def overflow_site(t: Tracer) -> int:
    return t.site("OverflowError", TOO_LARGE)


def _fits(x: int, type: Type) -> bool:
    return type.holds(x) if type.is_integer else x.bit_length() < 1024


def _check_narrowing(t: Tracer, value: Value, dtype: DType) -> None:
    type = register_type(dtype)
    if type is value.type:
        return
    if value.op == "input" and value.attr.operand in t.scalar_operands and t.b.is_unconditional:
        t.narrowings.add((value.attr.operand, dtype))
        return
    t.check(_is_held(t, value, type), "OverflowError", f"a Python integer does not fit {dtype}")


def _is_held(t: Tracer, value: Value, type: Type) -> Value:
    if type.bits == 64:
        return t.b.emit("le", const(I64, 0), value)
    return t.b.emit("eq", t.b.cast(t.b.cast(value, type), I64), value)


def float_to_integer(t: Tracer, value: Value, type: Type) -> Value:
    """Truncate, failing the samples whose value the type cannot hold."""
    b, limits = t.b, np.iinfo(type.dtype)
    least, below = const(value.type, limits.min), const(value.type, limits.min - 1)
    # Where floats lie further apart than 1, none is between the two.
    is_exact = below.attr == limits.min - 1
    above = b.emit("lt", below, value) if is_exact else b.emit("le", least, value)
    fits = b.emit("and", above, b.emit("lt", value, const(value.type, limits.max + 1)))
    if not t.in_builtin:
        message = f"a float is NaN, infinite or too large for {type.dtype}"
        if t.catches(ValueError):
            t.check(b.emit("eq", value, value), "ValueError", message)
        t.limit(fits, "ValueError", message)
    return b.cast(value, type)


def has_pythons_type(x: Any) -> bool:
    """Whether it is a number whose type cannot have been widened by another path."""
    return x.value.op == "input" if isinstance(x, Number) else isinstance(x, NUMBERS)


def as_integer(t: Tracer, x: Any, subject: str) -> Any:
    """`x` as a Python int or a weak `Number`, for use as an index or a count."""
    if not isinstance(x, NUMBERS) or kind_of(t, x).category not in "biu":
        t.refuse(
            f"{subject} must be an integer, but this is {describe(x)}. Convert it with int().",
            TypeError if x is None or isinstance(x, str) or has_pythons_type(x) else None,
        )
    x = known(x)
    if not isinstance(x, Number):
        return int(x)
    value = coerce(t, x, WEAK_INT).value
    if x.kind.dtype == np.uint64:
        # Too large a value must stay out of range, not count from the end.
        wrapped = t.b.emit("lt", value, const(value.type, 0))
        value = t.b.emit("select", wrapped, const(value.type, 2**63 - 1), value)
    return Number((value,), WEAK_INT)


def is_nonzero(t: Tracer, x: Any) -> Value:
    if not isinstance(x, Number):
        return const(BOOL, x)
    if x.twin:
        return is_nonzero(t, at_full_width(t, x))
    if x.value.type is BOOL:
        return x.value
    tests = [t.b.emit("ne", part, const(part.type, 0)) for part in x.parts]
    return t.b.emit("or", tests[0], tests[-1])


def select(t: Tracer, condition: Value, a: Any, b: Any) -> Number:
    kind = common_kind(t, a, b)
    pairs = zip(coerce(t, a, kind).parts, coerce(t, b, kind).parts, strict=True)
    return Number(tuple(t.b.emit("select", condition, *pair) for pair in pairs), kind)
