"""Tells the compiler how many registers a thread may use, and which its warp can share."""

from shoal._ir.analysis import defined_in, read_by_passes, usual
from shoal._ir.nodes import Block, Loop, Value, definitions, loops, operands, values
from shoal._ir.program import Program
from shoal._ir.types import BOOL, F32

# A thread can have 255. The compiler finds a good number for a kernel that fits, and a bound only
# slows that. But it gives one that must spill as few as 32.
_CROWDED = 200
# Windows add registers and waits for memory. Around these, it pays to keep to four blocks' 128.
# Tiles alone lose by it.
_NEAR_A_QUARTER = range(64, 160)
_MOST_SHARED = 16


def factors_to_share(program: Program) -> list[Value]:
    """The float32 numbers of the prologue that loops multiply and add with."""
    shared = defined_in(program.prologue)
    fused = (v for loop in loops(usual(program.body)) for v in values(loop.body) if v.op == "fma")
    factors = (arg for v in fused for arg in v.args if arg in shared and arg.type is F32)
    return list(dict.fromkeys(factors))[:_MOST_SHARED]


def blocks_to_fit(program: Program, has_windows: bool) -> tuple[int, ...]:
    """The second of the launch bounds, if there is to be one."""
    live = _most_live(program.body, set(), defined_in(program.prologue))
    if live > _CROWDED:
        return (1,)
    return (4,) if has_windows and program.step and live in _NEAR_A_QUARTER else ()


def _most_live(block: Block, after: set[Value], shared: set[Value]) -> int:
    """What all samples share takes no register."""
    live = set(after)
    most = now = sum(map(_words, live))
    for node in reversed(block):
        used = operands(node)
        if isinstance(node, Loop):
            held = [*read_by_passes(node), *(c.next for c in node.carried)]
            through = (live - set(definitions(node))).union(held) - shared
            most = max(most, _most_live(node.body, through, shared))
            used = (*read_by_passes(node), *(c.initial for c in node.carried))
        for value in live.intersection(definitions(node)):
            live.remove(value)
            now -= _words(value)
        for value in used:
            if value not in live and value not in shared:
                live.add(value)
                now += _words(value)
        most = max(most, now)
    return most


def _words(value: Value) -> int:
    return 0 if value.op == "const" or value.type is BOOL else -(-value.type.bits // 32)
