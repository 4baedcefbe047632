"""Finds where a result moves in jumps, which no slope can show."""

import functools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from shoal._ir.analysis import read_by_passes
from shoal._ir.nodes import TRUE, Block, Loop, LoopKind, Value, loops, values
from shoal._ir.ops import COMPARISONS
from shoal._ir.types import BOOL
from shoal._passes.conditions import in_a_pass
from shoal._passes.derivatives.dependence import behind, influences, slopes, spread
from shoal._passes.derivatives.memories import loaded, written


def only_compared(
    block: Block, level: int, arguments: list[list[Any]], results: list[list[Any]]
) -> list[int]:
    """The numbers of the arguments that move a result by comparisons alone.

    Each argument and each result is some values and arrays.
    """
    seeds = _seeds(arguments)
    sloping, graph = slopes(block, level), influences(block, level)
    sloped, reached = spread(sloping, seeds), spread(graph, seeds)
    tests = {v: reached[v] for v in values(block) if v.op in COMPARISONS and v in reached}
    compared, found = spread(graph, tests), 0
    for nodes in results:
        found |= _union(compared, nodes) & ~_union(sloped, nodes)
    useful = behind(sloping, (node for nodes in results for node in nodes))
    for loop in loops(block if tests else []):
        if loop.kind is not LoopKind.INTERNAL:
            found |= _steering(loop, level, sloped, useful)
    return [at for at in range(len(arguments)) if found >> at & 1]


def switching(
    block: Block, level: int, arguments: list[list[Any]], roots: list[Any], tests: set[Value]
) -> list[int]:
    """The numbers of the arguments that move one of the `tests`, other than a loop's end."""
    logic = {value: [*value.args] for value in values(block) if value.type is BOOL}
    exits = behind(logic, (each for loop in loops(block) for each in (loop.enter, loop.again)))
    used = (tests & behind(influences(block, level), roots)) - exits
    sloped = spread(slopes(block, level), _seeds(arguments))
    found = _union(sloped, (arg for test in used for arg in test.args))
    return [at for at in range(len(arguments)) if found >> at & 1]


def has_hidden_slope(block: Block, level: int, seeds: list[Any], roots: list[Any]) -> bool:
    """Whether a slope may be 0 where a difference is not: on a stair, or at the kink of `abs`."""
    graph = influences(block, level)
    sloped = spread(slopes(block, level), _seeds([seeds]))
    reached, useful = spread(graph, sloped), behind(graph, roots)

    def hides(value: Value) -> bool:
        if value.op == "abs" or (value.op == "stopped" and value.attr is None):
            return value.args[0] in sloped
        return value in reached and value not in sloped

    return any(hides(v) for v in values(block) if v in useful and v.type.kind == "f")


def _seeds(arguments: list[list[Any]]) -> dict[Any, int]:
    return {node: 1 << at for at, nodes in enumerate(arguments) for node in nodes}


def _steering(loop: Loop, level: int, sloped: Mapping[Any, int], useful: set[Any]) -> int:
    """The arguments that only choose among a loop's variables, whatever those start from.

    So it is in a bisection whose bracket depends on the argument too.
    """
    changed = written([loop])
    outside = (*read_by_passes(loop), *(each for each in loaded([loop]) if each not in changed))
    given = {node: sloped[node] for node in outside if node in sloped}
    reached, exits = spread(influences([loop], level), given), in_a_pass(loop, TRUE)
    choices = {
        value: reached.get(value.args[0], 0)
        for value in values(loop.body)
        if value.op == "select" and value.type.kind == "f" and value.args[0] not in exits
    }
    graph = slopes([loop], level)
    results = [c.result for c in loop.carried if c.result in useful and c.result in sloped]
    return _union(spread(graph, choices), results) & ~_union(spread(graph, given), results)


def _union(bits: Mapping[Any, int], nodes: Iterable[Any]) -> int:
    return functools.reduce(operator.or_, (bits.get(node, 0) for node in nodes), 0)
