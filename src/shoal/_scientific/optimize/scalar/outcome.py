"""How a search for a root or a minimum has ended."""

from typing import Any, NamedTuple

GOING, CONVERGED, SAME_SIGNS, EXHAUSTED, MET_NAN, FLAT, NO_BRACKET = range(7)


class Outcome(NamedTuple):
    """The last point of a search, the function's value there, and what it took to get there."""

    x: Any
    y: Any
    status: Any
    iterations: Any
    calls: Any
