"""A kernel's call in this process, planned in full: bind, find the template, fill it, submit."""

import contextlib
import dataclasses
import functools
import math
import operator
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from shoal._ir.annotations import Role
from shoal._ir.program import Status
from shoal._ir.types import DType
from shoal._kernel import parts
from shoal._kernel.binding.arguments import Arguments, targets_of
from shoal._kernel.binding.magnitudes import alike
from shoal._kernel.definition import Definition
from shoal._kernel.fractions import fraction_checks
from shoal._kernel.generators import next_epoch, settle_generators, with_epochs
from shoal._kernel.global_tables import GlobalTable
from shoal._kernel.options import Options
from shoal._kernel.partition import Partition
from shoal._kernel.progress import progress_bar
from shoal._kernel.submission import Submission
from shoal._kernel.transfer import copy_by_kernel, view_to_view
from shoal._passes.failures import Report
from shoal._runtime.allocation import allocate, uploaded
from shoal._runtime.bridges.host import NUMPY
from shoal._runtime.channels import runs_in_call_order
from shoal._runtime.devices import CPU
from shoal._runtime.launch import Launch
from shoal._runtime.threading_state import this_thread, unobserved
from shoal._runtime.transcript import Origin, Supply, Transcript
from shoal._runtime.views import Shape, View

_LARGEST_KEPT = 1 << 16  # bytes


@view_to_view
def _skipped(report: Any) -> Any:
    """The status, or the steps, of a sample outside the active set."""
    return np.int8(Status.SKIPPED) if report.dtype == np.int8 else np.int64(0)


class Call:
    """One call, from its arguments to its results.

    `origins` says, by their place among the values, where the numbers that may change come from.
    """

    def __init__(
        self,
        definition: Definition,
        options: Options,
        arguments: Arguments,
        out: Any,
        report: Report,
        origins: Mapping[int, Origin] = {},
    ) -> None:
        if (recorder := this_thread.recorder) is not None:
            device = options.target or recorder.device
            options = dataclasses.replace(options, device=device, progress=False)
            settle_generators(arguments, recorder.device)
        self._definition, self._options, self._origins = definition, options, origins
        self._arguments, self._operands = arguments, arguments.operands
        self._targets, keys = targets_of(out)
        prepare = functools.partial(
            definition.prepared, arguments, self._targets, keys, options, report
        )
        self._prepared = prepare()
        self.plan = self._prepared.plan
        views = [each for each in self._operands if type(each) is View]
        views += [target.view for target in self._targets if target]
        views += filter(None, [options.live])
        self._submission = Submission(self.plan.destination, views, options.stream)
        self._submission.waits = self.plan.library.returns_on_host and recorder is None
        is_writing = self._targets or self.plan.written
        self._written = self.plan.written_views(self._operands, self._targets) if is_writing else {}
        if self._written and self._copy_overlapping_inputs():
            self._prepared = prepare()
            self.plan = self._prepared.plan

    def run(self) -> list[Any]:
        """The caller's object for each result."""
        plan, submission, operands = self.plan, self._submission, self._operands
        operands += map(self._table, plan.specialization.tables)
        for shape, dtype, given in plan.results:
            operands.append(
                submission.result(shape, dtype, None if given is None else self._targets[given])
            )
        if plan.count:
            cut = parts.operands_to_cut(plan, operands, submission)
            self._stage(cut)
            if self._arguments.states:
                with_epochs(
                    plan, self._arguments, submission, self._definition, lambda: self._launch(cut)
                )
            else:
                self._launch(cut)
        return submission.results()

    def _copy_overlapping_inputs(self) -> bool:
        """Make it as if all inputs were read before anything is written."""
        plan, copied = self.plan, False
        for at, view in enumerate(self._operands):
            if type(view) is not View or at in self._written or view.device is not plan.device:
                continue
            if any(
                (view.pointer != other.pointer or not plan.is_elementwise(at, place))
                and view.overlaps(other)
                for place, other in self._written.items()
            ):
                self._arguments.replace(at, self._submission.input(view, must_copy=True))
                copied = True
        return copied

    def _table(self, table: GlobalTable) -> View:
        submission, transcript = self._submission, this_thread.transcript
        if this_thread.recorder is not None:  # a graph keeps the values that it was recorded with
            return unobserved(uploaded, table.on_host().as_numpy(), submission.device)
        view = table.copy_for(submission.channel)
        if view is None or any(map(view.overlaps, self._written.values())):
            return submission.input(table.on_host(), must_copy=True)
        if transcript is not None and view.device is CPU and table.is_viewable:
            transcript.kept.append(view)
        elif transcript is not None:
            transcript.supplies.append(Supply(view, table.copy_for))
        return view

    def _stage(self, cut: Collection[int]) -> None:
        """Bring the operands to the device, but for those that go there in parts."""
        plan, submission, operands = self.plan, self._submission, self._operands
        for at in plan.staged:
            if at not in cut:
                operands[at] = (
                    submission.changed(operands[at]) if at in plan.written else self._brought(at)
                )
        live = self._options.live
        for at, result in enumerate(plan.results, plan.first_output):
            if at not in cut:
                is_new = result.given is None
                operands[at] = view = submission.changed(
                    operands[at], plan.is_partial and not is_new
                )
                if live and is_new and view.size:
                    submission.before.append(_skipped(view, view))
        if live:
            operands += (live, live.indexed(np.s_[1:]))
        submission.before += fraction_checks(plan, operands)
        for at, form in plan.forms.items():
            if at not in cut and at not in self._arguments.states:
                operands[at] = self._conformed(at, *form)

    def _brought(self, at: int) -> View:
        """A copy of an input. For warm calls, that of a small one is kept while it is the same."""
        submission, transcript, view = self._submission, this_thread.transcript, self._operands[at]
        if (
            transcript is None
            or submission.home is CPU
            or not runs_in_call_order(submission.channel)
        ):
            return submission.input(view)
        if at not in self._arguments.listed:
            # The transcript comes to nothing unless this is an argument, whose values it compares.
            is_small = type(array := view.owner) is np.ndarray and array.nbytes <= _LARGEST_KEPT
            if not (is_small and view.memory.is_lent and view.is_same(NUMPY.view(array))):
                return submission.input(view)
            transcript.note_read_on_host(array)
        copy = unobserved(uploaded, view.as_numpy().copy(), submission.device)
        transcript.supplies.append(
            Supply(copy, lambda on: copy if runs_in_call_order(on) else None)
        )
        return copy

    def _conformed(self, at: int, shape: Shape, dtype: DType) -> View:
        """An operand in the form that the code has fixed: itself, or else a copy."""
        plan, submission, given = self.plan, self._submission, self._operands[at]
        if isinstance(given, View):
            if given.dtype == dtype and given.size == math.prod(shape) and given.is_contiguous:
                return given
            given = given.indexed((0,) * (len(given.shape) - len(shape)) + (...,))
        else:
            given = dtype.type(given)
        copy, over = allocate(shape, dtype, submission.channel), None
        if plan.is_partial and plan.is_per_sample(at) and at not in plan.slices:
            part = plan.partition  # another thread may be writing the other samples
            share = copy.size // part.total
            over = Partition(part.offset * share, part.count * share, copy.size)
        if copy.size and at < plan.first_output:
            submission.before.append(copy_by_kernel(copy, given, Options(over=over)))
        if copy.size and (at >= plan.first_output or at in plan.written):
            submission.after.insert(0, copy_by_kernel(given, copy, Options(over=over)))
        return copy

    def _launch(self, cut: Collection[int]) -> None:
        plan, submission, shows = self.plan, self._submission, self._options.progress
        with progress_bar(plan.name, plan.count) if shows else contextlib.nullcontext() as watcher:
            submission.waits |= shows
            if cut:
                return parts.run(self._prepared, self._operands, cut, submission, watcher)
            template, scratch = self._prepared.with_scratch(submission.channel)
            launch = template.fill([*self._operands, *scratch])
            launch.watcher = watcher
            if (transcript := this_thread.transcript) is not None:
                self._explain_to(transcript, launch)
            submission.run([launch])

    def _explain_to(self, transcript: Transcript, launch: Launch) -> None:
        """Say what else the launch depends on, and which of its numbers may change."""
        plan, arguments = self.plan, self._arguments
        transcript.statics += arguments.statics.values()
        transcript.kept += (self._operands[at] for at in arguments.listed if at not in plan.staged)
        transcript.dependencies += plan.contract.watched
        origins = dict(self._origins)
        if lifted := arguments.lifted:
            transcript.lifted.append(lifted)
            first = len(arguments.parameters) - len(lifted.values)
            origins |= {first + at: Origin((lifted, at)) for at in range(len(lifted.values))}
        for at, place in enumerate(arguments.places):
            if (origin := origins.get(place)) is None:
                continue
            if at in arguments.states:
                transcript.supplies.append(Supply(self._operands[at], next_epoch, origin.path))
                transcript.is_repeatable &= len(arguments.states) == 1
            elif (origin := self._leeway(at, origin)) is not None:
                transcript.origins[launch, at] = origin

    def _leeway(self, at: int, origin: Origin) -> Origin | None:
        """The values that a number could have with the same plan, or None for only its own."""
        plan, number, (_, _, dtype) = self.plan, self._operands[at], self._arguments.sources[at]
        if plan.roles[at] is Role.RNG:
            if at + 1 in self._arguments.states:
                return origin._replace(convert=operator.attrgetter("seed"))
            is_seed = self._arguments.places[at - 1 : at] != self._arguments.places[at : at + 1]
            return origin.within(0, 2**64 - 1) if is_seed else None
        is_fixed = at in plan.contract.pinned_numbers or at in plan.truncated_numbers
        if is_fixed or isinstance(number, View | bool):
            return None
        if type(number) is int and dtype is None:
            sized = at in dict(plan.convention.integer_bits)
            origin = origin.within(*alike(number) if sized else (-(2**63), 2**63 - 1))
        for operand, narrow in plan.contract.narrowings:
            if operand == at:
                origin = origin.within(np.iinfo(narrow).min, np.iinfo(narrow).max)
        return origin
