"""Finds the accesses that walk along a row, so that one fetch of a stretch serves many of them.

This only guesses at what pays. A wrong guess costs time, and changes no result.
"""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from shoal._ir.analysis import defined_in
from shoal._ir.nodes import Block, Carried, Loop, Value, loops, values
from shoal._ir.ops import MEMORY_OPS
from shoal._ir.program import Param, Program

# With a longer step or a wider stencil, most of a stretch would be fetched in vain.
_LONGEST_STEP, _WIDEST_STENCIL = 4, 6
# How many neighbours in one pass are worth a fetch, wherever the next pass goes.
_FEWEST_IN_A_ROW = 6
# The compiler's time grows with the square of their number.
_MOST_IN_A_PASS = 24
_SEARCH_DEPTH = 12


@dataclass(eq=False)
class Walk:
    """An access that goes through its row's window number `way`. Others of the same pass come up to
    `behind` elements before it and `ahead` after it."""

    way: int
    behind: int
    ahead: int


class _Sum(NamedTuple):
    """An index as multiples of other values, and a constant."""

    terms: frozenset[tuple[Value, int]]
    constant: int


def with_walks(program: Program) -> Program:
    """Each walking access is changed in place, to use an `in_row` whose `attr` is a `Walk`.

    That stands just before it, so that its operands are at hand under every schedule.
    """
    if not any(value.op == "in_row" for value in values(program.setup)):
        return program
    return replace(program, setup=_marked(program.setup, None))


def _marked(block: Block, loop: Loop | None) -> Block:
    groups: dict[tuple[Param, frozenset[tuple[Value, int]]], dict[Value, int]] = {}
    nested = [node for node in block if isinstance(node, Loop)]
    walked_within = {value.attr for value in values(list(nested)) if _is_in_row(value)}
    for node in block:
        if isinstance(node, Value) and _is_in_row(node) and node.attr not in walked_within:
            terms, constant = _as_sum(node.args[0].args[1], _SEARCH_DEPTH)
            groups.setdefault((node.attr, terms), {})[node] = constant
    walks, ways = dict[Value, Walk](), Counter[Param]()
    for (buffer, terms), places in groups.items():
        order = list(places.values())
        least, most, count = min(order), max(order), len(set(order))
        is_run = count >= _FEWEST_IN_A_ROW and most - least < 2 * count and _is_steady(order)
        step = _step(terms, loop) if loop else None
        is_stencil = step and step <= max(_LONGEST_STEP, count) and most - least <= _WIDEST_STENCIL
        if loop and (is_run or is_stencil) and len(walks) + len(places) <= _MOST_IN_A_PASS:
            for access, at in places.items():
                reach = (at - least, most - at) if is_stencil else (0, 0)
                walks[access] = Walk(ways[buffer], *reach)
            ways[buffer] += 1
    marked: Block = []
    for node in block:
        if isinstance(node, Loop):
            node = replace(node, body=_marked(node.body, node))
        elif node in walks:
            old = node.args[0]
            marked.append(place := Value("in_row", old.type, old.args, walks[node], node.guard))
            node.args = (place, *node.args[1:])
        marked.append(node)
    return marked


def _is_in_row(value: Value) -> bool:
    """A row that all samples share is best left to the cache."""
    place = value.args[0] if value.op in MEMORY_OPS else None
    return place is not None and place.op == "in_row" and place.args[0].op != "const"


def _is_steady(order: list[int]) -> bool:
    """Whether few accesses are far from the one before."""
    jumps = sum(abs(a - b) > _LONGEST_STEP for a, b in pairwise(order))
    return _FEWEST_IN_A_ROW * jumps < len(order)


def _step(terms: frozenset[tuple[Value, int]], loop: Loop) -> int | None:
    """About how far an index moves in a pass, or None if it may jump."""
    carried, changing = {c.inside: c for c in loop.carried}, defined_in([loop])
    total = 0
    for value, factor in terms:
        if value in changing:
            step = _step_of(carried[value], loop) if value in carried else None
            if step is None:
                return None
            total += abs(step * factor)
    return total


def _step_of(variable: Carried, loop: Loop) -> int | None:
    terms, constant = _as_sum(variable.next, _SEARCH_DEPTH)
    if terms == {(variable.inside, 1)}:
        return constant
    moved = (c for inner in loops(loop.body) for c in inner.carried if terms == {(c.result, 1)})
    return next((1 for c in moved if c.initial is variable.inside), None)


def _as_sum(value: Value, depth: int) -> _Sum:
    if value.op == "const":
        return _Sum(frozenset(), value.attr)
    itself = _Sum(frozenset({(value, 1)}), 0)
    if not depth or not value.type.is_integer:
        return itself
    if value.op in ("rem", "and", "cast"):  # a ring is walked along too
        return _as_sum(value.args[0], depth - 1) if value.args[0].type.is_integer else itself
    if value.op not in ("add", "sub", "mul", "select"):
        return itself
    a, b = (_as_sum(arg, depth - 1) for arg in value.args[-2:])
    if value.op == "select":
        if a.terms == b.terms:
            return max(a, b, key=lambda each: abs(each.constant))
        # A negative index is wrapped, or an index is kept within the row.
        moving = [x for x in (b, a) if any(v.op in ("carried", "result") for v, _ in x.terms)]
        is_wrap = len(moving) == 1 or b.terms < a.terms
        return (moving or [b])[0] if is_wrap else itself
    if value.op == "mul":
        a, b = (a, b) if a.terms else (b, a)
        return itself if b.terms else _combined(b._replace(constant=0), a, b.constant)
    return _combined(a, b, 1 if value.op == "add" else -1)


def _combined(a: _Sum, b: _Sum, factor: int) -> _Sum:
    terms = Counter(dict(a.terms))
    terms.update({value: factor * each for value, each in b.terms})
    return _Sum(
        frozenset(item for item in terms.items() if item[1]), a.constant + factor * b.constant
    )
