"""Finds what has a slope, and what a result depends on in other ways."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from shoal._ir.nodes import Block, Loop, Value, values, walk
from shoal._ir.ops import MEMORY_OPS
from shoal._ir.types import BOOL
from shoal._passes.derivatives.partials import FLAT, RULES, SIGNS

# The nodes are values, loops, and the `attr` of each array.
Graph = dict[Any, list[Any]]


class NoSlopeError(Exception):
    """The signal that a derivative is needed of something that has none, with the reason."""


def is_load(value: Value) -> bool:
    return value.op in MEMORY_OPS and value.op.startswith("load")


def is_write(value: Value) -> bool:
    return value.op in MEMORY_OPS and not value.op.startswith("load")


def sloped_operands(value: Value, level: int) -> Iterator[int]:
    """The places of the operands that give a value its slope, in one differentiation."""
    op = value.op
    if op == "stopped" and value.attr in (None, level):
        return
    if op == "plus_slope" and value.attr not in (None, level):
        yield 0
    elif op in RULES and value.type.kind == "f":
        yield from (at for at, rule in enumerate(RULES[op]) if rule)
    elif op == "select":
        yield from (1, 2)
    elif op == "cast":
        if value.type.kind == "f" or value.args[0].type.is_integer:
            yield 0
    elif op not in FLAT and value.type is not BOOL:
        # Integers count too, since they may hold the bits of a float.
        yield from range(len(value.args))


def slopes(block: Block, level: int) -> Graph:
    """What each node takes its slope from."""
    graph: Graph = defaultdict(list)
    for node in walk(block):
        if isinstance(node, Loop):
            for c in node.carried:
                graph[c.inside] = graph[c.result] = [c.initial, c.next]
        elif is_load(node):
            graph[node] = [node.attr]
        elif is_write(node):
            graph[node.attr].append(node.args[2])
        else:
            graph[node] = [node.args[at] for at in sloped_operands(node, level)]
    return graph


def influences(block: Block, level: int | None = None) -> Graph:
    """What each node's value depends on in any way, but for what a differentiation has stopped.

    With no `level`, this is all that it takes to compute the node.
    """
    graph: Graph = defaultdict(list)

    def note(block: Block, around: tuple[Loop, ...]) -> None:
        for node in block:
            if isinstance(node, Loop):
                graph[node] = [node.enter, node.again]
                for c in node.carried:
                    graph[c.inside] = [c.initial, c.next]
                    graph[c.result] = [c.initial, c.next, node]
                note(node.body, (*around, node))
            elif is_write(node):
                graph[node.attr] += (*node.args, node.guard, *around)
            elif level is None or node.op != "stopped" or node.attr not in (None, level):
                is_carrier_unused = node.op == "plus_slope" and level is None
                graph[node] += node.args[:1] if is_carrier_unused else node.args
                graph[node] += [node.attr] * is_load(node) + [node.guard] * (level is None)

    note(block, ())
    return graph


def behind(graph: Graph, roots: Iterable[Any]) -> set[Any]:
    """The roots, and all that they come from."""
    found, pending = set[Any](), list(roots)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += graph.get(node, ())
    return found


def spread(graph: Graph, seeds: Mapping[Any, int]) -> dict[Any, int]:
    """For each node that comes from some seeds, the union of their bits."""
    users: Graph = defaultdict(list)
    for node, sources in graph.items():
        for source in sources:
            users[source].append(node)
    bits, pending = dict(seeds), dict.fromkeys(seeds)
    while pending:
        nodes, pending = pending, {}
        for node in nodes:
            for user in users[node]:
                if bits[node] & ~(known := bits.get(user, 0)):
                    bits[user], pending[user] = known | bits[node], None
    return bits


def activity(
    block: Block, level: int, seeds: Mapping[Any, int], roots: Iterable[Any]
) -> dict[Any, int]:
    """The nodes between the seeds and the roots, each with the bits of its seeds."""
    graph, roots = slopes(block, level), list(roots)
    varied, useful = spread(graph, seeds), behind(graph, roots)
    active = {node: bits for node, bits in varied.items() if node in useful}
    refusals = [value for value in values(block) if value.op == "no_slope" and value in varied]
    if refusals and (met := behind(influences(block, level), roots).intersection(refusals)):
        raise NoSlopeError(next(value.attr for value in refusals if value in met))
    for value in (value for value in values(block) if value in active):
        # The marks of an outer differentiation would be lost from this one's tangents.
        if value.op == "stopped" and value.attr is not None and value.attr < level:
            raise NoSlopeError(
                "A custom_jvp function is applied to a tangent in a rule, or to a differentiated "
                "value that it holds, and so has no second derivative. Call its plain form."
            )
        if not _has_rule(value):
            raise NoSlopeError(
                "The result depends on the bits of a float, as through .view(), or on a table or a "
                "row of 16-bit floats. Those have no slope. Give the function a rule with "
                "shoal.custom_jvp, or use float32."
            )
    return active


def _has_rule(value: Value) -> bool:
    is_known = value.op in RULES or value.op in SIGNS or value.op in ("select", "cast")
    return value.type.kind == "f" and (is_known or is_load(value))


def is_linear(rule: Block, level: int) -> bool:
    """Whether a rule does nothing with its tangents that would depend on their values."""
    marks = (value for value in values(rule) if value.op == "plus_slope" and value.attr == level)
    tangents = spread(
        slopes(rule, level), {mark: 1 for mark in marks if mark.args[0].op == "const"}
    )
    for value in values(rule):
        is_given = [arg in tangents for arg in value.args]
        if value.op in ("mul", "div", "fma"):
            is_fine = not (is_given[1] and (value.op == "div" or is_given[0]))
        else:
            is_fine = not (any(is_given) and (value.op in RULES or value.op in ("lt", "le")))
        if not is_fine:
            return False
    return True
