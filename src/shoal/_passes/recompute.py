"""Computes a cheap array's elements in the one loop that reads them, instead of storing them.

A stencil reads each several times, so the front end stores it. But for `y + h * k`, the arithmetic
costs less than the way to memory and back.
"""

from collections import defaultdict
from typing import NamedTuple

from shoal._ir.builder import implies
from shoal._ir.counting import counting_of
from shoal._ir.nodes import TRUE, Block, Loop, LoopKind, Value, loops, values
from shoal._ir.ops import LOCAL_OPS
from shoal._ir.program import Function, Local
from shoal._passes.rewriter import Rewriter
from shoal._passes.simplify import pruned

_CHEAP = frozenset(("add", "sub", "mul", "fma", "neg"))
# More sources would be more traffic than the store and the load that are saved.
_MOST_SOURCES = 2
# The operations are repeated for each place that a pass reads.
_MOST_OPERATIONS, _MOST_PLACES = 2, 5


class _Formula(NamedTuple):
    """A loop that only fills a local array from the elements at the same place of others."""

    loop: Loop
    store: Value
    steps: list[Value]

    @property
    def sources(self) -> set[Local]:
        return {step.attr for step in self.steps if step.op == "load_local"}


def recompute_elements(function: Function) -> Function:
    accesses = defaultdict[Local, set[Value]](set)
    for value in values(function.body):
        if value.op in LOCAL_OPS:
            accesses[value.attr].add(value)
    formulas: dict[Local, _Formula] = {}
    for block in (function.body, *(loop.body for loop in loops(function.body))):
        for at, node in enumerate(block):
            formula = _formula_of(node) if isinstance(node, Loop) else None
            if formula and formula.sources.isdisjoint(formulas):
                reads = accesses[formula.store.attr] - {formula.store}
                is_few = len({read.args[0] for read in reads}) <= _MOST_PLACES
                if is_few and _holds_until(formula, reads, block[at + 1 :]):
                    formulas[formula.store.attr] = formula
    return pruned(_Recompute(formulas).function(function)) if formulas else function


def _formula_of(loop: Loop) -> _Formula | None:
    if loop.kind is not LoopKind.INTERNAL or len(loop.carried) != 1 or any(loops(loop.body)):
        return None
    if not (counting := counting_of(loop)):
        return None
    counter = counting.counter
    work = [value for value in values(loop.body) if value not in (counter.next, loop.again)]
    if not work or (store := work[-1]).op != "store_local":
        return None
    steps = work[:-1]
    loads = [step for step in steps if step.op == "load_local"]
    operations = [step for step in steps if step.op in _CHEAP]
    is_plain = all(step.guard is TRUE for step in work) and all(
        access.args[:2] == (counter.inside, TRUE) and access.attr.length >= store.attr.length
        for access in (*loads, store)
    )
    is_cheap = 0 < len(loads) <= _MOST_SOURCES and len(operations) <= _MOST_OPERATIONS
    is_whole = len(loads) + len(operations) == len(steps) and all(s.type.kind == "f" for s in steps)
    return _Formula(loop, store, steps) if is_plain and is_cheap and is_whole else None


def _holds_until(formula: _Formula, reads: set[Value], later: Block) -> bool:
    """Whether all the other accesses are loads in one flat loop, which the sources outlast.

    An array's only store is where it is made, and that writes every element that may be read.
    """
    for node in later:
        inside = set(values([node]))
        if any(value.op == "store_local" and value.attr in formula.sources for value in inside):
            return False
        if not reads.isdisjoint(inside):
            return (
                isinstance(node, Loop)
                and not any(loops(node.body))
                and implies(node.enter, formula.loop.enter)
                and all(read in inside and read.op == "load_local" for read in reads)
            )
    return False


class _Recompute(Rewriter):
    """The rewriter that drops such an array's store, and puts its formula in place of each load."""

    def __init__(self, formulas: dict[Local, _Formula]) -> None:
        super().__init__()
        self._formulas = formulas

    def value(self, old: Value, args: list[Value]) -> Value:
        if old.op not in LOCAL_OPS or old.attr not in self._formulas:
            return super().value(old, args)
        if old.op == "store_local":
            return old  # left out
        formula = self._formulas[old.attr]
        for step in formula.steps:
            given = args if step.op == "load_local" else self.all_new(step.args)
            self.copies[step] = super().value(step, given)
        return self.new(formula.store.args[2])
