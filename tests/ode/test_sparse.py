"""Jacobians and their factors, on each of the ways in which they can be compiled."""

import itertools
import math
import os

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.sparse

import shoal
from shoal.ode import Status, solve_ivp
from shoal.ode._linear import Linearisation, solvers
from shoal.ode._linear.matrices import constant_matrix
from shoal.ode._methods import rodas
from shoal.ode._sample.system import System

IS_LONG = "SHOAL_TEST_KERNELS" in os.environ
WAYS = ("written out", "rolled", "loops", "pivoted", "pivoted in loops")
TIGHT = {"rtol": 1e-7, "atol": 1e-9}


def some(*choices, usually):
    """All combinations in the long mode, and else a few."""
    return list(itertools.product(*choices)) if IS_LONG else usually


@pytest.fixture
def take(monkeypatch):
    """Makes a small system go the way of a larger one. Its function must be a new one."""

    def choose(way):
        plan, is_pivoted = solvers.elimination, way.startswith("pivoted")
        monkeypatch.setattr(
            solvers, "elimination", lambda a, b, _: None if is_pivoted else plan(a, b, 10**6)
        )
        if way == "rolled":
            monkeypatch.setattr(rodas, "_MOST_REPEATED", 0)
        if way.endswith("loops"):
            monkeypatch.setattr(solvers, "_MOST_WRITTEN_OUT", 0)
            monkeypatch.setattr(solvers, "_MOST_PIVOTED_BY_SELECTS", 0)

    return choose


def sparse_matrix(size, seed, per_row=2):
    random = np.random.default_rng(seed)
    return random.normal(size=(size, size)) * (random.random((size, size)) < per_row / size)


def by_scipy(f, end, y0, *args):
    found = scipy.integrate.solve_ivp(f, (0, end), y0, "LSODA", args=args, rtol=1e-10, atol=1e-12)
    return found.y[:, -1]


@pytest.mark.parametrize(
    ("size", "shift"),
    some((3, 12, 50, 150), (9.0, 7 + 5j), usually=[(3, 7 + 5j), (12, 7 + 5j), (150, 9.0)]),
)
def test_factors_solve_with_a_matrix_that_fills_in(device, size, shift):
    matrix, mass = sparse_matrix(size, size), np.eye(size) + 0.1 * sparse_matrix(size, 1, 0.5)
    given = constant_matrix(scipy.sparse.csr_array(mass), "mass", size)
    fields = dict.fromkeys(System._fields) | {"mass": given, "rtol": 1e-6, "epsilon": 2e-16}

    @shoal.kernel(device=device)
    def solved(y: shoal.Vec[size], side: shoal.Vec[size]):
        system = System(**fields)._replace(f=lambda t, y: matrix @ (y * y))
        linear = Linearisation(system, 0.0, y)
        factors = linear.factored(system, linear.jacobian(system, 0.0, y, y, 0.1), shift, y)
        return linear.solve(factors, side * shift), factors.error

    states, sides = np.random.default_rng(0).random((2, 3, size))
    found, errors = solved(states, sides)
    wanted = [
        np.linalg.solve(shift * mass - 2 * matrix * y, side * shift)
        for y, side in zip(states, sides, strict=True)
    ]
    np.testing.assert_allclose(found, wanted, atol=1e-11)
    assert not errors.any()


COUPLING = sparse_matrix(5, 3) - np.diag([1.0, 30, 2, 900, 4])
START = np.linspace(1, 2, 5)


@pytest.mark.parametrize(
    ("jac", "way"),
    some(
        ("function", "none", "matrix"),
        WAYS,
        usually=[("function", "rolled"), ("none", "pivoted"), ("matrix", "pivoted in loops")],
    ),
)
def test_complex_states_with_a_complex_mass(take, jac, way):
    take(way)
    matrix, mass = COUPLING + 1j * np.eye(5, k=1), np.eye(5) + 0.3j * np.eye(5, k=-2)
    jac = {"function": lambda t, y: matrix, "matrix": matrix}.get(jac)
    found = solve_ivp(
        lambda t, y: matrix @ y, (0, 1), START + 1j, "Rodas", jac=jac, mass=mass, **TIGHT
    )
    wanted = scipy.linalg.expm(np.linalg.solve(mass, matrix)) @ (START + 1j)
    np.testing.assert_allclose(found.y_final, wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("way", "method"), some(WAYS, ("Rodas", "BDF", "Radau"), usually=[("loops", "Rodas")])
)
def test_an_algebraic_equation_beside_a_full_mass(take, way, method):
    take(way)
    mass = np.diag([2.0, 1, 1, 1, 0]) + 0.4 * np.diag([1, 1, 1, 0], 1) + 0.2 * np.eye(5, k=-3)
    mass[4] = 0

    def f(t, y):
        slope = COUPLING @ y + math.sin(t)
        slope[4] = y[4] ** 3 - (1 + y[0] ** 2)
        return slope

    def reduced(t, y):
        return np.linalg.solve(mass[:4, :4], f(t, np.append(y, np.cbrt(1 + y[0] ** 2)))[:4])

    start = np.append(START[:4], np.cbrt(2)).astype(np.float32)
    found = solve_ivp(f, (0, 1), start, method, [0.5, 1], mass=mass, rtol=1e-6, atol=1e-8)
    assert found.y.dtype == np.float32
    wanted = [by_scipy(reduced, end, start[:4]) for end in (0.5, 1)]
    np.testing.assert_allclose(found.y[:4].T, wanted, atol=2e-5)


@pytest.mark.parametrize(
    "mass", [[[0, 1], [1, 0]], [[1e-14, 1], [1, 1]], [[1, 0], [0, -3]]], ids=str
)
def test_a_mass_whose_diagonal_may_give_no_pivots(take, mass):
    take("written out")
    matrix = mass @ np.array([[-1, 0], [2, -500.0]])
    found = solve_ivp(lambda t, y: matrix @ y, (0, 1), [1, 1], "Rodas", mass=mass, **TIGHT)
    np.testing.assert_allclose(found.y_final, [1 / math.e, 2 / 499 / math.e], 1e-6)


def test_algebraic_equations_that_do_not_give_their_own_components(take):
    take("written out")

    def f(t, y):
        return [-y[1], y[2] - y[0], y[1] - 2 * y[2]]

    found = solve_ivp(f, (0, 1), [1, 2, 1], "Rodas", mass=np.diag([1, 0, 0]), **TIGHT)
    np.testing.assert_allclose(found.y_final, np.array([1, 2, 1]) * math.exp(-2), 1e-6)


@pytest.mark.parametrize("way", ["written out", "loops"])
def test_a_zero_or_tiny_pivot_shortens_the_step(take, way):
    take(way)

    def matrix_for(a):  # stable, but its first entry is Rodas's shift for a step of 4 / a
        return np.array([[a, 3e3, 0], [-3e3, -1e3, 1], [1e-3, 1, -0.01]])

    gaps = np.append(0, np.logspace(-16, -2, 15))
    rates = 4 * (1 + np.concatenate([gaps, -gaps]))
    slow = [np.linalg.eig(matrix_for(a)) for a in rates]
    starts = np.array([vectors[:, np.argmax(values.real)].real for values, vectors in slow])
    found = solve_ivp(
        lambda t, y, a: matrix_for(a) @ y,
        (0, 1),
        starts,
        "Rodas",
        args=(rates,),
        first_step=1,
        rtol=1e-8,
        atol=1e-16,
    )
    wanted = starts * np.exp([[values.real.max()] for values, _ in slow])
    np.testing.assert_allclose(found.y_final, wanted, 1e-7)
    assert found.n_steps[0] > 1 and found.n_steps[len(gaps) - 1] == 1


@pytest.mark.parametrize("way", ["written out", "pivoted"])
def test_a_fast_rotation_about_a_slow_axis(take, way):
    take(way)
    axis = np.array([1.0, 2, 3])
    found = solve_ivp(
        lambda t, y: np.cross(2.0**30 * axis, y) - y / 8, (0, 1), axis, "Rodas", first_step=1
    )
    np.testing.assert_allclose(found.y_final, axis * math.exp(-1 / 8), 1e-4)
    assert (found.n_steps == 1) == (way == "pivoted")


def test_a_fast_equilibrium_does_not_hold_the_steps_back(take):
    take("written out")

    def f(t, y):
        exchange = 1e6 * y[0] - 2e6 * y[1]
        return [-exchange, exchange - 1e-6 * y[1], 1e-6 * y[1]]

    found = solve_ivp(f, (0, 3e6), [1, 0, 0], "Rodas", rtol=1e-4, atol=1e-9)
    np.testing.assert_allclose(found.y_final[2], 1 - 1 / math.e, 1e-3)
    assert found.n_steps < 100


@pytest.mark.parametrize(
    ("way", "mode"), some(WAYS, ("forward", "reverse"), usually=[("loops", "forward")])
)
def test_slopes(take, way, mode):
    take(way)
    mass = np.eye(5) + 0.2 * np.eye(5, k=1)

    def end(k):
        found = solve_ivp(lambda t, y: k * COUPLING @ y, (0, 1), START, "Rodas", mass=mass, **TIGHT)
        return found.y_final[0]

    @shoal.kernel
    def slope(k):
        return shoal.grad(end)(k) if mode == "forward" else shoal.vjp(end, k)[1](1.0)[0]

    rates = np.linalg.solve(mass, COUPLING)
    np.testing.assert_allclose(
        slope(0.7), (rates @ scipy.linalg.expm(0.7 * rates) @ START)[0], 1e-5
    )


def bounded_by_nan(x):
    return (1 - x) ** 1.5 + 1e-3 * abs(x)


def bounded_by_raising(x):
    if x > 1:
        raise ValueError("x is a fraction")
    return abs(1 - x) + 1e-3 * x


def bounded_by_a_root(x):
    return math.sqrt(1 - x) + 1e-3


BOUNDED = bounded_by_nan, bounded_by_raising, bounded_by_a_root


@pytest.mark.parametrize(
    ("rate", "size"), some(BOUNDED, (2, 30), usually=list(zip(BOUNDED, (26, 2, 2), strict=True)))
)
def test_differences_go_to_the_side_where_the_function_is_defined(rate, size):
    def f(t, y):  # the two halves need opposite sides, and have one colour
        half = len(y) // 2
        return [-rate(x) for x in y[:half]] + [rate(-x) for x in y[half:]]

    start = np.repeat([1.0, -1.0], size // 2)
    found = solve_ivp(f, (0, 1), start, "Rodas", **TIGHT)
    wanted = scipy.integrate.solve_ivp(f, (0, 1), start, rtol=1e-10, atol=1e-12).y[:, -1]
    np.testing.assert_allclose(found.y_final, wanted, atol=1e-5)


def test_a_network_with_a_hub():
    size = 140
    taken, given = np.arange(1, size), np.arange(2, size + 1) % size
    changes = np.eye(size)[:, given] - np.eye(size)[:, taken]
    changes[0] -= 1

    def f(t, y, rate):
        return changes @ (rate * y[taken] * y[0]) + 1

    start = np.linspace(1, 2, size)
    found = solve_ivp(f, (0, 1), start, "Rodas", args=(30.0,), **TIGHT)
    np.testing.assert_allclose(found.y_final, by_scipy(f, 1, start, 30.0), 1e-6)


def chain(t, y, neighbours: shoal.Table):
    return 50 * (y[neighbours] - y) - y**2


@pytest.mark.parametrize("method", ["Rodas", "BDF"] if IS_LONG else ["Rodas"])
def test_jac_sparsity_stands_in_for_a_table_of_indices(method):
    start, neighbours = np.linspace(1, 2, 16), np.roll(np.arange(16), 1)
    pattern = scipy.sparse.csr_array(np.eye(16) + np.eye(16)[neighbours])

    def solve(table):
        return solve_ivp(chain, (0, 1), start, method, args=(table,), jac_sparsity=pattern, **TIGHT)

    np.testing.assert_allclose(
        solve(neighbours).y_final, by_scipy(chain, 1, start, neighbours), 1e-5
    )
    others = solve(np.roll(neighbours, 1))
    if method == "Rodas":
        assert others.status == Status.FAILED
    else:
        wanted = by_scipy(chain, 1, start, np.roll(neighbours, 1))
        np.testing.assert_allclose(others.y_final, wanted, 1e-5)


def test_a_jac_sparsity_that_leaves_out_entries_gives_way_to_the_pattern_that_is_found():
    found = solve_ivp(
        lambda t, y: COUPLING @ y, (0, 1), START, "Rodas", jac_sparsity=np.eye(5), **TIGHT
    )
    np.testing.assert_allclose(found.y_final, scipy.linalg.expm(COUPLING) @ START, atol=1e-6)


def test_the_count_of_evaluations():
    def counted(f):
        found = solve_ivp(f, (0, 1), np.ones(6), "Rodas", first_step=1e-3, max_steps=1)
        return found.nfev - 1

    assert counted(lambda t, y: -y) == 6
    assert counted(lambda t, y: t - y) == 7
    assert counted(lambda t, y: np.roll(y, 1) - np.abs(y)) == 6 + 2


def test_a_large_sparse_matrix_is_never_dense():
    size = 10**6
    twice = scipy.sparse.coo_array(([1, 2, 0, 5], ([7, 7, 3, 2], [9, 9, 3, size - 1])), (size,) * 2)
    assert tuple(constant_matrix(twice, "mass", size)) == (size, (2, 7), (size - 1, 9), (5.0, 3.0))
