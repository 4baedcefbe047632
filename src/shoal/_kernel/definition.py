"""A function and what has been worked out about it, shared by all its configurations."""

from collections.abc import Sequence
from types import FunctionType
from typing import Any

from shoal._errors import ArgumentOverflowError
from shoal._ir.types import register_type
from shoal._kernel.arguments import Arguments, view_key
from shoal._kernel.options import Options
from shoal._kernel.plan import Given, Plan
from shoal._kernel.recent import Recent
from shoal._kernel.shortcuts import Shortcuts
from shoal._kernel.tracing import TracedSource
from shoal._passes.failures import Report

MAX_PLANS = 512


class Definition:
    _plan_type = Plan

    def __init__(self, function: FunctionType, scope: dict[str, Any]) -> None:
        self.function = function
        self.specializations = TracedSource(function, scope)
        self.signature = self.specializations.signature
        self.shortcuts = Shortcuts() if self.signature.is_plain else None
        self._plans: Recent[Plan] = Recent(MAX_PLANS)

    def new_plan(
        self,
        arguments: Arguments,
        targets: Sequence[Given | None],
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
        targets: Sequence[Given | None],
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
        if plan is not None and not plan.trace.suits(arguments.operands):
            key += tuple(arguments.operands[at] for at in plan.trace.pinned_numbers)
            plan = self._plans.get(key)
        if plan is None or not (plan.trace.is_current() and plan.trace.suits(arguments.operands)):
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
