"""Questions about blocks that passes and back ends share."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from shoal._ir.nodes import Block, Loop, Value, const, definitions, guard_of, operands, values, walk
from shoal._ir.ops import MEMORY_OPS, OPS
from shoal._ir.types import I64, Type

_DIVISION_BY_CONSTANT = 10  # its cost, as a product with the inverse
_ALWAYS_VARYING = ("position", "load_written", "load_local")


def cost(block: Block) -> int:
    """The cost of running each operation once, in additions."""
    return sum(map(_cost_of, values(block)))


def _cost_of(value: Value) -> int:
    is_by_constant = value.op in ("quot", "rem") and value.args[1].op == "const"
    return _DIVISION_BY_CONSTANT if is_by_constant else OPS[value.op].cost


def pass_cost(loop: Loop) -> int:
    """The cost of one pass, leaving out rare branches and the loops within."""
    return 1 + cost([node for node in usual(loop.body) if isinstance(node, Value)])


def is_rare(guard: Value, depth: int = 6) -> bool:
    """Whether a guard is a `rarely`, or an `and` that has one among its terms."""
    if guard.op == "and" and depth:
        return any(is_rare(arg, depth - 1) for arg in guard.args)
    return guard.op == "rarely"


def usual(block: Block) -> Block:
    """A block without its rare branches, for estimates. It cannot be run."""
    return [
        replace(node, body=usual(node.body)) if isinstance(node, Loop) else node
        for node in block
        if not is_rare(guard_of(node))
    ]


def accessed_type(access: Value) -> Type:
    return access.type if access.op.startswith("load") else access.args[2].type


def is_in_row(value: Value) -> bool:
    """Whether a value is an access to a row whose elements are adjacent."""
    return value.op in MEMORY_OPS and value.args[0].op == "in_row"


def is_one_more(value: Value, than: Value) -> bool:
    return value.op == "add" and {*value.args} == {than, const(I64, 1)}


def use_counts(block: Block, roots: Iterable[Value] = ()) -> Counter[Value]:
    counts = Counter(roots)
    for node in walk(block):
        counts.update(operands(node))
    return counts


def defined_in(block: Block) -> set[Value]:
    return {value for node in walk(block) for value in definitions(node)}


def free_values(block: Block, roots: Iterable[Value] = ()) -> list[Value]:
    """The values, constants apart, that a block and `roots` use but it does not define."""
    defined = defined_in(block)
    return [v for v in use_counts(block, roots) if v.op != "const" and v not in defined]


def read_by_passes(loop: Loop) -> list[Value]:
    """The values from before a loop that its passes use."""
    own = {c.inside for c in loop.carried}
    roots = [loop.again, *(c.next for c in loop.carried)]
    return [value for value in free_values(loop.body, roots) if value not in own]


def varying_values(
    block: Block, known: Iterable[Value] = (), pins_loops: bool = True
) -> set[Value]:
    """The values that can differ between samples, given some that are `known` to.

    No pass moves a loop out of the per-sample code, so every loop's results count as varying,
    unless `pins_loops` is false.
    """
    varying = set(known)
    _spread(block, varying, pins_loops)
    return varying


def _spread(block: Block, varying: set[Value], pins_loops: bool) -> None:
    for node in block:
        if isinstance(node, Value):
            # A guard decides who may load; for arithmetic it only says who needs the result.
            inputs = operands(node) if node.op == "load" else node.args
            if node.op in _ALWAYS_VARYING or not varying.isdisjoint(inputs):
                varying.add(node)
            continue
        varying.update(c.inside for c in node.carried if c.initial in varying)
        while True:
            _spread(node.body, varying, pins_loops)
            found = {c.inside for c in node.carried if c.next in varying} - varying
            if not found:
                break
            varying.update(found)
        ends_apart = pins_loops or not varying.isdisjoint((node.enter, node.again))
        varying.update(c.result for c in node.carried if ends_apart or c.inside in varying)


def guarded_runs(block: Block) -> list[list[Value] | Loop]:
    """A block's loops, and the stretches of values between them that share a guard."""
    runs: list[list[Value] | Loop] = []
    for node in block:
        last = runs[-1] if runs else None
        if isinstance(node, Loop):
            runs.append(node)
        elif isinstance(last, list) and last[0].guard is node.guard:
            last.append(node)
        else:
            runs.append([node])
    return runs


def escaping(run: list[Value], uses: Counter[Value]) -> list[Value]:
    """The values of a run that something after it uses."""
    within = use_counts(list(run))
    return [value for value in run if uses[value] > within[value]]
