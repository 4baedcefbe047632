"""Starts one sample's solve from a state that has no past. This is compiled."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import stopped
from shoal.ode._sample.mass import Masses
from shoal.ode._sample.system import System


class Start(NamedTuple):
    """A first state, which a singular mass may have changed. `slope` is f there, and `rate` dy/dt.

    `size` is that of the first step, and `motion` is as an event's `Watcher` has it.
    """

    y: Any
    slope: Any
    rate: Any
    is_consistent: Any
    size: Any
    motion: tuple[Any, Any]
    evaluations: Any


def started(
    system: System, masses: Masses, method: Any, t: Any, limit: Any, y: Any, first_step: Any
) -> Start:
    y, slope, rate, rate_of, is_consistent, evaluations = masses.settled(system, t, limit, y)
    size = stopped(first_step)
    if first_step is None:
        change_at = lambda time, state: rate_of(system.f(time, state) - slope)  # noqa: E731
        size = stopped(_first_step(system, change_at, method.error_order, t, limit, y, rate))
        evaluations += 1
    return Start(y, slope, rate, is_consistent, size, motion_of(t, limit, rate), evaluations)


def motion_of(t: Any, end: Any, rate: Any) -> tuple[Any, Any]:
    direction = 1.0 if stopped(end >= t) else -1.0
    return direction, direction * rate


def _first_step(
    system: System,
    change_at: Callable[..., Any],
    error_order: int,
    t: Any,
    end: Any,
    y: Any,
    rate: Any,
) -> Any:
    """Hairer, Nørsett and Wanner's estimate, from the rate and a difference of rates."""

    def norm(v: Any) -> Any:
        return math.sqrt(system.norm(v, np.abs(y)))

    size, speed, span = norm(y), norm(rate), end - t
    guess = min(
        1e-6 if size < 1e-5 or not 1e-5 <= speed < math.inf else 0.01 * size / speed, abs(span)
    )
    h = math.copysign(guess, span)
    later = end if (t + h > end if span > 0 else t + h < end) else t + h
    bend = norm(change_at(later, y + h * rate)) / guess
    larger = max(speed, bend)
    if not 1e-15 < larger < math.inf:
        return max(1e-6, 1e-3 * guess)
    return min(100 * guess, math.exp(math.log(0.01 / larger) / (error_order + 1)))
