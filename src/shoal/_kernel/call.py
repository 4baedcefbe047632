"""One call of a kernel, from its arguments to its results."""

import contextlib
import dataclasses
import itertools
from typing import Any

import numpy as np

from shoal._errors import ArgumentValueError, GraphError
from shoal._ir.annotations import Role
from shoal._ir.program import Status
from shoal._kernel.arguments import Arguments
from shoal._kernel.definition import Definition
from shoal._kernel.fractions import fraction_checks
from shoal._kernel.launching import launch_of
from shoal._kernel.options import Options
from shoal._kernel.plan import Given, Plan
from shoal._kernel.progress import progress_bar
from shoal._kernel.rng import RandomState
from shoal._kernel.transfer import copying, view_to_view
from shoal._passes.failures import Report
from shoal._runtime.allocation import allocate
from shoal._runtime.devices import Device
from shoal._runtime.libraries import NUMPY, VIEWS, library_of, own, view_of
from shoal._runtime.operations import Operation
from shoal._runtime.streams import Stream, is_unwatched, named_stream, stream_of
from shoal._runtime.threading_state import not_recording, this_thread
from shoal._runtime.views import View


@view_to_view
def _advance(epoch: Any) -> Any:
    return epoch + 1


@view_to_view
def _skipped(report: Any) -> Any:
    """The status, or the steps, of a sample outside the active set."""
    return np.int8(Status.SKIPPED) if report.dtype == np.int8 else np.int64(0)


def targets_of(out: Any) -> tuple[list[Given | None], tuple[Any, ...] | None]:
    """The arrays of `out=`, and their keys if it is a dict."""
    if out is None:
        return [], None
    keys = tuple(out) if isinstance(out, dict) else None
    targets: list[Given | None] = []
    for array in _leaves(out):
        library = library_of(array)
        targets.append(
            None if array is None else Given(array, view_of(library, array, "out"), library)
        )
    return targets, keys


def _leaves(out: Any) -> list[Any]:
    if not isinstance(out, tuple | dict):
        return [out]
    return [
        leaf for item in (out.values() if isinstance(out, dict) else out) for leaf in _leaves(item)
    ]


def written_views(plan: Plan, operands: list[Any], targets: list[Given | None]) -> dict[int, View]:
    """The caller's arrays that a call writes, by operand. They may not overlap."""
    written = {at: operands[at] for at in plan.written}
    for at, result in enumerate(plan.results, plan.first_output):
        if result.given is not None and (target := targets[result.given]):
            written[at] = target.view
    for (a, first), (b, second) in itertools.combinations(written.items(), 2):
        if first.overlaps(second):
            names = [plan.names[at] if at < plan.first_output else "out" for at in (a, b)]
            raise ArgumentValueError(
                f"The kernel writes to both {names[0]!r} and {names[1]!r}, which share memory. "
                "Give each its own."
            )
    return written


class Call:
    """Gathers the operations before, in and after the launch, and submits them together."""

    __slots__ = (
        "_after",
        "_arguments",
        "_before",
        "_library",
        "_options",
        "_stream",
        "_targets",
        "plan",
    )

    def __init__(self, options: Options, arguments: Arguments) -> None:
        self._options, self._arguments = options, arguments
        self._before: list[Operation] = []
        self._after: list[Operation] = []

    def run(self, definition: Definition, out: Any, report: Report) -> list[Any]:
        """The caller's object for each result."""
        if (recorder := this_thread.recorder) is not None:
            self._prepare_to_record(recorder.device)
        options, arguments = self._options, self._arguments
        targets, keys = targets_of(out)
        self._targets = targets
        self.plan = plan = definition.plan(arguments, targets, keys, options, report)
        self._library = library = own() if recorder and plan.library is not VIEWS else plan.library
        chosen = named_stream(options.stream, plan.device)
        self._stream = stream = chosen or stream_of(plan.device, self._views())
        if (targets or plan.written) and self._copy_overlapping_inputs():
            self.plan = plan = definition.plan(arguments, targets, keys, options, report)
        if plan.staged or plan.written or plan.trace.captured:
            self._bring_inputs()
        results = self._make_results(plan.home if recorder is None else plan.device)
        if plan.count:
            if plan.truncated_arrays:
                self._before += fraction_checks(plan, arguments.operands)
            reports = plan.can_fail or bool(plan.truncated_arrays)
            self._submit(library.returns_on_host or (reports and is_unwatched(stream, chosen)))
        return [library.result(each) if type(each) is View else each.array for each in results]

    def _views(self) -> list[View]:
        views = [each for each in self._arguments.operands if type(each) is View]
        views += [target.view for target in self._targets if target]
        return [*views, live._words] if (live := self._options.live) else views

    def _prepare_to_record(self, device: Device) -> None:
        options, arguments = self._options, self._arguments
        self._options = dataclasses.replace(
            options, device=options.target or device, progress=False
        )
        generators = sum(p.annotation.role is Role.RNG for p, _, _ in arguments.sources) // 2
        if generators > len(arguments.states):
            raise GraphError(
                "An integer seed would give every replay the same draws. Pass shoal.rng(seed)."
            )
        with not_recording():
            for state in arguments.states.values():
                state._settle_on(device)

    def _copy_overlapping_inputs(self) -> bool:
        """Make it as if all inputs were read before anything is written."""
        plan, arguments, operands = self.plan, self._arguments, self._arguments.operands
        written = written_views(plan, operands, self._targets)
        copied = False
        for at, view in enumerate(operands):
            if type(view) is not View or at in written or view.device is not plan.device:
                continue
            if any(
                (view.pointer != other.pointer or not plan.is_elementwise(at, place))
                and view.overlaps(other)
                for place, other in written.items()
            ):
                arguments.replace(at, self._copy_here(view))
                copied = True
        return copied

    def _bring_inputs(self) -> None:
        plan, operands = self.plan, self._arguments.operands
        for at in plan.staged:
            original, operands[at] = operands[at], self._copy_here(operands[at])
            if at in plan.written:
                self._after += copying(original, operands[at], self._stream)
        for data in plan.trace.captured:
            view = NUMPY.view(np.ascontiguousarray(data))
            if this_thread.recorder is not None:
                operands.append(self._snapshot(view))
                continue
            written = [operands[at] for at in plan.written] + [t.view for t in self._targets if t]
            is_usable = view.device is plan.device and not any(map(view.overlaps, written))
            operands.append(view if is_usable else self._copy_here(view))

    def _make_results(self, device: Device) -> list[Any]:
        plan, stream, operands = self.plan, self._stream, self._arguments.operands
        home = stream if device is plan.device else Stream.default(device)
        over = self._options.live
        results: list[Any] = []
        for shape, strides, dtype, given in plan.results:
            if given is not None and (target := self._targets[given]):
                view = target.view
                results.append(target)
            else:
                results.append(view := self._library.empty(shape, dtype, home, strides))
            if view.device is plan.device:
                operands.append(view)
            else:
                is_partial = plan.is_partial and given is not None
                operands.append(
                    self._copy_here(view) if is_partial else allocate(shape, dtype, stream)
                )
                self._after += copying(view, operands[-1], stream)
            if over is not None and given is None and view.size:
                self._before.append(_skipped(operands[-1], operands[-1]))
        if over is not None:
            operands += (over._words, over._words.indexed(np.s_[1:]))
        if plan.scratch:
            operands.append(plan.scratch.allocate(stream))
        return results

    def _snapshot(self, view: View) -> View:
        with not_recording():
            stream = Stream.default(self.plan.device)
            stream._run(copying(copy := allocate(view.shape, view.dtype, stream), view, stream))
        return copy

    def _copy_here(self, view: View) -> View:
        copy = allocate(view.shape, view.dtype, self._stream)
        self._before += copying(copy, view, self._stream)
        return copy

    def _take_epoch(self, state: RandomState, advances: list[Operation]) -> View:
        plan, recorder = self.plan, this_thread.recorder
        state._move_to(plan.device)
        if plan.count < plan.partition.total:
            # Parts in different scopes of a graph may not run equally often.
            run = plan.function, recorder and recorder.place_key
            if (begun := state._partial_runs.join(run, plan.partition)) is not None:
                begun._move_to(plan.device)
                return begun._epoch
            kept = RandomState(state.seed)
            kept._epoch = self._copy_here(state._epoch)
            state._partial_runs.begin(run, plan.partition, kept)
        advances.append(_advance(state._epoch, state._epoch))
        return state._epoch

    def _submit(self, wait: bool) -> None:
        plan, options, arguments = self.plan, self._options, self._arguments
        if not arguments.states and not options.progress:
            launch = launch_of(plan, arguments.operands, options.max_steps)
            self._stream._run([*self._before, launch, *self._after], wait)
            return
        states = sorted(set(arguments.states.values()), key=id)
        # A callback takes no lock, since the lock's holder may be waiting for it.
        self._submit_holding(states if this_thread.callback is None else [], states, wait)

    def _submit_holding(
        self, unlocked: list[RandomState], states: list[RandomState], wait: bool
    ) -> None:
        """Each lock has a `with` of its own, since an interrupt can keep an ExitStack from it."""
        if unlocked:
            with unlocked[0]._lock:
                return self._submit_holding(unlocked[1:], states, wait)
        plan, options, arguments = self.plan, self._options, self._arguments
        advances: list[Operation] = []
        epochs = {state: self._take_epoch(state, advances) for state in states}
        for at, state in arguments.states.items():
            arguments.operands[at] = epochs[state]
        name = plan.specialization.name
        bar = progress_bar(name, plan.count) if options.progress else contextlib.nullcontext()
        with bar as watcher:
            launch = launch_of(plan, arguments.operands, options.max_steps, watcher)
            operations = [*self._before, launch, *advances, *self._after]
            self._stream._run(operations, wait or options.progress)
