"""A function and what has been worked out about it, shared by all its configurations."""

import functools
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from shoal._backends.interface import Watcher
from shoal._errors import ArgumentOverflowError
from shoal._frontend.source import remember
from shoal._ir.program import HEADER, MAX_STEPS
from shoal._ir.types import register_type
from shoal._kernel.arguments import Arguments, view_key
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan, Target
from shoal._kernel.recent import Recent
from shoal._kernel.signature import Signature
from shoal._kernel.specialization import Specializations
from shoal._passes.failures import Report
from shoal._runtime.operations import Launch
from shoal._runtime.views import View

MAX_PLANS = 512
_MAX_STEPS_WORD = HEADER.index(MAX_STEPS)


class Definition:
    _plan_type = Plan

    def __init__(self, function: FunctionType, scope: dict[str, Any]) -> None:
        remember(function)
        self.function = function
        self.signature = Signature(function, scope)
        self.specializations = Specializations(function)
        self._plans: Recent[Plan] = Recent(MAX_PLANS)

    def new_plan(
        self,
        arguments: Arguments,
        targets: Sequence[Target | None],
        target_keys: tuple[Any, ...] | None,
        options: Options,
        report: Report,
    ) -> Plan:
        """The checks, shapes and types of a call, without its code."""
        return self._plan_type(
            self.specializations, arguments, targets, target_keys, options, report
        )

    def plan(
        self,
        arguments: Arguments,
        targets: Sequence[Target | None],
        target_keys: tuple[Any, ...] | None,
        options: Options,
        report: Report,
    ) -> Plan:
        """A compiled plan for the call."""
        key = (options.plan_key, report is Report.PER_SAMPLE, arguments.static_key, *arguments.key)
        if not self.signature.is_plain:
            key += (arguments.parameters,)
        if targets:
            key += (target_keys, *[t and view_key(t.view, t.library) for t in targets])
        plan = self._plans.get(key)
        if plan is None or not plan.trace.is_current():
            plan = self.new_plan(arguments, targets, target_keys, options, report)
            plan.compile()
            self._plans.put(key, plan)
        for at, dtype in plan.trace.narrowings:
            if not register_type(dtype).holds(arguments.operands[at]):
                raise ArgumentOverflowError(
                    f"The argument {plan.names[at]!r} is {arguments.operands[at]}, which does not "
                    f"fit the {dtype} that it is combined with. Pass wider arrays, or a float."
                )
        return plan


def launch_of(
    plan: Plan, operands: list[Any], max_steps: int | None = None, watcher: Watcher | None = None
) -> Launch:
    """The launch for operands that are all on the plan's device."""
    words = plan.words.copy()
    for at, operand in plan.pointers:
        words[at] = operands[operand].pointer
    for at, shift in plan.shifts:
        words[at] = (words[at] - shift) % 2**64
    for at, operand, part in plan.numbers:
        words[at] = operands[operand].imag if part else operands[operand].real
    if max_steps is not None:
        words[_MAX_STEPS_WORD] = max_steps
    reads = [x for x in operands[: plan.first_output] if type(x) is View]
    writes = operands[plan.first_output : plan.set_operand] + [operands[at] for at in plan.written]
    if plan.is_partial:
        reads += (*operands[plan.set_operand :][:1], *writes)  # what is skipped keeps its value
    explain = functools.partial(plan.specialization.explain, max_steps) if plan.can_fail else None
    return Launch(plan, operands, words, reads, writes, explain, watcher)
