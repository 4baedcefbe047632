"""What a solver returns."""

import enum
from typing import Any, NamedTuple


class Status(enum.IntEnum):
    """How a sample's integration ended."""

    FINISHED = 0  # at the end of the span
    EVENT = 1  # at a terminal event
    STEP_TOO_SMALL = -1
    NOT_FINITE = -2
    MAX_STEPS = -3
    FAILED = -4  # one of the caller's functions raised


class Solution(NamedTuple):
    """The result of a solve, for all samples.

    All fields but `t` have the batch's axes first, and come in the caller's array type. `y[i]` has
    a row for each component and a column for each time of `t_eval`, or else one for the end.
    `t_events[k]` and `y_events[k]` are each sample's first crossing of event k, or NaN.
    """

    t: Any
    y: Any
    t_final: Any
    y_final: Any
    status: Any
    success: Any
    n_steps: Any
    nfev: Any
    t_events: list[Any] | None = None
    y_events: list[Any] | None = None
