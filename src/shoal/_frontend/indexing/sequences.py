"""Items of tuples, lists, ranges and dicts."""

import functools
import operator
from typing import Any

from shoal._frontend import aliasing, constants, flow, kinds, scalars
from shoal._frontend.indexing.keys import (
    conditions,
    constant_slice,
    lookup,
    position,
)
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    MISSING,
    NUMBERS,
    Dict,
    List,
    Number,
)
from shoal._ir.nodes import FALSE, TRUE


def sequence_item(t: Tracer, base: Any, key: Any) -> Any:
    items = t.read(base.slot) if isinstance(base, List) else base
    if isinstance(key, slice):
        items = items[constant_slice(t, key)]
        if not isinstance(base, List):
            return items
        part = List(t.slot(items), base.mixed)
        if base.mixed:  # for some samples it is a view
            part.slot.mirror(base.slot)
        return part
    index, _ = position(t, key, len(items), "the sequence")
    if isinstance(index, int):
        return t.usable(items[index], "This item")
    if isinstance(items, range):
        offset = scalars.binary(t, operator.mul, index, items.step)
        return scalars.binary(t, operator.add, offset, items.start)
    is_table = not any(aliasing.has_no_axes(t, item) for item in items)
    return (is_table and lookup(t, items, index)) or t.usable(
        flow.choose(t, conditions(t, index, len(items), len(items)), items),
        "An item at a run-time index",
    )


def set_list_item(t: Tracer, base: List, key: Any, value: Any) -> None:
    items = list(t.read(base.slot))
    if isinstance(key, slice):
        new, span = t.call(tuple, value), constant_slice(t, key)
        if len(items[span]) != len(new) and (base.mixed or span.step not in (None, 1)):
            t.refuse(f"{len(new)} items cannot be assigned to a slice of {len(items[span])}.")
        items[span] = new
    elif isinstance(index := position(t, key, len(items), "the list")[0], int):
        items[index] = value
    else:
        for at, chosen in enumerate(conditions(t, index, len(items), len(items))):
            items[at] = t.usable(flow.choose(t, [chosen, TRUE], [value, items[at]]), "An item")
    t.mutate(base.slot, tuple(items))


def dict_item(t: Tracer, mapping: Dict, key: Any, default: Any = MISSING) -> Any:
    contents, has_default = t.read(mapping.slot), default is not MISSING
    if isinstance(key, Number | tuple) and not constants.is_constant(t, key):
        options = {
            k: v
            for k, v in contents.items()
            if isinstance(k, tuple if isinstance(key, tuple) else NUMBERS)
        }
        matches = [kinds.is_nonzero(t, t.call(operator.eq, key, each)) for each in options]
        items = list(options.values())
        if has_default:
            matches, items = [*matches, TRUE], [*items, default]
        found = functools.reduce(functools.partial(t.b.emit, "or"), matches, FALSE)
        if found is FALSE:
            t.fail_or_refuse("KeyError", "the dict has no such keys")
        t.check(found, "KeyError", "a key is not in the dict")
        return t.usable(flow.choose(t, matches, items), "An item at a run-time key")
    key = constants.require_key(t, key)
    if key not in contents and not has_default:
        t.fail_or_refuse("KeyError", f"the dict has no key {key!r}, only {list(contents)}")
    return t.usable(contents.get(key, default), f"The item {key!r}")
