"""What the implicit methods share to measure their errors. This is compiled."""

from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import stopped
from shoal.ode._linear import times_mass
from shoal.ode._linear.matrices import diagonal
from shoal.ode._methods.stepper import TimeStep
from shoal.ode._sample.system import System

# A function that answers a move by less than this share of what the Jacobian says is not as stiff.
_LEAST_ANSWER = 0.2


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


def is_damped(system: System, shift: Any, side: Any, y: Any) -> Any:
    """Whether a residual may matter but for the Jacobian, which must then be put to the test."""
    return system.mass is not None or stopped(system.norm(side * (1 / shift), np.abs(y)) > 1)


def has_faded(
    system: System, shift: Any, side: Any, move: Any, response: Any, y: Any, size: Any
) -> Any:
    """Whether the state `y` at a step's end is off, in a component that is no longer stiff there.

    The Jacobian damps every estimate, and so would hide that a valve has shut or a rate has died
    away. `move` solves the step's equations for a residual `side`, and changes f by `response`.
    So the true error is larger than the move by as much as the answer is short of the residual.
    """
    shift, side, move, response, y, size = stopped((abs(shift), side, move, response, y, size))
    answer = np.abs(response) + shift * np.abs(times_mass(system, move))
    error = np.abs(system.in_tolerances(move, size))
    if system.mass is not None:  # the other components' moves do nothing for this one
        inertia = shift * np.abs(diagonal(system.mass, y))
        own = np.abs(response) + inertia * np.abs(move)
        error = np.where(inertia > 0, error * (answer / own), 0)
    is_off = answer < np.abs(side) * np.where(error < _LEAST_ANSWER, error, _LEAST_ANSWER)
    # A move that rounding has swallowed shows nothing.
    return np.any(is_off & (np.abs(move) > 8 * system.epsilon * np.abs(y)))
