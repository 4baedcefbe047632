"""Records what happens within one sample's steps. This is compiled."""

from typing import Any

from shoal._frontend.library.support import order, with_slope_of
from shoal.ode._dense import PieceWriter
from shoal.ode._events.events import Events, Findings
from shoal.ode._methods.stepper import TimeStep
from shoal.ode._sample.setup import Setup, Timetable
from shoal.ode._sample.starting import Start
from shoal.ode._sample.times import Saver, Stops


class Outputs:
    """The record of a sample's steps: its values at `t_eval`, its dense output, and its events."""

    def __init__(
        self,
        setup: Setup,
        method: Any,
        table: Timetable,
        stops: Stops,
        args: Any,
        span: Any,
        start: Start,
    ) -> None:
        (t, end), y, times, self._stops = span, start.y, table.times, stops
        self.events = Events(setup, args, t, y, start.motion, min(start.size, abs(end - t)))
        # Events are missed unless the steps follow the solution.
        self._needs_all = table.ends is not None or (
            method.outruns_solution and bool(setup.callbacks.events)
        )
        self._writer = None if table.ends is None else PieceWriter(table, method.degree, t, y)
        self._saver = saver = (
            None if times is None else Saver(setup, times, table.saved, args, t, end)
        )
        while saver is not None and self._saves_by(t):
            saver.save(with_slope_of(y, y + (saver.cursor.next - t) * start.rate) if order() else y)

    def look_at(self, t: Any, y: Any) -> tuple[Any, Any]:
        """Whether a step that ends here must be recorded, and its interpolant be accurate."""
        is_needed = self.events.look_at(t, y) | self._needs_all
        return is_needed | self._saves_by(t), is_needed | self.saves_before(t)

    def saves_before(self, t: Any) -> Any:
        return self._saver is not None and self._saver.cursor.is_before(t)

    def record(self, step: TimeStep, state_at: Any, findings: Findings) -> None:
        saver, (reached, _, _, t, y) = self._saver, findings.end
        self.events.keep(findings)
        if self._writer is not None:
            self._writer.add(t, y, lambda fraction: state_at(reached * fraction))
        while saver is not None and self._saves_by(t):
            between = state_at((saver.cursor.next - step.t) / step.h)
            saver.save(with_slope_of(between if saver.cursor.is_before(t) else y, between))

    def _saves_by(self, t: Any) -> Any:
        return self._saver is not None and self._saver.cursor.is_due(self._stops.reach(t))
