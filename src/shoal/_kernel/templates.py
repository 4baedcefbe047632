"""A plan's launch, as a template."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from shoal._errors import GraphError
from shoal._ir.annotations import Role
from shoal._ir.program import COUNT, COUNT_AT, HEADER, INDICES, MAX_STEPS, SCRATCH, TOTAL, Param
from shoal._kernel.live_samples import NOT_BATCHED
from shoal._kernel.options import NO_STEP_LIMIT, Options
from shoal._kernel.plan import Plan
from shoal._kernel.scratch import Scratch, scratch_for
from shoal._runtime.channels import Channel
from shoal._runtime.launch import LaunchTemplate, Resizing
from shoal._runtime.threading_state import unrepeatable
from shoal._runtime.views import View
from shoal._runtime.watch import Explain

_MAX_STEPS_WORD = HEADER.index(MAX_STEPS)


class Prepared(NamedTuple):
    """A plan with its code. The template has the options' `max_steps`, and all of its `scratch`."""

    plan: Plan
    template: LaunchTemplate
    scratch: Scratch | None
    max_steps: int | None

    def limited(self, max_steps: int | None) -> "Prepared":
        """The same with another limit, which the code reads from a word."""
        if max_steps == self.max_steps:
            return self
        explain = self.template.explain and _explainer(self.plan, max_steps)
        template = self.template.with_words({_MAX_STEPS_WORD: max_steps}, explain=explain)
        return self._replace(template=template, max_steps=max_steps)

    def with_scratch(self, channel: Channel) -> tuple[LaunchTemplate, list[View]]:
        """The template and its last operand, if it needs scratch. There may be room for less."""
        if self.scratch is None:
            return self.template, []
        template, view = self.template, self.scratch.allocate(channel)
        if view.nbytes < template.words[-1]:
            template = template.with_words({len(template.words) - 1: view.nbytes})
            unrepeatable()
        return template, [view]


def prepared(plan: Plan, options: Options) -> Prepared:
    convention, max_steps = plan.convention, options.max_steps
    compiled = plan.specialization.compiled(plan.device, convention, options.math, options.schedule)
    limit = NO_STEP_LIMIT if max_steps is None else max_steps
    words: list[Any] = [*dataclasses.astuple(plan.partition), 0, 0, limit, 0, 0]
    pointers, numbers, writes = [], [], plan.writes
    for at, param in enumerate(compiled.params, len(words)):
        words.append(compiled.constants.get(param) or plan.word_for(param))
        if param.role == "pointer":
            pointers.append((at, param.operand))
            size = convention.placements[param.operand].dtype.itemsize
            words[at] = -plan.slices.get(param.operand, 0) * size
        elif param.role == "scalar":
            numbers.append((at, param.operand, param.axis))
    if convention.indexed:
        pointers.append((HEADER.index(COUNT_AT), plan.set_operand))
        pointers.append((HEADER.index(INDICES), plan.set_operand + 1))
    if scratch := scratch_for(plan.name, compiled.executable, plan.count, plan.device):
        operand = plan.set_operand + 2 * convention.indexed
        pointers.append((len(HEADER) + compiled.params.index(SCRATCH), operand))
        words[-1], writes = 8 * scratch.words, [*writes, operand]
    resizing = functools.partial(_resizing, plan, compiled.params)
    explain = _explainer(plan, max_steps) if compiled.can_fail else None
    template = LaunchTemplate(
        plan.name,
        compiled.executable,
        words,
        pointers,
        plan.reads,
        writes,
        resizing,
        numbers,
        explain,
    )
    return Prepared(plan, template, scratch, max_steps)


def _explainer(plan: Plan, max_steps: int | None) -> Explain:
    return functools.partial(plan.specialization.report, max_steps)


def _resizing(
    plan: Plan, params: Sequence[Param], batched: Collection[int], length: int
) -> Resizing:
    if plan.count < plan.partition.total:
        raise GraphError("it runs over a partition, whose range is fixed")
    factors, cuts_batch = [], False
    for at in set(batched) & plan.layouts.keys():
        layout = plan.layouts[at]
        if layout.batch and len(layout.batch) == len(plan.shape) and plan.shape[0] == length:
            cuts_batch = True
        elif at < len(plan.roles) and plan.roles[at] in (Role.TABLE, Role.ACCUMULATOR):
            if (at, 0) in plan.contract.pinned_extents:
                raise GraphError(f"it was compiled for the length of {plan.names[at]!r}")
            if (extent := Param("extent", at, 0)) in params:
                factors.append((len(HEADER) + params.index(extent), 1))
        else:
            raise GraphError("a batched array's first axis is not the first of its batch")
    if plan.convention.indexed and cuts_batch and plan.set_operand not in batched:
        raise GraphError(NOT_BATCHED)
    if not cuts_batch:
        return Resizing(factors, [])
    factors += [(HEADER.index(word), plan.count // length) for word in (COUNT, TOTAL)]
    rows = [at for at in plan.written if plan.roles[at] is Role.ROW]
    return Resizing(factors, [*rows, *range(plan.first_output, plan.set_operand)])
