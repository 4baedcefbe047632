"""One sample's saved states and events. All of this is compiled as a part of a kernel."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import CompileError
from shoal._frontend.library.support import put
from shoal._frontend.registry import implements
from shoal._frontend.tracer import DeadEnd, Tracer


def refuse(message: str) -> None:
    """In a kernel this is a `CompileError`, where a `raise` would only fail each sample."""
    raise ValueError(message)


@implements(refuse)
def _traced_refusal(t: Tracer, message: str) -> None:
    # The caller's function has returned, so the only lines to show are the solver's own.
    raise CompileError(f"{message}.")


def called(function: Any, *args: Any) -> Any:
    """Call one of the caller's functions. If it can only raise, that is a `CompileError`."""
    return function(*args)


@implements(called)
def _traced_call(t: Tracer, function: Any, *args: Any) -> Any:
    try:
        return t.call(function, *args)
    except DeadEnd:
        for exception, message, where in reversed(t.sites):
            raise CompileError(
                f"This function never returns, but raises {exception}: {message}\n{where}"
            ) from None
        t.refuse("This function never returns.")


def checked(value: Any, like: Any, name: str) -> Any:
    """What one of the caller's functions returned, with the shape and the type of `like`."""
    if value is None:
        refuse(f"{name} returns None. Give it a return statement")
    array = np.array(value)
    if array.shape != like.shape and not (array.size == 1 and like.size == 1):
        refuse(
            f"{name} returns shape {array.shape}, but {like.shape} is needed. It sees one sample: "
            "pass what varies between samples in args, or along the first axes of y0"
        )
    if array.dtype.kind == "c" and like.dtype.kind != "c":
        refuse(f"{name} returns complex numbers, so y0 must be complex too")
    return array.reshape(like.shape).astype(like.dtype)


class Saver:
    """Goes through the times of `t_eval`, which may run either way, in a sample's direction."""

    def __init__(self, times: Any, saved: Any, start: Any, direction: Any) -> None:
        self._times, self._saved, self._direction = times, saved, direction
        is_forward = direction * (times[-1] - times[0]) >= 0
        self._at, self._step = (0, 1) if is_forward else (len(times) - 1, -1)
        self._look()
        while direction * (self.next - start) < 0:
            self._advance()

    def is_due(self, t: Any) -> Any:
        return self._direction * (self.next - t) <= 0

    def save(self, y: Any) -> None:
        for i in range(len(y)):
            put(self._saved, i * len(self._times) + self._at, y[i])
        self._advance()

    def _advance(self) -> None:
        self._at += self._step
        self._look()

    def _look(self) -> None:
        self.next = self._times[self._at] if 0 <= self._at < len(self._times) else math.nan


class Event(NamedTuple):
    """`limit` is the number of the crossing that ends the integration, or 0 for none."""

    function: Callable[..., Any]
    direction: int
    limit: int


class Watcher:
    """Follows one event along a sample's steps."""

    def __init__(self, event: Event, args: tuple[Any, ...], t: Any, y: Any) -> None:
        self._event, self._args = event, args
        self._before = self._value = self._evaluate(t, y)
        self._crossings, self._is_first, self.is_terminal = 0, False, False
        self.t, self.y = t * math.nan, y * math.nan

    def step_to(self, t: Any, y: Any) -> Any:
        """Whether the step holds a crossing that must be located."""
        before, now, event = self._value, self._evaluate(t, y), self._event
        self._before, self._value = before, now
        rises, falls = (before <= 0) & (now >= 0), (before >= 0) & (now <= 0)
        crosses = rises if event.direction > 0 else falls if event.direction < 0 else rises | falls
        # A zero at the end of one step is not another crossing at the start of the next.
        crosses &= (before != 0) | (self._crossings == 0)
        self._crossings += crosses
        self._is_first = crosses & (self._crossings == 1)
        self.is_terminal = crosses & (self._crossings == event.limit)
        return self._is_first | self.is_terminal

    def locate(self, t: Any, h: Any, state_at: Any, epsilon: float) -> Any:
        """The fraction of the step at which it crosses, by the Illinois method."""
        low, high, at_low, at_high = 0.0, 1.0, self._before, self._value
        high = low if at_low == 0 else high
        tolerance, tries, side = 2 * epsilon * (1 + abs(t / h)), 0, 0
        while (self._is_first | self.is_terminal) and high - low > 2 * tolerance and at_high != 0:
            theta = (low * at_high - high * at_low) / (at_high - at_low)
            tries += 1
            if tries % 4 == 0 or not low <= theta <= high:
                theta = 0.5 * (low + high)
            theta = min(max(theta, low + tolerance), high - tolerance)
            value = self._evaluate(t + theta * h, state_at(theta))
            if value != 0 and (value > 0) == (self._before > 0):
                low, at_low, at_high, side = theta, value, at_high * (0.5 if side < 0 else 1), -1
            else:
                high, at_high, at_low, side = theta, value, at_low * (0.5 if side > 0 else 1), 1
        return high

    def keep(self, theta: Any, reached: Any, t: Any, h: Any, state_at: Any) -> None:
        if self._is_first and theta <= reached:
            self.t, self.y = t + theta * h, state_at(theta)

    def _evaluate(self, t: Any, y: Any) -> Any:
        value = called(self._event.function, t, y.copy(), *self._args)
        return checked(value, np.array([t]), "An event")[0]
