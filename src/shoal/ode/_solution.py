"""What a solver returns."""

import enum
from typing import Any, NamedTuple

import numpy as np

from shoal._array.creation import asarray

RUNNING = 2  # the status of a sample that has not ended


class Status(enum.IntEnum):
    """How a sample's integration ended."""

    FINISHED = 0  # at the end of the span
    EVENT = 1  # at a terminal event
    STEP_TOO_SMALL = -1
    NOT_FINITE = -2
    MAX_STEPS = -3
    FAILED = -4  # one of the caller's functions raised
    CHATTER = -5  # resets follow one another with no time in between
    INCONSISTENT = -6  # the algebraic equations of a singular mass could not be met


# The first three are the values that programs compare SciPy's `message` with.
_MESSAGES = {
    Status.FINISHED: "The solver successfully reached the end of the integration interval.",
    Status.EVENT: "A termination event occurred.",
    Status.STEP_TOO_SMALL: "Required step size is less than spacing between numbers.",
    Status.NOT_FINITE: "The time, the state or its slope is not finite.",
    Status.MAX_STEPS: "It needs more than max_steps steps.",
    Status.FAILED: "One of the functions raised an exception, or jac_sparsity lacks an entry.",
    Status.CHATTER: "Resets follow one another with no time in between.",
    Status.INCONSISTENT: "The algebraic equations have no solution nearby, or an index above 1.",
}


class Results(NamedTuple):
    """All the arrays of a solve, as a kernel has them, and as they pass through other libraries."""

    t: Any
    y: Any
    t_final: Any
    y_final: Any
    status: Any
    success: Any
    n_steps: Any
    nfev: Any
    t_events: Any
    y_events: Any
    n_events: Any
    njev: Any
    nlu: Any


class _Fields(NamedTuple):
    """The items of a `Solution`, whose number is fixed since programs unpack them."""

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


class Solution(_Fields):
    """The result of a solve, for all samples.

    All fields but a shared `t` have the batch's axes first, and come in the caller's array type.
    `y[i]` has a row for each component and a column for each time of `t_eval`, or else one for the
    end. `t_events[k]` and `y_events[k]` are each sample's first crossing of event k, or its first
    `max_events`, with NaN for those that did not come.
    """

    _others: tuple[Any, ...]

    @property
    def n_events(self) -> list[Any] | None:
        """For each event, how often each sample has crossed it."""
        return self._other(0)  # type: ignore[no-any-return]

    @property
    def njev(self) -> Any:
        """How often each sample has worked out the Jacobian."""
        return 0 * self.nfev if (count := self._other(1)) is None else count

    @property
    def nlu(self) -> Any:
        """How many matrices each sample has factorised."""
        return 0 * self.nfev if (count := self._other(2)) is None else count

    @property
    def sol(self) -> Any:
        """With `dense_output=True`, the states as a function of time. Otherwise None."""
        return self._other(3)

    @property
    def message(self) -> Any:
        """The status in words: a string for one sample, or a NumPy array of them for a batch."""
        texts = np.array([_MESSAGES[status] for status in sorted(Status)], object)
        return texts[asarray(self.status).numpy() - min(Status)]

    def _other(self, at: int) -> Any:
        if not hasattr(self, "_others"):
            raise AttributeError(
                "This Solution was made anew from its ten items, as by _replace or jax.jit. Read "
                "n_events, njev, nlu and sol from the one that the solver returns."
            )
        return self._others[at]


def solution_of(results: Results, dense: Any = None) -> Solution:
    solution = Solution(*results[:10])
    solution._others = *results[10:], dense
    return solution
