"""Sorts a call's operands into what all parts share and what is cut up."""

import math
from typing import Any

import numpy as np

from shoal._ir.annotations import PER_SAMPLE, Role
from shoal._kernel.binding import batch
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.cluster.job import Epoch, Job, PerSample, Tally, this_process, version
from shoal._kernel.cluster.shipping import pack
from shoal._kernel.definition import Definition
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan
from shoal._kernel.rng import epochs_of


def prepare(
    definition: Definition,
    options: Options,
    arguments: Arguments,
    plan: Plan,
    arrays: dict[int, Any],
) -> tuple[Job, list[tuple[int, Any, int]]]:
    """The job, and the operand, array and own axes of each argument that its parts need a share of.

    `arrays` has a NumPy or a Dask array for each operand that is one, global arrays included.
    """
    code, parameters = pack(definition.source, arguments, plan)
    run, epochs = (definition, None), {}
    for state in set(arguments.states.values()):
        epochs[state] = Epoch(
            state.seed,
            epochs_of(state).take_for_elsewhere(run, plan.partition) if plan.count else 0,
        )
    values, cut, at = [], [], 0
    for parameter in parameters:
        role = parameter.annotation.role
        if at not in arrays:
            dtype, value = arguments.sources[at][2], arguments.operands[at]
            if at + 1 in arguments.states and role is Role.RNG:
                value = epochs[arguments.states[at + 1]]
            elif dtype is not None and role is not Role.RNG:
                value = dtype.type(value)
        elif role in PER_SAMPLE:
            own = batch.own_axes(parameter, arguments.operands[at])
            array = _without_repeats(arrays[at], own)
            value = PerSample(array.shape[array.ndim - own :], array.dtype, at in plan.written)
            is_one = isinstance(array, np.ndarray) and array.size == math.prod(value.own)
            if is_one and not value.is_written:
                value = array.reshape(value.own)
            else:
                cut.append((at, array, own))
        else:
            value = Tally(arrays[at].shape, arrays[at].dtype) if at in plan.written else arrays[at]
        values.append(value)
        at += 1 + (role is Role.RNG)

    theirs = Options(
        plan.device, max_steps=options.max_steps, math=options.math, schedule=options.schedule
    )
    results = [
        PerSample(result.shape[1 if at in plan.slices else len(plan.shape) :], result.dtype)
        for at, result in enumerate(plan.results, plan.first_output)
    ]
    call = code, theirs, values, results, plan.report
    return Job(plan.name, *call, plan.partition.total, this_process(), version()), cut


def _without_repeats(array: Any, own: int) -> Any:
    """Undoes `np.broadcast_to`, whose repeats would all be sent."""
    if not isinstance(array, np.ndarray):
        return array
    strides = array.strides[: array.ndim - own]
    index: list[Any] = [slice(None) if stride else slice(1) for stride in strides]
    return array[(*index, ...)]
