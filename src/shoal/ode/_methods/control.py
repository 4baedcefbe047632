"""Sizes steps by their errors. This is compiled.

A size needs no more digits than float32 has, where a power is several times cheaper.
"""

import math
from typing import Any

import numpy as np

LEAST_FACTOR, MOST_FACTOR = 0.2, 10.0


def growth(squared_error: Any, error_order: Any) -> Any:
    """The factor on a step's size that would bring its error to the tolerance."""
    return float(np.exp(_log_of_growth(min(max(squared_error, 1e-30), 1e30), error_order)))


def _log_of_growth(squared_error: Any, error_order: Any) -> Any:
    return np.log(np.float32(squared_error)) * np.float32(-0.5 / (error_order + 1))


class Control:
    """SciPy's choice of a step's size, from the error of the last step alone."""

    def __init__(self, error_order: int) -> None:
        self._error_order, self._was_rejected = error_order, False

    def factor(self, squared_error: Any, is_accepted: Any) -> Any:
        """The ratio of the next step's size to this one's."""
        wanted = self._wanted(_log_of_growth(squared_error, self._error_order), is_accepted)
        most, self._was_rejected = (
            np.float32(1 if self._was_rejected else MOST_FACTOR),
            not is_accepted,
        )
        return float(min(most, max(wanted, LEAST_FACTOR)))

    def _wanted(self, possible: Any, is_accepted: Any) -> Any:
        """The factor, from the logarithm of that which the error makes `possible`."""
        return 0.9 * np.exp(possible)


class ForeseeingControl(Control):
    """A choice from the last two steps, which has far fewer of them rejected.

    It is the lesser of Gustafsson's two: one that is damped, for where stability limits a step, and
    one that follows the trend, for where the steps must shrink.
    """

    def __init__(self, error_order: int) -> None:
        super().__init__(error_order)
        # Of the last accepted step: what was possible, and the logarithm of the factor since.
        self._last: Any = np.float32(0)
        self._since: Any = np.float32(math.inf)

    def _wanted(self, possible: Any, is_accepted: Any) -> Any:
        wanted = possible = min(possible, math.log(50))
        if is_accepted:
            damped, foreseen = (
                0.85 * possible - 0.2 * self._last,
                2 * possible - self._last + self._since,
            )
            wanted = min(damped, foreseen)
            # A tiny error is mostly rounding, and shows no trend.
            self._last, self._since = min(possible, math.log(5)), np.float32(0)
        wanted = min(max(wanted + math.log(0.85), math.log(LEAST_FACTOR)), math.log(MOST_FACTOR))
        self._since += wanted
        return np.exp(wanted)
