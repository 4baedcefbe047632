"""Tuples, lists and dicts: making them, and their methods."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from shoal._frontend import constants, doubts, indexing, iteration, kinds, operators
from shoal._frontend.builtins.python.reductions import sorted_list
from shoal._frontend.objects import subclasses
from shoal._frontend.registry import METHODS, implements, member
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    ARRAY_HINT,
    MISSING,
    NUMBERS,
    Dict,
    DictView,
    Generator,
    Indexed,
    List,
    describe,
)
from shoal._ir.nodes import FALSE


@implements(len)
def _len(t: Tracer, x: Any, /) -> Any:
    if isinstance(x, tuple):
        return len(iteration.stored_items(t, x))
    if isinstance(x, str):
        return len(x)
    if isinstance(x, (*NUMBERS, Generator)) or (isinstance(x, Indexed) and not x.is_range):
        hint = ARRAY_HINT if isinstance(x, NUMBERS) else " Make it a list first."
        raises = doubts.unless_doubtful(t, x, TypeError)
        t.refuse(f"This is {describe(x)}, which has no len().{hint}", raises)
    return iteration.indexed(t, x).length


@implements(tuple)
def _tuple(t: Tracer, iterable: Any = (), /) -> tuple[Any, ...]:
    return iteration.items_of(t, iterable)


@implements(list)
@member(METHODS, "copy", List)
def _list(t: Tracer, iterable: Any = (), /) -> List:
    return List(t.slot(iteration.items_of(t, iterable)))


def _key(t: Tracer, key: Any) -> Any:
    return constants.require_constant(t, key, "The key of a dict")


@implements(dict)
@member(METHODS, "copy", Dict)
def _dict(t: Tracer, source: Any = (), /, **entries: Any) -> Dict:
    if isinstance(source := subclasses.as_mapping(t, source), Dict):
        return Dict(t.slot(t.read(source.slot) | entries))
    pairs = [iteration.items_of(t, pair) for pair in iteration.items_of(t, source)]
    if any(len(pair) != 2 for pair in pairs):
        t.refuse("dict() needs pairs of a key and a value.")
    return Dict(t.slot({_key(t, key): value for key, value in pairs} | entries))


@member(METHODS, "count", tuple, List)
def _count(t: Tracer, sequence: Any, item: Any, /) -> Any:
    matches = (
        operators.binary(t, operator.eq, x, item) for x in iteration.stored_items(t, sequence)
    )
    return t.call(sum, tuple(matches))


@member(METHODS, "index", tuple, List)
def _index(t: Tracer, sequence: Any, item: Any, /) -> Any:
    found, place = FALSE, kinds.coerce(t, 0, kinds.WEAK_INT)
    for at, x in reversed(list(enumerate(iteration.stored_items(t, sequence)))):
        equal = operators.truth(t, operators.binary(t, operator.eq, x, item))
        found, place = t.b.emit("or", found, equal), kinds.select(t, equal, at, place)
    t.check(found, "ValueError", "index() does not find the item")
    return kinds.known(place)


def _edit(t: Tracer, items: List, change: Callable[[list[Any]], Any]) -> Any:
    if items.mixed:
        t.refuse("This is a list on some paths only. Make it one on all, with list().")
    contents = list(t.read(items.slot))
    result = change(contents)
    t.mutate(items.slot, tuple(contents))
    return result


def _place(t: Tracer, index: Any) -> int:
    index = kinds.as_integer(t, index, "An index")
    return int(constants.require_constant(t, index, "Where a list grows or shrinks"))


@member(METHODS, "append", List)
def _append(t: Tracer, items: List, item: Any, /) -> None:
    _edit(t, items, lambda contents: contents.append(item))


@member(METHODS, "extend", List)
def _extend(t: Tracer, items: List, iterable: Any, /) -> None:
    if isinstance(iterable, Generator):  # which may read what it has added so far
        iteration.items_of(t, iteration.mapped(t, iterable, partial(_append, t, items)))
        return
    more = iteration.items_of(t, iterable)
    iteration.check_length(t, len(t.read(items.slot)) + len(more))
    _edit(t, items, lambda contents: contents.extend(more))


@member(METHODS, "insert", List)
def _insert(t: Tracer, items: List, index: Any, item: Any, /) -> None:
    _edit(t, items, lambda contents: contents.insert(_place(t, index), item))


@member(METHODS, "pop", List)
def _pop(t: Tracer, items: List, index: Any = -1, /) -> Any:
    at = indexing.position(t, _place(t, index), len(t.read(items.slot)), "the list")[0]
    return _edit(t, items, lambda contents: contents.pop(at))


@member(METHODS, "remove", List)
def _remove(t: Tracer, items: List, item: Any, /) -> None:
    _pop(t, items, _index(t, items, item))


@member(METHODS, "reverse", List)
def _reverse(t: Tracer, items: List, /) -> None:
    _edit(t, items, list.reverse)


@member(METHODS, "sort", List)
def _sort(t: Tracer, items: List, /, *, key: Any = None, reverse: Any = False) -> None:
    t.mutate(items.slot, sorted_list(t, items, key=key, reverse=reverse).slot.value)


@member(METHODS, "clear", List, Dict)
def _clear(t: Tracer, container: List | Dict, /) -> None:
    t.mutate(container.slot, () if isinstance(container, List) else {})


@member(METHODS, "keys", Dict)
def _keys(t: Tracer, mapping: Dict, /) -> tuple[Any, ...]:
    return _view(lambda: tuple(t.read(mapping.slot)))


@member(METHODS, "values", Dict)
def _values(t: Tracer, mapping: Dict, /) -> tuple[Any, ...]:
    return _view(lambda: tuple(t.read(mapping.slot).values()))


@member(METHODS, "items", Dict)
def _items(t: Tracer, mapping: Dict, /) -> tuple[Any, ...]:
    return _view(lambda: tuple(t.read(mapping.slot).items()))


def _view(now: Callable[[], tuple[Any, ...]]) -> DictView:
    view = DictView(now())
    view.now = now
    return view


@member(METHODS, "get", Dict)
def _get(t: Tracer, mapping: Dict, key: Any, default: Any = None, /) -> Any:
    return indexing.dict_item(t, mapping, key, default)


@member(METHODS, "setdefault", Dict)
def _setdefault(t: Tracer, mapping: Dict, key: Any, default: Any = None, /) -> Any:
    if _key(t, key) not in t.read(mapping.slot):
        indexing.set_item(t, mapping, key, default)
    return indexing.dict_item(t, mapping, key)


@member(METHODS, "update", Dict)
def _update(t: Tracer, mapping: Dict, source: Any = (), /, **entries: Any) -> None:
    more = _dict(t, source, **entries).slot.value
    t.mutate(mapping.slot, t.read(mapping.slot) | more)


@member(METHODS, "pop", Dict)
def _pop_key(t: Tracer, mapping: Dict, key: Any, default: Any = MISSING, /) -> Any:
    key = _key(t, key)
    value = indexing.dict_item(t, mapping, key, default)
    t.mutate(mapping.slot, {k: v for k, v in t.read(mapping.slot).items() if k != key})
    return value


def _fields(t: Tracer, record: tuple[Any, ...]) -> dict[str, Any]:
    if not hasattr(record, "_fields"):
        t.refuse("This is a plain tuple, which has no fields. Use a NamedTuple.")
    return dict(zip(record._fields, iteration.items_of(t, record), strict=True))


@member(METHODS, "_asdict", tuple)
def _asdict(t: Tracer, record: tuple[Any, ...], /) -> Dict:
    return Dict(t.slot(_fields(t, record)))


@member(METHODS, "_replace", tuple)
def _replace(t: Tracer, record: tuple[Any, ...], /, **changes: Any) -> Any:
    fields = _fields(t, record)
    if unknown := changes.keys() - fields.keys():
        t.refuse(
            f"{type(record).__name__} has no field {min(unknown)!r}. It has {', '.join(fields)}."
        )
    return tuple.__new__(type(record), (fields | changes).values())
