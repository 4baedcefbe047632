"""Finds the `if`s in a block of guarded values, so that a back end can jump over each as a whole.

Among the nodes of an `if` stand some that must be right for every sample, such as the guards of its
inner `if`s and the record of failures. These are called joints. A branch includes its joints, and
gives the values that they have when it is skipped.
"""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple, TypeAlias

from shoal._ir.analysis import cost, is_rare, use_counts
from shoal._ir.builder import Builder, implies
from shoal._ir.nodes import FALSE, TRUE, Block, Loop, Node, Value, const, guard_of
from shoal._ir.ops import OPS

# An unrolled loop with an early exit nests as deep as it is long.
_DEEPEST = 6
_MOST_JOINTS_IN_A_ROW = 32
_JOINTS = frozenset({"and", "or", "not", "eq", "ne", "lt", "le", "add", "sub", "cast"})


class Branch(NamedTuple):
    """A recovered `if`: a stretch of nodes that only the samples of `guard` need.

    `fallbacks` maps each value that is used after the branch to what it is where the guard does not
    hold. The operations in `before` compute the fallbacks.
    """

    guard: Value
    parts: "list[Part]"
    before: list[Value]
    fallbacks: dict[Value, Value]


Part: TypeAlias = list[Value] | Loop | Branch


def branched(
    block: Block,
    uses: Counter[Value],
    worth: int,
    unskipped: Container[Node] = (),
    within: Value = TRUE,
    depth: int = 0,
) -> list[Part]:
    """A block as stretches of values, loops, and the branches that cost at least `worth`."""
    parts: list[Part] = []
    at = 0
    while at < len(block):
        guard = guard_of(block[at])
        is_open = depth > _DEEPEST or implies(within, guard) or block[at] in unskipped
        end, joints = (at + 1, set()) if is_open else _extent(block, at, depth, unskipped)
        nodes, at = block[at:end], end
        needed = [node for node in nodes if node not in joints]
        is_bare_loop = len(needed) == 1 and isinstance(needed[0], Loop)
        turns_rare = is_rare(guard) and not is_rare(within)
        if not is_open and not is_bare_loop and (turns_rare or cost(needed) >= worth):
            inner = branched(nodes, uses, worth, (), guard, depth + 1)
            parts.append(Branch(guard, inner, *_when_skipped(nodes, joints, guard, uses)))
            continue
        for node in nodes:
            if isinstance(node, Value) and parts and isinstance(parts[-1], list):
                parts[-1].append(node)
            else:
                parts.append(node if isinstance(node, Loop) else [node])
    return parts


def _extent(
    block: Block, start: int, depth: int, unskipped: Container[Node]
) -> tuple[int, set[Node]]:
    """Where the `if` that starts here ends, and which of its nodes are joints."""
    guard, end = guard_of(block[start]), start + 1
    narrower, joints = {guard}, set[Node]()
    for at in range(start, len(block)):
        node, own = block[at], guard_of(block[at])
        if node in unskipped:
            break
        if own is guard or (depth < _DEEPEST and (own in narrower or implies(own, guard))):
            end = at + 1
        elif (
            isinstance(node, Value) and at - end < _MOST_JOINTS_IN_A_ROW and _can_join(node, guard)
        ):
            joints.add(node)
            if node.op == "select" and node.args[0] in narrower:
                end = at + 1
        else:
            break
        if isinstance(node, Value) and node.op in ("and", "or"):
            test = any if node.op == "and" else all
            if test(arg in narrower for arg in node.args):
                narrower.add(node)
    return end, joints


def _can_join(value: Value, guard: Value) -> bool:
    """Whether a value with another guard may stand inside the branch of `guard`, as a joint.

    A cheap `else` may too, so that the choice between the two arms falls within the branch.
    """
    if value.op == "select" or (value.op in _JOINTS and value.type.kind != "f"):
        return True
    is_elsewhere = not implies(guard, value.guard)
    return is_elsewhere and OPS[value.op].cost <= 1 and not OPS[value.op].ordered


def _when_skipped(
    nodes: Block, joints: set[Node], guard: Value, uses: Counter[Value]
) -> tuple[list[Value], dict[Value, Value]]:
    """A branch's `before` and `fallbacks`."""
    b, known = Builder(), dict[Value, Value]()

    def then(value: Value) -> Value:
        return FALSE if value is guard else known.get(value, value)

    for node in nodes:
        if isinstance(node, Loop):
            known.update((c.result, then(c.initial)) for c in node.carried)
        elif node in joints:
            args = tuple(map(then, node.args))
            found = known[node] = b.emit(node.op, *args, type=node.type, attr=node.attr)
            # Folding may reach an operand's own operand, which a back end need no longer have.
            if found.op != "const" and found not in args and found not in b.block:
                known[node] = Value(node.op, node.type, args, node.attr)
                b.block.append(known[node])
        elif uses[node]:
            known[node] = const(node.type, 0)
    within = use_counts(nodes)
    fallbacks = {value: other for value, other in known.items() if uses[value] > within[value]}
    return [node for node in b.block if isinstance(node, Value)], fallbacks
