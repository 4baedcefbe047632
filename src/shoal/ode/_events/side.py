"""Tells on which side of an event's zero a solution is. This is compiled."""

import math
from typing import Any

import numpy as np

# An event's value is taken for rounding up to so many times that at its last crossing.
_NOISES = 4


class Side:
    """An event's `value` at the end of the last step, and what that says about its side.

    After a crossing with a reset the value is 0 but for `noise`, so its sign says nothing. Until
    the solution is clear of that, it `leaves` for the side 1 or -1. Otherwise `leaves` is 0.
    """

    def __init__(self, value: Any, epsilon: float) -> None:
        self.value, self.leaves, self.noise = value, 0.0, 0.0
        self._is_counted, self._largest, self._epsilon = False, abs(value), epsilon

    def sign(self) -> Any:
        return self.leaves or np.sign(self.value)

    def is_small(self, value: Any) -> Any:
        """Whether it may be 0 but for the rounding of terms that cancel."""
        return abs(value) <= math.sqrt(self._epsilon) * self._largest

    def is_rounding(self, value: Any) -> Any:
        return abs(value) <= 64 * self._epsilon * self._largest

    def passed(self, now: Any) -> tuple[Any, Any]:
        """Whether it has risen through 0 on the way to this value, and whether it has fallen."""
        before, leaves = self.value, self.leaves
        if leaves:
            is_back = leaves * now < -(abs(before) + _NOISES * self.noise)
            return is_back & (leaves < 0), is_back & (leaves > 0)
        is_new = (before != 0) | (not self._is_counted)
        return is_new & (before <= 0) & (now >= 0), is_new & (before >= 0) & (now <= 0)

    def advance(self, now: Any, is_counted: Any) -> None:
        rises, falls = self.passed(now)
        # A zero at the end of one step is not another crossing at the start of the next.
        self._is_counted = is_counted | (self._is_counted & (self.value == 0))
        if not self.leaves or rises | falls | is_counted | (
            self.leaves * now > _NOISES * self.noise
        ):
            self.value, self.leaves = now, 0.0
        self._largest = max(self._largest, abs(now))

    def note_noise(self) -> None:
        """The value is that just past a crossing. If it is large, the event has jumped there."""
        self.noise = abs(self.value) if self.is_small(self.value) else 0.0

    def is_still_near(self, now: Any) -> Any:
        """Whether a jump from about 0 to this value has changed no more than its rounding."""
        return (abs(now) <= 2 * abs(self.value)) | self.is_small(now)

    def jump(self, now: Any, leaves: Any, is_start: bool = False) -> None:
        """A sign that a jump has changed is no crossing, and nor is a zero that it has made."""
        self._is_counted |= (self.value != 0) | is_start
        self.value, self.leaves = now, leaves
