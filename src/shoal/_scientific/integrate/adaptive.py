"""Adaptive quadrature with extrapolation, by the method of de Doncker (1978) that QUADPACK uses.

The interval with the largest error is halved. Once that is among the smallest, the larger ones are
refined until their errors no longer matter, and the total joins a sequence to extrapolate.
"""

import math
from typing import Any, NamedTuple

from shoal._frontend.library.support import rarely
from shoal._scientific.integrate.extrapolation import EpsilonTable
from shoal._scientific.integrate.intervals import (
    AREA,
    ERROR,
    HIGH,
    LOW,
    Batch,
    Intervals,
    Survey,
)
from shoal._scientific.integrate.kronrod import Estimate, Integrand
from shoal._scientific.solving import is_first_trace, is_single, limits, refills, unknown

GOING, CONVERGED, TOO_MANY, ROUNDING, TOO_NARROW, STALLED, DIVERGENT, NOT_FINITE = range(8)


class Integral(NamedTuple):
    """The result of a quadrature. `magnitude` is a rough integral of the absolute value."""

    value: Any
    error: Any
    status: Any
    magnitude: Any
    intervals: Any
    calls: Any


class Tolerance(NamedTuple):
    """The error that is allowed."""

    absolute: Any
    relative: Any

    def of(self, value: Any, magnitude: Any) -> Any:
        allowed = max(self.absolute, self.relative * abs(value))
        # No rule claims an error below 50 roundings of the magnitude.
        least = 200 * limits()[0] * max(abs(value), magnitude)
        return max(allowed, least) if is_single() else allowed

    def of_limit(self, value: Any, magnitude: Any) -> Any:
        """Extrapolation loses more digits."""
        least = math.sqrt(limits()[0]) * abs(value) if is_single() else 0.0
        return max(self.of(value, magnitude), least)


class Refinement:
    """What decides which interval is halved next, and when to stop."""

    def __init__(self, intervals: Intervals, tolerance: Tolerance, limit: Any) -> None:
        self.intervals, self.tolerance, self.limit = intervals, tolerance, limit
        self.table, self.small_depth = EpsilonTable(), unknown(0.0)
        self.is_clearing = self.has_given_up = unknown(False)  # the large intervals; extrapolating
        self.best, self.best_error, self.goal = unknown(0.0), unknown(math.inf), unknown(0.0)
        self.left_over = self.magnitude = unknown(0.0)
        self.idle_terms = self.in_vain = self.in_vain_clearing = self.worsenings = unknown(0)

    def note_halving(self, at: Any, halves: Estimate) -> None:
        """Count the signs that rounding errors have taken over."""
        error = self.intervals.get(at, ERROR)
        if rarely((halves.error >= 0.99 * error) & (halves.rough == 0)):
            if abs(self.intervals.get(at, AREA) - halves.area) <= 1e-5 * abs(halves.area):
                self.in_vain += 1
                self.in_vain_clearing += int(self.is_clearing)
            self.worsenings += int(self.intervals.count >= 10 and halves.error > error)

    def judge(self, survey: Survey, latest: Estimate, is_first: Any, is_narrow: Any) -> Any:
        """Each finding overrides those before it. Lanes run this faster than early returns."""
        is_noise = is_first & (survey.error <= 100 * limits()[0] * self.magnitude)
        is_met = survey.error <= self.tolerance.of(survey.area, self.magnitude)
        status = TOO_NARROW if is_narrow else GOING
        status = ROUNDING if is_noise | (self.in_vain >= 10) | (self.worsenings >= 20) else status
        status = TOO_MANY if self.intervals.count >= self.limit else status
        status = CONVERGED if is_met & ~(is_first & (latest.rough > 0)) else status
        return status if math.isfinite(survey.area) else NOT_FINITE

    def choose(self, survey: Survey) -> tuple[Any, Any]:
        """The interval to halve, and the status, which an extrapolation may have changed."""
        is_large = (survey.worst == survey.worst_large) & (survey.large_error > 0)
        if self.has_given_up | (is_large & ~self.is_clearing):
            return survey.worst, GOING
        self.is_clearing = (survey.large_error > self.goal) & (self.in_vain_clearing < 5)
        if self.is_clearing:
            return survey.worst_large, GOING
        return survey.worst, self._extrapolate(survey)

    def _extrapolate(self, survey: Survey) -> Any:
        limit, error = self.table.add(survey.area)
        self.small_depth += 1
        if self.small_depth <= 2:
            self.goal = self.tolerance.of(survey.area, self.magnitude)
            return GOING
        self.idle_terms, self.has_given_up = self.idle_terms + 1, self.table.terms == 1
        is_stalled = self.idle_terms > 5 and self.best_error < 1e-3 * survey.error
        if error < self.best_error:
            self.best, self.best_error, self.left_over = limit, error, survey.large_error
            self.idle_terms, self.goal = 0, self.tolerance.of(limit, self.magnitude)
            if error <= self.tolerance.of_limit(limit, self.magnitude):
                return CONVERGED
        return STALLED if is_stalled else GOING

    def verdict(self, survey: Survey, status: Any, changes_sign: Any) -> tuple[Any, Any, Any]:
        """The plain sum or the extrapolated limit, with its error and its status."""
        value, error, area = self.best, self.best_error, survey.area
        if self.in_vain_clearing >= 5:
            error, status = error + self.left_over, ROUNDING if status == CONVERGED else status
        is_worse = math.isinf(error) or error / abs(value) > survey.error / abs(area)
        if status != CONVERGED and is_worse:
            return area, survey.error, status
        cancels = changes_sign and max(abs(value), abs(area)) <= 0.01 * self.magnitude
        is_plausible = 0.01 <= value / area <= 100 and survey.error <= abs(area)
        return (
            value,
            error,
            status if cancels or is_plausible or status == NOT_FINITE else DIVERGENT,
        )


def integral(integrand: Integrand, edges: Any, tolerance: Tolerance, limit: Any) -> Integral:
    """The first pass integrates between the edges, and each later one two halves."""
    batch, intervals = Batch(edges), Intervals(limit + len(edges))
    refinement, given = Refinement(intervals, tolerance, limit), batch.count
    halved, changes_sign = unknown(0), unknown(False)
    while True:
        refills()
        if not is_first_trace():
            batch.integrate(integrand)
        if is_first := intervals.count == 0:
            latest = intervals.start(batch, len(edges) - 1)
            refinement.magnitude = latest.magnitude
            changes_sign = abs(latest.area) < (1 - 50 * limits()[0]) * latest.magnitude
        else:
            latest = batch.estimate(0).joined(batch.estimate(1))
            refinement.note_halving(halved, latest)
            intervals.replace(halved, batch)
        survey = intervals.survey(refinement.small_depth)
        status = refinement.judge(survey, latest, is_first, _is_narrow(*batch.ends(0)))
        is_summed = status == CONVERGED
        if status == GOING:
            halved, status = refinement.choose(survey)
        if status != GOING:
            break
        batch.halve(intervals.get(halved, LOW), intervals.get(halved, HIGH))
    value, error = survey.area, survey.error
    if not is_summed:
        value, error, status = refinement.verdict(survey, status, changes_sign)
    calls = (2 * intervals.count - given) * integrand.calls
    return Integral(value, error, status, refinement.magnitude, intervals.count, calls)


def _is_narrow(low: Any, high: Any) -> Any:
    eps, tiny, _ = limits()
    return high - low <= 100 * eps * abs(low) + 1000 * tiny
