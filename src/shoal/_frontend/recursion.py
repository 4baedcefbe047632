"""Keeps recursion that branches from taking for ever to trace."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from shoal._frontend.tracer import Tracer
from shoal._frontend.values import PYTHON_NUMBERS, Number
from shoal._ir.nodes import Loop

MAX_RECURSIVE_CALLS = 2**15


@dataclass
class Recursion:
    """The calls that a function has made of itself since its outermost call began."""

    calls: int = 0
    results: dict[Hashable, Any] = field(default_factory=dict)


def call(t: Tracer, code: Hashable, arguments: Any, inline: Callable[[], Any]) -> Any:
    """Trace a call of `code`. Within a recursion, the same `arguments` give the same result again,
    unless they are None."""
    if (recursion := t.recursions.get(code)) is None:
        t.recursions[code] = Recursion()
        try:
            return inline()
        finally:
            del t.recursions[code]
    guard, mark, loop = t.b.guard, t.b.mark(), t.placing.loops[-1:]
    key = arguments and (_key(t, arguments, depth=3), guard, *(each.opened for each in loop))
    if key in recursion.results:
        return recursion.results[key]
    recursion.calls += 1
    if recursion.calls > MAX_RECURSIVE_CALLS:
        t.placing.has_left_registers = False  # another placement would not help
        t.refuse(
            f"This recursion makes more than {MAX_RECURSIVE_CALLS:,} different calls, and each is "
            "inlined. Write it as a loop."
        )
    result = inline()
    # A loop counts steps, so each call needs its own.
    is_repeatable = key and key[0] and _key(t, result, depth=1) and t.b.guard is guard
    if is_repeatable and Loop not in map(type, t.b.since(mark)):
        recursion.results[key] = result
    return result


def _key(t: Tracer, value: Any, depth: int) -> Any:
    """What tells a value from others, or None if it can change or nests too deeply."""
    if type(value) is tuple and depth:
        keys = [_key(t, item, depth - 1) for item in value]
        return (tuple, *keys) if all(keys) else None
    if type(value) in PYTHON_NUMBERS:
        return type(value), value if type(value) is int else repr(value)
    is_fixed = value is None or type(value) in (Number, str, FunctionType)
    return (value,) if is_fixed and value not in t.identities else None
