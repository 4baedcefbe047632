"""Lets a user's Python numbers keep their size and digits, whatever type they are given.

An int is marked as unbounded. A number that has a narrower type than Python's has a `Twin`, and
arithmetic is done on that too, for as long as it meets only Python numbers. There are two sorts: a
float that all samples share in a float32 kernel, and a variable that is NumPy's on some paths.
"""

import cmath
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from shoal._frontend import kinds, mirroring, overflow, scalars
from shoal._frontend.kinds import BOOL_KIND, WEAK_INT, kind_of
from shoal._frontend.registry import FOLDED, meaning_of
from shoal._frontend.scalars import Operator
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Kind, List, Number, Twin
from shoal._ir.nodes import FALSE, TRUE
from shoal._ir.ops import OF_SHARED_FLOAT
from shoal._ir.types import F32, FLOAT64

# These keep an integer's low bits right, so a narrow result is its twin's, wrapped.
_WRAPPING = (operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor)
# The functions of numbers, other than the ufuncs and those that Python folds.
_OF_SEQUENCES = (math.fsum, math.dist)
_OF_NUMBERS = (
    *_OF_SEQUENCES,
    math.isclose,
    cmath.isclose,
    np.isclose,
    np.round,
    np.around,
    np.clip,
    np.where,
    np.sinc,
)
# These describe the working float's own spacing, so they are not worked out in float64.
_OF_THE_FORMAT = (math.nextafter, math.ulp, np.nextafter, np.spacing)
# The built-ins whose arithmetic is that of their caller's numbers.
_TRANSPARENT = ("prod", "sumprod", "round_integer")


def binary(t: Tracer, op: Operator, a: Any, b: Any) -> Any:
    if type(a) is not Number and type(b) is not Number:
        return scalars.binary(t, op, a, b)
    return _apply(t, op, _binary, *mirroring.operands(t, op, a, b))


def unary(t: Tracer, op: Operator, x: Any) -> Any:
    return _apply(t, op, _unary, x) if isinstance(x, Number) else scalars.unary(t, op, x)


def call(
    plain_call: Callable[..., Any], t: Tracer, function: Any, args: Any, kwargs: dict[str, Any]
) -> Any:
    """Make a call by `plain_call`, in float64 if it is a function of shared Python numbers."""
    operands = (*args, *kwargs.values())
    if any(function is each for each in _OF_SEQUENCES):
        args = tuple(t.read(x.slot) if isinstance(x, List) else x for x in args)
        operands = tuple(item for x in args for item in (x if type(x) is tuple else (x,)))
    if not (_are_shared(t, operands) and _is_of_numbers(function)):
        return plain_call(t, function, args, kwargs)
    with _in_float64(t):
        keywords = {name: _widest(x) for name, x in kwargs.items()}
        result = plain_call(t, function, (*map(_widest, args),), keywords)
    return narrowed(t, result, function in (cmath.phase, cmath.polar) or _has_complex(t, operands))


def narrowed(t: Tracer, x: Any, is_of_complex: bool = False) -> Any:
    """A shared float64 or complex128 as the working float, with itself as its twin."""
    if isinstance(x, tuple):
        return tuple(narrowed(t, each, is_of_complex) for each in x)
    if not isinstance(x, Number) or x.kind.category not in "fc":
        return x
    kind = kinds.complex_kind(t.weak_float)
    if x.kind.category == "f":  # the parts of a complex number are never 16-bit floats
        kind = kinds.real_kind(kind) if is_of_complex else t.weak_float
    if not x.kind.weak or kind == x.kind:
        return x
    parts = (t.b.emit("cast", part, type=F32, attr=OF_SHARED_FLOAT) for part in x.parts)
    return Number(tuple(parts), kind, Twin(kinds.known(x)))


def _has_complex(t: Tracer, operands: tuple[Any, ...]) -> bool:
    return any(kind_of(t, x).category == "c" for x in operands)


def _is_of_numbers(function: Any) -> bool:
    if meaning_of(function) is None or function in _OF_THE_FORMAT:
        return False
    return function in FOLDED or function in _OF_NUMBERS or isinstance(function, np.ufunc)


def _is_users(t: Tracer) -> bool:
    for frame in reversed(t.frames):
        if frame.source.is_users or frame.name not in _TRANSPARENT:
            return frame.source.is_users
    return False


def _are_shared(t: Tracer, operands: tuple[Any, ...]) -> bool:
    """Whether these are Python numbers that all samples share, where floats would be narrow."""
    if t.weak_float.dtype == FLOAT64 or Number not in map(type, operands):
        return False
    return all(kinds.is_shared(t, x) for x in operands) and _is_users(t)


def _widest(x: Any) -> Any:
    if type(x) is tuple:
        return (*map(_widest, x),)
    return x.twin.number if isinstance(x, Number) and x.twin else x


@contextmanager
def _in_float64(t: Tracer) -> Iterator[None]:
    outer, t.weak_float = t.weak_float, Kind(FLOAT64, weak=True)
    try:
        yield
    finally:
        t.weak_float = outer


def _apply(t: Tracer, op: Operator, work: Callable[..., Any], *operands: Any) -> Any:
    if _are_shared(t, operands):
        with _in_float64(t):
            result = work(t, op, *map(_widest, operands))
        return narrowed(t, result, _has_complex(t, operands))
    twinned = [x for x in operands if type(x) is Number and x.twin and x.twin.holds is not TRUE]
    if not twinned:
        return work(t, op, *operands)
    if any(x.twin and x.twin.number is None for x in twinned):
        # NumPy's int64 on some paths, so it may be meant to wrap.
        result = (scalars.binary if len(operands) == 2 else scalars.unary)(t, op, *operands)
        is_int = isinstance(result, Number) and result.kind == WEAK_INT
        return Number(result.parts, WEAK_INT, Twin(None, FALSE)) if is_int else result
    if not all(x in twinned or kind_of(t, x).weak or kind_of(t, x) == BOOL_KIND for x in operands):
        return work(t, op, *operands)
    return _on_either_path(t, op, work, operands, twinned)


def _on_either_path(
    t: Tracer, op: Operator, work: Callable[..., Any], operands: Any, twinned: list[Number]
) -> Any:
    """Apply an operator to numbers that are Python's on some paths and NumPy's on others.

    Where all twins hold, the result is Python's. Elsewhere it is NumPy's.
    """
    b, holds = t.b, TRUE
    for x in twinned:
        assert x.twin
        holds = b.emit("and", holds, x.twin.holds)
    if len(twinned) == 1:
        typed = work(t, op, *(kinds.alone(x) if x in twinned else x for x in operands))
    elif all(map(kinds.holds_its_twin, twinned)):
        typed = work(t, op, *map(kinds.alone, operands))
    else:
        with t.under(b.both(b.guard, b.negation(holds))):
            typed = work(t, op, *operands)
    with t.under(b.both(b.guard, holds)):
        python = work(t, op, *(_widest(x) if x in twinned else x for x in operands))
    kind = kind_of(t, typed)
    result = kinds.coerce(t, typed, kind)
    is_wrapped = op in _WRAPPING and kind.category in "iu" and len(twinned) == 1
    if not (is_wrapped or all(map(kinds.holds_its_twin, twinned))):
        pairs = zip(kinds.cast(t, python, kind).parts, result.parts, strict=True)
        result = Number(tuple(b.emit("select", holds, *pair) for pair in pairs), kind)
    if kinds.is_narrow(t, kind):
        return Number(result.parts, kind, Twin(python, holds))
    return kinds.number(result.value, kind) if len(result.parts) == 1 else result


def _is_python_int(t: Tracer, x: Any) -> bool:
    return isinstance(x, int) or (isinstance(x, Number) and x.kind in (WEAK_INT, BOOL_KIND))


def _binary(t: Tracer, op: Operator, a: Any, b: Any) -> Any:
    if _is_python_int(t, a) and _is_python_int(t, b) and _is_users(t):
        a, b = kinds.known(a), kinds.known(b)
        are_bools = kind_of(t, a) == kind_of(t, b) == BOOL_KIND
        if Number in (type(a), type(b)) and not are_bools:
            return overflow.binary(t, op, a, b)
    return scalars.binary(t, op, a, b)


def _unary(t: Tracer, op: Operator, x: Any) -> Any:
    if isinstance(x, Number) and x.kind == WEAK_INT and _is_users(t):
        x = kinds.known(x)
        return overflow.unary(t, op, x) if isinstance(x, Number) else op(x)
    return scalars.unary(t, op, x)
