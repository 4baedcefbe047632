"""Keeps a function from taking for a number an argument that could be read as a structure.

A `try`, a default of `getattr` or an attribute such as `T` would let the wrong reading compile.
"""

from collections.abc import Iterator
from typing import Any

from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Number
from shoal._ir.annotations import ANY_FIELD


def unless_doubtful(t: Tracer, x: Any, raises: type[Exception] | None) -> type[Exception] | None:
    """What Python raises for looking into a number, or None if this one need not be a number."""
    return raises if next(_fields(t, x), None) is None else None


def require_no_field(t: Tracer, x: Any, name: str) -> None:
    if t.in_users_code and any(name in each or ANY_FIELD in each for each in _fields(t, x)):
        t.refuse(f"This argument is taken as a batch of numbers here, which has no field {name!r}.")


def _fields(t: Tracer, x: Any) -> Iterator[tuple[str, ...]]:
    """Those of each doubtful argument that a number may be."""
    pending, seen = [x.value] if t.doubtful and type(x) is Number else [], set()
    while pending:
        if (value := pending.pop()).op == "input" and value.attr.operand in t.doubtful:
            yield t.doubtful[value.attr.operand]
        elif value.op in ("carried", "result"):  # a loop's variable may come to hold any
            yield from t.doubtful.values()
        elif value.op in ("select", "cast", "seed") and value not in seen:
            seen.add(value)
            pending += value.args[-2:]
