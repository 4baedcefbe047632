"""`jvp` and `vjp` of whole kernels, and derivative kernels wherever a kernel can go."""

import concurrent.futures
import math
import multiprocessing
import pickle

import cloudpickle
import numpy as np
import pytest

import shoal
from tests.gradients.kernels import looked_up, noisy, rooted, settling, traced

pytestmark = pytest.mark.filterwarnings("error::shoal.AccuracyWarning")
close = np.testing.assert_allclose


@pytest.fixture(params=["numpy", "array", "cupy"])
def placed(request, device):
    """What puts an array in one library, and the options that then bring a call to the device."""
    if request.param == "cupy":
        return (pytest.importorskip("cupy").asarray if device == "cuda" else pytest.skip()), {}
    if request.param == "numpy":
        return np.asarray, {"device": device}
    return lambda x: shoal.asarray(np.asarray(x), device), {}


def host(x):
    return shoal.asarray(x).numpy()


@shoal.kernel
def drift(x, weights: shoal.Vec[2], forces: shoal.Table, steps):
    for _ in range(steps):
        x = x + 0.01 * (weights[0] * np.sin(x) + weights[1] * forces[int(abs(x) * 3) % 5])
    return x


@pytest.mark.parametrize("count", [0, 7, 3000])
def test_a_pullback_sums_over_the_samples_that_share_an_argument(placed, count):
    (put, options), rng = placed, np.random.default_rng(0)
    x, weights, forces = (
        rng.uniform(-1, 1, (2, count)),
        np.array([[[0.5, 1]], [[1, 2]]]),
        rng.normal(size=5),
    )
    steps, cotangent = rng.integers(0, 90, count), rng.normal(size=(2, count))
    value, pullback = shoal.vjp(
        drift.options(**options), put(x), put(weights), put(forces)[::-1], put(steps)
    )
    found = pullback(put(cotangent))
    assert type(found[2]) is type(value) is type(put(x)) and found[3] is None
    each = [shoal.jacfwd(drift, at)(x, weights, forces[::-1], steps) for at in range(3)]
    close(host(value), drift(x, weights, forces[::-1], steps), 1e-12)
    close(host(found[0]), each[0] * cotangent, 1e-9)
    close(host(found[1]), (each[1] * cotangent[..., None]).sum(1, keepdims=True), 1e-9)
    close(host(found[2]), (each[2] * cotangent[..., None]).sum((0, 1)), 1e-9)


def test_repeated_backward_launches_follow_their_arguments(placed):
    (put, options), rng = placed, np.random.default_rng(1)
    for _ in range(5):
        primals = (
            rng.normal(size=2500),
            rng.normal(size=2),
            rng.normal(size=5),
            rng.integers(0, 50, 2500),
        )
        weight = rng.normal()
        found = shoal.vjp(drift.options(**options), *map(put, primals))[1](weight)
        by_x, by_forces = shoal.jacfwd(drift, (0, 2))(*primals)
        close(host(found[0]), weight * by_x, 1e-9)
        close(host(found[2]), weight * by_forces.sum(0), 1e-9)


def test_a_number_gets_a_number_whose_bits_repeat():
    x = np.linspace(0.2, 9, 50_000)
    first, second = (shoal.vjp(settling, x, 0.8)[1](1.0)[1] for _ in range(2))
    assert isinstance(first, float) and first == second
    assert first == pytest.approx(shoal.grad(settling, 1)(x, 0.8).sum(), 1e-12)


def test_long_vectors_and_rows_that_are_shared_or_each_samples_own(placed):
    put, options = placed

    @shoal.kernel(**options)
    def product(x, long: shoal.Vec[70], shared: shoal.Row, own: shoal.Row):
        return x * (long @ long + shared[1] * own[0] + own[1] ** 2)

    x, long, own = np.array([1.0, 2.0]), np.arange(70.0), np.array([[1.0, 2.0], [3.0, 4.0]])
    found = shoal.vjp(product, *map(put, (x, long, [5.0, 6.0], own)))[1](1.0)
    close(host(found[1]), 6 * long)
    assert [host(each).tolist() for each in found[2:]] == [[0, 7], [[6, 4], [12, 16]]]


def test_tangents_of_rows_and_accumulators_change_in_place_as_those_do(placed):
    (put, options), x, step = placed, np.array([0.3, 0.9]), 1e-6

    def plain(shift):
        trail, total = np.full((2, 3), 0.1 + 2 * shift), np.full(2, 3 * shift)
        return traced(x + shift, trail, total), trail, total

    primals = [put(each) for each in (x, np.full((2, 3), 0.1), np.zeros(2))]
    tangents = [put(each) for each in (np.ones(2), np.full((2, 3), 2.0), np.full(2, 3.0))]
    value, tangent = shoal.jvp(traced.options(**options), primals, tangents)
    for found, expected in zip([value, *primals[1:]], plain(0.0), strict=True):
        close(host(found), expected, 1e-14)
    for found, above, below in zip(
        [tangent, *tangents[1:]], plain(step), plain(-step), strict=True
    ):
        close(host(found), (above - below) / (2 * step), 1e-7)


def test_a_pullback_writes_nothing_again_and_sees_the_rows_as_they_were():
    x, trail, total = np.array([0.3]), np.array([[0.2]]), np.zeros(2)
    _, pullback = shoal.vjp(traced, x, trail, total)
    found = [pullback(1.0) for _ in range(2)][-1]
    close([found[0][0], found[1][0, 0], *found[2]], [math.cos(0.5), math.cos(0.5), 0, 0])
    close([trail[0, 0], total[0]], [math.sin(0.5) ** 2, math.sin(0.5)])


def test_tangents_do_not_widen_a_float32_kernel():
    x = np.float32([0.7, 3.0])
    value, tangent = shoal.jvp(settling, (x, 0.8), (np.ones(2), 0.0))
    assert value.dtype == tangent.dtype == np.float32 and np.array_equal(value, settling(x, 0.8))
    assert shoal.vjp(settling, x, 0.8)[1](np.ones(2))[0].dtype == np.float32


def test_lists_and_integers_just_work():
    assert shoal.grad(rooted)([4, 16], 2).tolist() == [0.5, 0.25]
    assert shoal.jvp(rooted, ([4, 16], 2), (1, 0))[1].tolist() == [0.5, 0.25]
    found = shoal.jvp(looked_up, ([1, 2], [3.0, 4.0], [1]), ([1, 0], [0, 1], [0]))[1]
    assert found["sum"].tolist() == [24] and found["at"].tolist() == [0]


def test_a_pullback_draws_what_the_call_drew(device):
    x, rng = np.array([0.5, 2.0]), shoal.rng(3)
    value, pullback = shoal.vjp(noisy.options(device=device), x, rng)
    assert not np.array_equal(noisy(x, rng), value) and rng.epoch == 2
    close(pullback(1.0)[0], value * np.log(value) / x)


@shoal.kernel(max_steps=50)
def risky(x, scale, table: shoal.Table):
    while x > 1:
        x -= table[0]
    assert x >= 0
    return scale * table[1] * np.sqrt(x)


def test_a_failed_sample_is_reported_and_spoils_no_shared_gradient(device):
    kernel, primals = risky.options(device=device), ([1.25, -1.0, 99.0], 2.0, [1.0, 3.0])
    with pytest.raises(shoal.SampleError, match="Sample 1 of risky"):
        shoal.vjp(kernel, *primals)
    run, pullback = shoal.vjp(kernel.run, *primals)
    assert run.status.tolist() == [0, shoal.Status.FAILED, shoal.Status.MAX_STEPS]
    close(np.hstack(pullback(1.0)), [6, 0, 0, 1.5, -6, 1])
    run, tangent = shoal.jvp(kernel.run, primals, (1.0, None, None))
    assert run.status[1] == shoal.Status.FAILED
    close(tangent, [6, np.nan, np.nan])


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: shoal.jvp(rooted, 1.0, 1.0), TypeError, "as tuples"),
        (lambda: shoal.jvp(rooted, (1.0, 1.0), (1.0,)), ValueError, "2 primals, but 1 tangents"),
        (lambda: shoal.jvp(noisy, (1.0, 1), (1.0, 1.0)), TypeError, "'rng' cannot have a tangent"),
        (lambda: shoal.jvp(risky, (1.0, 1.0, [1.0]), (0, 0, [1.0, 2])), ValueError, "its shape"),
        (lambda: shoal.jvp(risky, (1.0, 1.0, [1]), (0, 0, [1.0])), TypeError, "holds int64"),
        (lambda: shoal.vjp(rooted, [1.0], 1.0)[1](np.ones(3)), ValueError, r"has shape \(3,\)"),
        (lambda: shoal.vjp(looked_up, [1.0, 2], [1.0], 0)[1](1.0), ValueError, "form of"),
        (lambda: shoal.grad(3), TypeError, "takes a function"),
        (lambda: shoal.grad(rooted, "x"), TypeError, "argnums is an integer"),
        (
            lambda: shoal.vjp(rooted.options(over=shoal.Partition(0, 1, 1)), 1.0, 1.0),
            ValueError,
            "over=",
        ),
    ],
)
def test_mistakes_are_explained(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def test_a_derivative_keeps_its_kernels_parameters_and_options():
    slope = shoal.grad(risky, 1)
    assert slope.run(table=[1.0, 3.0], scale=2.0, x=[0.25, 99.0]).status.tolist() == [0, 1]
    assert slope.python(0.25, 2.0, [1.0, 3.0]) == 1.5

    def plain(v: shoal.Vec[2], scale=3.0):
        return scale * v @ v

    assert shoal.kernel(shoal.grad(plain, (0, 1)))([[1.0, 2.0]])[0].tolist() == [[6, 12]]


def test_derivatives_are_recorded(device):
    x, forces = shoal.asarray(np.array([0.7, 3.0]), device), shoal.asarray(np.ones(5), device)
    weights = shoal.asarray([0.0, 1.0], device)
    with shoal.Graph(device) as graph:
        slopes = shoal.grad(settling)(x, 0.8)
        learnt = shoal.vjp(drift, x, weights, forces, 10)[1](1.0)[2]
    for values in ([0.7, 3.0], [2.0, 5.0]):
        x[:] = shoal.asarray(values, device)
        graph.launcher().launch()
        close(slopes.numpy(), shoal.grad(settling)(values, 0.8), 1e-12)
        assert learnt.numpy().sum() == pytest.approx(0.2)


def test_derivatives_are_exported(tmp_path):
    example, slope = (
        (np.ones(2), np.ones((2, 2)), np.ones(12), np.array([40, 3])),
        shoal.grad(drift, (0, 2)),
    )
    shoal.plugins.export(tmp_path / "bundle", {"slope": (slope, example)})
    plugin = shoal.plugins.Registry.load(tmp_path / "bundle")["slope"]
    for found, expected in zip(plugin(*example), slope(*example), strict=True):
        assert np.array_equal(found, expected)
    with pytest.raises(TypeError, match="has no source"):
        shoal.grad(plugin)


def test_derivatives_are_pickled_and_run_on_workers():
    second, x = shoal.grad(shoal.grad(settling), 1), np.linspace(0.5, 3, 40)
    for pickler in (pickle, cloudpickle):
        assert np.array_equal(pickle.loads(pickler.dumps(second))(x, 0.8), second(x, 0.8))
    primals = x, [0.5, 1.0], np.linspace(0, 1, 5), 40
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert np.array_equal(second.options(executor=pool)(x, 0.8), second(x, 0.8))
        there = shoal.vjp(drift.options(executor=pool), *primals)[1](1.0)
    close(np.hstack(there[:3]), np.hstack(shoal.vjp(drift, *primals)[1](1.0)[:3]), 1e-12)


@shoal.kernel
def newton(a, trail: shoal.Row, rng: shoal.Rng):
    x = a
    for i in range(len(trail)):
        value, slope = shoal.value_and_grad(lambda x: x * x - a + 1e-3 * rng.normal())(x)
        trail[i] = x = x - value / slope
    total, pullback = shoal.vjp(lambda x, row: math.exp(x) * row[0], x, trail)
    return x + rng.random(), total, *pullback(2.0), shoal.jvp(math.sin, (x,), (2.0,))[1]


def test_the_interpreter_differentiates_too():
    trails, own = np.zeros((2, 4)), np.zeros(4)
    compiled = newton([3.0, 2.0], trails, 5)
    for found, expected in zip(
        newton.python(2.0, own, shoal.rng(5).sample(1)), compiled, strict=True
    ):
        close(found, expected[1], 1e-12)
    close(own, trails[1], 1e-12)
    close(shoal.grad(noisy).python(0.5, shoal.rng(5).sample(1)), shoal.grad(noisy)([0, 0.5], 5)[1])


def test_a_plain_function_is_differentiated_outside_kernels():
    assert shoal.grad(lambda p: p["a"] * p["b"][1])({"a": 2, "b": (1.0, 5.0)}) == {
        "a": 5,
        "b": (0, 2),
    }
    assert shoal.jacfwd(lambda v: v * v[0])(np.array([2.0, 3.0])).tolist() == [[4, 0], [3, 2]]
    assert shoal.jvp(lambda x, n: x**n, (2.0, 3), (1.0, 0)) == (8, 12)
    assert shoal.vjp(lambda x, n: x**n, 2.0, 3)[1](2.0) == (24, None)
