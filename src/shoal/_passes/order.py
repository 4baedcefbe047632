"""Reorders stretches of arithmetic so that each value is computed just before its first use.

Code over vectors does one operation on all elements before the next, which can keep more values
alive than there are registers. Compilers do not undo that, or take long to.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from shoal._ir.analysis import escaping, guarded_runs, use_counts
from shoal._ir.nodes import Block, Loop, Value
from shoal._ir.ops import MEMORY_OPS, OPS

_LONG_RUN = 2000
_REGISTERS = 32
# The written order has more independent work side by side, so it takes a clear gain to leave it.
_WORTH_REORDERING = 0.7
# With so many values alive even a GPU spills, and a smaller gain is worth having.
_SPILLING, _WORTH_RELEASING = 128, 0.95


def depth_first(block: Block, uses: Counter[Value] | None = None) -> Block:
    uses = use_counts(block) if uses is None else uses
    result: Block = []
    for run in guarded_runs(block):
        if isinstance(run, Loop):
            result.append(replace(run, body=depth_first(run.body, uses)))
        else:
            result += _ordered(run, uses) if len(run) > _REGISTERS else run
    return result


def _ordered(run: list[Value], uses: Counter[Value]) -> list[Value]:
    wanted = set(escaping(run, uses))
    other = list(_on_demand(run, wanted))
    if (after := _most_live(other, wanted)) > _SPILLING:
        eagers = [list(_releasing(order, wanted)) for order in (other, run)]
        eager = min(eagers, key=lambda order: _most_live(order, wanted))
        if _most_live(eager, wanted) < _WORTH_RELEASING * after:
            other = eager
    if len(run) >= _LONG_RUN:
        return other
    before, after = (_most_live(order, wanted) for order in (run, other))
    return other if before > _REGISTERS and after < _WORTH_REORDERING * before else run


def _most_live(run: list[Value], wanted: set[Value]) -> int:
    live, most = set(wanted), 0
    for value in reversed(run):
        live.discard(value)
        live.update(arg for arg in value.args if arg.op != "const")
        most = max(most, len(live))
    return most


def _on_demand(run: list[Value], wanted: set[Value]) -> Iterator[Value]:
    waiting = set(run)
    # Memory keeps its order, since a result may be stored over an input.
    pending = [v for v in reversed(run) if v in wanted or v.op in MEMORY_OPS or OPS[v.op].ordered]
    while pending:
        value = pending.pop()
        if value in waiting:
            if missing := [arg for arg in reversed(value.args) if arg in waiting]:
                pending += (value, *missing)
            else:
                waiting.remove(value)
                yield value


def _releasing(run: list[Value], wanted: set[Value]) -> Iterator[Value]:
    """The same order, but arithmetic that is the last use of a value comes as soon as it can."""
    own, waiting, users = set(run), set(run), defaultdict[Value, dict[Value, None]](dict)
    for value in run:
        for arg in value.args:
            users[arg][value] = None

    def releases(value: Value) -> bool:
        if value.op in MEMORY_OPS or OPS[value.op].ordered or not waiting.isdisjoint(value.args):
            return False
        return any(arg in own and arg not in wanted and len(users[arg]) == 1 for arg in value.args)

    for first in run:
        pending = [first]
        while pending:
            value = pending.pop()
            if value in waiting and (value is first or releases(value)):
                waiting.remove(value)
                yield value
                pending += reversed(users[value])
                for arg in dict.fromkeys(value.args):
                    del users[arg][value]
                    pending += users[arg] if len(users[arg]) == 1 else ()
