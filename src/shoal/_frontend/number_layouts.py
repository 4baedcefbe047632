"""The common form of the numbers that one name has on several paths."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shoal._frontend import kinds
from shoal._frontend.kinds import WEAK_INT, kind_of
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import IRRELEVANT, PYTHON_NUMBERS, Kind, Number, Raised, Twin
from shoal._ir.nodes import FALSE, TRUE, Value
from shoal._ir.storage import part_count
from shoal._ir.types import BOOL, INT64, Type, register_type


class Twinned(NamedTuple):
    """The layout of numbers with a `Twin`. `twin` is that twin if it is constant, or its kind.

    With None for a twin, they have the type of Python's ints, but are NumPy's on some path.
    """

    kind: Kind
    twin: Any


NumberLayout: TypeAlias = Kind | Twinned


def is_same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, Number) and isinstance(b, Number):
        return a.parts == b.parts and a.kind == b.kind and is_same(a.twin, b.twin)
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    if isinstance(a, float | complex):
        return repr(a) == repr(b)
    return isinstance(a, int | str | range | np.dtype | Raised) and bool(a == b)


def example(layout: NumberLayout) -> Number:
    """A number that stands for all those that have a layout."""
    if isinstance(layout, Kind):
        return Number((), layout)
    twin = Number((), layout.twin) if isinstance(layout.twin, Kind) else layout.twin
    is_shared = layout.kind.weak and layout.twin is not None
    return Number((), layout.kind, Twin(twin, TRUE if is_shared else FALSE))


def common(t: Tracer, a: Any, b: Any, in_loop: bool) -> NumberLayout:
    """The common type, with a twin if Python's numbers would lose something in it."""
    kind, pair = _common_kind(t, a, b), (a, b)
    twins = [x.twin for x in pair if isinstance(x, Number) and x.twin]
    if not (twins or t.in_users_code):
        return kind
    if kind == WEAK_INT:
        is_typed = any(kind_of(t, x) == Kind(INT64) for x in pair)
        return Twinned(kind, None) if is_typed or any(x.number is None for x in twins) else kind
    if kinds.is_narrow(t, kind):
        sides = [side for x in pair if kind_of(t, side := _twin_of(x).number).weak]
        if not sides:
            return kind
        if not isinstance(sides[0], Number) and is_same(sides[0], sides[-1]):
            return Twinned(kind, sides[0])
        return Twinned(kind, WEAK_INT if kind.category in "iu" else kinds.widest(kind))
    # A loop does not carry a float64 beside its float32, which would slow it.
    is_rounded = kind.weak and kind != kinds.widest(kind) and not in_loop
    may_be_shared = all(kind_of(t, x).category in "bi" or kinds.is_shared(t, x) for x in pair)
    return Twinned(kind, kinds.widest(kind)) if is_rounded and may_be_shared else kind


def flatten(t: Tracer, layout: NumberLayout, x: Any) -> Sequence[Value | None]:
    """Its register values, None where any will do."""
    if isinstance(layout, Kind):
        absent = x is IRRELEVANT
        return [None] * part_count(layout.dtype) if absent else kinds.cast(t, x, layout).parts
    python, holds = (x, None) if x is IRRELEVANT else _twin_of(x)
    if holds and not (layout.kind.weak or kind_of(t, python).weak):
        python, holds = IRRELEVANT, FALSE
    twin = flatten(t, layout.twin, python) if isinstance(layout.twin, Kind) else ()
    return [*flatten(t, layout.kind, x), *[holds] * (layout.twin is not None), *twin]


def assemble(t: Tracer, layout: NumberLayout, take: Callable[[Type], Value]) -> Any:
    """Make a number from values that come in `flatten`'s order."""
    if isinstance(layout, Kind):
        parts = tuple(take(register_type(layout.dtype)) for _ in range(part_count(layout.dtype)))
        return kinds.number(parts[0], layout) if len(parts) == 1 else Number(parts, layout)
    number = assemble(t, layout.kind, take)
    if layout.twin is None:
        is_known = not isinstance(number, Number)
        return number if is_known else Number(number.parts, layout.kind, Twin(None, FALSE))
    holds = take(BOOL)
    python = assemble(t, layout.twin, take) if isinstance(layout.twin, Kind) else layout.twin
    if layout.kind.weak:
        is_shared = all(kinds.is_uniform(t, part) for part in python.parts)
        return Number(number.parts, layout.kind, Twin(python)) if is_shared else number
    return number if holds is FALSE else Number(number.parts, layout.kind, Twin(python, holds))


def _twin_of(x: Any) -> Twin:
    """A number's twin, or the number itself if it has none."""
    return x.twin if isinstance(x, Number) and x.twin and x.twin.number is not None else Twin(x)


def _common_kind(t: Tracer, a: Any, b: Any) -> Kind:
    kind = kinds.common_kind(t, a, b)
    if kind.category in "iu" and kind.dtype != np.uint64:
        for x in (a, b):
            fits = isinstance(x, PYTHON_NUMBERS) and register_type(kind.dtype).holds(int(x.real))
            if kind_of(t, x).weak and not fits:
                return WEAK_INT
    return kind
