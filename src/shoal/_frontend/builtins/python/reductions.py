"""The functions that make one value of many."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from shoal._frontend import constants, flow, indexing, iteration, kinds, lengths, operators
from shoal._frontend.registry import implements
from shoal._frontend.scalars import Operator
from shoal._frontend.tracer import Join, Tracer
from shoal._frontend.values import IRRELEVANT, MISSING, NUMBERS, Array, List, Table
from shoal._ir.nodes import FALSE, TRUE, Value


def _fold(t: Tracer, iterable: Any, combine: Callable[[Any, Any], Any], start: Any) -> Any:
    """Combine the items from left to right. Returns the total, and whether there is one."""
    total, started = t.slot(IRRELEVANT if start is MISSING else start), t.slot(start is not MISSING)

    def each(item: Any) -> None:
        goes_on = FALSE if total.value is IRRELEVANT else kinds.is_nonzero(t, started.value)
        t.write(total, flow.branch(t, goes_on, lambda: combine(t.read(total), item), lambda: item))
        t.write(started, True)

    iteration.for_each(t, iterable, each)
    return t.read(total), kinds.is_nonzero(t, started.value)


def _unless_empty(t: Tracer, result: Any, has_items: Value, default: Any, name: str) -> Any:
    if default is not MISSING:
        return t.usable(flow.choose(t, [has_items, TRUE], [result, default]), "The result")
    if has_items is FALSE:
        t.fail_or_refuse("ValueError", f"the argument of {name}() is empty")
    t.check(has_items, "ValueError", f"the argument of {name}() is empty")
    return result


@implements(sum)
def _sum(t: Tracer, iterable: Any, /, start: Any = 0) -> Any:
    add = functools.partial(operators.binary, t, operator.add)
    has_rows = isinstance(iterable, Table) and len(iterable.shape) > 1
    if has_rows and isinstance(start, NUMBERS) and lengths.constant_length(t, iterable.shape[0]):
        # A sum that is an array from the start has one form in all passes, so the loop stays one.
        first, iterable = (indexing.get_item(t, iterable, key) for key in (0, slice(1, None)))
        start = add(start, first)
    return _fold(t, iterable, add, start)[0]


@implements(functools.reduce)
def _reduce(t: Tracer, function: Any, iterable: Any, initial: Any = MISSING, /) -> Any:
    result, has_items = _fold(t, iterable, functools.partial(t.call, function), initial)
    return _unless_empty(t, result, has_items, MISSING, "reduce")


def _keyed(t: Tracer, key: Any, item: Any) -> tuple[Any, Any]:
    return (item if key is None else t.call(key, item)), item


def _pick(t: Tracer, condition: Value, a: Any, b: Any) -> Any:
    return t.usable(flow.choose(t, [condition, TRUE], [a, b]), "An item picked at run time")


def _register_extreme(function: Callable[..., Any], beats: Operator) -> None:
    @implements(function)
    def run(t: Tracer, first: Any, /, *rest: Any, key: Any = None, default: Any = MISSING) -> Any:
        items = (first, *rest) if rest else first

        # The earlier item stays unless the later beats it, so a NaN wins only if it is first.
        def better(best: Any, item: Any) -> Any:
            scores = (item, best) if key is None else (item[0], best[0])
            return _pick(t, operators.truth(t, operators.binary(t, beats, *scores)), item, best)

        if key is not None:
            items = iteration.mapped(t, items, functools.partial(_keyed, t, key))
        best, has_items = _fold(t, items, better, MISSING)
        best = best if key is None or best is IRRELEVANT else best[1]
        return _unless_empty(t, best, has_items, default, function.__name__)


_register_extreme(min, operator.lt)
_register_extreme(max, operator.gt)


def _finds(t: Tracer, iterable: Any, wanted: bool) -> Value:
    """Whether an item has the `wanted` truth. Items after the first such are not computed."""

    def matches(item: Any) -> Value:
        truth = operators.truth(t, item)
        return truth if wanted else t.b.emit("not", truth)

    if isinstance(iterable, tuple | List | Array):
        tests = map(matches, iteration.items_of(t, iterable))
        return functools.reduce(functools.partial(t.b.emit, "or"), tests, FALSE)

    def search(done: Join) -> bool:
        def each(item: Any) -> None:
            flow.when(t, matches(item), lambda: flow.leave(t, done, True))

        iteration.for_each(t, iterable, each)
        return False

    return kinds.is_nonzero(t, flow.region(t, search))


@implements(any)
def _any(t: Tracer, iterable: Any, /) -> Any:
    return kinds.boolean(_finds(t, iterable, True))


@implements(all)
def _all(t: Tracer, iterable: Any, /) -> Any:
    return kinds.boolean(t.b.emit("not", _finds(t, iterable, False)))


@implements(next)
def _next(t: Tracer, iterator: Any, default: Any = MISSING, /) -> Any:
    def search(done: Join) -> Any:
        iteration.for_each(t, iterator, lambda item: flow.leave(t, done, item))
        if default is MISSING:
            t.fail_or_refuse("StopIteration", "next() finds no item")
        return default

    return t.usable(flow.region(t, search), "The result of next()")


@implements(sorted)
def sorted_list(t: Tracer, iterable: Any, /, *, key: Any = None, reverse: Any = False) -> List:
    pairs = [_keyed(t, key, item) for item in iteration.items_of(t, iterable)]
    reverse = bool(constants.require_constant(t, reverse, "The `reverse` of a sort"))
    try:
        scores = [constants.export_value(t, score) for score, _ in pairs]
        order = sorted(range(len(pairs)), key=scores.__getitem__, reverse=reverse)
        return List(t.slot(tuple(pairs[at][1] for at in order)))
    except (constants.NotConstantError, TypeError, ValueError):
        pass
    # Exchanges of neighbours only, which keeps equal items in order.
    for last in range(1, len(pairs)):
        for at in range(last, 0, -1):
            t.spend()
            a, b = pairs[at - 1], pairs[at]
            misplaced = operators.binary(t, operator.gt if reverse else operator.lt, b[0], a[0])
            pairs[at - 1 : at + 1] = _pick(t, operators.truth(t, misplaced), (b, a), (a, b))
    return List(t.slot(tuple(item for _, item in pairs)))
