"""Finds the accesses that walk along a row, so that one fetch of a stretch serves many of them.

This only guesses at what pays. A wrong guess costs time, and changes no result.
"""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

from shoal._ir.analysis import is_in_row
from shoal._ir.nodes import Block, Loop, Value, values
from shoal._ir.program import Param, Program
from shoal._ir.steps import as_sum, step_of

# With a longer step or a wider stencil, most of a stretch would be fetched in vain.
_LONGEST_STEP, _WIDEST_STENCIL = 4, 6
# How many neighbours in one pass are worth a fetch, wherever the next pass goes.
_FEWEST_IN_A_ROW = 6
# The compiler's time grows with the square of their number.
_MOST_IN_A_PASS = 24


@dataclass(eq=False)
class Walk:
    """The mark on an access that goes through one of its row's windows, the one numbered `way`.

    Other accesses of the same pass come up to `behind` elements before it and `ahead` after it.
    """

    way: int
    behind: int
    ahead: int


def with_walks(program: Program) -> Program:
    """The program with each walking access changed, in place, to use a marked `in_row`.

    The mark is a `Walk` in its `attr`. It stands just before the access, so that its operands are
    at hand under every schedule.
    """
    if not any(value.op == "in_row" for value in values(program.setup)):
        return program
    return replace(program, setup=_marked(program.setup, None))


def _marked(block: Block, loop: Loop | None) -> Block:
    groups: dict[tuple[Param, frozenset[tuple[Value, int]]], dict[Value, int]] = {}
    nested = [node for node in block if isinstance(node, Loop)]
    walked_within = {value.attr for value in values(list(nested)) if _is_in_own_row(value)}
    for node in block:
        if isinstance(node, Value) and _is_in_own_row(node) and node.attr not in walked_within:
            terms, constant = as_sum(node.args[0].args[1])
            groups.setdefault((node.attr, terms), {})[node] = constant
    walks, ways = dict[Value, Walk](), Counter[Param]()
    for (buffer, terms), places in groups.items():
        order = list(places.values())
        least, most, count = min(order), max(order), len(set(order))
        is_run = count >= _FEWEST_IN_A_ROW and most - least < 2 * count and _is_steady(order)
        step = step_of(terms, loop) if loop else None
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


def _is_in_own_row(value: Value) -> bool:
    """Whether it accesses the sample's own row. One that all share is best left to the cache."""
    return is_in_row(value) and value.args[0].args[0].op != "const"


def _is_steady(order: list[int]) -> bool:
    """Whether few accesses are far from the one before."""
    jumps = sum(abs(a - b) > _LONGEST_STEP for a, b in pairwise(order))
    return _FEWEST_IN_A_ROW * jumps < len(order)
