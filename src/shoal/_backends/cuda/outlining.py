"""Moves a costly rare branch into a function, which all branches with the same text share.

A solver may have a hundred sines, and NVRTC would compile the reduction of huge angles for each.
It may also predicate a short branch, whose instructions then take their time in every pass.
"""

from collections.abc import Iterator

from shoal._backends.cuda.expressions import C_TYPES
from shoal._backends.cuda.writer import Writer
from shoal._ir.analysis import cost, free_values, is_rare
from shoal._ir.branches import Branch
from shoal._ir.nodes import Block, Node, Value
from shoal._ir.ops import MEMORY_OPS

# For plain arithmetic, and for a branch with a division, a root or a function in it.
_WORTH_A_CALL, _WORTH_IF_COSTLY = 80, 20


def inputs_of(branch: Branch) -> list[Value] | None:
    """The function's parameters, if the branch is to be one."""
    if not is_rare(branch.guard) or not branch.fallbacks:
        return None
    nodes: Block = list(_nodes(branch))
    is_pure = all(isinstance(v, Value) and v.args and v.op not in MEMORY_OPS for v in nodes)
    is_costly = any(cost([node]) > 1 for node in nodes)
    if not is_pure or cost(nodes) < (_WORTH_IF_COSTLY if is_costly else _WORTH_A_CALL):
        return None
    return [value for value in free_values(nodes) if value is not branch.guard]


def call(out: Writer, body: Writer, branch: Branch, inputs: list[Value]) -> None:
    """Give the branch's results the values of a function, whose statements `body` has."""
    results = list(branch.fallbacks)
    members, parameters = (
        [f"{C_TYPES[value.type]} {body.name(value)}" for value in each]
        for each in (results, inputs)
    )
    lines = [
        f"struct @_results {{ {'; '.join(members)}; }};",
        f"static __device__ __noinline__ @_results @({', '.join(parameters)}) {{",
        f"    const bool {body.name(branch.guard)} = true;",
        *body.text(),
        f"    return {{{', '.join(map(body.name, results))}}};",
        "}",
    ]
    name = out.functions.setdefault("\n".join(lines), f"rare{len(out.functions)}")
    out.write(f"const auto results = {name}({', '.join(map(out.name, inputs))});")
    for value in results:
        out.define(value, f"results.{body.name(value)}")


def _nodes(branch: Branch) -> Iterator[Node]:
    for part in branch.parts:
        if isinstance(part, Branch):
            yield from (*part.before, *_nodes(part))
        else:
            yield from part if isinstance(part, list) else [part]
