"""Adaptive quadrature with extrapolation, by the method of de Doncker (1978) that QUADPACK uses.

The interval with the largest error is halved. Once that is among the smallest, the larger ones are
refined until their errors no longer matter, and the total joins a sequence to extrapolate.
"""

import itertools
import math
from typing import Any, NamedTuple

from shoal._frontend.library.support import item, put, repeat
from shoal._scientific.integrate.extrapolation import EpsilonTable
from shoal._scientific.integrate.kronrod import Estimate, Integrand
from shoal._scientific.solving import floats, is_single, limits, refills, unknown

GOING, CONVERGED, TOO_MANY, ROUNDING, TOO_NARROW, STALLED, DIVERGENT, NOT_FINITE = range(8)
_LOW, _HIGH, _DEPTH, _AREA, _ERROR, _FIELDS = range(6)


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


class Survey(NamedTuple):
    """The sums over all intervals and over the large ones, and the worst interval of each."""

    area: Any
    error: Any
    worst: Any
    large_error: Any
    worst_large: Any


class Intervals:
    """The pieces of the range, in the sample's memory. `depth` counts how often one was halved."""

    def __init__(self, room: Any) -> None:
        self.fields, self.count = floats(room * _FIELDS), 0

    def get(self, at: Any, field: int) -> Any:
        return item(self.fields, at * _FIELDS + field)

    def set(self, at: Any, field: int, value: Any) -> None:
        put(self.fields, at * _FIELDS + field, value)

    def append(self, low: Any, high: Any, depth: Any) -> None:
        for field, value in ((_LOW, low), (_HIGH, high), (_DEPTH, depth)):
            self.set(self.count, field, value)
        self.count += 1

    def survey(self, small_depth: Any) -> Survey:
        area = error = large_error = most = most_large = unknown(0.0)
        worst = worst_large = unknown(0)

        def visit(at: Any) -> None:
            nonlocal area, error, large_error, most, most_large, worst, worst_large
            own = self.get(at, _ERROR)
            area, error = area + self.get(at, _AREA), error + own
            if own > most:
                most, worst = own, at
            if self.get(at, _DEPTH) < small_depth:
                large_error += own
                if own > most_large:
                    most_large, worst_large = own, at

        repeat(self.count, visit)
        return Survey(area, error, worst, large_error, worst_large)


class Refinement:
    """What decides which interval is halved next, and when to stop."""

    def __init__(self, intervals: Intervals, tolerance: Tolerance, limit: Any) -> None:
        self.intervals, self.tolerance, self.limit = intervals, tolerance, limit
        self.table, self.small_depth = EpsilonTable(), unknown(0.0)
        self.is_clearing = self.has_given_up = unknown(False)  # the large intervals; extrapolating
        self.best, self.best_error, self.goal = unknown(0.0), unknown(math.inf), unknown(0.0)
        self.left_over = self.magnitude = unknown(0.0)
        self.idle_terms = self.in_vain = self.in_vain_clearing = self.worsenings = unknown(0)

    def note_halving(self, area: Any, error: Any, halves: Estimate) -> None:
        """Count the signs that rounding errors have taken over."""
        if halves.is_rough:
            return
        if abs(area - halves.area) <= 1e-5 * abs(halves.area) and halves.error >= 0.99 * error:
            self.in_vain += 1
            self.in_vain_clearing += int(self.is_clearing)
        if self.intervals.count > 10 and halves.error > error:
            self.worsenings += 1

    def judge(self, survey: Survey, latest: Estimate, is_first: Any, is_narrow: Any) -> Any:
        if not math.isfinite(survey.area):
            return NOT_FINITE
        is_met = survey.error <= self.tolerance.of(survey.area, self.magnitude)
        if is_met and not (is_first and latest.is_rough):
            return CONVERGED
        if self.intervals.count >= self.limit:
            return TOO_MANY
        is_noise = is_first and not is_met and survey.error <= 100 * limits()[0] * self.magnitude
        if is_noise or self.in_vain >= 10 or self.worsenings >= 20:
            return ROUNDING
        return TOO_NARROW if is_narrow else GOING

    def choose(self, survey: Survey) -> tuple[Any, Any]:
        """The interval to halve, and the status, which an extrapolation may have changed."""
        is_large = self.intervals.get(survey.worst, _DEPTH) < self.small_depth
        if self.has_given_up or (is_large and not self.is_clearing):
            return survey.worst, GOING
        self.is_clearing = survey.large_error > self.goal and self.in_vain_clearing < 5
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
        is_worse = not error * abs(area) <= survey.error * abs(value)
        if status == NOT_FINITE or (status != CONVERGED and is_worse):
            return area, survey.error, status
        cancels = changes_sign and max(abs(value), abs(area)) <= 0.01 * self.magnitude
        is_plausible = 0.01 <= value / area <= 100 and survey.error <= abs(area)
        return value, error, status if cancels or is_plausible else DIVERGENT


def integral(integrand: Integrand, edges: Any, tolerance: Tolerance, limit: Any) -> Integral:
    """Each pass applies the rule to one interval: first between the edges, and then to halves."""
    intervals = Intervals(limit + len(edges))
    for low, high in itertools.pairwise(edges):
        if len(edges) == 2 or low < high:
            intervals.append(low, high, 0.0)
    refinement, given = Refinement(intervals, tolerance, limit), intervals.count
    at, low, high = unknown(0), intervals.get(0, _LOW), intervals.get(0, _HIGH)
    nothing = Estimate(unknown(0.0), unknown(0.0), unknown(0.0), unknown(False))
    batch, whole, changes_sign = nothing, (unknown(0.0), unknown(0.0)), unknown(False)
    while True:
        refills()
        own, is_first = integrand.over(low, high), intervals.count == given
        intervals.set(at, _AREA, own.area)
        intervals.set(at, _ERROR, own.error)
        batch = _joined(batch, own)
        if at < intervals.count - 1:
            at = at + 1 if is_first else intervals.count - 1
            low, high = intervals.get(at, _LOW), intervals.get(at, _HIGH)
            continue
        if is_first:
            refinement.magnitude = batch.magnitude
            changes_sign = abs(batch.area) < (1 - 50 * limits()[0]) * batch.magnitude
        else:
            refinement.note_halving(*whole, batch)
        survey = intervals.survey(refinement.small_depth)
        status = refinement.judge(survey, batch, is_first, _is_narrow(low, high))
        is_summed = status == CONVERGED
        if status == GOING:
            at, status = refinement.choose(survey)
        if status != GOING:
            break
        whole, batch = (intervals.get(at, _AREA), intervals.get(at, _ERROR)), nothing
        low, high = _halve(intervals, at)
    value, error = survey.area, survey.error
    if not is_summed:
        value, error, status = refinement.verdict(survey, status, changes_sign)
    calls = (2 * intervals.count - given) * integrand.calls
    return Integral(value, error, status, refinement.magnitude, intervals.count, calls)


def _joined(a: Estimate, b: Estimate) -> Estimate:
    return Estimate(
        a.area + b.area, a.error + b.error, a.magnitude + b.magnitude, a.is_rough or b.is_rough
    )


def _is_narrow(low: Any, high: Any) -> Any:
    eps, tiny, _ = limits()
    return high - low <= 100 * eps * abs(low) + 1000 * tiny


def _halve(intervals: Intervals, at: Any) -> tuple[Any, Any]:
    """The lower half keeps the place, and its ends are given."""
    low, high = intervals.get(at, _LOW), intervals.get(at, _HIGH)
    middle, depth = (low + high) / 2, intervals.get(at, _DEPTH) + 1
    intervals.set(at, _HIGH, middle)
    intervals.set(at, _DEPTH, depth)
    intervals.append(middle, high, depth)
    return low, middle
