"""Reorders long stretches of arithmetic so that each value is computed just before its first use.

Code over long vectors does one operation on all elements before the next, which keeps thousands of
values alive. Compilers are slow to undo that.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from shoal._ir.analysis import escaping, guarded_runs, use_counts
from shoal._ir.nodes import Block, Loop, Value
from shoal._ir.ops import MEMORY_OPS

_LONG_RUN = 2000


def depth_first(block: Block, uses: Counter[Value] | None = None) -> Block:
    uses = use_counts(block) if uses is None else uses
    result: Block = []
    for run in guarded_runs(block):
        if isinstance(run, Loop):
            result.append(replace(run, body=depth_first(run.body, uses)))
        else:
            result += run if len(run) < _LONG_RUN else _on_demand(run, uses)
    return result


def _on_demand(run: list[Value], uses: Counter[Value]) -> Iterator[Value]:
    waiting, wanted = set(run), set(escaping(run, uses))
    # Memory keeps its order, since a result may be stored over an input.
    pending = [value for value in reversed(run) if value in wanted or value.op in MEMORY_OPS]
    while pending:
        value = pending.pop()
        if value in waiting:
            if missing := [arg for arg in reversed(value.args) if arg in waiting]:
                pending += (value, *missing)
            else:
                waiting.remove(value)
                yield value
