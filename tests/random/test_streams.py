"""What a sample's draws depend on, and what they do not."""

import itertools
import random

import numpy as np
import pytest

import shoal
from tests.support import assert_identical

LENGTHS = np.random.default_rng(0).integers(0, 40, 3000)


@shoal.kernel
def wander(length, rng: shoal.Rng):
    """Samples draw different kinds of number, and leave different spares behind."""
    x, count = 0.0, 0
    for _ in range(length):
        if rng.random() < 0.4:
            x += rng.normal(0.1, 2.0)
        elif rng.integers(3) == 0:
            x -= rng.exponential()
            count += 1
    return x, count, rng.standard_normal(), rng.random()


@shoal.kernel
def uniforms(rng: shoal.Rng):
    return rng.random(16)


def test_batch_size_and_schedule_do_not_matter(device):
    whole = wander.options(device=device)(LENGTHS, 5)
    for schedule, n in itertools.product(("static", "refill"), (1, 7, 130, 3000)):
        part = wander.options(device=device, schedule=schedule)(LENGTHS[:n], 5)
        assert_identical(part, tuple(column[:n] for column in whole))


def test_other_samples_do_not_matter(device):
    kernel, kept = wander.options(device=device), LENGTHS % 3 == 0
    together, alone = kernel(LENGTHS, 5), kernel(np.where(kept, LENGTHS, 0), 5)
    assert_identical(tuple(x[kept] for x in alone), tuple(x[kept] for x in together))


def test_the_index_is_flat(device):
    kernel = wander.options(device=device)
    grid = kernel(np.asfortranarray(LENGTHS.reshape(50, 60)), 5)
    assert_identical(tuple(x.ravel() for x in grid), kernel(LENGTHS, 5))


def test_threads_do_not_matter(monkeypatch):
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("SHOAL_NUM_THREADS", threads)
        results.append(wander(np.tile(LENGTHS, 40), 5))
    assert_identical(*results)


def test_a_seed_repeats_and_a_generator_advances_once_a_call(device):
    kernel, rng, twin = uniforms.options(device=device, n=20), shoal.rng(9), shoal.rng(9)
    first, second, third = (kernel(rng) for _ in range(3))
    assert_identical(kernel(9), first)
    assert_identical(kernel(9), first)
    assert not np.isin(second, first).any()

    # An epoch passes whatever the kernel and however much it draws.
    wander.options(device=device)(LENGTHS, twin)
    assert_identical(kernel(twin), second)
    assert_identical(kernel(twin), third)


def test_neighbours_have_no_equal_or_shifted_sequences(device):
    kernel = uniforms.options(device=device, n=64)
    generators = [shoal.rng(seed) for seed in (0, 1, 2, 3, 2**32, 2**32 + 1, 2**64 - 1)]
    draws = np.array([[kernel(rng) for _ in range(8)] for rng in generators])
    assert len(np.unique(draws)) == draws.size
    for axis in range(4):
        along = np.moveaxis(draws, axis, 0)
        correlation = np.corrcoef(along[:-1].ravel(), along[1:].ravel())[0, 1]
        assert abs(correlation) < 4 / np.sqrt(along[1:].size)


def test_the_interpreter_follows_the_same_paths(device):
    compiled = np.stack(wander.options(device=device)(LENGTHS[:60], 5), axis=1)
    expected = [wander.python(LENGTHS[i], shoal.rng(5).sample(i)) for i in range(60)]
    np.testing.assert_allclose(compiled, expected, rtol=1e-12, atol=1e-13)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_the_interpreter_draws_every_law_alike(device, dtype, tolerance):
    @shoal.kernel(device=device)
    def laws(x, rng: shoal.Rng):
        floats = [rng.uniform(-1, x), rng.lognormal(0, 0.5), rng.gamma(x, 2), rng.exponential(x)]
        return floats, [rng.poisson(x), rng.binomial(100, x / 128), rng.integers(-(2**63), 2**62)]

    x = np.geomspace(0.3, 120, 200).astype(dtype)
    floats, counts = laws(x, 6)
    expected = [laws.python(x[i], shoal.rng(6).sample(i)) for i in range(200)]
    np.testing.assert_allclose(floats, [e[0] for e in expected], rtol=tolerance, atol=tolerance)
    assert np.array_equal(counts, [e[1] for e in expected])


def test_arrays_are_drawn_in_order(device):
    @shoal.kernel(device=device)
    def at_once(loc: shoal.Vec[3], rng: shoal.Rng):
        return rng.normal(loc, 2.0, size=(2, 3)), rng.uniform(loc, [5, 6, 7]), rng.random(0)

    @shoal.kernel(device=device)
    def one_by_one(loc: shoal.Vec[3], rng: shoal.Rng):
        normals = [[rng.normal(x, 2.0) for x in loc] for _ in range(2)]
        return normals, [rng.uniform(loc[i], 5 + i) for i in range(3)], np.zeros(0)

    loc = np.linspace(-1, 1, 30).reshape(10, 3)
    results = at_once(loc, 8)
    assert_identical(results, one_by_one(loc, 8))
    for found, expected in zip(
        results, at_once.python(loc[4], shoal.rng(8).sample(4)), strict=True
    ):
        np.testing.assert_allclose(found[4], expected, rtol=1e-13, strict=True)


def test_helpers_and_kernels_share_the_callers_stream(device):
    def helper(rng):
        return rng.random()

    @shoal.kernel
    def inner(rng: shoal.Rng):
        return rng.random()

    @shoal.kernel(device=device, n=9)
    def outer(rng: shoal.Rng):
        return [rng.random(), helper(rng), inner(rng), rng.random()]

    assert_identical(outer(3), uniforms.options(device=device, n=9)(3)[:, :4])


def test_rejection_takes_no_steps(device):
    @shoal.kernel(device=device, max_steps=1)
    def counts(x, rng: shoal.Rng):
        return rng.poisson(x) + rng.gamma(x)

    result = counts.run(np.linspace(1, 30, 500), 0)
    assert (result.status == shoal.Status.DONE).all()
    assert not result.steps.any()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, rng: np.random.normal(), "shoal.Rng"),
        (lambda x, rng: random.random(), "shoal.Rng"),
        (lambda x, rng: rng.random(size=int(x)), "size must be known at compile time"),
        (lambda x, rng: rng.random(size=-1), "size"),
        (lambda x, rng: rng.normal([0, 1], size=3), "size"),
        (lambda x, rng: rng.random(dtype=int), "float32 or float64"),
        (lambda x, rng: rng.integers(5, dtype=float), "integer"),
        (lambda x, rng: rng.normel(), "normal"),
        (lambda x, rng: rng.bytes(3), "It has .*integers"),
        (lambda x, rng: rng.normal(sigma=2), "sigma"),
    ],
)
def test_mistakes_are_refused(function, message):
    @shoal.kernel
    def kernel(x, rng: shoal.Rng):
        return function(x, rng)

    with pytest.raises(shoal.CompileError, match=message):
        kernel(np.ones(3), 0)
