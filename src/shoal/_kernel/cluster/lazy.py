"""A call on Dask arrays, which gives Dask arrays and computes nothing."""

import functools
import itertools
import math
import operator
import uuid
from collections.abc import Sequence
from typing import Any

import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes
from numpy.typing import NDArray

from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._ir.annotations import PER_SAMPLE, Role
from shoal._ir.types import DType
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.binding.signature import Parameter
from shoal._kernel.cluster.job import Job, Part
from shoal._kernel.cluster.preparing import prepare
from shoal._kernel.definition import Definition
from shoal._kernel.lifting.families import with_lifted
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan
from shoal._kernel.slabs import Slab
from shoal._kernel.transfer import to_numpy
from shoal._passes.failures import Report
from shoal._runtime.bridges import NUMPY, view_of
from shoal._runtime.views import Shape, View, dense_strides

Chunks = tuple[Shape, ...]


def defer(
    definition: Definition,
    options: Options,
    parameters: tuple[Parameter, ...],
    values: Sequence[Any],
    out: Any,
    report: Report,
) -> tuple[Plan, Any]:
    """The plan, and a Dask array for each result."""
    if out is not None or options.over is not None:
        raise ArgumentValueError(
            "With a Dask array the results are new, lazy arrays of the whole batch, so there is no "
            "out= or over=. Slice the results, or write them with dask.array.store."
        )
    lazy = {
        p.name: value
        for p, value in zip(parameters, values, strict=True)
        if isinstance(value, dask.array.Array) and p.annotation.role not in (Role.STATIC, Role.RNG)
    }
    pairs = zip(parameters, values, strict=True)
    arguments = Arguments(parameters, [_outline(p, v) if p.name in lazy else v for p, v in pairs])
    arguments = with_lifted(definition, arguments, options)
    plan = Plan(definition.source, arguments, [], None, options, report)
    for at in plan.written:
        raise ArgumentValueError(
            f"The kernel writes to the shoal.{plan.roles[at].value} {plan.names[at]!r}, but a lazy "
            "call writes nothing in place. Return the values and reduce them with Dask, or pass "
            "NumPy arrays and executor=."
        )
    # Copies, since the caller may change its arrays before the results are computed.
    arrays = {at: x.copy() for at, x in enumerate(plan.contract.captured, len(plan.roles))}
    for at, view in enumerate(arguments.operands):
        if type(view) is View:
            arrays[at] = lazy[plan.names[at]] if plan.names[at] in lazy else to_numpy(view)
    job, cut = prepare(definition, options, arguments, plan, arrays)
    job.values = [x.copy() if isinstance(x, np.ndarray) else x for x in job.values]
    if not plan.count:
        return plan, [dask.array.from_array(np.empty(r.shape, r.dtype)) for r in plan.results]
    chunks = _chunks(
        plan.shape, [x.chunks[: x.ndim - own] for _, x, own in cut if _is_lazy(x)], job
    )
    inputs = [(_aligned(array, own, chunks), own) for _, array, own in cut]
    return plan, _graph(job, plan.shape, chunks, inputs)


def _is_lazy(array: Any) -> bool:
    return isinstance(array, dask.array.Array)


def _outline(parameter: Parameter, array: Any) -> View:
    """A view of the array's shape and type, with no memory behind it."""
    subject = f"The Dask array {parameter.name!r}"
    if parameter.annotation.role not in PER_SAMPLE:
        raise ArgumentTypeError(
            f"{subject} is a {parameter.annotation}, which all samples need whole. Call .compute()."
        )
    if any(map(math.isnan, array.shape)):
        raise ArgumentValueError(
            f"{subject} has chunks of unknown size, so its samples have no indices. Call "
            ".compute_chunk_sizes() first."
        )
    if type(array._meta) is not np.ndarray:
        raise ArgumentTypeError(
            f"{subject} has chunks of {type(array._meta).__name__}. Make them NumPy arrays, with "
            ".map_blocks."
        )
    view = view_of(NUMPY, np.empty((), array.dtype), parameter.name)
    view.shape = tuple(map(int, array.shape))
    view.strides, view.is_writable = dense_strides(view.shape), True
    return view


def _chunks(batch: Shape, given: list[Chunks], job: Job) -> Chunks:
    """Chunks of consecutive samples, which are the inputs' own where those are."""
    whole = [each for each in given if tuple(map(sum, each)) == batch]
    if whole:
        most = math.prod(map(max, whole[0]))
    else:
        most = parse_bytes(dask.config.get("array.chunk-size")) // max(1, job.bytes_per_sample)
    chunks: list[Shape] = []
    for axis, extent in enumerate(batch):
        length, back = max(1, most // math.prod(batch[axis + 1 :])), axis - len(batch)
        along = [each[back] for each in (*whole, *given) if len(each) >= -back]
        theirs = next((sizes for sizes in along if sum(sizes) == extent), (extent,))
        if any(max(sizes) > 1 for sizes in chunks) or (axis and length >= extent):
            theirs = (extent,)
        elif max(theirs) > length:
            theirs = (length,) * (extent // length) + (extent % length,)
        chunks.append(tuple(int(size) for size in theirs if size))
    return tuple(chunks)


def _aligned(array: Any, own: int, chunks: Chunks) -> Any:
    rank = array.ndim - own
    along = zip(array.shape, chunks[len(chunks) - rank :], strict=False)
    wanted = (*((1,) if extent == 1 else sizes for extent, sizes in along), *array.shape[rank:])
    if _is_lazy(array):
        return array.rechunk(wanted)
    return dask.array.from_array(array, wanted, name=False)  # which copies it


def _graph(job: Job, batch: Shape, chunks: Chunks, inputs: list[tuple[Any, int]]) -> list[Any]:
    token = uuid.uuid4().hex
    name, shared = f"{job.name}-{token}", f"shared-{token}"
    starts = [(0, *itertools.accumulate(sizes)) for sizes in chunks]
    places = list(np.ndindex(*map(len, chunks)))
    tasks: dict[Any, Any] = {shared: job}
    for place in places:
        corner = tuple(each[at] for each, at in zip(starts, place, strict=True))
        shape = tuple(each[at] for each, at in zip(chunks, place, strict=True))
        slab = Slab(sum(map(operator.mul, corner, dense_strides(batch))), corner, shape)
        keys = [_key(array, own, place) for array, own in inputs]
        forms = [_form(array, key[1:]) for (array, _), key in zip(inputs, keys, strict=True)]
        tasks[name, *place] = functools.partial(_run, slab, forms), shared, *keys
    graph = HighLevelGraph.from_collections(name, tasks, [array for array, _ in inputs])
    results = []
    for at, (own, dtype, _) in enumerate(job.results):
        label, pick = f"{job.name}-{at}-{token}", operator.itemgetter(at)
        layer = {(label, *place, *[0] * len(own)): (pick, (name, *place)) for place in places}
        picked = HighLevelGraph(
            {**graph.layers, label: layer}, {**graph.dependencies, label: {name}}
        )
        meta = np.empty((0,) * (len(batch) + len(own)), dtype)
        results.append(dask.array.Array(picked, label, (*chunks, *((n,) for n in own)), meta=meta))
    return results


def _key(array: Any, own: int, place: Shape) -> tuple[Any, ...]:
    along = zip(array.shape, place[len(place) - (array.ndim - own) :], strict=False)
    return array.name, *(0 if extent == 1 else at for extent, at in along), *[0] * own


def _form(array: Any, place: Shape) -> tuple[Shape, DType]:
    return tuple(sizes[at] for sizes, at in zip(array.chunks, place, strict=True)), array.dtype


def _run(
    slab: Slab, forms: list[tuple[Shape, DType]], job: Job, *arrays: NDArray[Any]
) -> list[NDArray[Any]]:
    # Dask does not check that a chunk is what its array declares.
    for (shape, dtype), chunk in zip(forms, map(np.asanyarray, arrays), strict=True):
        is_alike = chunk.shape == shape and np.can_cast(chunk.dtype, dtype, "same_kind")
        if not is_alike or np.ma.is_masked(chunk):
            raise ArgumentValueError(
                f"A Dask array for {job.name} declares a plain {dtype} chunk of shape {shape}, "
                f"but gave a {chunk.dtype} {type(chunk).__name__} of shape {chunk.shape}. Correct "
                "the dtype=, chunks= or meta= that it was made with, and fill masked values."
            )
    result = job.run(Part(slab, arrays))
    if result.error:
        raise result.error
    return [flat.reshape(slab.shape + flat.shape[1:]) for flat in result.results]
