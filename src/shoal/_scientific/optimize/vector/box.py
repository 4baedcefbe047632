"""The start of a search, and its bounds."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from shoal._frontend.library.support import require, varies
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Record
from shoal._scientific.solving import require_known


class Box(NamedTuple):
    """The least and the greatest value of each unknown."""

    lower: Any
    upper: Any

    def clip(self, x: Any) -> Any:
        return np.minimum(np.maximum(x, self.lower), self.upper)

    def room(self, x: Any, direction: Any) -> Any:
        """How far each unknown can go with the sign of a direction."""
        return np.where(direction < 0, x - self.lower, self.upper - x)


def inwards(x: Any, shift: Any, box: Box | None) -> Any:
    """A point moved up, but down for each unknown that has more room below."""
    if box is None:
        return x + shift
    return box.clip(x + np.where(box.upper - x < x - box.lower, -shift, shift))


def typical_sizes(x: Any, start: Any) -> Any:
    """What tells whether an unknown is next to 0: its start, or else the other unknowns."""
    return np.where(start == 0, np.max(np.abs(x)), np.abs(start))


def vector_of(x0: Any) -> Any:
    """A start as a vector of its own, at least as wide as the working float."""
    x0 = np.array(x0).reshape(-1)
    require_known(not np.iscomplexobj(x0), "x0 must be real. Solve for its two parts.")
    require(len(x0) > 0, "x0 is empty")
    return x0.astype(np.result_type(x0 * 1.0, np.zeros(1)))


def from_ends(bounds: Any, x: Any) -> Box | None:
    """`(lower, upper)` or a `Bounds`. It is None if they are known to be no bounds at all."""
    ends = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    require(len(ends) == 2, "bounds must be a pair (lower, upper), or a Bounds")
    lower, upper = ends
    if _is_always(lower, -math.inf) and _is_always(upper, math.inf):
        return None
    return Box(spread(lower, len(x), x.dtype), spread(upper, len(x), x.dtype))


def from_pairs(bounds: Any, x: Any) -> Box | None:
    """A `(lower, upper)` for each unknown, in which None is no bound, or a `Bounds`."""
    if bounds is None:
        return None
    if isinstance(bounds, optimize.Bounds):
        return from_ends(bounds, x)
    if isinstance(bounds, np.ndarray):
        require(bounds.shape[1:] == (2,), "bounds must have a pair for each element of x0")
        return from_ends(bounds.T, x)
    lower = [-math.inf if end is None else end for end, _ in bounds]
    return from_ends((lower, [math.inf if end is None else end for _, end in bounds]), x)


def _is_always(ends: Any, value: float) -> bool:
    if isinstance(ends, list | tuple):
        return all([_is_always(end, value) for end in ends])
    return isinstance(ends, float) and not varies(ends) and ends == value


def spread(ends: Any, count: int, dtype: Any) -> Any:
    ends = np.array(ends, dtype).reshape(-1)
    require(len(ends) in (1, count), f"there are {len(ends)} bounds for {count} numbers")
    return np.full(count, ends, dtype)


@implements(optimize.Bounds)
def _bounds(
    t: Tracer, /, lb: Any = -math.inf, ub: Any = math.inf, keep_feasible: Any = False
) -> Record:
    """No solver leaves its bounds, whatever `keep_feasible` says."""
    ends = {"lb": t.call(np.atleast_1d, lb), "ub": t.call(np.atleast_1d, ub)}
    return Record(t.slot({**ends, "keep_feasible": keep_feasible}), optimize.Bounds)
