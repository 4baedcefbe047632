"""Finds the crossings of one sample's events, and applies their resets. This is compiled."""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import stopped
from shoal.ode._calling import called, checked
from shoal.ode._methods.stepper import TimeStep
from shoal.ode._setup import Setup
from shoal.ode._solution import RUNNING, Status
from shoal.ode._watcher import Crossing, Watcher

# Resets chatter if so many in a row are each within so many roundings of the one before.
_CHATTER_RESETS, _CHATTER_ROUNDINGS = 64, 64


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
    A probe is a time and a state a little way along the solution, or None if that is rough.
    """

    def __init__(self, setup: Setup, args: Any, t: Any, y: Any, probe: Any) -> None:
        events = setup.callbacks.events or ()
        self.have_resets = any([event.reset is not None for event in events])
        self._args, self._is_smooth = args, probe is not None
        self._watchers = [Watcher(setup, event, args, t, y) for event in events]
        for watcher in self._watchers:
            watcher.begin(probe)
        self._last_reset, self._quick_resets, self._blur = math.nan, 0, 0.0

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
            self._blur = stopped(end.blur * abs(step.h))
        return Findings(end, found, is_long)

    def keep(self, findings: Findings) -> None:
        for watcher, crossing in zip(self._watchers, findings.crossings, strict=True):
            watcher.keep(crossing)

    def advance(self, t: Any) -> tuple[Any, Any]:
        """Accept the step, which ends at `t`. Gives the status, and whether a reset is due."""
        watchers, status = self._watchers, np.int8(RUNNING)
        ends = any([watcher.is_terminal for watcher in watchers])
        resets = any([watcher.resets for watcher in watchers])
        if resets:
            is_quick = stopped(abs(t - self._last_reset) <= _CHATTER_ROUNDINGS * self._blur)
            self._quick_resets = self._quick_resets + 1 if is_quick else 0
            self._last_reset = stopped(t)
            # A rough path may well turn back at once, and then tries again.
            is_stuck = self._is_smooth and any([w.resets & w.is_stuck for w in watchers])
            if is_stuck | (self._quick_resets == _CHATTER_RESETS):
                status = np.int8(Status.CHATTER)
        for watcher in watchers:
            watcher.advance()
        return np.int8(Status.EVENT) if ends else status, resets

    def reset(self, t: Any, y: Any) -> Any:
        """The state after the resets that are due, in the order of the events."""
        for watcher in self._watchers:
            if watcher.resets:
                y = checked(called(watcher.event.reset, t, y.copy(), *self._args), y, "A reset")
        return y

    def resume(self, t: Any, y: Any, probe: Any) -> None:
        """Go on from a state that has jumped."""
        for watcher in self._watchers:
            watcher.resume(t, y, probe)

    def crossings(self) -> list[Any]:
        return [each for watcher in self._watchers for each in watcher.crossings()]
