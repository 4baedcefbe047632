"""Runs a solver's kernel on an ensemble, and makes the arrays of its results."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from shoal._array.creation import asarray
from shoal._errors import ArgumentValueError
from shoal._gradients import batches
from shoal._gradients.namespaces import Namespace
from shoal._ir.types import DType
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.code import Specialization
from shoal._kernel.definition import Definition
from shoal._kernel.kernel import call, kernel
from shoal._kernel.lifting.families import with_lifted
from shoal._kernel.options import Options
from shoal._passes.failures import Report
from shoal._runtime.streams import stream_for
from shoal._runtime.threading_state import this_thread, unrepeatable
from shoal._runtime.transcript import Origin
from shoal._runtime.views import Shape, View
from shoal.ode._dense import DenseOutput
from shoal.ode._host.ensemble import Ensemble
from shoal.ode._host.requests import (
    Input,
)
from shoal.ode._host.solver import Kept, Layout, results_of, solver
from shoal.ode._sample.setup import in_width
from shoal.ode._solution import Results

# Dense output first tries so many pieces for each sample, within so many numbers for all.
_FIRST_PIECES, _FIRST_NUMBERS = 256, 2**20


class Job(NamedTuple):
    """One solve of an ensemble.

    It runs `integrate(problem, setup, t0, t1, y0, timetable, max_steps, *settings, *args)`, and
    gives so many `counts`. `origins` are those of the ends and settings that it has not looked at.
    """

    ensemble: Ensemble
    integrate: Callable[..., Any]
    problem: Any
    settings: list[Input]
    counts: int
    origins: Mapping[str, Origin]

    def solve(self) -> Results:
        if self.ensemble.xp is not None:
            return self._solve_transformed(self.ensemble.xp)
        return self._solve_plain()[0]

    def solve_densely(self, degree: int) -> tuple[Results, DenseOutput]:
        """A solve whose steps turn out to need more room is repeated."""
        ensemble = self.ensemble
        if ensemble.xp is not None or this_thread.recorder is not None:
            raise ArgumentValueError(
                "dense_output has no gradients, and cannot be recorded or traced. Give the times "
                "that you need as t_eval, which may differ between samples."
            )
        unrepeatable()
        if self._traced(Kept.END).written:
            raise ArgumentValueError(
                "dense_output may solve twice, so the functions must not write to their args."
            )
        numbers = math.prod(ensemble.shape) * ensemble.size * (degree + 1)
        room = min(_FIRST_PIECES, _FIRST_NUMBERS // max(numbers, 1) + 2)
        while True:
            results, (ends, pieces) = self._solve_plain((room, degree + 1))
            if (needed := asarray(results.n_steps).numpy().max(initial=0) + 1) <= room:
                return results, DenseOutput(ends[..., :needed], pieces, degree, ensemble.setup)
            room = int(needed)
            ensemble.begin_submission()

    def _solve_plain(self, dense: tuple[int, int] | None = None) -> tuple[Results, Any]:
        """With `dense`, which is the numbers of pieces and of nodes, it gives their arrays too."""
        ensemble = self.ensemble
        submission, shape, count = ensemble.submission, ensemble.shape, ensemble.count
        out = [submission.result(shape + own, dtype) for own, dtype in self._forms()]
        size, is_complex = ensemble.size, ensemble.is_complex
        if ensemble.setup.callbacks.observe is not None:
            (size,), dtype = self._traced(Kept.FORM).contract.outputs[0]
            is_complex = dtype.kind == "c"
        columns = 1 if count is None else count
        y = submission.result((*shape, size, columns), in_width(ensemble.result, is_complex))
        rows = [self._blanked(y).reshaped((*shape, size * count)) if count else None, None, None]
        if dense is not None:
            (room, nodes), state = dense, in_width(ensemble.real, ensemble.is_complex)
            ends = self._blanked(submission.result((*shape, 1, 1, room), ensemble.real))
            pieces = submission.result((*shape, ensemble.size, 1, room * nodes), state)
            rows[1:] = (
                ends.reshaped((*shape, room)),
                pieces.reshaped((*shape, ensemble.size * room * nodes)),
            )
        layout = self._layout(Kept.END if count is None else Kept.IN_ROW)
        at_end = [y.reshaped((*shape, size))] if count is None else []
        self._run(ensemble.inputs(self.problem, self.settings, layout, rows), (*out, *at_end))
        found = submission.results()
        values, *others = found[len(out) :]
        return results_of(layout, ensemble.setup, ensemble.t(), values, found[: len(out)]), others

    def _forms(self) -> list[tuple[Shape, DType]]:
        """Of one sample's results, but for `y`."""
        ensemble = self.ensemble
        real, (events, most, *_) = ensemble.result, ensemble.setup.callbacks
        state = in_width(real, ensemble.is_complex)
        count: tuple[Shape, DType] = (), np.dtype(np.int64)
        kept = () if most is None else (most,)
        ending: list[tuple[Shape, DType]] = [((), np.dtype(np.int8)), ((), np.dtype(bool))]
        each = (kept, real), ((*kept, ensemble.size), state), count
        crossings = [form for form in each for _ in events or ()]
        end = ((), real), ((ensemble.size,), state)
        return [*end, *ending, *[count] * (1 + self.counts), *crossings]

    def _blanked(self, view: View) -> View:
        submission = self.ensemble.submission
        stream = submission.channel if view.device is submission.device else None
        _not_a_number.options(stream=stream)(out=view)
        return view

    def _run(self, inputs: list[Input], out: tuple[View, ...]) -> None:
        ensemble = self.ensemble
        submission, options = ensemble.submission, ensemble.options
        definition, values = self._kernel_for(inputs)
        # A call that must wait does so on the stream that has the work.
        is_waiting = submission.waits and not options.executor
        stream = stream_for(submission.channel) if is_waiting else options.stream
        device = options.target or submission.device
        options = dataclasses.replace(options, device=device, stream=stream, max_steps=None, n=None)
        known = ensemble.origins(self.origins)
        places = {at: known[name] for at, (name, _, _) in enumerate(inputs) if name in known}
        parameters = definition.signature.parameters
        call(definition, options, parameters, values, out, Report.NOTHING, places)
        if submission.waits:
            submission.run()

    def _solve_transformed(self, xp: Namespace) -> Results:
        ensemble = self.ensemble
        unrepeatable()
        layout = self._layout(Kept.AS_RESULT)
        definition, values = self._kernel_for(ensemble.inputs(self.problem, self.settings, layout))
        options = dataclasses.replace(ensemble.options, max_steps=None)
        found = batches.transformed(
            definition, options, definition.signature.parameters, values, None, Report.NOTHING
        )
        results = results_of(layout, ensemble.setup, ensemble.t(), found[-1], found[:-1])

        def sloped(x: Any) -> Any:
            """A sample that has failed adds nothing to a gradient."""
            if x is None or isinstance(x, list):
                return x and [*map(sloped, x)]
            success = results.success
            return xp.sloped_where(success[(..., *[None] * (x.ndim - success.ndim))], x)

        names = "y", "t_final", "y_final", "t_events", "y_events"
        return results._replace(**{name: sloped(getattr(results, name)) for name in names})

    def _kernel_for(self, inputs: list[Input]) -> tuple[Definition, list[Any]]:
        """The solver's definition, and its arguments."""
        definition = solver(self.integrate, tuple((name, mark) for name, mark, _ in inputs))
        return definition, [value for _, _, value in inputs]

    def _traced(self, kept: Kept) -> Specialization:
        definition, values = self._kernel_for(
            self.ensemble.inputs(self.problem, self.settings, self._layout(kept))
        )
        arguments = Arguments(definition.signature.parameters, values)
        return definition.source.find(with_lifted(definition, arguments, Options()))

    def _layout(self, kept: Kept) -> Layout:
        return self.ensemble.layout(kept, self.counts)


@kernel
def _not_a_number() -> float:
    return math.nan
