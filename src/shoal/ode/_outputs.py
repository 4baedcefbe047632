"""One sample's saved states and events. All of this is compiled as a part of a kernel."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import CompileError
from shoal._frontend.library.support import order, put, stopped, with_slope_of
from shoal._frontend.registry import implements
from shoal._frontend.swept_arguments import watching_reductions
from shoal._frontend.tracer import DeadEnd, Tracer
from shoal._gradients.transforms import jvp
from shoal.ode._methods.stepper import TimeStep


class Setup(NamedTuple):
    """The types of a solve, and which of its `args` are swept.

    `swept` has the places in `args` of the arrays of which each sample sees one number.
    """

    real: Any
    state: Any
    result: Any  # the real type of the results, which may be narrower
    grain: Any  # times that are equal in this type are meant to be the same
    swept: tuple[int, ...]

    def holds(self, y: Any) -> Any:
        """Whether a state is finite, and will be so as a result."""
        if self.result is self.real:
            return np.all(np.isfinite(y))
        return np.all(np.abs(y) <= float(np.finfo(self.result).max))


def refuse(message: str) -> None:
    """Raise an error. In a kernel it is a `CompileError`, while `raise` would fail each sample."""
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
    """A cursor that saves one sample's states at the times of `t_eval`.

    It goes through them in the sample's direction, whichever way they are sorted.
    """

    def __init__(self, setup: Setup, times: Any, saved: Any, start: Any, end: Any) -> None:
        start, end = stopped((start, end))
        self._direction = direction = 1.0 if end >= start else -1.0
        self._setup, self._times, self._saved, self._span = setup, times, saved, (start, end)
        is_forward = direction * (times[-1] - times[0]) >= 0
        self._at, self._step = (0, 1) if is_forward else (len(times) - 1, -1)
        self._look()
        while self.is_before(start):
            self._advance()

    def is_due(self, t: Any) -> Any:
        return stopped(self._direction * (self.next - t) <= 0)

    def is_before(self, t: Any) -> Any:
        return stopped(self._direction * (self.next - t) < 0)

    def save(self, y: Any) -> None:
        for i in range(len(y)):
            put(self._saved, i * len(self._times) + self._at, y[i])
        self._advance()

    def _advance(self) -> None:
        self._at += self._step
        self._look()

    def _look(self) -> None:
        self.next = self._times[self._at] if 0 <= self._at < len(self._times) else math.nan
        if (grain := self._setup.grain) is not self._setup.real:
            # An end of 0.7 in float32 falls just short of a time of 0.7 in float64.
            inside = min(max(self.next, min(self._span)), max(self._span))
            self.next = inside if grain(inside) == grain(self.next) else self.next


class Event(NamedTuple):
    """An event's function and its settings.

    `limit` is the number of the crossing that ends the integration, or 0 for none.
    """

    function: Callable[..., Any]
    direction: int
    limit: int


class Watcher:
    """The tracker of one event's crossings along a sample's steps."""

    def __init__(self, event: Event, args: tuple[Any, ...], t: Any, y: Any) -> None:
        self._event, self._args = event, args
        self._before = self._value = stopped(self._evaluate(t, y))
        self._crossings, self._crosses, self._is_first, self.is_terminal = 0, False, False, False
        self.t, self.y = stopped((t * math.nan, y * math.nan))

    def look_at(self, t: Any, y: Any) -> Any:
        """Whether a step that ends here holds a crossing that must be located."""
        before, now, event = self._before, stopped(self._evaluate(t, y)), self._event
        rises, falls = (before <= 0) & (now >= 0), (before >= 0) & (now <= 0)
        crosses = rises if event.direction > 0 else falls if event.direction < 0 else rises | falls
        # A zero at the end of one step is not another crossing at the start of the next.
        crosses &= (before != 0) | (self._crossings == 0)
        self._value, self._crosses = now, crosses
        self._is_first = crosses & (self._crossings == 0)
        self.is_terminal = crosses & (self._crossings + 1 == event.limit)
        return self._is_first | self.is_terminal

    def advance(self) -> None:
        """Accept the step that `look_at` last saw."""
        self._before = self._value
        self._crossings += self._crosses

    def locate(self, step: TimeStep, state_at: Any, epsilon: float) -> Any:
        """The fraction of the step at which the event crosses zero, by the Illinois method."""
        low, high, at_low, at_high = 0.0, 1.0, self._before, self._value
        # From a zero, the value may first go against the event's direction, and cross on its
        # return.
        direction = self._event.direction
        is_above = at_low > 0 if at_low != 0 else direction < 0
        high = low if at_low == 0 and not direction else high
        tolerance, tries, side = epsilon * (2 + abs(step.t / step.h) / 8), 0, 0
        is_sought = self._is_first | self.is_terminal
        while is_sought and high - low > 2 * tolerance and (at_high != 0 or at_low == 0):
            theta = (low * at_high - high * at_low) / (at_high - at_low)
            tries += 1
            if tries % 4 == 0 or at_low == 0 or not low <= theta <= high:
                theta = 0.5 * (low + high)
            theta = min(max(theta, low + tolerance), high - tolerance)
            value = self._evaluate(step.time_at(theta), state_at(theta))
            if (value > 0) if is_above else (value < 0):
                low, at_low, at_high, side = theta, value, at_high * (0.5 if side < 0 else 1), -1
            else:
                high, at_high, at_low, side = theta, value, at_low * (0.5 if side > 0 else 1), 1
        theta = stopped(low if at_low == 0 else high)
        return self._with_slopes(theta, step, state_at) if order() and is_sought else theta

    def _with_slopes(self, root: Any, step: TimeStep, state_at: Any) -> Any:
        """A crossing moves so that the event stays 0. Each step of Newton's gains one order."""

        def along(theta: Any) -> Any:
            return self._evaluate(step.time_at(theta), state_at(theta))

        rate = stopped(jvp(along, (root,), (1.0,))[1])
        for _ in tuple(range(order())):
            root = with_slope_of(root, root - along(root) / rate)
        return root

    def keep(self, theta: Any, reached: Any, step: TimeStep, state_at: Any) -> None:
        if self._is_first and theta <= reached:
            self.t, self.y = step.time_at(theta), state_at(theta)

    def _evaluate(self, t: Any, y: Any) -> Any:
        value = called(self._event.function, t, y.copy(), *self._args)
        return checked(value, np.array([t]), "An event")[0]


class Outputs:
    """The record of a sample's steps: its states at `t_eval`, and the crossings of events."""

    def __init__(
        self,
        setup: Setup,
        events: Any,
        args: Any,
        times: Any,
        saved: Any,
        t: Any,
        end: Any,
        y: Any,
        slope: Any,
    ) -> None:
        self._epsilon = float(np.finfo(setup.real).eps)
        self._saver = saver = None if times is None else Saver(setup, times, saved, t, end)
        self._watchers = watching_reductions(
            setup.swept, args, lambda: [Watcher(event, args, t, y) for event in events]
        )
        while saver is not None and saver.is_due(t):
            saver.save(with_slope_of(y, y + (saver.next - t) * slope) if order() else y)

    def look_at(self, t: Any, y: Any, events_need_all: bool) -> tuple[Any, Any]:
        """Whether a step that ends here must be recorded, and its interpolant be accurate."""
        crosses = [watcher.look_at(t, y) for watcher in self._watchers]
        for_events, saver = any(crosses) | bool(crosses and events_need_all), self._saver
        if saver is None:
            return for_events, for_events
        return for_events | saver.is_due(t), for_events | saver.is_before(t)

    def saves_before(self, t: Any) -> Any:
        return self._saver is not None and self._saver.is_before(t)

    def record(self, step: TimeStep, y: Any, state_at: Any) -> tuple[Any, Any, Any]:
        """Whether an event ends the step that leads to `y`, and the time and state at its end."""
        watchers, saver, t, reached = self._watchers, self._saver, step.target, 2.0
        fractions = [watcher.locate(step, state_at, self._epsilon) for watcher in watchers]
        for watcher, theta in zip(watchers, fractions, strict=True):
            reached = min(reached, theta) if watcher.is_terminal else reached
        for watcher, theta in zip(watchers, fractions, strict=True):
            watcher.keep(theta, reached, step, state_at)
        if reached <= 1:
            t, y = step.time_at(reached), state_at(reached)
        while saver is not None and saver.is_due(t):
            between = state_at((saver.next - step.t) / step.h)
            saver.save(with_slope_of(y if saver.next == t else between, between))
        return reached <= 1, t, y

    def advance(self) -> None:
        for watcher in self._watchers:
            watcher.advance()

    def crossings(self) -> list[Any]:
        return [each for watcher in self._watchers for each in (watcher.t, watcher.y)]
