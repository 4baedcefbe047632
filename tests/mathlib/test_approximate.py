"""math="approximate" keeps to its published errors, and works wherever math= does."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.integrate

import shoal
from benchmarks.accuracy import APPROXIMATIONS, CASES, evaluate, worst_approximation
from shoal._backends.cpu.compiler import CpuCompiler
from shoal._backends.cpu.target import common_targets, host_target
from shoal._runtime.devices import CPU, backend_of
from shoal.plugins import Registry, export
from tests.mathlib.test_special_values import REFERENCES, grid
from tests.support import assert_identical, to_numpy

X = np.linspace(0.1, 3, 333, dtype=np.float32)
PASSES = np.arange(333) % 7


@shoal.kernel(math="approximate")
def waves(x, rate, n):
    total = 0.0
    for _ in range(n):
        total += math.sin(x) + math.sin(2 * x) + math.cos(x) * math.exp(-x) + math.tanh(x) / rate
        total += x**rate + math.log(x) / math.sqrt(rate) + math.sin(rate)
        x += 0.25
    return total


@pytest.mark.parametrize("name", APPROXIMATIONS)
def test_errors_are_within_their_bounds(device, name):
    error, arguments = worst_approximation(name, device, count=300)
    assert error <= APPROXIMATIONS[name].bound, arguments


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "exp2",
        "log",
        "log2",
        "log10",
        "cbrt",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "erfc",
        "lgamma",
    ],
)
@np.errstate(all="ignore")
def test_zeros_infinities_and_nan(device, name):
    x = np.array([0, 1, -1, 2.5, -2.5, np.inf, -np.inf, np.nan], np.float32)
    expected = (REFERENCES.get(name) or getattr(np, name))(x.astype(float))
    result = evaluate(CASES[name].compute, x, device=device, math="approximate")
    np.testing.assert_allclose(result, expected, rtol=5e-4, atol=5e-6)


def of_two(x, y):
    return x / y, math.sqrt(x), x / math.sqrt(y), math.hypot(x, y), math.pow(x, y)


@np.errstate(all="ignore")
def test_special_quotients_roots_and_powers(device):
    x, y = grid(np.array([0, 0.5, 1, -1, 2, 3, -3, -2.5, np.inf, np.nan], np.float32))
    expected = x / y, np.sqrt(x), x / np.sqrt(y), np.hypot(x, y), x**y
    result = evaluate(of_two, x, y, device=device, math="approximate")
    np.testing.assert_allclose(result, expected, rtol=2e-6)


def with_constants(x):
    powers = [x**y for y in (-40.0, -7.0, -1.5, -0.5, 0.3, 1.5, 6.0, 33.0)]
    scaled = math.exp(-x / 3), math.exp(1e-38 * x), -2 * math.log(x), math.log10(x) * 3e38
    return *powers, *scaled, 10**x, 0.5**x, 1**x, x / 0.0


@np.errstate(all="ignore")
def test_constant_factors_and_exponents(device):
    x = np.linspace(0.5, 3, 50, dtype=np.float32)
    x = np.concatenate([x, -x])
    result = evaluate(with_constants, x, device=device, math="approximate")
    expected = evaluate(with_constants, x.astype(float), math="exact")
    np.testing.assert_allclose(result, expected, rtol=5e-5, atol=1e-35)


def test_what_becomes_a_whole_number_is_not_approximated(device):
    def whole(x):
        return int(x / x), int(math.sqrt(x * x)), int(math.log10(x)), int(x) / 10

    x = np.arange(1, 2000, dtype=np.float32)
    expected = x // x, x, np.floor(np.log10(x.astype(float))), x / 10
    assert_identical(evaluate(whole, x, device=device, math="approximate"), expected)


def test_float64_is_as_under_fast_math(device):
    kernel, x = waves.options(device=device), X.astype(float)
    assert_identical(kernel(x, 1.5, PASSES), kernel.options(math="fast")(x, 1.5, PASSES))


def test_no_batch_or_schedule_changes_a_result(device):
    kernel, rate = waves.options(device=device), np.float32(1.5)
    expected = kernel(X, rate, PASSES)
    np.testing.assert_allclose(expected, waves(X.astype(float), 1.5, PASSES), rtol=1e-4, atol=1e-4)
    for schedule in ("static", "refill"):
        assert_identical(
            kernel.options(schedule=schedule)(X, np.full_like(X, 1.5), PASSES), expected
        )
    assert_identical(kernel.run(X[5:9], rate, PASSES[5:9]).value, expected[5:9])
    assert_identical(kernel(X[6:7], rate, PASSES)[6], expected[6])


def test_a_loop_of_sines_leaves_some_to_a_gpus_multipliers(device):
    @shoal.kernel(math="approximate", device=device)
    def nested(x, n):
        for _ in range(n):
            x = math.sin(math.cos(math.sin(math.exp(math.cos(x)))))
        return x

    source = nested.source(X, 3, target="cuda").split("__global__")[1]
    assert 0 < source.count("approximate_") < 5
    np.testing.assert_allclose(nested(X, 3), nested(X.astype(float), 3), atol=1e-5)


def test_every_target_that_this_cpu_can_run(monkeypatch):
    expected = waves(X.astype(float), 1.5, PASSES)
    for target in common_targets():
        if set(target.enabled) <= set(host_target().enabled):
            monkeypatch.setattr(backend_of(CPU), "compiler", CpuCompiler(target))
            result = shoal.kernel(waves.__wrapped__, math="approximate")(X, 1.5, PASSES)
            np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


def test_graphs_pickles_executors_and_plugins(device, tmp_path):
    kernel = waves.options(device=device)
    expected = kernel(X, 1.5, PASSES)
    assert np.any(expected != kernel.options(math="fast")(X, 1.5, PASSES))
    x, passes = shoal.asarray(X, device), shoal.asarray(PASSES, device)
    with shoal.Graph(device) as graph:
        recorded = kernel(x, 1.5, passes)
    graph()
    assert_identical(recorded, expected)
    assert_identical(pickle.loads(pickle.dumps(kernel))(X, 1.5, PASSES), expected)
    with ThreadPoolExecutor(2) as pool:
        assert_identical(kernel.options(executor=pool)(X, 1.5, PASSES), expected)
    capability = shoal.Device(device).properties.compute_capability
    target = f"sm_{capability[0]}{capability[1]}" if capability else "cpu"
    export(tmp_path / "bundle", {"waves": (waves, (X, 1.5, PASSES))}, target)
    plugin = Registry.load(tmp_path / "bundle")["waves"].options(device=device)
    assert_identical(plugin(X, 1.5, PASSES), expected)


@pytest.mark.parametrize("method", ["Tsit5", "Rodas"])
def test_solvers(device, method):
    def swing(t, y, length):
        return [y[1], -math.sin(y[0]) / length - 0.1 * math.exp(-t) * y[1]]

    lengths, start = np.array([0.5, 1, 3], np.float32), np.array([1, 0], np.float32)
    settings = {"rtol": 2e-5, "atol": 1e-6, "device": device, "math": "approximate"}
    solution = shoal.ode.solve_ivp(swing, (0, 3), start, method, args=(lengths,), **settings)
    solve = scipy.integrate.solve_ivp
    expected = [solve(swing, (0, 3), [1, 0], args=(v,), rtol=1e-9).y[:, -1] for v in lengths]
    assert solution.y_final.dtype == np.float32
    np.testing.assert_allclose(to_numpy(solution.y_final), expected, atol=5e-4)


def test_hypot_and_complex_roots_hold_over_the_whole_range(device):
    @shoal.kernel(device=device, math="approximate")
    def lengths(x, y):
        return math.hypot(x, y), np.sqrt(x + 1j * y).real

    x, y = np.float32([[1e20, 1e-25, 3e19, 1e-30, 3, 0], [1, 0, 4e19, 0, 4, 0]])
    wanted = np.hypot(x, y), np.sqrt(x.astype(float) + 1j * y).real
    np.testing.assert_allclose(np.array([*map(to_numpy, lengths(x, y))]), wanted, rtol=1e-5)
