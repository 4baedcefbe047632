"""Locates an event's crossing within a step. This is compiled."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import order, stopped, with_slope_of
from shoal._gradients.transforms import jvp
from shoal.ode._methods.stepper import TimeStep
from shoal.ode._sample.setup import Setup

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


class Search(NamedTuple):
    """The search for a zero of `event(t, y)` along a step, which starts on its `side`.

    No time is beyond `limit`.
    """

    setup: Setup
    event: Callable[[Any, Any], Any]
    step: TimeStep
    state_at: Callable[[Any], Any]
    limit: Any
    side: Any

    def crossing(self, at_low: Any, at_high: Any, is_sought: Any) -> tuple[Crossing, Any]:
        """From the values at both ends. Also says whether a point on the first side was found."""
        step = self.step
        blur = stopped(float(np.finfo(self.setup.real).eps) * (2 + abs(step.t / step.h) / 8))
        root, is_bracketed = self._root(at_low, at_high, blur, is_sought)
        if order() and is_sought:
            root = self._with_slopes(root)
        time = step.time_at(root)
        return Crossing(root, blur, time, time, self.state_at(root)), is_bracketed

    def past(self, root: Crossing, is_result: Any) -> Crossing:
        """Move on to where the event has its new sign, so that a restart does not find it again.

        If it `is_result`, that must hold after its rounding too. An event that stays 0 for longer
        than rounding explains is left where it is.
        """
        step, state_at, limit = self.step, self.state_at, self.limit
        setup, epsilon = self.setup, float(np.finfo(self.setup.result).eps)

        def is_past(t: Any, y: Any) -> Any:
            if setup.result is not setup.real and is_result:
                t, y = setup.real(setup.result(t)), setup.as_result(y).astype(setup.state)
            return self.side * stopped(self.event(t, y)) < 0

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

    def _root(self, at_low: Any, at_high: Any, tolerance: Any, is_sought: Any) -> tuple[Any, Any]:
        """The Illinois method. From a zero it first halves the way there, until it has left it."""
        low, high, tries, moved = 0.0, 1.0 if self.side else 0.0, 0, 0
        while is_sought and high - low > 2 * tolerance and (at_high != 0 or at_low == 0):
            theta = (low * at_high - high * at_low) / (at_high - at_low)
            tries += 1
            if tries % 4 == 0 or at_low == 0 or not low <= theta <= high:
                theta = 0.5 * (low + high)
            theta = min(max(theta, low + tolerance), high - tolerance)
            value = stopped(self._along(theta))
            if self.side * value > 0:
                low, at_low, at_high, moved = theta, value, at_high * (0.5 if moved < 0 else 1), -1
            else:
                high, at_high, at_low, moved = theta, value, at_low * (0.5 if moved > 0 else 1), 1
        return low if at_low == 0 else high, at_low != 0

    def _with_slopes(self, root: Any) -> Any:
        """A crossing moves so that the event stays 0. Each step of Newton's gains one order."""
        rate = stopped(jvp(self._along, (root,), (1.0,))[1])
        for _ in tuple(range(order())):
            root = with_slope_of(root, root - self._along(root) / rate)
        return root

    def _along(self, theta: Any) -> Any:
        return self.event(self.step.time_at(theta), self.state_at(theta))
