"""One sample's whole solve, from the caller's values to its results. This is compiled."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.library.support import order, stopped, with_slope_of
from shoal.ode._outputs import Setup


def solved(
    integrate: Callable[..., Any],
    problem: Any,
    setup: Setup,
    t0: Any,
    t1: Any,
    y0: Any,
    times: Any,
    saved: Any,
    *rest: Any,
) -> tuple[Any, ...]:
    """The end's time and state, the status, the two counts, and each event's time and state.

    `saved` is a flat array for the states at the `times`.
    """
    start = setup.real(t0), setup.real(t1), y0.astype(setup.state)
    return integrate(problem, setup, *start, times, saved, *rest)  # type: ignore[no-any-return]


def solved_with_states(
    integrate: Callable[..., Any],
    problem: Any,
    setup: Setup,
    t0: Any,
    t1: Any,
    y0: Any,
    times: Any,
    *rest: Any,
) -> tuple[Any, ...]:
    """As `solved`, in the results' type, and with the states at the times as one more result."""
    count = 1 if times is None else len(np.ravel(times))
    saved = np.full(len(y0) * count, math.nan, setup.state)
    if times is not None:
        times = _checked(np.asarray(times, setup.real)) if count else None
    t, y, status, steps, evaluations, *found = solved(
        integrate, problem, setup, t0, t1, y0, times, saved, *rest
    )
    states = saved.reshape(len(y0), count) if times is not None or not count else y[:, None]
    floats = [y, *found, states]
    if order():
        # Only the tangents may have taken too many steps, so a failure must show in the slopes.
        spoiled = np.sum(y).real * math.nan if stopped(status < 0) else 0.0
        floats = [with_slope_of(x, x + spoiled) for x in floats]
        t = with_slope_of(t, t + spoiled) if found else t
    t, y, *found = [
        x.astype(np.result_type(setup.result, np.complex64) if np.iscomplexobj(x) else setup.result)
        for x in (t, *floats)
    ]
    return t, y, status, steps, evaluations, *found


def _checked(times: Any) -> Any:
    gaps = times[1:] - times[:-1]
    if not np.all(np.isfinite(times)) or not (np.all(gaps >= 0) or np.all(gaps <= 0)):
        raise ValueError("t_eval must be finite and sorted")
    return times
