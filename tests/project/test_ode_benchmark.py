"""The solvers' benchmark has the right problems, and counts no wrong answer as a win."""

import dataclasses

import numpy as np
import pytest

from benchmarks.ode import arms, problems, with_shoal
from benchmarks.ode.__main__ import contest_row
from benchmarks.ode.contests import CONTESTS


@pytest.mark.parametrize(
    ("problem", "argument", "published"),
    [
        # The first and last components at the end, from the Bari test set.
        (problems.POLLU, 1.0, (0.5646255480022769e-1, 0.5682943292316392e-4)),
        (problems.HIRES, 280.0, (0.7371312573325668e-3, 0.2850001604814231e-2)),
    ],
)
def test_a_stiff_reference_is_the_published_one(problem, argument, published):
    end = problem.reference(problem.start, argument)
    np.testing.assert_allclose(end[[0, -1]], published, rtol=1e-8)


def test_the_closed_form_of_an_orbit_agrees_with_scipy():
    problem, start = dataclasses.replace(problems.KEPLER, end=8.0), problems.at_pericentre(0.7)
    expected = problem.by_scipy("DOP853", 1e-13, start)
    np.testing.assert_allclose(problem.reference(start), expected, atol=1e-10)


@pytest.mark.parametrize(("scale", "power"), [(300, 1), (0.01, 1.2), (1, 0.8)])
def test_the_search_ends_just_within_the_error_allowed(scale, power):
    rtol, error = arms.loosest_tolerance(lambda rtol: scale * rtol**power, 1e-6, 1.1)
    assert 1e-6 / 1.1 <= error == scale * rtol**power <= 1e-6


def test_an_error_that_is_out_of_reach_is_a_loss():
    rtol, error = arms.loosest_tolerance(lambda rtol: rtol + 1e-9, 1e-11, 1.1)
    peer = {"version": "1", "figure": ("any", 1e-12, 1e-11, 5.0)}
    row = contest_row(CONTESTS["cpu"]["kepler"], peer, arms.Figure("Vern9", rtol, error, 1.0))
    assert row[-2:] == ("error not reached", "1x, **missed**")


def test_shoal_is_tuned_to_an_error_and_a_failed_sample_spoils_it():
    contest = dataclasses.replace(CONTESTS["cpu"]["kepler"], count=64)
    reference = np.array([contest.problem.reference(*each) for each in contest.checked_samples()])
    rtol, error = arms.tune(arms.Entry("shoal", "Tsit5", contest, reference, 1e-5))
    ends = with_shoal.prepare(contest, "Tsit5", rtol).ends()
    assert 5e-6 < contest.error(ends, reference) == error <= 1e-5
    ends[1] = np.nan
    assert contest.error(ends, reference) == np.inf
