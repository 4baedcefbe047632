"""A plan and its operands as a launch."""

import functools
from typing import Any

from shoal._backends.interface import Watcher
from shoal._errors import warn_of_accuracy
from shoal._ir.program import HEADER, MAX_STEPS
from shoal._kernel.plan import Plan
from shoal._runtime.operations import Launch

_MAX_STEPS_WORD = HEADER.index(MAX_STEPS)


def launch_of(
    plan: Plan, operands: list[Any], max_steps: int | None = None, watcher: Watcher | None = None
) -> Launch:
    """The operands are all on the plan's device."""
    words, pick = plan.words.copy(), operands.__getitem__
    for at, operand in plan.pointers:
        words[at] = operands[operand].pointer
    for at, shift in plan.shifts:
        words[at] = (words[at] - shift) % 2**64
    for at, operand, part in plan.numbers:
        words[at] = operands[operand].imag if part else operands[operand].real
    for at in plan.truncated_numbers:
        if operands[at] % 1 > 0:
            warn_of_fraction(plan.name, plan.names[at], repr(operands[at]))
    if plan.scratch:
        words[-1] = operands[-1].nbytes
    if max_steps is not None:
        words[_MAX_STEPS_WORD] = max_steps
    reads, writes = [*map(pick, plan.reads)], [*map(pick, plan.writes)]
    explain = functools.partial(plan.specialization.explain, max_steps) if plan.can_fail else None
    return Launch(plan, operands, words, reads, writes, explain, watcher)


def warn_of_fraction(kernel: str, parameter: str, values: str) -> None:
    warn_of_accuracy(
        f"The parameter {parameter!r} of {kernel} is hinted as int, which cuts the fraction off "
        f"{values}. Hint it as float, or round the argument first."
    )
