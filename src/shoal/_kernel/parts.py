"""Runs a batch that lives on the host through a GPU in parts.

Each part has a stream of its own, so that one's copies overlap another's kernel, and the GPU holds
only the parts that are under way. A part is a partition of the whole run, with the same code.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from shoal._backends.interface import COUNT_WORD, Queue, Watcher
from shoal._errors import OutOfMemoryError
from shoal._ir.notes import merged
from shoal._ir.program import HEADER, OFFSET
from shoal._kernel.plan import Plan
from shoal._kernel.slabs import Slab, slabs
from shoal._kernel.staging import Staging
from shoal._kernel.submission import Submission
from shoal._kernel.templates import Prepared
from shoal._process.threads import aside
from shoal._runtime import cancelling
from shoal._runtime.allocation import allocate, allocate_pinned
from shoal._runtime.bridges.host import NUMPY
from shoal._runtime.channels import Channel, default_channel, running
from shoal._runtime.devices import CPU, Device
from shoal._runtime.operations import Copy, Download, Operation, Upload
from shoal._runtime.submitting import submit
from shoal._runtime.threading_state import this_thread
from shoal._runtime.timeline import Chore, chores
from shoal._runtime.views import View

# A part has at least so many bytes and samples, or it would cost more than it hides.
_FEWEST_BYTES, _FEWEST_SAMPLES = 4 << 20, 2**17
# There are more parts than streams only while each keeps this many bytes and samples.
_USUAL_BYTES, _USUAL_SAMPLES = 64 << 20, 2**20
_MOST_STREAMS, _STREAMS_WITH_SCRATCH = 4, 2
# A part with more input is uploaded a piece at a time, which takes less pinned memory.
_MOST_STAGED = 128 << 20
_ALIGNMENT, _BYTE = 256, np.dtype(np.uint8)
_OFFSET_WORD = HEADER.index(OFFSET)

_idle_channels: defaultdict[Device, list[Channel]] = defaultdict(list)


def operands_to_cut(plan: Plan, operands: list[Any], submission: Submission) -> list[int]:
    """The arrays with an entry for each sample, or none if the call is to run whole."""
    if plan.home is not CPU or plan.device is CPU or plan.is_partial or plan.truncated_arrays:
        return []
    cut = [
        at
        for at, layout in plan.layouts.items()
        if plan.is_per_sample(at)
        and math.prod(layout.batch) == plan.count > 1
        and operands[at].size
    ]
    views, channel = [operands[at] for at in cut], submission.channel
    blocks_anyway = (
        submission.waits or channel.is_default or not all(v.memory.is_pinned for v in views)
    )
    is_possible = (
        plan.specialization.runs_partitions
        and all(operands[at].dtype == plan.forms[at][1] for at in cut if at in plan.forms)
        and not (this_thread.recorder or running.callback or channel.timeline.is_capturing())
    )
    is_large = sum(view.nbytes for view in views) >= _MOST_STREAMS * _FEWEST_BYTES
    return cut if is_large and blocks_anyway and is_possible else []


class _Copies(Operation):
    """Copies that are ordered as one, by the views that it reads and writes."""

    __slots__ = ("_copies",)

    def __init__(
        self, copies: Sequence[Copy], reads: Sequence[View], writes: Sequence[View]
    ) -> None:
        self._copies, self.reads, self.writes = copies, reads, writes

    def run(self, queue: Queue) -> None:
        for copy in self._copies:
            copy.run(queue)


class _Slot:
    """A stream with room for one part. `downloads` are the last part's copies that have to wait.

    `pinned` has a buffer on the host for each operand that is staged.
    """

    def __init__(
        self, channel: Channel, prepared: Prepared, size: int, staged: dict[int, int]
    ) -> None:
        self.channel, self.buffer = channel, allocate((size,), _BYTE, channel)
        self.template, self.scratch = prepared.with_scratch(channel)
        self.pinned = {
            at: allocate_pinned((length,), _BYTE, default_channel(CPU), channel.device)
            for at, length in staged.items()
        }
        self.downloads: list[Copy] = []

    def finish(self) -> None:
        downloads, self.downloads = self.downloads, []
        submit(self.channel, [_Copies(downloads, [self.buffer], ())], wait=True)


def run(
    prepared: Prepared,
    operands: list[Any],
    cut: Collection[int],
    submission: Submission,
    watcher: Watcher | None,
) -> None:
    """The operands that are not cut are on the device, or will be once the submission begins."""
    plan, idle = prepared.plan, _idle_channels[prepared.plan.device]
    written = [at for at in cut if at in plan.writes]
    claim = _Copies(
        [], [operands[at] for at in cut if at in plan.reads], [operands[at] for at in written]
    )
    submission.begin()
    submit(submission.channel, [claim], wait=True)
    for at in set(cut) - set(written):
        # One part would overwrite what another has yet to read.
        others = (operands[each] for each in written if not _go_together(plan, operands, at, each))
        if any(map(operands[at].overlaps, others)):
            operands[at] = NUMPY.view(operands[at].as_numpy().copy())
    parts = _Parts(prepared, operands, cut, watcher)
    channels = [_take_channel(plan.device) for _ in range(parts.streams)]
    try:
        parts.run_on(channels)
    except BaseException:
        timelines = [channel.timeline for channel in channels]
        chores.add(Chore(timelines, list, kept=parts))
        aside(functools.partial(cancelling.cancel_all, timelines))
        raise
    idle += channels
    submission.waits = True
    submission.run()
    if (explain := prepared.template.explain) and (
        error := explain(parts.failed, parts.first, parts.notes)
    ):
        raise error


def _take_channel(device: Device) -> Channel:
    try:
        return _idle_channels[device].pop()
    except IndexError:
        return Channel(device)


def _go_together(plan: Plan, operands: list[Any], a: int, b: int) -> bool:
    """Whether two arrays give each part the same memory."""
    return operands[a].is_same(operands[b]) and plan.layouts[a].own == plan.layouts[b].own


class _Parts:
    """The parts of one call. `failed` and `first` are the failure words of them all together."""

    def __init__(
        self, prepared: Prepared, operands: list[Any], cut: Collection[int], watcher: Watcher | None
    ) -> None:
        self._prepared, self._plan, self._operands = prepared, prepared.plan, operands
        self._watcher, count = watcher, prepared.plan.count
        self._sample_bytes = {at: operands[at].nbytes // count for at in cut}
        size = count * sum(self._sample_bytes.values())
        most = _STREAMS_WITH_SCRATCH if prepared.scratch else _MOST_STREAMS
        self.streams = max(1, min(size // _FEWEST_BYTES, count // _FEWEST_SAMPLES, most))
        self._length = -(
            -count // max(self.streams, min(size // _USUAL_BYTES, count // _USUAL_SAMPLES))
        )
        self.failed = self.first = 0
        self.notes: bytes | None = None

    def run_on(self, channels: list[Channel]) -> None:
        slots, plan = self._slots(channels), self._plan
        parts = list(zip(slabs(plan.shape, 0, plan.count, self._length), itertools.cycle(slots)))
        first = [self._staging(*part) for part in parts[: len(slots)]]
        for staging, part in itertools.zip_longest(first, parts):
            if staging is None:
                part[1].finish()
                staging = self._staging(*part)
            staging.wait()
            self._start(*part)
        for _, slot in parts[-len(slots) :]:
            slot.finish()

    def _staging(self, slab: Slab, slot: _Slot) -> Staging:
        pairs = []
        for at, buffer in slot.pinned.items():
            source = slab.of(self._operands[at].as_numpy(), self._plan.layouts[at].own)
            target = buffer.as_numpy()[: source.nbytes].view(source.dtype).reshape(source.shape)
            pairs.append((target, source))
        return Staging(pairs)

    def _slots(self, channels: list[Channel]) -> list[_Slot]:
        """The parts shrink until there is room for one on each stream."""
        plan, operands = self._plan, self._operands
        while True:
            sizes = {at: self._length * size for at, size in self._sample_bytes.items()}
            staged = {
                at: size
                for at, size in sizes.items()
                if at in plan.reads and not operands[at].memory.is_pinned
            }
            if sum(staged.values()) > _MOST_STAGED:
                staged = {}
            size = sum(sizes.values()) + _ALIGNMENT * len(sizes)
            try:
                return [_Slot(channel, self._prepared, size, staged) for channel in channels]
            except OutOfMemoryError:
                if self._length == 1:
                    raise
            self._length //= 2

    def _start(self, slab: Slab, slot: _Slot) -> None:
        plan, buffer, operands = self._plan, slot.buffer, [*self._operands, *slot.scratch]
        uploads: list[Copy] = []
        downloads: list[Copy] = []
        address = buffer.pointer
        for at, size in self._sample_bytes.items():
            share, is_direct = self._share(at, slab)
            operands[at] = here = View(
                plan.device, address, (slab.size * size,), (1,), _BYTE, buffer.memory, buffer.owner
            )
            address += -(-slab.size * size // _ALIGNMENT) * _ALIGNMENT
            if at in slot.pinned:
                uploads.append(Copy(here, slot.pinned[at].indexed(np.s_[: here.size])))
            elif at in plan.reads:
                uploads.append((Copy if is_direct else Upload)(here, share))
            if at in plan.writes:
                (downloads if is_direct else slot.downloads).append(
                    (Copy if is_direct else Download)(share, here)
                )
        words = {_OFFSET_WORD: slab.offset, COUNT_WORD: slab.size}
        for word, at in slot.template.pointers:
            words[word] = -slab.offset * self._sample_bytes.get(at, 0)
        explain = slot.template.explain and self._count_failures
        launch = slot.template.with_words(words, explain=explain).fill(operands)
        if watcher := self._watcher:
            launch.watcher = lambda finished: watcher(slab.offset + finished)
        upload = _Copies(uploads, [*slot.pinned.values()], [buffer])
        operations = [upload, launch, _Copies(downloads, [buffer], ())]
        submit(slot.channel, operations, wait=watcher is not None)

    def _share(self, at: int, slab: Slab) -> tuple[View, bool]:
        """A part's share of an array, and whether the GPU can reach that directly."""
        whole, size = self._operands[at], self._sample_bytes[at]
        if not whole.is_contiguous:
            return whole.like(slab.of(whole.as_numpy(), self._plan.layouts[at].own)), False
        start, shape = whole.pointer + slab.offset * size, (slab.size * size,)
        return View(
            CPU, start, shape, (1,), _BYTE, whole.memory, whole.owner
        ), whole.memory.is_pinned

    def _count_failures(self, count: int, first: int, notes: bytes | None = None) -> None:
        self.failed, self.first = self.failed + count, max(self.first, first)
        self.notes = merged(self.notes, notes) if self.notes and notes else self.notes or notes
