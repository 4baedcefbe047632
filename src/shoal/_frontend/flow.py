"""Branches and early exits.

Each path is traced once, under its own guard. Where paths meet, whatever differs is selected.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import compress, count
from typing import Any, NoReturn

from shoal._errors import CompileError
from shoal._frontend import aliasing, layouts, numpy_scalars
from shoal._frontend.labels import Reader
from shoal._frontend.large import merging
from shoal._frontend.tracer import Arrival, DeadEnd, Join, Tracer
from shoal._frontend.values import (
    IRRELEVANT,
    NUMBERS,
    Choice,
    Closure,
    Container,
    Generator,
    Indexed,
    List,
    MaybeBound,
    Method,
    Scope,
    Slot,
    Table,
    Unusable,
    tick,
)
from shoal._ir.nodes import FALSE, TRUE, Value, const
from shoal._ir.types import Type

_NUMBER_TYPES = frozenset(NUMBERS)


def branch(
    t: Tracer, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]
) -> Any:
    if condition.op == "const":
        return then() if condition is TRUE else otherwise()
    join = new_join(t)
    follow(t, join, t.b.both(join.entry, condition), then)
    follow(t, join, t.b.both(join.entry, t.b.negation(condition)), otherwise)
    return meet(t, join)


def when(t: Tracer, condition: Value, then: Callable[[], Any]) -> None:
    branch(t, condition, then, lambda: None)


def has_cases(x: Any) -> bool:
    """Whether it is a `Choice`, or a container whose length or keys depend on the path."""
    return type(x) is Choice or (isinstance(x, Container) and type(x.slot.value) is Choice)


def is_uneven(x: Any) -> bool:
    """Whether it is a collection whose size depends on the path."""
    if type(x) is Choice:
        return sum(isinstance(option, tuple | List) for option in x.options) > 1
    return has_cases(x)


def each_case(t: Tracer, function: Callable[..., Any], *operands: Any) -> Any:
    """Call `function` with each value that its operands can have."""
    where = next((at for at, x in enumerate(operands) if has_cases(x)), None)
    if where is None:
        return function(*operands)
    given, join = operands[where], new_join(t)
    choice = given if isinstance(given, Choice) else given.slot.value

    def case(option: Any) -> Any:
        if choice is not given:
            t.write(given.slot, option)
            return each_case(t, function, *operands)
        try:
            return each_case(t, function, *operands[:where], option, *operands[where + 1 :])
        except CompileError:
            if option is not None:
                raise
            # Most likely an `is None` has ruled this case out, but only the samples can tell.
            t.fail("TypeError", "a value is None")

    for at, option in enumerate(choice.options):
        path = t.b.both(join.entry, layouts.is_chosen(t, choice, at))
        follow(t, join, path, partial(case, option))
    return t.usable(meet(t, join), "The result")


def without_none(t: Tracer, value: Any) -> Any:
    """A value without its None case. The samples for which it is None fail."""

    def keep(case: Any) -> Any:
        return t.fail("TypeError", "a result is None") if case is None else case

    return each_case(t, keep, value) if isinstance(value, Choice) else value


def region(t: Tracer, body: Callable[[Join], Any]) -> Any:
    """Run `body`, which may `leave` for the join that it is given."""
    join = new_join(t)
    join.is_last_path = True
    follow(t, join, join.entry, lambda: body(join))
    return meet(t, join)


def leave(t: Tracer, target: Join, value: Any = None) -> NoReturn:
    """Take the present path to the end of a region."""
    for join in reversed(t.joins):
        if join is target:
            _arrive(t, join, value, join.opened)
            break
        if join.escapes is not None:
            t.write(target.taken, True)
            t.write(target.result, value)
            if target not in join.escapes:
                join.escapes.append(target)
            _arrive(t, join, False, target.opened)
            break
        join.bypassed = True
    raise DeadEnd


def new_join(t: Tracer) -> Join:
    return Join(t.slot(False), t.slot(IRRELEVANT), tick(), t.b.guard)


def follow(t: Tracer, join: Join, path: Value, body: Callable[[], Any]) -> None:
    """Trace one path to a join, then undo what it did to the slots."""
    t.joins.append(join)
    t.b.guard = path
    try:
        _arrive(t, join, body(), join.opened)
    except DeadEnd:
        pass
    finally:
        t.joins.pop()
        t.b.guard = join.entry
        undo(join)


@contextmanager
def taken_back(t: Tracer) -> Iterator[None]:
    """Trace something only to study it. It leaves no operation, and changes no variable."""
    t.joins.append(join := new_join(t))
    mark = t.b.mark()
    try:
        with t.handled_by():
            yield
    finally:
        t.b.rewind(mark)
        t.joins.pop()
        undo(join)


def tentatively(t: Tracer, body: Callable[[], Any]) -> Callable[[], Any]:
    """Trace `body`, and give what carries on after it. If it raises, it has left nothing behind."""
    join, mark, placed = new_join(t), t.b.mark(), t.placing.mark()
    join.is_last_path = True
    targets = [(each, len(each.arrivals), list(each.escapes or ())) for each in t.joins]
    try:
        follow(t, join, join.entry, body)
    except Exception:
        t.b.rewind(mark)
        t.placing.rewind(placed)
        for each, arrived, escapes in targets:
            del each.arrivals[arrived:]
            if each.escapes is not None:
                each.escapes[:] = escapes
        raise
    return partial(meet, t, join)


def undo(join: Join) -> None:
    for slot, earlier in join.journal.items():
        slot.value = earlier
    join.journal.clear()


def _keep_writes(t: Tracer, join: Join) -> None:
    """Hand the journal of the innermost join to the one around it, so that nothing is undone."""
    for outer in t.joins[-2:-1]:
        for slot, earlier in join.journal.items():
            if slot.born < outer.opened:
                outer.journal.setdefault(slot, earlier)
    join.journal.clear()


def _arrive(t: Tracer, join: Join, value: Any, cutoff: int) -> None:
    if join.is_last_path and join is t.joins[-1] and not join.arrivals:
        _keep_writes(t, join)
        join.arrivals.append(Arrival(t.b.guard, value, {}, cutoff))
        return
    contents = {
        slot: slot.value
        for inner in t.joins[t.joins.index(join) :]
        for slot in inner.journal
        if slot.born < cutoff
    }
    # Newer slots matter only if the value leads to them, or if an older slot that was written since
    # the cutoff does. For a path that leaves a loop, that write may have been before this pass.
    written = (slot for each in t.joins if each.opened >= cutoff for slot in each.journal)
    pending = [value, *(s.value for s in written if s.born < cutoff and not s.holds_numbers)]
    while pending:
        item = pending.pop()
        if isinstance(item, tuple | dict):
            parts = item.values() if isinstance(item, dict) else item
            pending += [part for part in parts if type(part) not in _NUMBER_TYPES]
        elif isinstance(item, MaybeBound | Method | Choice):
            pending += vars(item).values()
        for slot in _slots_of(item):
            if slot.born >= cutoff and slot not in contents:
                contents[slot] = slot.value
                if not slot.holds_numbers:
                    pending.append(slot.value)
    join.arrivals.append(Arrival(t.b.guard, value, contents, cutoff))


def _slots_of(item: Any) -> list[Slot]:
    if isinstance(item, Container | Table):
        return list(merging.slots_of(item))
    if isinstance(item, Generator | Indexed):
        return [item.used] if item.used else []
    slots: list[Slot] = []
    scope: Scope | None = item.scope if isinstance(item, Closure) else None
    while scope is not None:
        slots += scope.slots.values()
        scope = scope.parent
    return slots


def meet(t: Tracer, join: Join) -> Any:
    """Carry on from a join with what its paths brought, and give their value."""
    arrivals = join.arrivals
    if not arrivals:
        raise DeadEnd
    if join.bypassed:
        anyone = FALSE
        for arrival in arrivals:
            anyone = t.b.either(anyone, arrival.path)
        t.b.guard = anyone if len(arrivals) == 1 else t.b.both(join.entry, anyone)
    if len(arrivals) == 1 and not arrivals[0].contents:
        return arrivals[0].value
    slots = list({slot: None for arrival in arrivals for slot in arrival.contents})
    columns = [[arrival.value for arrival in arrivals]] + [
        [
            a.read(slot) if slot in a.contents or slot.born < a.cutoff else IRRELEVANT
            for a in arrivals
        ]
        for slot in slots
    ]
    places = [_differences(column) for column in columns]
    narrowed = [
        column if at is None else [tuple(items[each] for each in at) for items in column]
        for column, at in zip(columns, places, strict=True)
    ]
    merged = _merge(t, [a.path for a in arrivals], [a.read for a in arrivals], narrowed)
    value, *contents = map(_patched, columns, places, merged)
    for slot, new in zip(slots, contents, strict=True):
        if new is not slot.value:
            t.write(slot, new)
    return value


def _differences(column: Sequence[Any]) -> list[int] | None:
    """Where tuples of one length differ. A branch seldom changes much of a long array or list."""
    first = column[0]
    if any(type(each) is not tuple or len(each) != len(first) for each in column):
        return None
    found = (compress(count(), map(operator.is_not, first, other)) for other in column[1:])
    return sorted(set().union(*found))


def _patched(column: Sequence[Any], places: list[int] | None, merged: Any) -> Any:
    if places is None or isinstance(merged, Unusable):
        return merged
    items = list(column[0])
    for at, item in zip(places, merged, strict=True):
        items[at] = item
    return tuple(items) if places else column[0]


def choose(t: Tracer, conditions: Sequence[Value], options: Sequence[Any]) -> Any:
    """The first option whose condition holds, or any if none does."""
    possible = [(c, o) for c, o in zip(conditions, options, strict=True) if c is not FALSE]
    if not possible or possible[0][0] is TRUE:
        return possible[0][1] if possible else options[-1]
    conditions, options = zip(*possible, strict=True)
    readers: list[Reader] = [lambda slot: slot.value] * len(options)
    return _merge(t, conditions, readers, [options])[0]


def _merge(
    t: Tracer,
    paths: Sequence[Value],
    readers: Sequence[Reader],
    columns: Sequence[Sequence[Any]],
) -> list[Any]:
    if len(paths) == 1:
        return [column[0] for column in columns]
    plan: list[layouts.Layout] = []
    flats = [layouts.Flat() for _ in paths]
    for column in columns:
        layout: layouts.Layout = None
        for value, read in zip(column, readers, strict=True):
            layout = layouts.widen(t, layout, value, read)
        for value, read, flat in zip(column, readers, flats, strict=True):
            layouts.flatten(t, layout, value, read, flat)
        plan.append(layout)

    rows = zip(*(flat.values for flat in flats), strict=True)

    def take(type: Type) -> Value:
        result = None
        for path, value in zip(reversed(paths), reversed(next(rows)), strict=True):
            if value is not None:
                result = value if result is None else t.b.emit("select", path, value, result)
        return result or const(type, 0)

    def take_array(outline: merging.Outline) -> Table:
        return merging.chosen(t, outline, paths, next(arrays))

    arrays = zip(*(flat.arrays for flat in flats), strict=True)
    supply = layouts.Supply(take, take_array, [])
    merged = [layouts.assemble(t, layout, supply) for layout in plan]
    layouts.connect(supply.slots, {link for flat in flats for link in layouts.links(flat.slots)})
    return [
        numpy_scalars.chosen(t, aliasing.merged(t, value, column), column)
        for value, column in zip(merged, columns, strict=True)
    ]
