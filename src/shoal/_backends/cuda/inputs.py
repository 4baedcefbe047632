"""Loads a sample's inputs apart from its work, so that a thread can have several under way."""

from collections.abc import Iterator
from contextlib import contextmanager

from shoal._backends.cuda.expressions import C_TYPES
from shoal._backends.cuda.statements import Statements
from shoal._ir.counting import pure_slice
from shoal._ir.nodes import TRUE, Block, Loop, Value, definitions, operands
from shoal._ir.ops import OPS


def define_fetch(out: Statements, block: Block, most: int) -> list[Value]:
    """Defines `fetch(position)`, and returns the loads whose results it gives as `Inputs`."""
    inputs = [load for load in _first_loads(block) if load not in out.accesses][:most]
    members = "".join(f"{C_TYPES[value.type]} {out.name(value)}; " for value in inputs)
    out.write(f"struct Inputs {{ {members}}};")
    with out.scope("auto fetch = [&](const int64 position) __attribute__((always_inline))", ";"):
        out.block(pure_slice(block, inputs) or [])
        out.write(f"return Inputs{{{', '.join(map(out.name, inputs))}}};")
    return inputs


@contextmanager
def fetched(out: Statements, inputs: list[Value]) -> Iterator[None]:
    """Code that takes those loads from a variable named `inputs`."""
    out.accesses.update((value, f"inputs.{out.name(value)}") for value in inputs)
    yield
    for value in inputs:
        del out.accesses[value]


def _first_loads(block: Block) -> Iterator[Value]:
    """The loads that every sample makes, at offsets that follow from its position alone."""
    later: set[Value] = set()
    for node in block:
        if isinstance(node, Loop) or OPS[node.op].ordered or not later.isdisjoint(operands(node)):
            later.update(definitions(node))
        elif node.op == "load":
            later.add(node)
            if node.guard is TRUE and node.args[1] is TRUE:
                yield node
