"""Loops whose flags repeat are rewritten, and must keep their meaning."""

import numpy as np
import pytest

import shoal
from tests.support import assert_identical, interpreted


@shoal.kernel
def alternate(n, stop):
    total, odd, kept, first = 0, False, True, True
    for i in range(n):
        total += 3 * i if odd else 1 if first else -7
        odd, kept, first = not odd, not kept, False
        if i == stop:
            break
        kept = not kept
    return total, odd, kept, first


@shoal.kernel
def walk(n, rng: shoal.Rng):
    x = 0.0
    for _ in range(n):
        x += rng.standard_normal() * rng.random()
        if x > 1.0:
            break
    return x, rng.standard_normal(), rng.random()


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_flags_and_steps_are_right_after_any_pass(device, schedule):
    n, stop = np.divmod(np.arange(100), 10)
    result = alternate.options(device=device, schedule=schedule).run(n, stop)
    assert_identical(result.value, interpreted(alternate, n, stop))
    assert_identical(result.steps, np.minimum(n, stop + 1))
    for limit in (3, 4):
        cut = alternate.options(device=device, schedule=schedule, max_steps=limit).run(n, stop)
        assert_identical(cut.status == shoal.Status.MAX_STEPS, result.steps > limit)
        assert_identical(cut.steps, np.minimum(result.steps, limit))


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_spare_draws_outlive_the_loop(device, schedule):
    n = np.arange(100) % 9
    found = walk.options(device=device, schedule=schedule)(n, 1)
    np.testing.assert_allclose(found, interpreted(walk, n, 1), rtol=1e-12, atol=1e-13)


def test_a_loop_holds_only_the_blocks_that_it_draws():
    @shoal.kernel
    def events(n, rng: shoal.Rng):
        x = 0.0
        while x < n:
            x += rng.random() * rng.random()
        return x

    assert events.source(np.ones(3), 0).count(str(0xD2511F53)) == 10  # the rounds of one block


def test_integers_round_to_the_nearest_float(device):
    n = np.random.default_rng(0).integers(-(2**63), 2**63, 6400) >> np.arange(6400) % 64
    n[:6] = -(2**63), 2**63 - 1, 2**53 + 1, 2**53 + 3, -(2**53) - 1, 0
    assert_identical(shoal.kernel(lambda n: float(n), device=device)(n), n.astype(float))
