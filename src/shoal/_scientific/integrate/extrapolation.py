"""The limit of a sequence, by the epsilon algorithm of Wynn (1956) with his cross rule."""

import math
from typing import Any

from shoal._frontend.library.support import item, put
from shoal._scientific.solving import floats, limits, unknown

_MOST_TERMS = 49
_IRREGULAR = 1e-4


class EpsilonTable:
    """The last two entries of each even column of the table, and the last three limits."""

    def __init__(self) -> None:
        self.entries, self.terms = floats(_MOST_TERMS + 1), unknown(0)
        put(self.entries, 0, 0.0)  # so that it lasts from pass to pass of the caller's loop
        self.limits = unknown(math.inf), unknown(math.inf), unknown(math.inf)

    def add(self, term: Any) -> tuple[Any, Any]:
        """Give the limit and its error, which is infinite until there are enough terms."""
        eps = limits()[0]
        self.terms = min(self.terms + 1, _MOST_TERMS)
        has_three, is_exact = self.terms >= 3, unknown(False)
        best, least, south, west, at = term, unknown(math.inf), term, unknown(math.inf), unknown(0)
        while True:
            north, centre = item(self.entries, at), item(self.entries, at + 1)
            put(self.entries, at, centre)
            put(self.entries, at + 1, south)
            if at + 3 > self.terms:
                break
            down, up, across = south - centre, centre - north, centre - west
            noise = eps * abs(centre)
            correction = 1 / across + 1 / down - 1 / up
            is_lost = min(abs(down), abs(up), abs(across)) <= noise
            if is_lost or not abs(correction * centre) > _IRREGULAR:
                self.terms, is_exact = at + 1, max(abs(down), abs(up)) <= noise
                best = south if is_exact else best
                break
            east = centre + 1 / correction
            if (spread := abs(down) + abs(up) + abs(east - south)) <= least:
                best, least = east, spread
            south, west, at = east, north, at + 2
        error = 0.0 if is_exact else sum([abs(best - each) for each in self.limits])
        if has_three:
            self.limits = (*self.limits[1:], float(best))
        return best, max(error, 5 * eps * abs(best))
