"""Searches and running values, from `bisect`, `heapq`, `itertools` and `collections`."""

import bisect
import collections
import heapq
import itertools
import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from shoal._frontend import constants, flow, iteration, operators
from shoal._frontend.library.support import constant
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import Join, Tracer
from shoal._frontend.values import IRRELEVANT, Builtin, Generator, Indexed
from shoal._scientific.folding import trace_unless_constant
from shoal._scientific.solving import require_known


def _bisect(
    goes_right: Any, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None
) -> Any:
    if lo < 0:
        raise ValueError("lo must not be negative")
    hi = len(a) if hi is None else hi
    if hi > len(a) and lo < hi:
        raise IndexError("hi is beyond the end of the sequence")
    while lo < hi:
        middle = (lo + hi) >> 1
        if goes_right(a[middle] if key is None else key(a[middle]), x):
            lo = middle + 1
        else:
            hi = middle
    return lo


def _first(reverse: bool, n: Any, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=reverse)[: max(constant(n, "The count"), 0)]


def _accumulate(t: Tracer, iterable: Any, func: Any = None, *, initial: Any = None) -> Generator:
    def run(consume: Callable[[Any], None]) -> None:
        total, started = (
            t.slot(IRRELEVANT if initial is None else initial),
            t.slot(initial is not None),
        )

        def each(item: Any) -> None:
            combine = partial(t.call, func or operator.add, t.read(total), item)
            goes_on = operators.truth(t, total.value is not IRRELEVANT and started.value)
            t.write(total, flow.branch(t, goes_on, combine, lambda: item))
            t.write(started, True)
            consume(t.read(total))

        if initial is not None:
            consume(initial)
        iteration.for_each(t, iterable, each)

    return Generator(run, t.slot(False))


def _takewhile(t: Tracer, predicate: Any, iterable: Any, /) -> Generator:
    def run(consume: Callable[[Any], None]) -> None:
        def each(done: Join, item: Any) -> None:
            holds = operators.truth(t, t.call(predicate, item))
            flow.branch(t, holds, lambda: consume(item), lambda: flow.leave(t, done))

        flow.region(t, lambda done: iteration.for_each(t, iterable, partial(each, done)))

    return Generator(run, t.slot(False))


def _starmap(function: Any, iterable: Any, /) -> Any:
    return (function(*row) for row in iterable)


def _flattened(iterables: Any, /) -> Any:
    return (item for iterable in iterables for item in iterable)


def _compress(data: Any, selectors: Any) -> Any:
    return (item for item, keeps in zip(data, selectors, strict=False) if keeps)


def _with_replacement(iterable: Any, r: int) -> Any:
    items = tuple(iterable)
    rows = itertools.combinations_with_replacement(range(len(items)), r)
    return (tuple([items[at] for at in row]) for row in rows)


@implements(itertools.repeat)
def _repeat(t: Tracer, object: Any, times: Any = None) -> Indexed:
    count = sys.maxsize if times is None else t.call(max, t.call(operator.index, times), 0)
    is_known = times is not None and constants.is_constant(t, object, count) and count < 2**16
    known = (object,) * count if is_known else None
    return Indexed(count, lambda at: object, True, used=t.slot(False), constants=known)


@implements(itertools.cycle)
def _cycle(t: Tracer, iterable: Any, /) -> Indexed:
    items = iteration.items_of(t, iterable)

    def item(at: Any) -> Any:
        return t.call(operator.getitem, items, t.call(operator.mod, at, len(items)))

    return Indexed(sys.maxsize * bool(items), item, True, used=t.slot(False))


class Deque:
    """A `collections.deque`, held as a list. So a run-time loop must leave its length alone."""

    stands_for = collections.deque

    def __init__(self, iterable: Any = (), maxlen: Any = None) -> None:
        self.maxlen = constant(maxlen, "maxlen=")
        require_known(self.maxlen is None or self.maxlen >= 0, "maxlen= must not be negative.")
        self._items: list[Any] = []
        self.extend(iterable)

    def append(self, x: Any, /) -> None:
        self._items.append(x)
        self._drop_excess(0)

    def appendleft(self, x: Any, /) -> None:
        self._items.insert(0, x)
        self._drop_excess(-1)

    def _drop_excess(self, end: int) -> None:
        if self.maxlen is not None and len(self._items) > self.maxlen:
            self._items.pop(end)

    def extend(self, iterable: Any, /) -> None:
        for x in list(iterable):
            self.append(x)

    def pop(self) -> Any:
        return self._items.pop()

    def popleft(self) -> Any:
        return self._items.pop(0)

    def rotate(self, n: int = 1, /) -> None:
        cut = -constant(n, "The steps of rotate()") % max(len(self._items), 1)
        self._items = self._items[cut:] + self._items[:cut]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Any:
        return iter(self._items)

    def __reversed__(self) -> Any:
        return reversed(self._items)

    def __getitem__(self, at: Any) -> Any:
        return self._items[self._place(at)]

    def __setitem__(self, at: Any, value: Any) -> None:
        self._items[self._place(at)] = value

    def _place(self, at: Any) -> Any:
        if not -len(self._items) <= operator.index(at) < len(self._items):
            raise IndexError("an index is out of range for the deque")
        return at + len(self._items) if at < 0 else at


FUNCTIONS[collections.deque] = Deque
trace_unless_constant(
    {
        bisect.bisect_left: partial(_bisect, operator.lt),
        bisect.bisect_right: partial(_bisect, lambda item, x: not x < item),
        heapq.nsmallest: partial(_first, False),
        heapq.nlargest: partial(_first, True),
        itertools.accumulate: Builtin(_accumulate),
        itertools.takewhile: Builtin(_takewhile),
        itertools.starmap: _starmap,
        itertools.chain.from_iterable: _flattened,
        itertools.compress: _compress,
        itertools.combinations_with_replacement: _with_replacement,
    }
)
