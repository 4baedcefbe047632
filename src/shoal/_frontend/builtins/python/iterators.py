"""The functions that make iterables. Each is `Indexed` if it can be, and otherwise a generator."""

import dataclasses
import itertools
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend import constants, flow, iteration, kinds, operators, python_numbers, scalars
from shoal._frontend.library import slices
from shoal._frontend.loops import run_loop
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import MAX_UNROLLING, Join, Tracer
from shoal._frontend.values import Array, DictView, Generator, Indexed, List, Number, Table
from shoal._ir.nodes import FALSE, TRUE, LoopKind, Value

Consumer = Callable[[Any], Any]


@implements(range)
def _range(t: Tracer, first: Any, second: Any = None, step: Any = 1, /) -> Any:
    bounds = (0, first, step) if second is None else (first, second, step)
    start, stop, step = (kinds.as_integer(t, x, "The bound of a range") for x in bounds)
    has_step = kinds.is_nonzero(t, step)
    if has_step is FALSE:
        t.fail_or_refuse("ValueError", "the step of a range is zero")
    if Number not in map(type, (start, stop, step)):
        return range(start, stop, step)
    t.check(has_step, "ValueError", "the step of a range is zero")
    for bound in bounds:
        if isinstance(bound, Number) and bound.kind.dtype == np.uint64:
            fits = scalars.compare(t, operator.lt, bound, 2**63)
            t.limit(fits, "OverflowError", "the bound of a range is beyond int64")
    t.call(slices.require_countable, start, stop, step)
    return iteration.progression(t, start, step, t.call(slices.range_length, start, stop, step))


@implements(itertools.count)
def _count(t: Tracer, start: Any = 0, step: Any = 1) -> Generator:
    def run(consume: Consumer) -> None:
        following = t.slot(start)

        def one_pass() -> Value:
            item = following.value
            t.write(following, python_numbers.binary(t, operator.add, item, step))
            consume(item)
            return TRUE

        run_loop(t, LoopKind.COUNTED, TRUE, one_pass)

    return Generator(run, t.slot(False))


@implements(enumerate)
def _enumerate(t: Tracer, iterable: Any, start: Any = 0) -> Any:
    start = kinds.as_integer(t, start, "The start of enumerate")

    def numbered(at: Any, item: Any) -> tuple[Any, Any]:
        return python_numbers.binary(t, operator.add, start, at), item

    if not isinstance(iterable, Generator):
        s = iteration.indexed(t, iterable)
        return Indexed(
            s.length, lambda at: numbered(at, s.item(at)), s.rolls, False, t.slot(False), s.limit
        )

    def run(consume: Consumer) -> None:
        count = t.slot(0)

        def each(item: Any) -> None:
            at = count.value
            t.write(count, scalars.binary(t, operator.add, at, 1))
            consume(numbered(at, item))

        iteration.for_each(t, iterable, each)

    return Generator(run, t.slot(False))


@implements(iter)
def _iter(t: Tracer, iterable: Any, /) -> Any:
    if isinstance(iterable, Generator):
        return iterable
    s = iteration.indexed(t, iterable)
    return Indexed(s.length, s.item, s.rolls, used=t.slot(False), limit=s.limit)


@implements(reversed)
def _reversed(t: Tracer, sequence: Any, /) -> Indexed:
    # Reversed() goes through __getitem__.
    if isinstance(sequence, tuple) and not isinstance(sequence, DictView):
        sequence = tuple(
            t.call(operator.getitem, sequence, at) for at in range(t.call(len, sequence))
        )
    s = iteration.indexed(t, sequence)
    last = scalars.binary(t, operator.sub, s.length, 1)

    def item(at: Any) -> Any:
        return s.item(scalars.binary(t, operator.sub, last, at))

    return Indexed(s.length, item, s.rolls, used=t.slot(False))


@implements(zip)
def _zip(t: Tracer, *iterables: Any, strict: Any = False) -> Any:
    lazy = [at for at, each in enumerate(iterables) if isinstance(each, Generator)]
    columns = [iteration.indexed(t, x) for at, x in enumerate(iterables) if [at] != lazy]
    if len(lazy) == 1:
        if strict is False and all(type(column.length) is int for column in columns):
            return _zip_in_step(t, iterables[lazy[0]], lazy[0], columns)
        columns.insert(lazy[0], iteration.indexed(t, iterables[lazy[0]]))
    lengths = [column.length for column in columns]
    if constants.require_constant(t, strict, "The `strict` of zip"):
        message = "the arguments of zip(strict=True) differ in length"
        for other in lengths[1:]:
            equal = kinds.is_nonzero(t, scalars.binary(t, operator.eq, lengths[0], other))
            if equal is FALSE:
                t.fail_or_refuse("ValueError", message)
            t.check(equal, "ValueError", message)
    length = t.call(min, tuple(lengths), default=0)
    rolls = all(column.rolls for column in columns)

    def item(at: Any) -> tuple[Any, ...]:
        return tuple(column.item(at) for column in columns)

    bounds = (column.limit or column.length for column in columns)
    limit = min((bound for bound in bounds if isinstance(bound, int)), default=None)
    return Indexed(length, item, rolls, used=t.slot(False), limit=limit)


def _zip_in_step(t: Tracer, generator: Generator, place: int, columns: list[Indexed]) -> Generator:
    """`zip` with one generator, each of whose items is made only when its row is asked for."""
    rows = min((column.length for column in columns), default=None)

    def run(consume: Consumer) -> None:
        count = t.slot(0)

        def each(done: Join, item: Any) -> None:
            at = iteration.known_count(t, count)
            t.write(count, at + 1)
            row = [column.item(at) for column in columns]
            consume((*row[:place], item, *row[place:]))
            if at + 1 == rows:
                flow.leave(t, done)

        if rows != 0:
            flow.region(t, lambda done: iteration.for_each(t, generator, partial(each, done)))

    return Generator(run, t.slot(False))


@implements(map)
def _map(t: Tracer, function: Any, iterable: Any, /, *others: Any) -> Generator:
    if others:
        return iteration.mapped(t, _zip(t, iterable, *others), lambda row: t.call(function, *row))
    return iteration.mapped(t, iterable, lambda item: t.call(function, item))


@implements(filter)
def _filter(t: Tracer, function: Any, iterable: Any, /) -> Generator:
    def run(consume: Consumer) -> None:
        def each(item: Any) -> None:
            keeps = operators.truth(t, item if function is None else t.call(function, item))
            flow.when(t, keeps, lambda: consume(item))

        iteration.for_each(t, iterable, each)

    return Generator(run, t.slot(False))


class _Place(NamedTuple):
    """A placeholder for an item that has not been read yet."""

    sequence: Indexed
    at: int


def _register_rearranging(function: Callable[..., Any], iterables: int | None) -> None:
    """Register an itertools function that only rearranges items, and so can run as it is.

    Its first `iterables` arguments are the iterables, or all of them are if that is None.
    """

    @implements(function)
    def run(t: Tracer, *args: Any, **kwargs: Any) -> Indexed:
        listed = _places if function in _LAZY else iteration.items_of
        sources = [listed(t, each) for each in args[:iterables]]
        rest = constants.require_constant(t, args[len(sources) :], "A count")
        if isinstance(repeat := kwargs.get("repeat", 1), int):
            iteration.check_unrolling(t, repeat * len(sources))
        try:
            items = (*itertools.islice(function(*sources, *rest, **kwargs), MAX_UNROLLING + 1),)
        except (TypeError, ValueError, OverflowError, MemoryError) as error:
            t.refuse(f"{function.__name__}() raised {type(error).__name__}: {error}")
        iteration.check_unrolling(t, len(items))
        latest: dict[_Place, Any] = {}  # `pairwise` gives an item twice, but reads it once

        def read(item: Any) -> Any:
            if type(item) is not _Place:
                return item
            return latest[item] if item in latest else item.sequence.item(item.at)

        def item(at: int) -> Any:
            if function in (itertools.chain, itertools.islice):
                return read(items[at])
            row = tuple(map(read, items[at]))
            latest.clear()
            if function is itertools.pairwise and type(items[at][1]) is _Place:
                latest[items[at][1]] = row[1]
            return row

        is_lazy = any(type(x) is _Place for source in sources for x in source[:1])
        return Indexed(
            len(items), item if is_lazy else items.__getitem__, False, used=t.slot(False)
        )


def _places(t: Tracer, iterable: Any) -> tuple[Any, ...]:
    """The items, or their places if a loop over them could change them."""
    if not isinstance(iterable, List | Array | Table):
        return iteration.items_of(t, iterable)
    sequence = iteration.indexed(t, iterable)
    places = dataclasses.replace(sequence, item=lambda at: _Place(sequence, at))
    return iteration.items_of(t, places)


_LAZY = (itertools.chain, itertools.islice, itertools.pairwise, itertools.zip_longest)
for _function in (itertools.chain, itertools.product, itertools.zip_longest):
    _register_rearranging(_function, None)
for _name in ("combinations", "islice", "pairwise", "permutations"):
    _register_rearranging(getattr(itertools, _name), 1)
_SLICE_OF_ITEMS = FUNCTIONS[itertools.islice]


@implements(itertools.islice)
def _islice(t: Tracer, iterable: Any, /, *bounds: Any) -> Any:
    """The start of a generator is read item by item, since it may be endless."""
    if not isinstance(iterable, Generator) or len(bounds) != 1 or bounds[0] is None:
        return t.call(_SLICE_OF_ITEMS, iterable, *bounds)
    return t.call(slices.first_items, iterable, kinds.as_integer(t, bounds[0], "The count"))
