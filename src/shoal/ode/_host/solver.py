"""The kernel that solves each sample of a call from the host."""

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shoal._frontend.registry import implements
from shoal._frontend.results import OrIfFailed
from shoal._frontend.structures import assembled
from shoal._frontend.tracer import Tracer
from shoal._ir.annotations import Annotation
from shoal._kernel.binding.signature import Parameter, Signature
from shoal._kernel.definition import Definition
from shoal.ode._sample.calling import working_in
from shoal.ode._sample.setup import Setup, Timetable
from shoal.ode._sample.whole import Sample
from shoal.ode._solution import Results, Status

_FAILED = int(Status.FAILED)


class Kept(enum.Enum):
    """The place of the values at `t_eval`."""

    END = "there are none, and the end's are the last result"
    IN_ROW = "in a row"
    AS_RESULT = "the last result"
    FORM = "nothing is solved, and the one result has their form"


class Layout(NamedTuple):
    """The form of a solver's results, and that of its `args`.

    The last two are for each number, array and structure in `args`.
    """

    kept: Kept
    counts: int  # of `nfev`, `njev` and `nlu`
    conversions: tuple[Any, ...]
    structures: tuple[Any, ...]


def results_of(layout: Layout, setup: Setup, t: Any, y: Any, found: Sequence[Any]) -> Results:
    """The kernel's results by their names. They do not include `y`."""
    t_final, y_final, status, success, steps, *rest = found
    nfev, njev, nlu = [*rest[: layout.counts], None, None][:3]
    given, crossings = setup.callbacks.events, iter(rest[layout.counts :])
    events = (None if given is None else [next(crossings) for _ in given] for _ in range(3))
    return Results(t, y, t_final, y_final, status, success, steps, nfev, *events, njev, nlu)  # type: ignore[call-arg]


@functools.lru_cache(maxsize=256)
def solver(
    integrate: Callable[..., Any], parameters: tuple[tuple[str, Annotation], ...]
) -> Definition:
    def solve(
        problem: Any,
        setup: Setup,
        layout: Layout,
        width: Any,
        t0: Any,
        t1: Any,
        y0: Any,
        *rest: Any,
    ) -> Any:
        first, own = len(Timetable._fields), len(rest) - len(layout.conversions)
        args = _arguments(layout, rest[own:])
        sample = Sample(integrate, problem, setup, (t0, t1), y0, rest[first:own], args)
        return working_in(setup.real, _results, sample, layout, Timetable(*rest[:first]))

    definition = Definition(solve)  # type: ignore[arg-type]
    # The names are the user's, such as `p.cl`, which Python's own signatures cannot have.
    definition.signature = Signature(tuple(Parameter(*each, False) for each in parameters))
    return definition


def _arguments(layout: Layout, values: tuple[Any, ...]) -> tuple[Any, ...]:
    """The caller's `args`, from the numbers and arrays in them."""
    return (*assembled(None, layout.structures, values).values(),)


@implements(_arguments)
def _traced_arguments(t: Tracer, layout: Layout, values: tuple[Any, ...]) -> tuple[Any, ...]:
    pairs = zip(values, layout.conversions, strict=True)
    converted = [x if dtype is None else t.call(dtype, x) for x, dtype in pairs]
    return (*assembled(t, layout.structures, converted).values(),)


def _results(sample: Sample, layout: Layout, table: Timetable) -> Any:
    if layout.kept is Kept.FORM:
        return sample.stored_form()
    if layout.kept is Kept.AS_RESULT:
        outcome, *last = sample.solved_with_values(table.times, table.stops)
    else:
        outcome = sample.solved(table)
        last = [sample.at_end(outcome)] if layout.kept is Kept.END else []
    t, y, status, steps, counts, crossings = outcome
    ending = OrIfFailed(status, _FAILED), status >= 0
    return t, y, *ending, steps, *counts[: layout.counts], *sum(crossings, ()), *last
