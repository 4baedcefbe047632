"""What a sample's solve is given, beside its equations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.swept_arguments import Sweeps


def in_width(real: Any, is_complex: bool) -> Any:
    """A real type, or the complex one whose parts have it."""
    return np.result_type(real, np.complex64) if is_complex else real


class Event(NamedTuple):
    """An event's function and its settings.

    `limit` is the number of the crossing that ends the integration, or 0 for none.
    """

    function: Callable[..., Any]
    direction: int
    limit: int
    reset: Callable[..., Any] | None


class Callbacks(NamedTuple):
    """The caller's functions other than the equations, and how many crossings are kept."""

    events: tuple[Event, ...] | None
    max_events: int | None
    jump: Callable[..., Any] | None
    observe: Callable[..., Any] | None


class Setup(NamedTuple):
    """All that both solvers fix at compile time.

    `swept` has the arrays in `args` of which each sample sees one number.
    """

    real: Any
    state: Any
    result: Any  # the real type of the results, which may be narrower
    grain: Any  # times that are equal in this type are meant to be the same
    swept: Sweeps
    callbacks: Callbacks
    is_sorted: bool  # whether `t_eval` is known to be finite and sorted
    stop_slack: float  # these two are as `slacks` gives them
    time_slack: float

    def as_result(self, x: Any) -> Any:
        return x.astype(in_width(self.result, np.iscomplexobj(x)))

    def holds(self, y: Any) -> Any:
        """Whether a state is finite, and will be so as a result."""
        if self.result is self.real:
            return np.all(np.isfinite(y))
        return np.all(np.abs(y) <= float(np.finfo(self.result).max))


class Timetable(NamedTuple):
    """A sample's `t_eval` and `tstops`, and flat arrays for what it stores. Any may be None.

    `saved` is for the values at the `times`. `ends` and `pieces` are for dense output.
    """

    times: Any
    stops: Any
    saved: Any = None
    ends: Any = None
    pieces: Any = None
