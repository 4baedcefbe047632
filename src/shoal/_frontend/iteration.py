"""Iteration, for `for` statements, comprehensions and built-ins alike: unrolled or at run time."""

import ast
import functools
import operator
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from shoal._errors import CompileError
from shoal._frontend import costly, doubts, flow, indexing, kinds, lengths, scalars
from shoal._frontend.large import making
from shoal._frontend.large.holders import Deferred
from shoal._frontend.loops import run_loop
from shoal._frontend.objects import members
from shoal._frontend.placing import MAX_UNROLLED
from shoal._frontend.registry import METHODS
from shoal._frontend.tracer import MAX_UNROLLING, NeedsUnrolling, Tracer, Trial
from shoal._frontend.values import (
    ARRAY_HINT,
    NUMBERS,
    Array,
    Choice,
    Dict,
    DictView,
    Generator,
    Indexed,
    List,
    Number,
    Slot,
    Table,
    describe,
)
from shoal._ir.annotations import MAX_ARRAY_SIZE
from shoal._ir.nodes import TRUE, LoopKind, Value

# A loop with constant bounds is unrolled if that makes no more operations than this.
_SMALL_LOOP = 400
_SHORT_LOOP = 64


def indexed(t: Tracer, iterable: Any) -> Indexed:
    if isinstance(iterable, Indexed):
        _use_up(t, iterable)
        return iterable
    if isinstance(iterable, DictView) and iterable.now:
        return _live_view(t, iterable.now)
    if (own := _own_iteration(t, iterable)) is not iterable:
        return indexed(t, own)
    if isinstance(iterable, Generator):
        iterable = items_of(t, iterable)
    elif isinstance(iterable, Dict):
        iterable = tuple(t.read(iterable.slot))
    elif isinstance(iterable, frozenset):
        iterable = tuple(iterable)
    if isinstance(iterable, range):
        length = max(0, -((iterable.start - iterable.stop) // iterable.step))
        return progression(t, iterable.start, iterable.step, length)
    if not t.in_builtin and (length := _computable_length(t, iterable)) > _SHORT_LOOP:
        read = functools.partial(indexing.get_item, t, iterable)
        return Indexed(length, read, rolls=True)
    if isinstance(iterable, tuple | str):
        return Indexed(len(iterable), iterable.__getitem__, rolls=False)
    if isinstance(iterable, List):
        return Indexed(len(t.read(iterable.slot)), _list_reader(t, iterable), rolls=False)
    if isinstance(iterable, Array | Table):
        rolls = isinstance(iterable, Table)
        return Indexed(iterable.shape[0], lambda at: indexing.get_item(t, iterable, at), rolls)
    hint = ARRAY_HINT if isinstance(iterable, NUMBERS) else " Make it a tuple or a NumPy array."
    is_sure = iterable is None or isinstance(iterable, NUMBERS)
    raises = doubts.unless_doubtful(t, iterable, TypeError if is_sure else None)
    t.refuse(f"A kernel cannot iterate over {describe(iterable)}.{hint}", raises)


def _own_iteration(t: Tracer, iterable: Any) -> Any:
    """What an instance of the user's class gives to a loop. Anything else is left as it is."""
    if type(iterable) in (tuple, List, Array, Table, Generator, Indexed):
        return iterable
    if method := members.special(t, iterable, "__iter__"):
        if (found := t.call(method)) is iterable:
            t.refuse("A kernel cannot call __next__. Give the items as a list.")
        return found
    if isinstance(iterable, str) and type(iterable) is not str:
        return str.__str__(iterable)
    if isinstance(iterable, tuple):
        return stored_items(t, iterable)
    base = members.base_of(t, iterable)
    if isinstance(base, Array | Table):  # NumPy's iteration asks __getitem__
        return Indexed(base.shape[0], functools.partial(indexing.get_item, t, iterable), False)
    return base


def stored_items(t: Tracer, sequence: tuple[Any, ...] | List) -> tuple[Any, ...]:
    """What a sequence holds, whatever its class makes of that."""
    if isinstance(sequence, List):
        return tuple(t.read(sequence.slot))
    if isinstance(sequence, DictView) and sequence.now:
        return sequence.now()
    return tuple.__getitem__(sequence, slice(None))


def joined(t: Tracer, a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    check_length(t, len(a) + len(b))
    return a + b


def check_length(t: Tracer, length: int) -> None:
    if length > MAX_ARRAY_SIZE:
        t.refuse(f"This would have more than {MAX_ARRAY_SIZE:,} items. Use a `while` loop.")


def _computable_length(t: Tracer, iterable: Any) -> int:
    """The length of a vector whose items are cheap at a run-time index. Zero for anything else."""
    if isinstance(iterable, Array) and len(iterable.shape) == len(iterable.choices) == 1:
        contents = t.read(iterable.slot)
        has_formula = iterable.formula is not None and iterable.formula.contents is contents
        is_constant = all(x.value.op == "const" and x.kind.category in "iuf" for x in contents)
        return iterable.shape[0] * (has_formula or is_constant)
    if isinstance(iterable, List) and iterable.slot.read_only:
        iterable = iterable.slot.value
    is_table = isinstance(iterable, tuple) and all(type(x) is float for x in iterable)
    return len(iterable) if is_table and len(iterable) <= MAX_UNROLLED else 0


def _use_up(t: Tracer, iterator: Indexed | Generator) -> None:
    if iterator.used is not None:
        if iterator.used.value is not False:
            t.refuse("This iterator may have been used up already. Make it a list first.")
        t.write(iterator.used, True)


def mapped(t: Tracer, iterable: Any, function: Callable[[Any], Any]) -> Generator:
    def run(consume: Callable[[Any], None]) -> None:
        for_each(t, iterable, lambda item: consume(function(item)))

    return Generator(run, t.slot(False))


def _list_reader(t: Tracer, items: List) -> Callable[[int], Any]:
    length = len(t.read(items.slot))

    def read(at: int) -> Any:
        _require_same_length(t, items, length)
        return items.slot.value[at]

    return read


def _live_view(t: Tracer, now: Callable[[], tuple[Any, ...]]) -> Indexed:
    length = len(now())

    def read(at: int) -> Any:
        if len(items := now()) != length:
            t.refuse("This dict changed its size during the loop over it. Loop over a copy.")
        return items[at]

    return Indexed(length, read, rolls=False)


def _require_same_length(t: Tracer, items: List, length: int) -> None:
    if len(t.read(items.slot)) != length:
        t.refuse("This list changed its length during the loop over it. Loop over a copy.")


def progression(t: Tracer, start: Any, step: Any, length: Any) -> Indexed:
    def item(at: Any) -> Any:
        return scalars.binary(t, operator.add, start, scalars.binary(t, operator.mul, at, step))

    return Indexed(length, item, rolls=True, is_range=True)


def items_of(t: Tracer, iterable: Any) -> tuple[Any, ...]:
    """All the items, whose number must be known at compile time."""
    if isinstance(iterable := _own_iteration(t, iterable), tuple | List):
        return stored_items(t, iterable)
    if isinstance(iterable, Choice):
        if isinstance(items := flow.each_case(t, functools.partial(items_of, t), iterable), tuple):
            return items
        t.refuse(_RUN_TIME_LENGTH)
    if isinstance(iterable, Generator):
        return _collect(t, iterable)
    sequence = indexed(t, iterable)
    length = lengths.constant_length(t, sequence.length, fixes_numbers=True)
    if length is None:
        t.refuse(_RUN_TIME_LENGTH)
    check_unrolling(t, length)
    if (
        isinstance(iterable, Table)
        and isinstance(iterable.buffer, Deferred)
        and len(iterable.shape) == 1
    ):
        iterable.buffer.expect_reads(t, length)
    return tuple(map(sequence.item, range(length)))


_RUN_TIME_LENGTH = (
    "The number of items here is known only at run time, so they cannot be kept in a list. Use a "
    "`for` loop or sum(), write them to an array or a shoal.Row, or annotate the count as "
    "shoal.Static."
)


def with_fixed_length(t: Tracer, sequence: Indexed) -> Indexed:
    """The same, compiled for its length if all samples share that."""
    length = lengths.constant_length(t, sequence.length, fixes_numbers=True)
    return sequence if length is None else replace(sequence, length=length)


def known_count(t: Tracer, count: Slot) -> int:
    """The count in a slot, which is refused if paths or passes disagree on it."""
    if not isinstance(count.value, int):
        t.refuse(_RUN_TIME_LENGTH)
    return count.value


def gathered(t: Tracer, generator: Generator) -> List:
    """The list of a comprehension whose `if` may leave each sample with another length."""
    items = List(t.slot(()))
    gather(t, generator, functools.partial(t.call, METHODS[List, "append"], items))
    return items


def gather(t: Tracer, generator: Generator, add: Callable[[Any], Any]) -> None:
    """Add each item to a collection, which cannot grow in a run-time loop."""
    loops = len(t.placing.loops)

    def keep(item: Any) -> None:
        if len(t.placing.loops) > loops:
            t.refuse(_RUN_TIME_LENGTH)  # a loop with constant bounds is then unrolled
        add(item)

    for_each(t, generator, keep)


def _collect(t: Tracer, generator: Generator) -> tuple[Any, ...]:
    items: list[Any] = []
    count = t.slot(0)

    def keep(item: Any) -> None:
        items[known_count(t, count) :] = [item]
        t.write(count, len(items))

    for_each(t, generator, keep)
    return tuple(items[: known_count(t, count)])


def for_each(
    t: Tracer, iterable: Any, body: Callable[[Any], Any], node: ast.AST | None = None
) -> None:
    """Run `body` on each item. `node` identifies the loop, to remember how it was treated."""
    if flow.has_cases(iterable):
        return flow.each_case(t, lambda case: for_each(t, case, body, node), iterable)  # type: ignore[no-any-return]
    if not isinstance(iterable, DictView):
        iterable = _own_iteration(t, iterable)
    if isinstance(iterable, Generator):
        _use_up(t, iterable)
        return iterable.run(body)
    if node and not t.in_builtin and isinstance(iterable, Array) and costly.is_listed(t, iterable):
        return costly.looped_if_it_solves(  # type: ignore[no-any-return]
            t,
            node,
            lambda: _for_each_item(t, iterable, body, node),
            lambda: costly.from_memory(
                t, iterable, lambda copy: _for_each_item(t, copy, body, node)
            ),
        )
    return _for_each_item(t, iterable, body, node)


def _for_each_item(
    t: Tracer, iterable: Any, body: Callable[[Any], Any], node: ast.AST | None
) -> None:
    sequence = indexed(t, iterable)
    if isinstance(sequence.length, Number) and not sequence.rolls:
        _unroll(t, sequence, body)
    elif isinstance(sequence.length, Number):
        kind = LoopKind.INTERNAL if t.in_builtin or node is None else LoopKind.COUNTED
        is_fixed = _is_fixed(t, sequence.length.value)
        _roll(t, sequence, body, Trial(0), LoopKind.FIXED if is_fixed else kind)
    elif sequence.length == sys.maxsize:  # endless, so `max_steps` must be able to stop it
        _roll(t, sequence, body, Trial(0), LoopKind.COUNTED)
    elif not _try_rolling(t, sequence, body, node):
        _unroll(t, sequence, body)
    if isinstance(iterable, List) and isinstance(iterable.slot.value, tuple):
        _require_same_length(t, iterable, sequence.length)


def mapped_in_loop(t: Tracer, source: Any, function: Callable[[Any], Any]) -> tuple[Any, ...]:
    """A number for each item, from one loop. It is refused where Python's integers need more."""
    sequence = indexed(t, source)
    (count,) = (len(source),) if type(source) is range else lengths.constant_shape(t, source)

    def result(index: tuple[Any, ...]) -> Any:
        found = function(sequence.item(*index))
        if isinstance(found, NUMBERS) and kinds.kind_of(t, found) == kinds.WEAK_INT:
            t.refuse("An array cannot hold Python's integers.")
        return found

    def loop(store: Callable[[tuple[Any, ...]], None]) -> None:
        if not _try_rolling(t, Indexed(count, lambda at: (at,), rolls=True), store, None):
            t.refuse("This loop needs its constants.")

    return items_of(t, making.collected(t, (count,), result, loop))


def repeat(t: Tracer, count: Any, body: Callable[[Any], Any]) -> None:
    """A loop that is never unrolled, and whose passes do not count as steps."""
    if isinstance(count, Number) or count > 0:
        _roll(t, Indexed(count, lambda at: at, rolls=True), body, Trial(0), LoopKind.INTERNAL)


def _is_fixed(t: Tracer, length: Value) -> bool:
    """Whether a length would be a constant if the loops around it were unrolled."""
    counters = {trial.counter for trial in t.trials}
    pending, seen = [length], set()
    while pending:
        value = pending.pop()
        if value not in seen and value not in counters and value.op != "const":
            if not value.args or value.op.startswith("load"):
                return False
            seen.add(value)
            pending += value.args
    return True


def check_unrolling(t: Tracer, length: int) -> None:
    if length * t.unrolling > MAX_UNROLLING:
        t.refuse(
            f"This would unroll {length * t.unrolling:,} iterations; the limit is "
            f"{MAX_UNROLLING:,}. Keep long sequences in NumPy arrays, whose loops are not "
            "unrolled."
        )


def _unroll(t: Tracer, sequence: Indexed, body: Callable[[Any], Any]) -> None:
    length = lengths.constant_length(t, sequence.length)
    count = sequence.limit if length is None else length
    if count is None:
        t.refuse(_RUN_TIME_LENGTH)
    check_unrolling(t, count)
    outer = t.unrolling
    t.unrolling *= max(count, 1)
    try:
        for at in range(count):
            t.spend()
            exists = (
                scalars.compare(t, operator.lt, at, sequence.length) if length is None else TRUE
            )
            flow.when(t, exists, lambda: body(sequence.item(at)))  # noqa: B023
    finally:
        t.unrolling = outer


def _try_rolling(
    t: Tracer, sequence: Indexed, body: Callable[[Any], Any], node: ast.AST | None
) -> bool:
    """Keep a loop with constant bounds rolled, unless it is small or needs its constants."""
    length = sequence.length
    if not sequence.rolls or length < 2 or (node, length) in t.unrolls:
        return False
    can_unroll = length * t.unrolling <= MAX_UNROLLING
    trial = Trial(length, can_unroll)

    def roll() -> None:
        start = t.b.emitted
        fits = _roll(t, sequence, body, trial, LoopKind.FIXED)
        size = (t.b.emitted - start) * length
        is_small = length <= _SHORT_LOOP and size <= _SMALL_LOOP
        if can_unroll and not trial.holds_steps and (is_small or not fits):
            raise NeedsUnrolling(trial)

    t.trials.append(trial)
    try:
        carry_on = flow.tentatively(t, roll)
    except (NeedsUnrolling, CompileError) as error:
        if getattr(error, "trial", trial) is not trial or not can_unroll:
            raise
        if node is not None:
            t.unrolls.add((node, length))
        return False
    finally:
        t.trials.pop()
    carry_on()
    return True


def _roll(
    t: Tracer, sequence: Indexed, body: Callable[[Any], Any], trial: Trial, kind: LoopKind
) -> bool:
    counter = t.slot(0)

    def one_pass() -> Value:
        at = counter.value
        trial.counter = at.value
        following = scalars.binary(t, operator.add, at, 1)
        t.write(counter, following)
        body(sequence.item(at))
        return scalars.compare(t, operator.lt, following, sequence.length)

    length = sequence.length
    enter = scalars.compare(t, operator.lt, 0, length) if isinstance(length, Number) else TRUE
    return run_loop(t, kind, enter, one_pass, counter, is_short=trial.length <= _SHORT_LOOP)
