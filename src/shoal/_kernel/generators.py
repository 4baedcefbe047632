"""Gives a launch the epochs of its generators."""

from collections.abc import Callable
from typing import Any

from shoal._errors import GraphError
from shoal._ir.annotations import Role
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.epochs import Epochs, holding
from shoal._kernel.plan import Plan
from shoal._kernel.rng import RandomState, epochs_of
from shoal._kernel.submission import Submission
from shoal._kernel.transfer import view_to_view
from shoal._runtime.channels import Channel, running, runs_in_call_order
from shoal._runtime.devices import Device
from shoal._runtime.threading_state import this_thread, unrepeatable
from shoal._runtime.views import View


@view_to_view
def _advance(epoch: Any) -> Any:
    return epoch + 1


def settle_generators(arguments: Arguments, device: Device) -> None:
    """Make ready for a recording, whose every replay must draw afresh."""
    generators = sum(p.annotation.role is Role.RNG for p, _, _ in arguments.sources) // 2
    if generators > len(arguments.states):
        raise GraphError(
            "An integer seed would give every replay the same draws. Pass shoal.rng(seed)."
        )
    for state in arguments.states.values():
        epochs_of(state).settle_on(device)


def next_epoch(channel: Channel, state: RandomState) -> View | None:
    """For a warm call: None unless the host can tell the epoch."""
    number = epochs_of(state).take_number() if runs_in_call_order(channel) else None
    return None if number is None else holding(number, channel.device)


def with_epochs(
    plan: Plan,
    arguments: Arguments,
    submission: Submission,
    run: object,
    launch: Callable[[], None],
) -> None:
    """Put the epochs among the operands, and launch. Partitions of the same `run` share theirs."""
    counters = sorted({epochs_of(state) for state in arguments.states.values()}, key=id)

    def take_and_launch() -> None:
        views = {each: _take(each, plan, submission, run) for each in counters}
        for at, state in arguments.states.items():
            arguments.operands[at] = views[epochs_of(state)]
        launch()

    # A callback takes no lock, since the lock's holder may be waiting for it.
    _holding_locks(counters if running.callback is None else [], take_and_launch)


def _holding_locks(counters: list[Epochs], function: Callable[[], None]) -> None:
    """Each lock has a `with` of its own, since an interrupt can keep an ExitStack from it."""
    if not counters:
        return function()
    with counters[0].lock:
        return _holding_locks(counters[1:], function)


def _take(epochs: Epochs, plan: Plan, submission: Submission, run: object) -> View:
    device, recorder, part = plan.device, this_thread.recorder, plan.partition
    # Parts in different scopes of a graph may not run equally often.
    key, is_part = (run, recorder and recorder.place_key), part.count < part.total
    if is_part:
        unrepeatable()
        if (begun := epochs.partial_runs.join(key, part)) is not None:
            return holding(begun.read(), device) if begun.view is None else begun.view_on(device)
    is_known = recorder is None and runs_in_call_order(submission.channel)
    if is_known and (number := epochs.take_number()) is not None:
        if is_part:
            epochs.partial_runs.begin(key, part, Epochs(number))
        return holding(number, device)
    unrepeatable()
    view = epochs.view_on(device)
    if is_part:
        epochs.partial_runs.begin(key, part, Epochs(submission.input(view, must_copy=True)))
    submission.after.insert(0, _advance(view, view))
    return view
