"""Goes through a sample's `t_eval` and `tstops`. This is compiled."""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.support import order, put, stopped, with_slope_of
from shoal.ode._sample.calling import called, checked, refuse, returned
from shoal.ode._sample.setup import Setup, in_width


class Cursor:
    """A place among some times, which moves in the direction of a span and starts at its start.

    The times may have any order, and NaN among them. `next` is the one `at` the place, or NaN.
    """

    def __init__(self, setup: Setup, times: Any, start: Any, end: Any) -> None:
        start, end = stopped((start, end))
        self._direction = 1.0 if end >= start else -1.0
        self._setup, self._times, self._span = setup, times, (start, end)
        self._stride = self._order()
        self.at, self.next = len(times) if self._stride < 0 else -1, start
        self._begin()

    def is_due(self, t: Any) -> Any:
        return stopped(self._direction * (self.next - t) <= 0)

    def is_before(self, t: Any) -> Any:
        return stopped(self._direction * (self.next - t) < 0)

    def advance(self) -> None:
        """In sorted times the first that fits is the next. In others it is the earliest."""
        stride, last, after = self._stride, self.at, stopped(self._direction * self.next)
        place, found, least = last + stride if stride else 0, -1, math.inf
        while 0 <= place < len(self._times) and (found < 0 or not stride):
            time = stopped(self._direction * self._time(place))
            if time < least and (time > after or (time == after and (place > last or stride < 0))):
                found, least = place, time
            place += stride or 1
        self.at, self.next = found, self._time(found) if found >= 0 else math.nan

    def _begin(self) -> None:
        self.advance()

    def _order(self) -> Any:
        """1 if the times are sorted in the span's direction, -1 if against it, and otherwise 0."""
        rises, falls, last = True, True, math.nan
        for given in self._times:
            time = stopped(self._direction * self._setup.real(given))
            rises, falls = rises & (not time < last), falls & (not time >= last)
            last = time if time == time else last
        return 1 if rises else -1 if falls else 0

    def _time(self, at: Any) -> Any:
        return snapped(self._setup.real(self._times[at]), self._span, self._setup.grain)


class SortedCursor(Cursor):
    """A cursor among times that are known to be finite and sorted, one way or the other."""

    def advance(self) -> None:
        self.at += self._stride
        self.next = self._time(self.at) if 0 <= self.at < len(self._times) else math.nan

    def _begin(self) -> None:
        self.advance()
        while self.is_before(self._span[0]):
            self.advance()

    def _order(self) -> Any:
        return 1 if self._direction * (self._times[-1] - self._times[0]) >= 0 else -1


def snapped(time: Any, span: tuple[Any, Any], grain: Any) -> Any:
    """An end of 0.7 in float32 falls just short of a time of 0.7 in float64, and then stands in."""
    if np.dtype(grain) == time.dtype:
        return time
    inside = min(max(time, min(span)), max(span))
    return inside if grain(inside) == grain(time) else time


def observed(setup: Setup, t: Any, y: Any, args: Any) -> Any:
    """What is stored of a state."""
    if setup.callbacks.observe is None:
        return y
    values = returned(called(setup.callbacks.observe, t, y.copy(), *args), "observe")
    if not values.size or values.shape[1:] not in ((), (1,)):
        refuse(f"observe returns shape {values.shape}, but a number or a vector is needed")
    return values.reshape(-1).astype(in_width(setup.real, np.iscomplexobj(values)))


class Saver:
    """The writer of one sample's values at the times of `t_eval`."""

    def __init__(self, setup: Setup, times: Any, saved: Any, args: Any, start: Any, end: Any):
        self.cursor = (SortedCursor if setup.is_sorted else Cursor)(setup, times, start, end)
        self._setup, self._count, self._saved, self._args = setup, len(times), saved, args

    def save(self, y: Any) -> None:
        values = observed(self._setup, self.cursor.next, y, self._args)
        for i in range(len(values)):
            put(self._saved, i * self._count + self.cursor.at, values[i])
        self.cursor.advance()


class Stops:
    """A sample's `tstops`. `limit` is the next of them, or else the end of the span."""

    def __init__(self, setup: Setup, times: Any, args: Any, start: Any, end: Any) -> None:
        self._cursor = None if times is None else Cursor(setup, times, start, end)
        self._setup, self._args, self._start, self._end = setup, args, start, end
        self._look(start)

    @property
    def are_given(self) -> bool:
        return self._cursor is not None

    def is_due(self, t: Any) -> Any:
        return self._cursor is not None and self._cursor.is_due(t)

    def reach(self, t: Any) -> Any:
        """The last time of `t_eval` that counts as `t`: at a stop, a few roundings later."""
        if not self.is_due(t):
            return t
        return stopped(t + math.copysign(self._setup.time_slack * t, self._end - self._start))

    def passed(self, t: Any, y: Any, rate_at: Any = None) -> tuple[Any, Any]:
        """The time and the state after the jumps that are due.

        Stops that are equal can still move apart, for which slopes need the `rate_at` a state.
        """
        cursor, jump, args = self._cursor, self._setup.callbacks.jump, self._args
        if cursor is None or not cursor.is_due(t):
            return t, y
        before = stopped(t - math.copysign(self._margin(t), self._end - self._start))
        self._window = before, before
        while cursor.is_due(t):
            if order() and rate_at is not None:
                rate = stopped(rate_at(t, y))
                moved = y + (cursor.next - t) * np.where(np.isfinite(rate), rate, 0)
                t, y = with_slope_of((t, y), (cursor.next, moved))
            if jump is not None:
                y = checked(called(jump, cursor.at, t, y.copy(), *args), y, "jump")
            cursor.advance()
        self._look(t)
        return t, y

    def inside(self, t: Any) -> Any:
        """A time moved off the stops around it, so that a function is seen between its jumps."""
        if self._cursor is None:
            return t
        moved = min(max(t, self._window[0]), self._window[1])
        return with_slope_of(stopped(moved), t) if order() else moved

    def _look(self, t: Any) -> None:
        cursor, end = self._cursor, self._end
        self.limit = cursor.next if cursor is not None and cursor.is_before(end) else end
        if cursor is not None:
            low, high = stopped((min(t, self.limit), max(t, self.limit)))
            room = (high - low) / 4
            # An infinite end gives NaN, which `min` and `max` pass over as a second argument.
            self._window = low + min(self._margin(low), room), high - min(self._margin(high), room)

    def _margin(self, t: Any) -> Any:
        return self._setup.stop_slack * abs(t) + float(np.finfo(self._setup.real).tiny)
