"""A last look around, before a search reports a minimum."""

from typing import Any

import numpy as np

from shoal._frontend.library.support import rarely
from shoal._scientific.optimize.vector.algebra import writable
from shoal._scientific.optimize.vector.box import Box, inwards
from shoal._scientific.optimize.vector.function import Function


class Probe:
    """One more point for each unknown that has no slope, which tells whether it is on a saddle.

    One that enters as its square and starts at 0 may be, and no step would ever move it.
    """

    def __init__(self, f: Function, start: Any, box: Box | None) -> None:
        self._eps, self._start, self._box, self.is_out = f.eps, start, box, False
        self._is_waiting = writable(np.zeros(len(start)), np.bool_)
        # The caller's own slopes are believed, as in SciPy.
        self._is_spent = writable(np.full(len(start), f.is_given), np.bool_)

    def idle(self, x: Any, value: Any, slopes: Any) -> Any:
        """Which unknowns have no slope, and are at their start or at 0."""
        is_level = np.abs(slopes) * np.maximum(np.abs(x), 1) <= 100 * self._eps * abs(value)
        return is_level & ((np.abs(x - self._start) <= self._eps * np.abs(x)) | (x == 0))

    def send(self, x: Any, is_idle: Any, trial: Any) -> Any:
        """Whether there is such a point. If so, it is the next `trial`."""
        self._is_waiting[:] = is_idle & ~self._is_spent
        self.is_out = bool(np.any(self._is_waiting))
        if rarely(self.is_out):
            is_next = np.arange(len(x)) == np.argmax(self._is_waiting)
            shift = np.where(is_next, self._eps**0.25 * np.maximum(np.abs(x), 1), 0)
            trial[:] = inwards(x, shift, self._box)
            self._is_waiting &= ~is_next
        return self.is_out

    def leads_down(self, x: Any, gradient: Any, trial: Any, rise: Any) -> Any:
        """By the gradient at `trial`. If not, the next point is sent, if there is one.

        `rise` is that of the function, less its noise. A higher point lies beyond a ridge.
        """
        if -np.inf < gradient @ (trial - x) < 0 and rise <= 0:
            self._is_spent |= trial != x
            self.is_out = False
            return True
        self.send(x, self._is_waiting, trial)
        return False
