"""Finds the crossings of one sample's events, and applies their resets. This is compiled."""

from typing import Any, NamedTuple

import numpy as np

from shoal.ode._events.roots import Crossing
from shoal.ode._events.watcher import Watcher
from shoal.ode._methods.stepper import TimeStep
from shoal.ode._sample.calling import called, checked
from shoal.ode._sample.setup import Setup
from shoal.ode._sample.whole import Crossings
from shoal.ode._solution import RUNNING, Status


class Findings(NamedTuple):
    """Where a step ends, and each event's crossing in it.

    It `is_long` if an event crosses before that end, but is back by the end of the whole step.
    """

    end: Crossing
    crossings: list[Crossing]
    is_long: Any


class Events:
    """All of a sample's events. A terminal crossing or one with a reset cuts its step short.

    For each step, call `look_at`; `locate` and `keep` if that asks for them; and `advance`.
    A path that is not smooth has None for a `motion`.
    """

    def __init__(self, setup: Setup, args: Any, t: Any, y: Any, motion: Any, length: Any) -> None:
        events, self._args = setup.callbacks.events or (), args
        self.have_resets = any([event.reset is not None for event in events])
        self._watchers = [Watcher(setup, event, args, t, y, motion is not None) for event in events]
        for watcher in self._watchers:
            watcher.begin(t, y, motion, length)

    def look_at(self, t: Any, y: Any) -> Any:
        """Whether a step that ends here holds a crossing that must be located."""
        return any([watcher.look_at(t, y, self.have_resets) for watcher in self._watchers])

    def locate(self, step: TimeStep, y: Any, state_at: Any, limit: Any) -> Findings:
        watchers = self._watchers
        found = [watcher.locate(step, state_at, limit) for watcher in watchers]
        end, is_cut, is_long = Crossing(1.0, 0.0, step.target, step.target, y), False, False
        for watcher, crossing in zip(watchers, found, strict=True):
            if watcher.cuts and (not is_cut or crossing.theta < end.theta):
                end, is_cut = crossing, True
        if is_cut:
            for at, watcher in enumerate(watchers):
                found[at], is_hidden = watcher.look_again(found[at], end)
                is_long |= is_hidden and len(watchers) > 1
        return Findings(end, found, is_long)

    def keep(self, findings: Findings) -> None:
        for watcher, crossing in zip(self._watchers, findings.crossings, strict=True):
            watcher.keep(crossing)

    def slip(self, t: Any, y: Any) -> Any:
        """In place of a step, follow a state that has got to `y` in no time. Gives the time."""
        for watcher in self._watchers:
            t = watcher.slip(t, y)
        return t

    def advance(self) -> tuple[Any, Any]:
        """Accept the step. Gives the status, and whether a reset is due."""
        ends = any([watcher.is_terminal for watcher in self._watchers])
        for watcher in self._watchers:
            watcher.advance()
        resets = any([watcher.resets for watcher in self._watchers])
        return np.int8(Status.EVENT if ends else RUNNING), resets

    def rates(self, t: Any, y: Any, motion: Any) -> list[Any]:
        return [watcher.rate(t, y, motion) for watcher in self._watchers]

    def reset(self, t: Any, y: Any) -> Any:
        """The state after the resets that are due, in the order of the events."""
        for watcher in self._watchers:
            if watcher.resets:
                y = checked(called(watcher.event.reset, t, y.copy(), *self._args), y, "A reset")
        return y

    def resume(self, t: Any, y: Any, motion: Any, arrivals: Any) -> Any:
        """Go on after a jump, given the `rates` before it. Says whether it chatters."""
        pairs = zip(self._watchers, arrivals, strict=True)
        return any([watcher.resume(t, y, motion, arrival) for watcher, arrival in pairs])

    def resume_roughly(self, t: Any, y: Any) -> None:
        for watcher in self._watchers:
            watcher.resume_roughly(t, y)

    def crossings(self) -> Crossings:
        found = [watcher.crossings() for watcher in self._watchers]
        return Crossings(*[tuple([each[at] for each in found]) for at in (0, 1, 2)])
