"""Slopes that are given, and not derived: `stop_gradient`, `custom_jvp`, and the built-ins' rules.

A rule is traced on tangents whose value is 0 and whose slope is the argument's. Its result is
linear in them, so either mode finds the rule's own slope, and one rule serves both.
"""

import functools
from collections.abc import Callable
from typing import Any

from shoal._frontend import arrays, kinds
from shoal._frontend.derivatives.leaves import NUMERIC, is_inexact, mapped, marked
from shoal._frontend.library import support
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Choice, Number, Record, describe
from shoal._passes.derivatives.dependence import is_linear


def _each_number(t: Tracer, change: Callable[..., Any], tree: Any, *others: Any) -> Any:
    def apply(x: Any, *beside: Any) -> Any:
        if not isinstance(x, NUMERIC) or any(each is None for each in beside):
            return x
        return arrays.elementwise(t, change, x, *beside)

    return mapped(t, apply, tree, *others)


def _stopped(t: Tracer, level: int | None, tree: Any) -> Any:
    def stop(x: Any) -> Any:
        # Python's integers have no slope, and must stay as the compiler knows them.
        is_kept = kinds.kind_of(t, x).category in "iu" and (
            level is not None or not isinstance(x, Number)
        )
        return x if is_kept else marked(t, "stopped", level, x)

    return _each_number(t, stop, tree)


def _plus_slope(t: Tracer, level: int | None, tree: Any, carrier: Any) -> Any:
    def add(x: Any, other: Any) -> Any:
        has_slope = is_inexact(t, x) and isinstance(kinds.known(other), Number)
        return marked(t, "plus_slope", level, x, other) if has_slope else x

    return _each_number(t, add, tree, carrier)


def _tangents(t: Tracer, level: int, tree: Any) -> Any:
    def tangent(x: Any) -> Any:
        zero = kinds.coerce(t, False, kinds.inexact_kind(t, kinds.kind_of(t, x)))
        return marked(t, "plus_slope", level, zero, x) if is_inexact(t, x) else zero

    return _each_number(t, tangent, tree)


@implements(support.stopped)
def stop_gradient(t: Tracer, x: Any) -> Any:
    def require_numbers(leaf: Any) -> None:
        if isinstance(leaf, Record | Choice):
            t.refuse(f"stop_gradient takes numbers and arrays, but this is {describe(leaf)}.")

    if not t.levels:
        return x
    mapped(t, require_numbers, x)
    return _stopped(t, None, x)


@implements(support.with_slope_of)
def _with_slope_of(t: Tracer, value: Any, carrier: Any) -> Any:
    return _plus_slope(t, None, _stopped(t, None, value), carrier) if t.levels else value


@implements(support.without_slope)
def _without_slope(t: Tracer, x: Any, reason: str) -> Any:
    return marked(t, "no_slope", reason, x) if t.levels and is_inexact(t, x) else x


@implements(support.order)
def _order(t: Tracer) -> int:
    return len(t.levels)


@implements(support.slope_error)
def _slope_error(t: Tracer, *operands: Any) -> Any:
    return arrays.elementwise(t, functools.partial(marked, t, "slope_error", None), *operands)


@implements(support.sloped)
def _sloped(t: Tracer, function: Any, rule: Any, *args: Any) -> Any:
    def aside(x: Any) -> Any:
        return marked(t, "aside", None, x) if is_inexact(t, x) else x

    if not t.levels:
        return t.call(function, *args)
    levels, t.levels, level = t.levels, t.levels[:-1], t.levels[-1]
    try:
        primals = _stopped(t, level, args)
        value = _sloped(t, function, rule, *primals)
        known, *others = _each_number(t, aside, (value, *primals))
        tangent = t.call(rule, known, *others, *_tangents(t, level, args))
        return _plus_slope(t, level, value, tangent)
    finally:
        t.levels = levels


def with_custom_rule(
    t: Tracer, function: Any, rule: Any, fixed: tuple[int, ...], args: tuple[Any, ...]
) -> Any:
    """`function(*args)`. The arguments at the places `fixed` go first to `rule`, as they are."""
    if not (levels := [level for level in t.levels if level not in t.ruled]):
        return t.call(function, *args)
    if rule is None:
        t.refuse("This custom_jvp function has no rule. Give it one with its defjvp.")
    varied = tuple(x for at, x in enumerate(args) if at not in fixed)
    level, mark, ruled = levels[-1], t.b.mark(), t.ruled
    t.ruled = (*ruled, level)
    try:
        given = _stopped(t, level, varied), _tangents(t, level, varied)
        result = t.call(rule, *(args[at] for at in fixed), *given)
    finally:
        t.ruled = ruled
    if not (isinstance(result, tuple) and len(result) == 2):
        t.refuse(f"A custom_jvp rule must return (value, tangent), not {describe(result)}.")
    if not is_linear(t.b.since(mark), level):
        t.refuse(
            "A custom_jvp rule may only scale its tangents and add them up, but this one compares "
            "them or applies a function to them. Work out the slope from the primals first."
        )
    return _plus_slope(t, level, *result)
