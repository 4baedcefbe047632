"""What the implicit methods share to measure their errors. This is compiled."""

from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import rarely, stopped
from shoal.ode._methods.stepper import TimeStep
from shoal.ode._sample.system import System

# A function that answers a move by less than this share of what the Jacobian says is not as stiff.
_LEAST_RESPONSE = 0.01


class Cubic(NamedTuple):
    """A step's polynomial, as the terms of `alternating`."""

    rise: Any
    bend: Any
    twist: Any

    def slope(self, theta: Any) -> Any:
        return self.rise + (1 - 2 * theta) * self.bend + theta * (2 - 3 * theta) * self.twist

    def beyond(self, steps: Any) -> Any:
        """The change from the end of the step to so many steps later."""
        return steps * (self.rise - (1 + steps) * (self.bend + (1 + steps) * self.twist))

    def blur(self, system: System, step: TimeStep) -> Any:
        """What to add to the state's size, since no step removes what rounding the time does to f.

        A share of the rise beyond 1% would hide a jump.
        """
        return min(system.epsilon * abs(step.t / step.h), 0.01) * np.abs(self.rise) / system.rtol


def squared_size(
    system: System, errors: list[Any], y: Any, following: Any, blur: Any = None
) -> Any:
    """The mean of some errors' squared norms, or of their tangents' if that is greater."""
    total = system.error(lambda norm: sum([norm(each) for each in errors]), y, following, blur)
    return total / len(errors)


def faded_error(system: System, shift: Any, side: Any, move: Any, response: Any, y: Any) -> Any:
    """The error of a state `y` at a step's end, in components that are no longer stiff there.

    The Jacobian damps every estimate, and so would hide that a valve has shut or a rate has died
    away. `move` solves the step's equations for a residual `side`, and changes f by `response`.
    """
    if system.mass is not None:
        return 0.0
    shift, side, move, response, y = stopped((abs(shift), side, move, response, y))
    size, seen, error = np.abs(move), np.abs(response), 0.0
    is_faded = seen + shift * size < _LEAST_RESPONSE * np.abs(side)
    if rarely(np.any(is_faded)):
        # A move that rounding has swallowed shows nothing.
        is_faded &= size > 8 * system.epsilon * np.abs(y)
        undamped = np.abs(side) / (shift + seen / size)
        error = system.norm(np.where(is_faded, undamped, 0), np.abs(y))
    return error
