"""Follows one event's sign along a sample's steps. This is compiled."""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import order, stopped, with_slope_of
from shoal._gradients.transforms import jvp
from shoal.ode._calling import called, checked
from shoal.ode._methods.stepper import TimeStep
from shoal.ode._setup import Event, Setup

# Crossings that are within so many of their own roundings happen at once.
_AT_ONCE = 8
_FURTHEST = 4  # in steps, for a move that changes nothing but a state's last digits


class Crossing(NamedTuple):
    """A place in a step: its fraction `theta`, good to `blur`, and its time and state.

    A solve goes on from the time `past`, which is later only for an event of the time alone.
    """

    theta: Any
    blur: Any
    t: Any
    past: Any
    y: Any


class Watcher:
    """The tracker of one event's crossings.

    After a crossing with a reset, the event is 0 but for rounding, so its sign says nothing. Until
    the solution has left that zero, `_leaves` is the side to which it heads.
    """

    def __init__(self, setup: Setup, event: Event, args: Any, t: Any, y: Any) -> None:
        self._setup, self.event, self._args = setup, event, args
        self._epsilon = float(np.finfo(setup.real).eps)
        self._before = self._value = self._evaluate(t, y)
        self._is_counted, self._leaves, self._side = False, 0.0, 0.0
        self._changes = self._crosses = self._is_sought = self._is_at_cut = self.is_stuck = False
        kept = setup.callbacks.max_events or 1
        self._count, self._times = 0, np.full(kept, math.nan, setup.real)
        self._states = np.full((kept, len(y)), math.nan, setup.state)
        self.is_terminal = self.resets = False

    @property
    def cuts(self) -> Any:
        return self.is_terminal | self.resets

    def begin(self, probe: Any) -> None:
        """A solve may start where another has ended, or on the zero of a reset."""
        before, direction = self._before, self.event.direction
        can_cut = self.event.limit or self.event.reset is not None
        if direction and can_cut and probe is not None:
            change = self._evaluate(*probe) - before
            if direction * before > 0 > direction * change and self._is_near(before, change):
                self._leaves = -1.0 * direction
        elif not direction and self.event.reset is not None and before == 0:
            self._is_counted = True
            self._leaves = 0.0 if probe is None else np.sign(self._evaluate(*probe))

    def resume(self, t: Any, y: Any, probe: Any) -> None:
        """A sign that a jump has changed is no crossing."""
        before, now = self._before, self._evaluate(t, y)
        was_on = (self._is_at_cut | (self._leaves != 0)) & (self._side * now <= 0)
        if probe is None:
            self._leaves = self._side if was_on & (now == 0) else 0.0
        else:
            change = self._evaluate(*probe) - now
            is_on = was_on & ((abs(now) <= 2 * abs(before)) | self._is_near(now, change))
            heading = np.sign(change) if abs(change) > 0 else self._side * is_on
            is_on |= (now == 0) & (before != 0)
            self._leaves = heading if is_on & (heading * now <= 0) else 0.0
        self._is_counted |= before != 0
        self._before, self._is_at_cut, self.resets = now, False, False

    def look_at(self, t: Any, y: Any, locates_all: bool) -> Any:
        """Whether a step that ends here holds a crossing that must be located."""
        self._value = self._evaluate(t, y)
        self._changes, crosses = self._compared(self._value)
        self._set_crosses(crosses)
        self._is_sought = crosses & (locates_all | self.cuts | (self._count < len(self._times)))
        self._is_at_cut = False
        return self._is_sought

    def locate(self, step: TimeStep, state_at: Any, limit: Any) -> Crossing:
        """It means nothing unless `look_at` has asked for it."""
        before, direction, leaves = self._before, self.event.direction, self._leaves
        # From a zero, the value may first go against the event's direction, and cross on its
        # return.
        side = leaves if leaves else np.sign(before) if before != 0 else -1.0 * direction
        blur = stopped(self._epsilon * (2 + abs(step.t / step.h) / 8))
        root, is_bracketed = self._root(step, state_at, side, 0.0 if leaves else before, blur)
        self._side = side if self._is_sought else self._side
        self.is_stuck = (leaves != 0) & (not is_bracketed)
        if order() and self._is_sought:
            root = self._with_slopes(root, step, state_at)
        found = Crossing(root, blur, step.time_at(root), step.time_at(root), state_at(root))
        return self._past(found, step, state_at, limit) if self.cuts and is_bracketed else found

    def look_again(self, own: Crossing, cut: Crossing) -> tuple[Crossing, Any]:
        """End the step at a cut. Gives the crossing, and whether it was hidden until now."""
        self._value, lead = self._evaluate(cut.past, cut.y), stopped(cut.theta - own.theta)
        self._changes, crosses = self._compared(self._value)
        is_known = self._crosses & (not self._is_sought or lead >= -_AT_ONCE * cut.blur)
        is_hidden = crosses & (not is_known)
        self._set_crosses(crosses | (self._is_sought & (lead >= 0)))
        self._is_at_cut = is_hidden | (
            self._crosses & self._is_sought & (lead <= _AT_ONCE * cut.blur)
        )
        return cut if is_hidden else own, is_hidden & (self._value != 0)

    def keep(self, crossing: Crossing) -> None:
        if self._crosses & (self._count < len(self._times)):
            at = self._count if len(self._times) > 1 else 0
            self._times[at], self._states[at] = crossing.t, crossing.y

    def advance(self) -> None:
        # A zero at the end of one step is not another crossing at the start of the next.
        self._is_counted = self._crosses | (self._is_counted & (self._before == 0))
        self._count += self._crosses
        if not self._leaves or self._changes | self._crosses | (self._leaves * self._value > 0):
            self._before, self._leaves = self._value, 0.0

    def crossings(self) -> tuple[Any, Any, Any]:
        at = slice(None) if self._setup.callbacks.max_events else 0
        return self._times[at], self._states[at], self._count

    def _set_crosses(self, crosses: Any) -> None:
        self._crosses, self.resets = crosses, self.event.reset is not None and crosses
        self.is_terminal = bool(self.event.limit) and crosses & (
            self._count + 1 == self.event.limit
        )

    def _compared(self, now: Any) -> tuple[Any, Any]:
        """Whether the sign has changed, and whether that is in the event's direction."""
        before, leaves, direction = self._before, self._leaves, self.event.direction
        if leaves:
            rises, falls = (leaves < 0) & (now > before), (leaves > 0) & (now < before)
        else:
            is_new = (before != 0) | (not self._is_counted)
            rises, falls = is_new & (before <= 0) & (now >= 0), is_new & (before >= 0) & (now <= 0)
        return rises | falls, rises if direction > 0 else falls if direction < 0 else rises | falls

    def _root(
        self, step: TimeStep, state_at: Any, side: Any, at_low: Any, tolerance: Any
    ) -> tuple[Any, Any]:
        """The Illinois method, from a start on this `side`. At a zero it first looks for that."""
        low, high, at_high = 0.0, 1.0 if side else 0.0, self._value
        tries = moved = 0
        while self._is_sought and high - low > 2 * tolerance and (at_high != 0 or at_low == 0):
            theta = (low * at_high - high * at_low) / (at_high - at_low)
            tries += 1
            if tries % 4 == 0 or at_low == 0 or not low <= theta <= high:
                theta = 0.5 * (low + high)
            theta = min(max(theta, low + tolerance), high - tolerance)
            value = self._evaluate(step.time_at(theta), state_at(theta))
            if side * value > 0:
                low, at_low, at_high, moved = theta, value, at_high * (0.5 if moved < 0 else 1), -1
            else:
                high, at_high, at_low, moved = theta, value, at_low * (0.5 if moved > 0 else 1), 1
        return low if at_low == 0 else high, at_low != 0

    def _past(self, root: Crossing, step: TimeStep, state_at: Any, limit: Any) -> Crossing:
        """Move on to where the event has its new sign, so that a restart does not find it again.

        That must hold of the results too, which may be rounded. An event that stays 0 for longer
        than rounding explains is left where it is.
        """
        setup, epsilon = self._setup, float(np.finfo(self._setup.result).eps)

        def is_past(t: Any, y: Any) -> Any:
            if setup.result is not setup.real and self.is_terminal:
                t, y = setup.real(setup.result(t)), setup.as_result(y).astype(setup.state)
            return self._side * self._evaluate(t, y) < 0

        (theta, blur, time, t, y), offset = stopped(root), 0.0
        start, most = y, stopped(epsilon**0.25 + 16 * epsilon * abs(step.t / step.h))
        while not (is_found := is_past(t, y)):
            offset = max(4 * offset, blur)
            t, y = stopped((step.time_within(theta + offset, limit), state_at(theta + offset)))
            is_rounding = np.max(np.abs(y - start)) <= math.sqrt(epsilon) * np.max(np.abs(start))
            if not offset < (_FURTHEST if is_rounding else most):
                break
        if not (is_found and offset):
            return root
        # An event of the time alone keeps the very time that it names.
        moved = t if is_past(time, y) else time, t, y
        return Crossing(root.theta + offset, blur + offset, *with_slope_of(moved, root[2:]))

    def _with_slopes(self, root: Any, step: TimeStep, state_at: Any) -> Any:
        """A crossing moves so that the event stays 0. Each step of Newton's gains one order."""

        def along(theta: Any) -> Any:
            return self._sloped(step.time_at(theta), state_at(theta))

        rate = stopped(jvp(along, (root,), (1.0,))[1])
        for _ in tuple(range(order())):
            root = with_slope_of(root, root - along(root) / rate)
        return root

    def _is_near(self, value: Any, change: Any) -> Any:
        """Whether a value is as good as 0, beside its change up to a probe."""
        return abs(value) <= float(np.finfo(self._setup.result).eps) ** (1 / 3) * abs(change)

    def _evaluate(self, t: Any, y: Any) -> Any:
        return stopped(self._sloped(t, y))

    def _sloped(self, t: Any, y: Any) -> Any:
        value = called(self.event.function, t, y.copy(), *self._args)
        return checked(value, np.zeros(1, self._setup.real), "An event")[0]
