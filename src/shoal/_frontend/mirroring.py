"""Rounds a shared float like the float32 that it is compared with, if both have one formula.

After `r = min(r, limit)`, Python finds `r * r` equal to `limit * limit`. Here the first is worked
out in float32 and the second in float64, so their last digits would differ.
"""

import functools
import operator
from typing import Any

from shoal._frontend import kinds, scalars
from shoal._frontend.scalars import Operator
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Number, Twin
from shoal._ir.nodes import TRUE, Value, const
from shoal._ir.ops import OF_SHARED_FLOAT
from shoal._ir.types import F32, F64

_DEPTH = 10
# If the mirrored value is relatively further than this from the float64, it has lost more than its
# last digits, as by an overflow.
_NEAR = 2.0**-18


def operands(t: Tracer, op: Operator, a: Any, b: Any) -> tuple[Any, Any]:
    """The operands to use in an operation that tells whether they are equal."""
    tells = op in scalars.COMPARISONS or op in (operator.sub, operator.truediv)
    if not (tells and _is_single(a) and _is_single(b) and t.in_users_code):
        return a, b
    if _wide(a) and not b.twin:
        return _pair(t, op, b, a)[::-1]
    return _pair(t, op, a, b) if _wide(b) and not a.twin else (a, b)


def _is_single(x: Any) -> bool:
    return type(x) is Number and len(x.parts) == 1 and x.value.type is F32


def _wide(x: Number) -> Value | None:
    is_shared = x.twin and x.twin.holds is TRUE and isinstance(x.twin.number, Number)
    return x.twin.number.value if x.twin and is_shared else None


def _pair(t: Tracer, op: Operator, own: Number, shared: Number) -> tuple[Number, Number]:
    b, narrow, wide = t.b, own.value, _wide(shared)
    if wide is None or not _have_one_op(narrow, wide) or kinds.is_uniform(t, narrow):
        return own, shared
    is_fixed = [arg.op == "const" or arg.attr == OF_SHARED_FLOAT for arg in narrow.args]
    if own.kind.weak and narrow.op in ("add", "sub") and any(is_fixed):
        return _without_start(t, op, own, shared, is_fixed.index(True))
    if (like := _mirrored(t, narrow, wide, own.kind.weak)) is None:
        return own, shared
    gap = b.emit("abs", b.emit("sub", like, shared.value))
    is_near = b.emit("lt", gap, b.emit("mul", b.emit("abs", shared.value), const(F32, _NEAR)))
    return own, Number((b.emit("select", is_near, like, shared.value),), shared.kind)


def _without_start(
    t: Tracer, op: Operator, own: Number, shared: Number, at: int
) -> tuple[Number, Number]:
    """Take `t0` from both sides, so that a clock such as `t0 + i * dt` keeps its steps."""
    narrow, wide = own.value, _wide(shared)
    is_start = [_may_be(narrow.args[at], arg) for arg in wide.args] if wide else []
    if not (wide and any(is_start)) or narrow.op != "add" or op is operator.truediv:
        return own, shared
    rest = Number((wide.args[is_start[0]],), kinds.widest(shared.kind))
    rounded = t.b.emit("cast", rest.value, type=F32, attr=OF_SHARED_FLOAT)
    since = Number((narrow.args[1 - at],), own.kind)
    return _pair(t, op, since, Number((rounded,), shared.kind, Twin(rest)))


def _mirrored(t: Tracer, narrow: Value, wide: Value, is_pythons: bool) -> Value | None:
    """`wide` in float32, by the steps of `narrow`.

    Beside a number of NumPy's, it keeps NumPy's rounding unless their operands may be the same.
    """

    @functools.cache
    def mirror(narrow: Value, wide: Value, depth: int) -> Value | None:
        if _may_be(narrow, wide):
            return t.b.cast(wide, F32)
        if depth and _have_one_op(narrow, wide):
            pairs = zip(narrow.args, wide.args, strict=True)
            args = [arg for pair in pairs if (arg := mirror(*pair, depth - 1))]
            if len(args) == len(wide.args):
                return t.b.emit(narrow.op, *args, attr=narrow.attr)
        return t.b.cast(wide, F32) if is_pythons else None

    return mirror(narrow, wide, _DEPTH)


def _have_one_op(narrow: Value, wide: Value) -> bool:
    is_of_floats = {arg.type for arg in wide.args} == {F64} and wide.op != "cast"
    return narrow.op == wide.op and is_of_floats and narrow.type is F32


def _may_be(narrow: Value, wide: Value, depth: int = 4) -> bool:
    if narrow.op == "select":
        return depth > 0 and any(_may_be(arm, wide, depth - 1) for arm in narrow.args[1:])
    if wide.op == "const":
        return narrow is const(F32, wide.attr)
    return narrow.op == "cast" and narrow.args[0] is wide
