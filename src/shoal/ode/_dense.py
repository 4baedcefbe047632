"""Dense output. Whatever the method, a step is kept as its interpolant's values at fixed nodes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._errors import ArgumentValueError
from shoal._frontend.library.support import put, repeat
from shoal._ir.annotations import Row, Static
from shoal._ir.types import FLOAT64
from shoal._kernel.kernel import kernel
from shoal._runtime.bridges import given, library_of
from shoal.ode._host.precision import slacks
from shoal.ode._host.requests import padded
from shoal.ode._sample.setup import Setup, Timetable
from shoal.ode._sample.times import snapped


def _nodes(degree: int) -> tuple[float, ...]:
    """Chebyshev's, from 0 to 1. Their polynomial hardly amplifies the values' roundings."""
    return tuple([(1 - math.cos(math.pi * j / degree)) / 2 for j in tuple(range(degree + 1))])


class PieceWriter:
    """The writer of one sample's steps, for as long as its arrays have room.

    `ends` has the time at which each piece ends, and the first piece is the first state alone.
    `pieces` is laid out by component, piece and node.
    """

    def __init__(self, table: Timetable, degree: int, t: Any, y: Any) -> None:
        self._ends, self._pieces, self._degree, self._count = table.ends, table.pieces, degree, 0
        self.add(t, y, lambda _: y)

    def add(self, t: Any, y: Any, state_at: Callable[[Any], Any]) -> None:
        room, degree, nodes = len(self._ends), self._degree, np.array(_nodes(self._degree))

        def write(node: Any) -> None:
            state = y if node == degree else state_at(nodes[node])
            for i in range(len(y)):
                put(self._pieces, (i * room + self._count) * (degree + 1) + node, state[i])

        if self._count < room:
            put(self._ends, self._count, t)
            repeat(degree + 1, write)
        self._count += 1


class DenseOutput:
    """Each sample's solution as a function of time, which `dense_output=True` gives as `sol.sol`.

    `ts` has the times at which each sample's steps end, from its start on, padded with NaN.
    """

    def __init__(self, ends: Any, pieces: Any, degree: int, setup: Setup) -> None:
        self._ends, self._pieces, self._slack = ends, pieces, setup.stop_slack
        self._settings = degree, setup.grain, setup.as_result(np.zeros(1, setup.state)).dtype.type

    @property
    def ts(self) -> Any:
        return self._ends[..., 0, 0, :]

    def __call__(self, t: Any, *, extrapolate: bool = False) -> Any:
        """The states at one time, at times that all samples share, or at `(*batch, m)` times.

        They are NaN where a sample has not been, unless its first or last step is to `extrapolate`.
        """
        is_plain = isinstance(t, list | tuple | range) or library_of(t).has_labels
        t = np.asarray(padded(t)) if is_plain else t
        view = given(t, "t").view
        if view.dtype.kind not in "iuf":
            raise ArgumentValueError(f"The times must be real numbers, not {view.dtype}.")
        times = t[..., None, :] if len(view.shape) > 1 else t
        slack = max(self._slack, slacks(FLOAT64, None, view.dtype)[1])
        found = _evaluated(
            self._ends, self._pieces, times, slack, *self._settings, bool(extrapolate)
        )
        return found if view.shape else found[..., 0]


@kernel
def _evaluated(
    ends: Row,
    values: Row,
    t: Any,
    slack: Any,
    degree: Static,
    grain: Static,
    result: Static,
    goes_on: Static,
) -> Any:
    """One component at one time. Within the share `slack` of a jump, it is that before it."""
    last = _first(len(ends), lambda at: np.isnan(ends[at])) - 1
    start, end = ends[0], ends[max(last, 0)]
    direction, t = 1.0 if end >= start else -1.0, snapped(start.dtype.type(t), (start, end), grain)
    if last < 0 or not (goes_on or min(start, end) <= t <= max(start, end)):
        return result(values[0] * math.nan)
    piece = _first(last, lambda at: direction * (ends[at] - t) >= -slack * abs(t))
    piece = min(1, last) if direction * (t - start) < 0 else piece
    # A last step that was cut to almost nothing says little about what lies beyond it.
    if piece > 1 and direction * (t - end) > 0:
        piece -= 100 * abs(end - ends[piece - 1]) < abs(ends[piece - 1] - ends[piece - 2])
    length = ends[piece] - ends[max(piece - 1, 0)]
    x, nodes = 1 - (ends[piece] - t) / length if length else 1.0, _nodes(degree)
    x = min(x, 1.0) if direction * (t - end) <= 0 else x
    first = piece * (degree + 1)
    rise = 0 * values[first]
    for j, node in enumerate(nodes[:-1]):
        weight = math.prod([(x - other) * (1 / (node - other)) for other in nodes if other != node])
        rise += weight * (values[first + j] - values[first + degree])
    return result(values[first + degree] + rise)


def _first(count: Any, holds: Callable[[Any], Any]) -> Any:
    """The first index from which on something holds, or else `count`."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle + 1, high)
    return low
