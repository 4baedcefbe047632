"""Tracks the aliases of arrays that have no slot, and so cannot see a change by another name.

There are three sorts: grids; arrays with no axes, which are traced as numbers; and the caller's
arrays, where a copy stands for a view. Each gets a slot in `Tracer.identities` that only says
whether it has missed a change.
"""

import copy
import operator
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from shoal._frontend.large import merging
from shoal._frontend.tracer import ALIASED, Tracer
from shoal._frontend.values import Dict, Grid, List, Number, Slot, Table, tick
from shoal._ir.annotations import Role


def without_axes(t: Tracer, number: Number) -> Number:
    """A number that is a new array with no axes."""
    array = copy.copy(number)
    t.identities[array] = Slot(True, tick())
    return array


def has_no_axes(t: Tracer, value: Any) -> bool:
    return type(value) is Number and value in t.identities


def as_scalar(t: Tracer, value: Any) -> Any:
    """A result as a plain number, although a built-in may have passed on an array with no axes."""
    return copy.copy(value) if has_no_axes(t, value) else value


def identity(t: Tracer, array: Any) -> Slot | None:
    """The slot that knows an array's aliases, or None for any other value."""
    if own := merging.slots_of(array):
        return own[0]
    if isinstance(array, Table | Grid):
        return t.identities.setdefault(_holder(array), Slot(True, 0))
    return t.identities[array] if has_no_axes(t, array) else None


def _holder(array: Table | Grid | Number) -> Any:
    return array.buffer if isinstance(array, Table) else array


def link(t: Tracer, stand_in: Any, source: Any) -> None:
    """Let a copy stand for a view: after a change to either, the other cannot be used."""
    own, other = identity(t, stand_in), identity(t, source)
    if own and other:
        own.mirror(other)
        if isinstance(source, Table) and source.buffer.role is Role.ROW:  # which the caller sees
            own.read_only, own.is_view = f"This view of {source.buffer.name!r}", True


def cached(t: Tracer, key: Hashable, value: Any) -> Any:
    """Track a value that Python would cache but a kernel makes anew, so it must not change."""
    for own in merging.slots_of(value):
        t.read(kept := t.identities.setdefault(key, Slot(True, 0)))
        own.mirror(kept)
    return value


class Element(NamedTuple):
    """The element that an array with no axes is a view of, as `y[..., 0]` is."""

    array: Any
    key: Any


def as_view(t: Tracer, number: Number, array: Any, key: Any) -> Number:
    t.identities[view := copy.copy(number)] = Slot(Element(array, key), tick())
    return view


def _viewed(t: Tracer, value: Any) -> Element | None:
    state = t.identities[value].value if has_no_axes(t, value) else None
    return state if isinstance(state, Element) else None


def merged(t: Tracer, value: Any, options: Sequence[Any]) -> Any:
    """Where paths meet, a number is an array with no axes if it is one on some of them."""
    if not t.identities or any(value is option for option in options):
        return value
    if type(value) is tuple and all(type(option) is tuple for option in options):
        return tuple(merged(t, item, rest) for item, *rest in zip(value, *options, strict=True))
    sources = [option for option in options if has_no_axes(t, option)]
    if sources and isinstance(value, Number):
        value = without_axes(t, value)
        for source in sources:
            link(t, value, element.array if (element := _viewed(t, source)) else source)
    return value


def changed(t: Tracer, array: Number | Grid, new: Any) -> Any:
    """Make `new` the only good name of an array that has been changed in place."""
    if (slot := identity(t, array)) is None:
        return new
    if element := _viewed(t, array):
        t.call(operator.setitem, *element, new)
        return current(t, array)
    # Not an Unusable, which would have a loop unrolled.
    t.mutate(slot, False)
    return without_axes(t, new) if isinstance(new, Number) else new


def current(t: Tracer, value: Any) -> Any:
    """A value as it is now, which is refused if it has missed a change."""
    if isinstance(value, Number | Grid | Table):
        slot = t.identities.get(_holder(value))
        if slot and isinstance(slot.value, Element):
            return t.call(operator.getitem, *slot.value)
        if slot and slot.value is not True:
            t.usable(ALIASED, "This array")
    return value


def require_all_current(t: Tracer, value: Any) -> None:
    """Refuse a container that holds an array which has missed a change."""
    if not _viewed(t, value):
        current(t, value)
    items = value.slot.value if isinstance(value, List | Dict) else value
    if isinstance(items, tuple | dict):
        for item in items.values() if isinstance(items, dict) else tuple.__iter__(items):
            require_all_current(t, item)
