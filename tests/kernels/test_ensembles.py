"""Each sample stops at its own time, and its result is its own."""

import logging
import pickle

import numpy as np
import pytest

import shoal
from shoal import Status
from shoal._demo.kepler import exact_states, initial_states, orbit
from tests.support import assert_identical, interpreted


@pytest.fixture(params=["static", "refill"])
def options(request, device):
    return {"device": device, "schedule": request.param}


@shoal.kernel(math="exact")
def logistic(x, steps):
    for _ in range(steps):
        x = 3.9 * x * (1 - x)
    return x


@shoal.kernel
def collatz(n):
    steps = 0
    while n != 1:
        if n < 1:
            raise ValueError("n must be positive")
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps, n / 2


def test_samples_that_stop_after_0_1_and_a_million_steps(options):
    steps = np.array([0, 1, 10**6, 1, 0, 3, 17] + [2] * 70)
    x = np.linspace(0.1, 0.9, len(steps))
    run = logistic.options(**options).run(x, steps)
    assert_identical(run.value, interpreted(logistic, x, steps))
    assert run.steps.tolist() == steps.tolist()


@pytest.mark.parametrize("count", [1, 2, 31, 32, 33, 127, 129, 1000, 300_001])
def test_every_sample_runs_exactly_once(options, count):
    @shoal.kernel(**options)
    def tally(steps, visits: shoal.Accumulator):
        for _ in range(steps):
            visits[shoal.sample_index()] += 1
        return shoal.sample_index()

    steps, visits = np.random.default_rng(count).integers(0, 9, count), np.zeros(count, int)
    assert_identical(tally(steps, visits), np.arange(count))
    assert_identical(visits, steps)


def test_a_stopped_lane_writes_nothing(options):
    @shoal.kernel(**options)
    def trace(steps, path: shoal.Row):
        for i in range(steps):
            path[i] = i + 1

    steps, paths = np.arange(100) % 11, np.zeros((100, 10), int)
    trace(steps, paths)
    counts = np.arange(1, 11)
    assert_identical(paths, np.where(counts <= steps[:, None], counts, 0))


def test_orbits_match_keplers_equation(options):
    start = initial_states(300)
    end = orbit.options(**options)(start, 64.0, 1e-10)
    assert np.abs(end - exact_states(start, 64.0)).max() < 1e-6


def test_the_orbits_text_runs_in_the_interpreter(device):
    start = initial_states(2)
    expected = interpreted(orbit, start, 3.0, 1e-10)
    np.testing.assert_allclose(orbit.options(device=device)(start, 3.0, 1e-10), expected, atol=1e-9)


def test_fast_math_ignores_the_batch_the_schedule_and_the_threads(device, monkeypatch):
    start, k = initial_states(3000), orbit.options(device=device)
    expected = k(start, 8.0, 1e-10)
    assert_identical(k.options(schedule="static")(start, 8.0, 1e-10), expected)
    assert_identical(k(start[1234:1237].copy(), 8.0, 1e-10), expected[1234:1237])
    for threads in ("1", "5"):
        monkeypatch.setenv("SHOAL_NUM_THREADS", threads)
        assert_identical(k(start, 8.0, 1e-10), expected)


def test_auto_refills_only_where_samples_differ(device, caplog):
    k = shoal.kernel(logistic.__wrapped__, device=device)
    with caplog.at_level(logging.DEBUG, "shoal"):
        k(np.ones(3), np.arange(3))
        k(np.ones(3), 5)
    chosen = [
        text.split()[-1] for text in caplog.messages if "logistic" in text and "sched" in text
    ]
    assert chosen == ["refill", "static"]


def test_each_sample_has_its_own_status(options):
    run = collatz.options(max_steps=20, **options).run([6, 27, -5, 1, 7])
    done, out_of_steps, failed = Status.DONE, Status.MAX_STEPS, Status.FAILED
    assert run.status.tolist() == [done, out_of_steps, failed, done, done]
    assert run.steps.tolist() == [8, 20, 1, 0, 16]
    assert run.value[0].tolist() == [8, 0, 0, 0, 16]
    assert_identical(run.value[1], [0.5, np.nan, np.nan, 0.5, 0.5])


def test_max_steps_allows_exactly_that_many(options):
    run = logistic.options(max_steps=5, **options).run(0.3, np.arange(8))
    assert run.status.tolist() == [Status.DONE] * 6 + [Status.MAX_STEPS] * 2


def test_a_plain_call_raises_for_the_lowest_failure(options):
    n = np.arange(1, 100_001)
    n[[70_000, 123, 99_999]] = 0
    k = collatz.options(**options)
    with pytest.raises(shoal.SampleError, match="n must be positive") as caught:
        k(n)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.index, error.count) == (123, 3)
        assert isinstance(error, ValueError)
        assert "raise ValueError" in str(error)
    assert k([6])[0].tolist() == [8]


def test_running_out_of_steps_names_the_loop(options):
    with pytest.raises(shoal.SampleError, match=r"(?s)max_steps=20.*while n != 1"):
        collatz.options(max_steps=20, **options)([6, 27])


def test_status_and_steps_cost_nothing_unless_asked_for():
    text = logistic.source(np.ones(3), np.arange(3))
    assert "atomic" not in text
    assert text.count("store") == 1
