"""What all the parts of a call share, and how a worker runs one of them."""

import dataclasses
import math
import os
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal._backends.cpu.threads import default_threads
from shoal._errors import ArgumentValueError, SampleError
from shoal._ir.types import DType
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.call import Call
from shoal._kernel.cluster.shipping import unpack
from shoal._kernel.options import Options
from shoal._kernel.partition import Partition
from shoal._kernel.rng import RandomState
from shoal._kernel.slabs import Slab
from shoal._passes.failures import Report
from shoal._runtime.views import Shape

_IMPORT = uuid.uuid4()


class PerSample(NamedTuple):
    """An array with `own` axes for each sample."""

    own: Shape
    dtype: DType
    is_written: bool = False


class Tally(NamedTuple):
    """An accumulator. A part adds to zeros of its own, so running it twice counts nothing twice."""

    shape: Shape
    dtype: DType


class Epoch(NamedTuple):
    """A generator at the epoch that all parts draw from."""

    seed: int
    epoch: int


@dataclass(eq=False, repr=False)
class Part:
    """One task, with its shares of the `PerSample` arguments, flat or not yet broadcast."""

    slab: Slab
    arrays: Sequence[NDArray[Any]]


@dataclass(eq=False, repr=False)
class PartResult:
    """What a part sends back: flat results, the written arguments in order, and its failure."""

    results: list[NDArray[Any]]
    written: list[NDArray[Any]]
    error: SampleError | None


def version() -> str:
    return str(sys.modules["shoal"].__version__)


def this_process() -> tuple[uuid.UUID, int]:
    return _IMPORT, os.getpid()


@dataclass(eq=False, repr=False)
class Job:
    """What the parts of a call share. Each value is an argument, or says how to make one."""

    name: str
    code: bytes
    options: Options
    values: list[Any]
    results: list[PerSample]
    report: Report
    total: int
    caller: tuple[uuid.UUID, int]
    version: str

    def __sizeof__(self) -> int:
        return len(self.code) + sum(x.nbytes for x in self.values if isinstance(x, np.ndarray))

    @property
    def bytes_per_sample(self) -> int:
        forms = [x for x in (*self.values, *self.results) if type(x) is PerSample]
        return sum(math.prod(x.own) * x.dtype.itemsize * (1 + x.is_written) for x in forms)

    def run(self, part: Part) -> PartResult:
        """It changes neither the job nor the part, so it may be repeated."""
        if self.version != version():
            raise ArgumentValueError(
                f"A worker has shoal {version()}, but the caller has {self.version}. Install the "
                "same version on both."
            )
        # Worker processes run a task for each core. The caller's threads share one set of helpers.
        token = default_threads.set(0 if self.caller == this_process() else 1)
        try:
            return self._run(part)
        finally:
            default_threads.reset(token)

    def _run(self, part: Part) -> PartResult:
        slab, arrays = part.slab, iter(part.arrays)
        values, written = [], []
        for form in self.values:
            values.append(value := _argument(form, slab, arrays))
            if type(form) is Tally or (type(form) is PerSample and form.is_written):
                written.append(value)
        definition, over = unpack(self.code), Partition(slab.offset, slab.size, self.total)
        arguments = Arguments(definition.signature.parameters, values)
        returned = self.results[:-2] if self.report is Report.PER_SAMPLE else self.results
        out = [np.empty((slab.size, *form.own), form.dtype) for form in returned]
        options = dataclasses.replace(self.options, over=over)
        try:
            results = Call(definition, options, arguments, tuple(out), self.report).run()
        except SampleError as error:
            return PartResult(out, written, error.with_traceback(None))
        return PartResult(results, written, None)


def _argument(form: Any, slab: Slab, arrays: Any) -> Any:
    if type(form) is Epoch:
        return RandomState(*form)
    if type(form) is Tally:
        return np.zeros(*form)
    if type(form) is not PerSample:
        return form
    # Always dense, so that all parts run the same code.
    flat, array = np.empty((slab.size, *form.own), form.dtype), np.asarray(next(arrays))
    (flat if array.shape == flat.shape else flat.reshape(slab.shape + form.own))[...] = array
    return flat
