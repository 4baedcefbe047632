"""Follows one event along a sample's steps. This is compiled."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import order, stopped, with_slope_of
from shoal.ode._events.roots import Crossing, Search
from shoal.ode._events.side import Side
from shoal.ode._methods.stepper import TimeStep
from shoal.ode._sample.calling import called, checked, rate_along
from shoal.ode._sample.setup import Event, Setup

# Crossings that are within so many of their own roundings happen at once.
_AT_ONCE = 8
_CHATTER = 16  # resets in a row, with no more than rounding between them


class Watcher:
    """The tracker of one event's crossings.

    A *motion* is the rates of the time and of the state, in the direction of the steps. Only a path
    that `is_smooth` has one. The resets of others wait for the end of their step.
    """

    def __init__(self, setup: Setup, event: Event, args: Any, t: Any, y: Any, is_smooth: bool):
        self._setup, self.event, self._args, self._is_smooth = setup, event, args, is_smooth
        self._epsilon, self._value = float(np.finfo(setup.real).eps), self._evaluate(t, y)
        self._side = Side(self._value, self._epsilon)
        kept = setup.callbacks.max_events or 1
        self._count, self._times = 0, np.full(kept, math.nan, setup.real)
        self._states = np.full((kept, len(y)), math.nan, setup.state)
        # Of the present step.
        self._crosses = self._is_sought = self._is_at_cut = self.is_terminal = self.resets = False
        # Of the last crossing: its first side, its rounding, and whether that side was missed.
        self._came_from, self._blur, self._is_stuck = 0.0, 0.0, False
        self._last_reset, self._quick_resets = math.nan, 0
        self._is_barrier = False  # whether its reset has put a rough path on the zero

    @property
    def cuts(self) -> Any:
        return self.is_terminal | (self._is_smooth and self.resets)

    def begin(self, t: Any, y: Any, motion: Any, length: Any) -> None:
        """A solve may start on the zero of a reset, or just past that at which another has ended.

        `length` is that of its first step.
        """
        now, (_, direction, limit, reset) = self._value, self.event
        if not direction and reset is not None and now == 0:
            self._side.jump(now, np.sign(self.rate(t, y, motion)) if self._is_smooth else 0.0, True)
        elif direction and (limit or reset is not None) and self._is_smooth:
            near = float(np.finfo(self._setup.result).eps) ** (1 / 3) * length / 16
            if 0 < direction * now <= -direction * self.rate(t, y, motion) * near:
                self._side.jump(now, -1.0 * direction)

    def look_at(self, t: Any, y: Any, locates_all: bool) -> Any:
        """Whether a step that ends here holds a crossing that must be located."""
        self._set_crosses(self._crosses_at(t, y))
        self._is_sought = self._crosses & (
            locates_all | self.cuts | (self._count < len(self._times))
        )
        self._is_at_cut = False
        return self._is_sought

    def locate(self, step: TimeStep, state_at: Any, limit: Any) -> Crossing:
        """It means nothing unless `look_at` has asked for it."""
        before, leaves = self._side.value, self._side.leaves
        # From a zero, the value may first go against the event's direction, and cross on its
        # return.
        side = leaves if leaves else np.sign(before) if before != 0 else -1.0 * self.event.direction
        search = Search(self._setup, self._sloped, step, state_at, limit, side)
        found, is_bracketed = search.crossing(
            0.0 if leaves else before, self._value, self._is_sought
        )
        if self.cuts and is_bracketed:
            found = search.past(found, self.is_terminal)
        if self._is_sought:
            self._came_from, self._blur = side, stopped(found.blur * abs(step.h))
            self._is_stuck = (leaves != 0) & (not is_bracketed)
        return found

    def look_again(self, own: Crossing, cut: Crossing) -> tuple[Crossing, Any]:
        """End the step at a cut. Gives the crossing, and whether it was hidden until now."""
        lead, is_located = stopped(cut.theta - own.theta), self._is_sought
        is_known = self._crosses & (not is_located or lead >= -_AT_ONCE * cut.blur)
        crosses = self._crosses_at(cut.past, cut.y)
        is_hidden = crosses & (not is_known)
        self._set_crosses(crosses | (is_located & (lead >= 0)))
        self._is_at_cut = is_hidden | (self._crosses & is_located & (lead <= _AT_ONCE * cut.blur))
        if is_hidden:
            self._came_from = self._side.sign()
        return cut if is_hidden else own, is_hidden & (self._value != 0)

    def slip(self, t: Any, y: Any) -> Any:
        """Follow the state over a rest of its way that takes no time. Gives the time again.

        A crossing there has no rate to tell how it moves, so the slope of its time is NaN.
        """
        self._set_crosses(self._crosses_at(t, y))
        self._is_at_cut, moment = self._crosses, t
        if self._crosses:
            self._came_from, self._is_stuck = self._side.sign(), False
            moment = with_slope_of(t, t + math.nan * self._sloped(t, y)) if order() else t
        self.keep(Crossing(1.0, 0.0, moment, moment, y))
        return moment if self.cuts else t

    def keep(self, crossing: Crossing) -> None:
        if self._crosses & (self._count < len(self._times)):
            at = self._count if len(self._times) > 1 else 0
            self._times[at], self._states[at] = crossing.t, crossing.y

    def advance(self) -> None:
        self._side.advance(self._value, self._crosses)
        self._count += self._crosses

    def resume(self, t: Any, y: Any, motion: Any, arrival: Any) -> Any:
        """Go on after a jump. `arrival` is the event's rate before it. Says whether it chatters."""
        side, now, came_from = self._side, self._evaluate(t, y), self._came_from
        rate, is_near, chatters = self.rate(t, y, motion), side.is_still_near(now), False
        if self._is_at_cut:
            side.note_noise()
            goes_through = came_from * rate < -(self._epsilon ** (1 / 3)) * abs(arrival)
            # If the jump has put it back on its first side, going through is a new crossing.
            through = -came_from if came_from * now <= 0 else 0.0
            leaves = 0.0 if not is_near else through if goes_through else came_from
            if self.resets:
                # A solution that was already turning back has crossed by its errors alone.
                is_flipped = is_near & goes_through & (came_from * arrival > 0)
                chatters = self._is_stuck | is_flipped | self._is_hurried(t, arrival * is_near)
        elif side.leaves and is_near:
            leaves = side.leaves
        else:
            leaves = np.sign(rate) if (now == 0) & (side.value != 0) else 0.0
        side.jump(now, leaves)
        self._is_at_cut = self.resets = False
        return chatters

    def resume_roughly(self, t: Any, y: Any) -> None:
        """A path that a jump has put on the zero is held there, and so crosses at its next try."""
        side, now = self._side, self._evaluate(t, y)
        has_moved = now != side.value
        # A barrier's reset may leave an overshoot of a few roundings as it is.
        may_be_put = has_moved | (self.resets & (self._is_barrier | side.is_rounding(now)))
        leaves = 0.0 if has_moved else side.leaves
        if may_be_put & side.is_small(now):
            before = self._came_from if self.resets else side.sign()
            leaves = -1.0 * self.event.direction if self.event.direction else before
            self._is_barrier |= self.resets & has_moved
        side.jump(now, leaves)
        self.resets = False

    def rate(self, t: Any, y: Any, motion: Any) -> Any:
        rate = stopped(rate_along(self._sloped, stopped((t, y)), stopped(motion)))
        return rate if rate == rate else 0.0

    def crossings(self) -> tuple[Any, Any, Any]:
        at = slice(None) if self._setup.callbacks.max_events else 0
        return self._times[at], self._states[at], self._count

    def _is_hurried(self, t: Any, rate: Any) -> Any:
        """Whether resets have come too quickly for the time, or the event, to tell them apart.

        Each rounding feeds a bounce, which keeps many of them if it is nearly elastic.
        """
        gap, roundings = stopped(abs(t - self._last_reset)), 4 * self._epsilon**-0.25
        is_quick = (gap <= roundings * self._blur) | (
            0 < gap * abs(rate) <= roundings * self._side.noise
        )
        self._last_reset, self._quick_resets = stopped(t), self._quick_resets + 1 if is_quick else 0
        return self._quick_resets == _CHATTER

    def _crosses_at(self, t: Any, y: Any) -> Any:
        self._value, direction = self._evaluate(t, y), self.event.direction
        rises, falls = self._side.passed(self._value)
        return rises if direction > 0 else falls if direction < 0 else rises | falls

    def _set_crosses(self, crosses: Any) -> None:
        self._crosses, self.resets = crosses, self.event.reset is not None and crosses
        self.is_terminal = bool(self.event.limit) and crosses & (
            self._count + 1 == self.event.limit
        )

    def _evaluate(self, t: Any, y: Any) -> Any:
        return stopped(self._sloped(t, y))

    def _sloped(self, t: Any, y: Any) -> Any:
        value = called(self.event.function, t, y.copy(), *self._args)
        return checked(value, np.zeros(1, self._setup.real), "An event")[0]
