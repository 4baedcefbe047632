"""Recursion, which is inlined: to its end if that is known, and else to a depth that is cheap."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

from shoal._frontend import flow, kinds
from shoal._frontend.tracer import MAX_CALL_DEPTH, DeadEnd, Tracer
from shoal._frontend.values import PYTHON_NUMBERS, Number
from shoal._ir.contradictions import is_contradictory
from shoal._ir.nodes import FALSE, Loop, Value, values
from shoal._ir.ops import OPS

MAX_RECURSIVE_CALLS = 2**15
# A recursion that only its samples can end goes as deep as this cost allows, between two depths.
_MOST_COST, _LEAST_DEPTH, _MOST_DEPTH = 12_000, 2, 32


class _Open(NamedTuple):
    """A call that is being traced: what is known of its arguments, and which samples make it."""

    outline: Any
    path: tuple[Value, int]


@dataclass(eq=False)
class Recursion:
    """The calls that a function has made of itself since its outermost call began.

    If it has a `depth`, a sample that goes deeper fails. `by_depth` counts an attempt's calls.
    """

    open: list[_Open]
    calls: int = 0
    results: dict[Hashable, Any] = field(default_factory=dict)
    depth: int | None = None
    by_depth: Counter[int] = field(default_factory=Counter)

    @property
    def is_conditional(self) -> bool:
        return self.open[-1].path != self.open[len(self.open) // 2 - 1].path


class _Redo(Exception):
    """The signal to trace a recursion again, to another depth."""


def call(t: Tracer, code: Hashable, arguments: Any, inline: Callable[[], Any]) -> Any:
    """Trace a call of `code`. Within a recursion, the same `arguments` give the same result again,
    unless they are None."""
    path = t.b.guard, len(t.placing.loops)
    if (recursion := t.recursions.get(code)) is None:
        t.recursions[code] = Recursion([_Open(None, path)])
        try:
            return inline()
        finally:
            del t.recursions[code]
    # Another recursion that is bounded, and that this one goes through, will end both.
    others = [len(r.open) for r in t.recursions.values() if r.depth and r is not recursion]
    outline = arguments and _key(t, arguments, depth=3, is_outline=True)
    recursion.open.append(_Open(outline and (outline, *others), path))
    try:
        inner = partial(_inner_call, t, recursion, arguments, inline)
        return inner() if len(recursion.open) > 2 else _as_deep_as_fits(t, recursion, inner)
    finally:
        recursion.open.pop()


def refuse_depth(t: Tracer) -> NoReturn:
    deepest = max(t.recursions.values(), key=lambda each: len(each.open), default=None)
    if deepest and len(deepest.open) > _LEAST_DEPTH + 2 and deepest.is_conditional:
        raise _Redo(deepest, len(deepest.open) - 2 if deepest.depth else _LEAST_DEPTH)
    t.refuse(
        f"Calls nest more than {MAX_CALL_DEPTH} deep. End the recursion sooner, or write it as a "
        "loop."
    )


def _as_deep_as_fits(t: Tracer, recursion: Recursion, inner: Callable[[], Any]) -> Any:
    """Trace it without a bound, or else to the least depth, which shows what more would cost."""

    def attempt() -> Any:
        mark = t.b.mark()
        result = inner()
        if tried == [None, _LEAST_DEPTH] and recursion.by_depth[_LEAST_DEPTH + 1]:
            cost = sum(OPS[value.op].cost for value in values(t.b.since(mark)))
            if (depth := _affordable_depth(recursion.by_depth, cost)) > _LEAST_DEPTH:
                raise _Redo(recursion, depth)
        return result

    known = [(each, each.calls, each.results) for each in t.recursions.values()]
    tried: list[int | None] = [None]
    while True:
        recursion.depth, recursion.by_depth = tried[-1], Counter()
        for each, calls, results in known:
            each.calls, each.results = calls, results.copy()
        try:
            carry_on = flow.tentatively(t, attempt)
        except _Redo as signal:
            if signal.args[0] is not recursion:
                raise
            tried.append(signal.args[1])
        else:
            return carry_on()
        finally:
            recursion.depth = None


def _affordable_depth(by_depth: Counter[int], cost: int) -> int:
    # Calls beyond the least depth fail, which hides those that follow them.
    growth = max(by_depth[at + 1] / by_depth[at] for at in range(1, _LEAST_DEPTH + 1))
    calls: float = by_depth.total() - by_depth[_LEAST_DEPTH + 1]
    most_calls, depth = calls * _MOST_COST / max(cost, 1), _LEAST_DEPTH
    more = by_depth[depth] * growth
    while depth < _MOST_DEPTH and calls + more <= most_calls:
        calls, more, depth = calls + more, more * growth, depth + 1
    return depth


def _inner_call(t: Tracer, recursion: Recursion, arguments: Any, inline: Callable[[], Any]) -> Any:
    guard, mark, loop = t.b.guard, t.b.mark(), t.placing.loops[-1:]
    key = arguments and (_key(t, arguments, depth=3), guard, *(each.opened for each in loop))
    if key in recursion.results:
        return recursion.results[key]
    recursion.calls += 1
    _require_room(t, recursion)
    result = inline()
    # Each call needs its own loops, which count steps, and its own notes.
    is_repeatable = key and key[0] and _key(t, result, depth=1) and t.b.guard is guard
    if is_repeatable and not any(isinstance(x, Loop) or x.op == "note" for x in t.b.since(mark)):
        recursion.results[key] = result
    return result


def _require_room(t: Tracer, recursion: Recursion) -> None:
    *earlier, last = recursion.open
    if recursion.depth is None:
        if last.outline and any(x.outline == last.outline and x.path != last.path for x in earlier):
            raise _Redo(recursion, _LEAST_DEPTH)  # nothing that is known will end it
    elif recursion.depth > _LEAST_DEPTH and recursion.by_depth.total() > _MOST_COST:
        raise _Redo(recursion, max(recursion.depth // 2, _LEAST_DEPTH))  # it branches further down
    else:
        # One that is there for a symmetry, as in `f(-x)`, ends within the first few calls.
        is_reached = len(earlier) > _LEAST_DEPTH + 2 or not is_contradictory(t.b.guard)
        recursion.by_depth[len(earlier)] += is_reached
        if len(earlier) > recursion.depth or not is_reached:
            limit = f"a kernel takes this recursion {len(earlier) - 1} calls deep"
            t.limit(FALSE, "RecursionError", f"{limit}. Write it as a loop")
            raise DeadEnd
    if recursion.calls > MAX_RECURSIVE_CALLS:
        t.placing.has_left_registers = False  # another placement would not help
        t.refuse(
            f"This recursion makes more than {MAX_RECURSIVE_CALLS:,} different calls, and each is "
            "inlined. Write it as a loop."
        )


def _key(t: Tracer, value: Any, depth: int, is_outline: bool = False) -> Any:
    """What tells a value from others, or None if it can change or nests too deeply.

    In an outline, all run-time numbers of one type are alike.
    """
    if type(value) is tuple and depth:
        keys = [_key(t, item, depth - 1, is_outline) for item in value]
        return (tuple, *keys) if all(keys) else None
    if type(value) in PYTHON_NUMBERS:
        return type(value), value if type(value) is int else repr(value)
    if is_outline and type(kinds.known(value)) is Number:
        return (value.kind,)
    is_fixed = value is None or type(value) in (Number, str, FunctionType)
    return (value,) if is_fixed and value not in t.identities else None
