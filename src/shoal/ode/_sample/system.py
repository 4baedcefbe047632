"""One sample's equations, and how their errors are measured. This is compiled."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.support import each, order, rough_quotient, slope_error, stopped


class System(NamedTuple):
    """One sample's equations `mass @ dy/dt = f(t, y)`, and their tolerances.

    `jacobian` is a function, a `ConstantMatrix` or None. `mass` and `sparsity` are one of the last
    two. If the solve is differentiated, `judges_slopes` says whether the errors of the state's
    tangents count too.

    With an `atol` near 0, `floor` is the rounding error of a state that underflows, and `ignored`
    marks the components whose error does not count. Otherwise they are None.
    """

    f: Callable[[Any, Any], Any]
    jacobian: Any
    mass: Any
    sparsity: Any
    rtol: Any
    atol: Any
    epsilon: float
    floor: Any
    is_compensated: bool  # whether sums must keep what rounding would lose
    ignored: Any = None
    judges_slopes: Any = False

    def tolerance(self, size: Any) -> Any:
        """The error that is allowed in each component of a state of this `size`."""
        tolerance = self.atol + self.rtol * size
        return tolerance if self.floor is None else np.maximum(tolerance, self.floor)

    def error(
        self, estimate: Callable[[Any], Any], y: Any, following: Any, blur: Any = None
    ) -> Any:
        """The square of a step's error, from an `estimate` that takes the function for a norm."""
        size = larger(y, following) if blur is None else larger(y, following) + blur
        found = estimate(lambda error: self.norm(error, size))
        if not order():
            return found

        def norm_of_slopes(error: Any) -> Any:
            parts = (np.real, np.imag) if np.iscomplexobj(y) else (np.real,)
            squares = [
                slope_error(part(error), part(y), part(following), self.atol, self.rtol)
                for part in parts
            ]
            return np.sum(sum(squares)) / len(y)

        # Slopes that overflow must not stop the solve.
        of_slopes = estimate(norm_of_slopes)
        return stopped(of_slopes if self.judges_slopes & (found < of_slopes < math.inf) else found)

    def norm(self, error: Any, size: Any) -> Any:
        """The square of an error's norm, in the tolerances of a state of this `size`."""
        ratios = self.in_tolerances(error, size)
        return np.sum((ratios * np.conj(ratios)).real) * (1 / len(ratios))

    def in_tolerances(self, error: Any, size: Any) -> Any:
        tolerance = self.tolerance(size)
        if self.floor is None:  # the reciprocal then cannot overflow, and needs no branch
            return error * each(lambda x: rough_quotient(1.0, x), tolerance)
        if self.ignored is not None:
            tolerance = np.where(self.ignored, math.inf, tolerance)
        return error / tolerance


def larger(y: Any, following: Any) -> Any:
    before, after = np.abs(y), np.abs(following)
    return np.where(before > after, before, after)  # which is cheaper than a maximum that keeps NaN
