"""Finds which inputs each element of a result may depend on, by running its IR on bit sets.

Indices and counters are followed exactly, so a loop is gone through pass by pass. Values are taken
to be finite: a product with a known zero depends on nothing.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from shoal._ir.analysis import defined_in, use_counts
from shoal._ir.nodes import Block, Loop, Value, const
from shoal._ir.ops import OPS
from shoal._ir.program import Local
from shoal._passes.derivatives.dependence import behind, influences, is_load, is_write
from shoal._passes.derivatives.regions import Region

# A tuple of one number if that is known, or else the bits of the inputs that it depends on.
Fact: TypeAlias = tuple[Any] | int
# What the caller knows of a value that has no operands, or of a load at an offset. Or else None.
Oracle: TypeAlias = Callable[[Value, int], Any]

_YES, _NO = (True,), (False,)
# About a second's worth of operations, and enough for any stencil.
_WORK, _WORK_PER_INPUT = 1_000_000, 200
_DEPTH_BEFORE = 12  # how far back a value from before the block is followed
_MARKS = frozenset({"seed", "stopped", "no_slope", "plus_slope", "aside", "rarely"})
_EXACT: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "eq", "ne", "neg", "abs")},
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul")},
    "quot": lambda a, b: a // b if b else None,
    "rem": lambda a, b: a % b if b else None,
    "shl": lambda a, b: a << b if 0 <= b < 8 else None,
    "shr": lambda a, b: a >> b if 0 <= b < 8 else None,
}


class _TooMuchWork(Exception):
    """The signal that the pattern is not worth finding."""


def pattern(
    region: Region,
    inputs: Sequence[Value | Local],
    results: Sequence[Value | Local],
    oracle: Oracle,
) -> list[int]:
    """For each value and each element of the results, a bit for each such of the inputs."""
    seeds: dict[Any, list[int]] = {}
    count = 0
    for node in inputs:
        seeds[node] = [1 << at for at in range(count, count + _length(node))]
        count += _length(node)
    run = _Run(region, seeds, oracle, _WORK + _WORK_PER_INPUT * count)
    try:
        run.start([node for node in results if isinstance(node, Value)])
    except _TooMuchWork:
        reached = behind(influences(region.nodes), results)
        bits = sum(sum(each) for node, each in seeds.items() if node in reached)
        return [bits] * sum(map(_length, results))
    return [_bits(fact) for node in results for fact in run.facts_of(node)]


def _length(node: Value | Local) -> int:
    return node.length if isinstance(node, Local) else 1


def _bits(fact: Fact | None) -> int:
    return fact if type(fact) is int else 0


def _union(facts: Iterable[Fact | None]) -> int:
    return functools.reduce(operator.or_, map(_bits, facts), 0)


def _either(a: Fact | None, b: Fact, choice: int) -> Fact:
    """One of two, by a choice with these bits. None is memory that nothing has written."""
    if a is None or (type(a) is tuple and a == b):
        return b
    return _bits(a) | _bits(b) | choice


class _Run:
    """One run of a block.

    A `doubt` is None where code is sure to run, and else the bits of what decides whether it does.
    """

    def __init__(
        self, region: Region, seeds: Mapping[Any, list[int]], oracle: Oracle, work: int
    ) -> None:
        self._region, self._oracle, self._work, self._changes = region, oracle, work, 0
        self._seeds = {node: bits[0] for node, bits in seeds.items() if isinstance(node, Value)}
        self._facts: dict[Value, Fact] = {}
        self._memory: dict[Any, list[Any]] = {
            node: list(bits) for node, bits in seeds.items() if isinstance(node, Local)
        }
        self._rows = 0  # the bits of all that was stored in the caller's arrays

    def start(self, roots: list[Value]) -> None:
        defined = defined_in(block := self._region.nodes)
        for value in use_counts(block, roots):
            if value not in defined:
                self._recall(value, _DEPTH_BEFORE)
        self._facts[self._region.guard] = _YES
        self._block(block, None)

    def facts_of(self, node: Value | Local) -> list[Any]:
        return self._cells(node) if isinstance(node, Local) else [self._facts[node]]

    def _recall(self, value: Value, depth: int) -> None:
        """Work out what can be known of a value from before the block."""
        if value in self._facts:
            return
        if value.op == "const":
            self._facts[value] = (value.attr,)
        elif depth and value.op in OPS and not OPS[value.op].ordered:
            for arg in value.args:
                self._recall(arg, depth - 1)
            self._facts[value] = self._value(value) if value.args else self._asked(value, 0)
        else:
            self._facts[value] = 0

    def _block(self, block: Block, doubt: int | None) -> None:
        facts = self._facts
        self._spend(len(block) + 1)
        for node in block:
            if isinstance(node, Loop):
                self._loop(node, doubt)
            elif (guard := facts[node.guard]) == _NO:
                facts[node] = 0
            elif node.type.bits:
                facts[node] = self._value(node)
            elif node.op == "check":
                if doubt is None and guard == _YES and type(facts[node.args[0]]) is int:
                    facts[node.args[0]] = _YES  # nobody asks about a sample that has failed
            elif is_write(node) and (ok := facts[node.args[1]]) != _NO:
                self._write(node, _doubted(_doubted(doubt, guard), ok))

    def _loop(self, loop: Loop, doubt: int | None) -> None:
        facts, enter = self._facts, self._facts[loop.enter]
        state = before = [facts[c.initial] for c in loop.carried]
        doubt, again = _doubted(doubt, enter), _NO if enter == _NO else _YES

        def run_pass(doubt: int | None) -> tuple[Any, list[Fact]]:
            facts.update(zip([c.inside for c in loop.carried], state, strict=True))
            self._block(loop.body, doubt)
            return facts[loop.again], [facts[c.next] for c in loop.carried]

        while again == _YES:
            again, state = run_pass(doubt)
        seen, passes = None, _bits(again)
        while again != _NO and seen != (seen := (state, passes, self._changes)):
            found, after = run_pass((doubt or 0) | passes)
            passes |= _bits(found)
            state = [_either(*pair, passes) for pair in zip(state, after, strict=True)]
        for c, initial, last in zip(loop.carried, before, state, strict=True):
            facts[c.result] = _either(initial, last, enter) if type(enter) is int else last

    def _value(self, value: Value) -> Fact:
        op, args = value.op, [self._facts[arg] for arg in value.args]
        first = args[0]
        if op == "select":
            if type(first) is int:
                return _either(args[1], args[2], first)
            return args[1] if first == _YES else args[2]
        if op in _MARKS:
            return self._seeds.get(value, first)
        if is_load(value):
            return self._read(value, first)
        if op in ("mul", "and") and (0,) in args:
            return (0,)
        if type(first) is int or type(args[-1]) is int or len(args) > 2:
            return _YES if op == "or" and value.type.kind == "b" and _YES in args else _union(args)
        number = _computed(value, [arg[0] for arg in args])  # type: ignore[index]
        return 0 if number is None else (number,)

    def _read(self, load: Value, at: Fact) -> Fact:
        if not isinstance(load.attr, Local):
            found = at if isinstance(at, int) else self._asked(load, at[0])
            return _bits(found) | self._rows if load.op == "load_written" else found
        cells = self._cells(load.attr)
        if isinstance(at, int):
            self._spend(len(cells) // 8)
            return at | _union(cells)
        return (cells[at[0]] if 0 <= at[0] < len(cells) else 0) or 0

    def _write(self, store: Value, doubt: int | None) -> None:
        at, _, fact = (self._facts[arg] for arg in store.args)
        if not isinstance(store.attr, Local):
            before, self._rows = self._rows, _union((self._rows, at, fact, doubt))
            self._changes += before != self._rows
            return
        cells = self._cells(store.attr)
        if isinstance(at, int):
            self._spend(len(cells) // 4)
            places, doubt = range(len(cells)), (doubt or 0) | at
        else:
            places = range(len(cells))[max(at[0], 0) : max(at[0] + 1, 0)]
        for place in places:
            new = fact if doubt is None else _either(cells[place], fact, doubt)
            self._changes += new != cells[place]
            cells[place] = new

    def _cells(self, local: Local) -> list[Any]:
        if local not in self._memory:
            self._spend(local.length // 64)
            self._memory[local] = [0 if self._region.is_older(local) else None] * local.length
        return self._memory[local]

    def _asked(self, value: Value, offset: int) -> Fact:
        number = self._oracle(value, offset)
        return 0 if number is None else (number,)

    def _spend(self, work: int) -> None:
        self._work -= work
        if self._work < 0:
            raise _TooMuchWork


def _doubted(doubt: int | None, condition: Fact) -> int | None:
    return (doubt or 0) | condition if isinstance(condition, int) else doubt


def _computed(value: Value, numbers: list[Any]) -> Any:
    """The result of an operation on known numbers, or None if it might round or wrap."""
    op, type, first = value.op, value.type, numbers[0]
    if op == "lookup":
        return value.attr[first].attr if 0 <= first < len(value.attr) else None
    if op == "cast":
        is_exact = abs(first) < 2**24 and first == int(first)
        is_whole = value.args[0].type.is_integer and type.is_integer and type.holds(first)
        return first if is_whole else const(type, first).attr if is_exact else None
    if op == "not":
        return not first if type.kind == "b" else None
    if type.kind == "f" and op in ("add", "sub"):
        return None if any(numbers) else 0
    function = _EXACT.get(op) or (_ON_INTEGERS.get(op) if type.is_integer else None)
    found = function and function(*numbers)
    return None if found and type.is_integer and not type.holds(found) else found
