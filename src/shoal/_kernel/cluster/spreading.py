"""A call with `executor=`: cuts the batch up, and merges what comes back."""

import contextlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._errors import SampleError, failure_heading
from shoal._ir.annotations import PER_SAMPLE, Role
from shoal._kernel.binding import batch
from shoal._kernel.binding.arguments import Arguments, targets_of
from shoal._kernel.cluster.executors import feeder
from shoal._kernel.cluster.job import Job, Part
from shoal._kernel.cluster.preparing import prepare
from shoal._kernel.definition import Definition
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan
from shoal._kernel.progress import progress_bar
from shoal._kernel.slabs import Slab, slabs
from shoal._kernel.transfer import copying, to_numpy
from shoal._passes.failures import Report
from shoal._runtime.bridges import NUMPY
from shoal._runtime.channels import default_channel
from shoal._runtime.devices import CPU
from shoal._runtime.submitting import submit
from shoal._runtime.views import View, channel_for

_PARTS_PER_SLOT = 16  # so that uneven samples or workers leave little idle time at the end
_FEWEST_ON_CPU, _FEWEST_ON_GPU = 2**8, 2**18  # to fill the lanes
_MOST_SAMPLES = 2**26
_MOST_BYTES, _MOST_BYTES_UNDER_WAY = 2**23, 2**30


def spread(
    definition: Definition, options: Options, arguments: Arguments, out: Any, report: Report
) -> tuple[Plan, Any]:
    """The plan, and the caller's object for each result."""
    targets, keys = targets_of(out)
    plan = Plan(definition.source, arguments, targets, keys, options, report)
    given = [None if r.given is None else targets[r.given] for r in plan.results]
    home = default_channel(plan.home)
    results = [
        target.view if target else plan.library.empty(shape, dtype, home)
        for target, (shape, dtype, _) in zip(given, plan.results, strict=True)
    ]
    written = plan.written_views(arguments.operands, targets)
    written |= dict(enumerate(results, plan.first_output))
    arrays = _host_arrays(plan, arguments, written)
    job, cut = prepare(definition, options, arguments, plan, arrays)
    errors = _run(options, plan, job, cut, arrays) if plan.count else []
    for at, view in written.items():
        if view.device is not CPU:
            channel = channel_for(view.device, [view])
            submit(channel, copying(view, NUMPY.view(arrays[at]), channel), wait=True)
        elif view.memory.on_write is not None:
            view.memory.on_write()
    if errors:
        raise _merged(plan.name, errors)
    pairs = zip(given, results, strict=True)
    return plan, [target.array if target else plan.library.result(view) for target, view in pairs]


def _host_arrays(plan: Plan, arguments: Arguments, written: dict[int, View]) -> dict[int, Any]:
    """Inputs are copied if one part could overwrite what another has yet to read."""

    def is_in_place(at: int, place: int) -> bool:
        if place < plan.first_output or at >= len(plan.roles) or plan.roles[at] not in PER_SAMPLE:
            return False
        view, output = operands[at], plan.contract.outputs[place - plan.first_output]
        return (
            view.is_same(written[place])
            and batch.own_axes(arguments.sources[at][0], view) == len(output.shape)
            and (at in plan.slices) == (place in plan.slices)
        )

    arrays = {at: to_numpy(view) for at, view in written.items()}
    captured = [NUMPY.view(np.ascontiguousarray(data)) for data in plan.contract.captured]
    for at, view in enumerate(operands := [*arguments.operands, *captured]):
        if type(view) is View and at not in written:
            is_at_risk = view.device is CPU and any(
                view.overlaps(other) and not is_in_place(at, place)
                for place, other in written.items()
            )
            arrays[at] = to_numpy(view).copy() if is_at_risk else to_numpy(view)
    return arrays


def _run(
    options: Options, plan: Plan, job: Job, cut: list[tuple[int, Any, int]], arrays: dict[int, Any]
) -> list[SampleError]:
    first, source = plan.partition.offset, feeder(options.executor, job)

    def share(slab: Slab, at: int, array: NDArray[Any], own: int) -> NDArray[Any]:
        return (
            array[slab.offset - first :][: slab.size] if at in plan.slices else slab.of(array, own)
        )

    size = _part_size(plan, job, source.slots())
    parts = (
        Part(slab, [share(slab, *each) for each in cut])
        for slab in slabs(plan.shape, first, first + plan.count, size)
    )
    owns = {at: len(form.own) for at, form in enumerate(job.results, plan.first_output)}
    owns |= {at: 1 for at in plan.written}
    # Kept apart, so that a run that breaks off adds nothing to the caller's.
    sums = {at: np.zeros_like(arrays[at]) for at in plan.written if plan.roles[at] is not Role.ROW}
    errors, finished = [], 0
    with contextlib.ExitStack() as stack:
        show = options.progress and stack.enter_context(progress_bar(job.name, plan.count))
        for part, result in stack.enter_context(contextlib.closing(source.results_of(parts))):
            for at, values in zip(owns, (*result.results, *result.written), strict=True):
                if at in sums:
                    sums[at] += values
                else:
                    target = share(part.slab, at, arrays[at], owns[at])
                    target[...] = values.reshape(target.shape)
            errors += [result.error] if result.error else []
            finished += part.slab.size
            if show:
                show(finished)
    for at, values in sums.items():
        arrays[at] += values
    return errors


def _part_size(plan: Plan, job: Job, slots: int) -> int:
    fewest = _FEWEST_ON_CPU if plan.device is CPU else _FEWEST_ON_GPU
    each = math.ceil(plan.count / slots)
    parts = max(1, min(_PARTS_PER_SLOT, each // fewest))
    room = min(_MOST_BYTES, _MOST_BYTES_UNDER_WAY // (2 * slots)) // max(1, job.bytes_per_sample)
    return max(1, min(math.ceil(each / parts), room, _MOST_SAMPLES))


def _merged(name: str, errors: list[SampleError]) -> SampleError:
    """The first sample's error, with the count of all."""
    first, count = min(errors, key=lambda error: error.index), sum(e.count for e in errors)
    old, new = (failure_heading(first.index, name, each) for each in (first.count, count))
    return type(first)(str(first).replace(old, new, 1), first.index, count)
