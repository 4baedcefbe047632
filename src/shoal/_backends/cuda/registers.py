"""Tells the compiler how many registers a thread may use, and which its warp can share."""

from shoal._ir.analysis import defined_in, usual
from shoal._ir.liveness import most_live_words
from shoal._ir.nodes import Value, loops, values
from shoal._ir.program import Program
from shoal._ir.types import F32

# A thread can have 255. The compiler finds a good number for a kernel that fits, and a bound only
# slows that. But it gives one that must spill as few as 32.
_CROWDED = 200
# Windows add registers and waits for memory. With about this many live words, it pays to keep to
# 128 registers, so that four blocks fit. A kernel with tiles alone loses by that.
_NEAR_A_QUARTER = range(64, 160)
_MOST_SHARED = 16


def factors_to_share(program: Program) -> list[Value]:
    """The float32 numbers of the prologue that loops multiply and add with."""
    shared = defined_in(program.prologue)
    fused = (v for loop in loops(usual(program.body)) for v in values(loop.body) if v.op == "fma")
    factors = (arg for v in fused for arg in v.args if arg in shared and arg.type is F32)
    return list(dict.fromkeys(factors))[:_MOST_SHARED]


def blocks_to_fit(program: Program, has_windows: bool) -> tuple[int, ...]:
    """The second launch bound, the fewest blocks on a multiprocessor, if there is to be one."""
    live = most_live_words(program.body, shared=defined_in(program.prologue))
    if live > _CROWDED:
        return (1,)
    return (4,) if has_windows and program.step and live in _NEAR_A_QUARTER else ()
