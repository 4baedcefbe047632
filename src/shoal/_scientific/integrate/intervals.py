"""The pieces into which an adaptive quadrature cuts its range."""

import itertools
from typing import Any, NamedTuple

from shoal._frontend.library.support import item, put, repeat
from shoal._scientific.integrate.kronrod import Estimate, Integrand
from shoal._scientific.solving import floats, unknown

LOW, HIGH, DEPTH, AREA, ERROR, _FIELDS = range(6)


class Survey(NamedTuple):
    """The sums over all intervals and over the large ones, and the worst interval of each."""

    area: Any
    error: Any
    worst: Any
    large_error: Any
    worst_large: Any


class Batch:
    """Neighbouring intervals that one pass integrates. Lanes reach these arrays at one index."""

    def __init__(self, edges: Any) -> None:
        room = max(len(edges), 3)
        self.edges, self.estimates, self.count = floats(room), floats(4 * room), 0
        put(self.edges, 0, edges[0])
        for low, high in itertools.pairwise(edges):
            if len(edges) == 2 or low < high:
                self.count += 1
                put(self.edges, self.count, high)

    def halve(self, low: Any, high: Any) -> None:
        for at, edge in enumerate((low, (low + high) / 2, high)):
            put(self.edges, at, edge)
        self.count = 2

    def ends(self, at: Any) -> tuple[Any, Any]:
        return item(self.edges, at), item(self.edges, at + 1)

    def integrate(self, integrand: Integrand) -> None:
        def one(at: Any) -> None:
            for field, value in enumerate(integrand.over(*self.ends(at))):
                put(self.estimates, 4 * at + field, value)

        repeat(self.count, one)

    def estimate(self, at: Any) -> Estimate:
        return Estimate(*[item(self.estimates, 4 * at + field) for field in range(4)])


class Intervals:
    """The pieces of the range, in the sample's memory. `depth` counts how often one was halved."""

    def __init__(self, room: Any) -> None:
        self.fields, self.count = floats(room * _FIELDS), unknown(0)
        put(self.fields, 0, 0.0)  # so that it lasts from pass to pass of the caller's loop

    def get(self, at: Any, field: int) -> Any:
        return item(self.fields, at * _FIELDS + field)

    def _store(self, at: Any, batch: Batch, piece: int, depth: Any, first: int = LOW) -> Estimate:
        own = batch.estimate(piece)
        for field, value in enumerate((*batch.ends(piece), depth, own.area, own.error)):
            if field >= first:
                put(self.fields, at * _FIELDS + field, value)
        return own

    def start(self, batch: Batch, most: int) -> Estimate:
        """Take the first batch, and give its sum."""
        total, self.count = self._store(0, batch, 0, 0.0), batch.count
        for at in range(1, most):
            if at < batch.count:
                total = total.joined(self._store(at, batch, at, 0.0))
        return total

    def replace(self, at: Any, halves: Batch) -> None:
        """Take an interval's halves. The lower one has its place, and its low end already."""
        depth, end, self.count = self.get(at, DEPTH) + 1, self.count, self.count + 1
        self._store(at, halves, 0, depth, first=HIGH)
        self._store(end, halves, 1, depth)

    def survey(self, small_depth: Any) -> Survey:
        area = error = large_error = most = most_large = unknown(0.0)
        worst = worst_large = unknown(0)

        def visit(at: Any) -> None:
            nonlocal area, error, large_error, most, most_large, worst, worst_large
            own = self.get(at, ERROR)
            area, error = area + self.get(at, AREA), error + own
            if own > most:
                most, worst = own, at
            own = own if self.get(at, DEPTH) < small_depth else 0.0
            large_error += own
            if own > most_large:
                most_large, worst_large = own, at

        repeat(self.count, visit)
        return Survey(area, error, worst, large_error, worst_large)
