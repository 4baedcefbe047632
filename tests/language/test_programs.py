"""Programs as scientists write them, with no thought for the compiler, against the interpreter."""

import itertools
import sys
from dataclasses import dataclass

import numpy as np
import scipy.constants
from scipy.stats import norm

import shoal
from tests.support import interpreted

MASSES = np.array([1.0, 2.0, 3.0])
REACTIONS, RATES = np.array([[-1, 1, 0], [0, -2, 1]]), np.array([1.0, 3.0])
X = np.linspace(0.2, 2, 5)


def assert_close_to_python(function, device, *args):
    kernel = shoal.kernel(function, device=device)
    np.testing.assert_allclose(kernel(*args), interpreted(kernel, *args), rtol=1e-9, atol=1e-12)


def test_three_bodies_by_broadcasting(device):
    def kinetic_energy(position: shoal.Mat[3, 3], velocity: shoal.Mat[3, 3]):
        for _ in range(20):
            apart = position[None, :, :] - position[:, np.newaxis, :]
            squared = np.sum(apart**2, axis=-1)
            np.fill_diagonal(squared, np.inf)
            velocity += 0.01 * (apart * (MASSES * squared**-1.5)[..., None]).sum(axis=1)
            position += 0.01 * velocity
        return 0.5 * np.einsum("i,ij,ij->", MASSES, velocity, velocity)

    states = np.random.default_rng(0).normal(size=(2, 5, 3, 3))
    assert_close_to_python(kinetic_energy, device, *states)


def test_newtons_method_on_keplers_equation(device):
    def anomaly(mean, e, tolerance=1000 * sys.float_info.epsilon):
        eccentric = mean if e < 0.8 else np.pi
        for attempt in itertools.count():
            change = (eccentric - e * np.sin(eccentric) - mean) / (1 - e * np.cos(eccentric))
            eccentric -= change
            # A reduction of one number is fine in a helper.
            if (lambda error: np.max(np.abs(error)))(change) < tolerance + sys.float_info.min:
                return eccentric
            if attempt > 50:
                raise RuntimeError(f"no convergence after {attempt} attempts")

    assert_close_to_python(anomaly, device, X, X / 2.1)


def test_smooth_mandelbrot_colours(device):
    def colour(x):
        c, z = complex(x - 1.5, 0.3), 0
        for n in range(200):
            if abs(z) > 2:
                return n + 1 - np.log(np.log2(abs(z)))
            z = z**2 + c
        return 200

    assert_close_to_python(colour, device, X)


def test_black_scholes_with_scipys_normal_distribution(device):
    def call(spot, strike=100, years=1, rate=0.05, sigma=0.2):
        d1 = (np.log(spot / strike) + (rate + sigma**2 / 2) * years) / (sigma * np.sqrt(years))
        d2 = d1 - sigma * years**0.5
        price = spot * norm.cdf(d1) - strike * np.exp(-rate * years) * norm.cdf(d2)
        return price, norm.pdf(d1), norm.sf(spot, 100, scale=20), norm.pdf(d1, scale=spot - 90)

    assert_close_to_python(call, device, 50 + 50 * X)


def test_an_american_put_on_a_shrinking_tree(device):
    def put(spot, strike=100.0):
        up = np.exp(0.2 / 12**0.5)
        p = (1 - 1 / up) / (up - 1 / up)
        values = np.maximum(strike - spot * up ** np.arange(-12, 13, 2), 0)
        for i in range(11, -1, -1):
            values = p * values[1:] + (1 - p) * values[:-1]
            values = np.maximum(values, strike - spot * up ** np.arange(-i, i + 1, 2))
        return values[0]

    assert_close_to_python(put, device, 50 + 50 * X)


def test_a_kalman_filter_with_missing_readings(device):
    def likelihood(readings: shoal.Row, noise):
        step, sensor = np.array([[1, 0.1], [0, 1]]), np.array([[1, 0]])
        x, spread, total = np.zeros((2, 1)), np.eye(2) * 500, 0
        for reading in readings:
            x, spread = step @ x, step.dot(spread).dot(step.T) + noise * np.diag([1, 2])
            if np.isnan(reading):
                continue
            surprise, variance = reading - sensor @ x, sensor @ spread @ sensor.T + 0.5
            gain = spread @ sensor.T @ np.linalg.inv(variance)
            x += gain @ surprise
            spread = (np.identity(2) - gain @ sensor) @ spread
            total -= 0.5 * (surprise.T @ np.linalg.solve(variance, surprise)).item()
        return total

    readings = np.random.default_rng(0).normal(size=(5, 40))
    assert_close_to_python(likelihood, device, np.where(readings > 1, np.nan, readings), X)


def test_mass_action_kinetics(device):
    def react(c: shoal.Vec[3]):
        for _ in np.arange(0, 10, 0.125):
            c += 0.125 * REACTIONS.T @ (RATES * np.prod(c ** np.maximum(-REACTIONS, 0), axis=1))
            c[c < 0.01] = 0
        return c

    assert_close_to_python(react, device, np.random.default_rng(0).random((5, 3)))


@dataclass(frozen=True)
class Pendulum:
    length: float = 2.0

    @property
    def stiffness(self):
        return scipy.constants.g / self.length


def test_a_pendulum_with_its_parameters_in_a_dataclass(device):
    def quarter_period(angle, p: shoal.Static):
        speed = 0
        for t in np.arange(0, 100, 0.01):
            speed -= 0.01 * p.stiffness * np.sin(angle)
            angle += 0.01 * speed
            if angle < 0:
                return t
        return np.nan

    assert_close_to_python(quarter_period, device, X, Pendulum())


def test_series_with_integer_powers_beyond_64_bits(device):
    def sums(x):
        return sum(x**k / 3**k for k in range(70)), sum(x * 2**-k for k in range(70))

    assert_close_to_python(sums, device, X)


def test_a_vectorized_helper(device):
    ramp = np.vectorize(lambda x, knee: x if x > knee else 0.0)
    whole = np.vectorize(lambda x: 3 * x, otypes=[int])

    def f(x):
        return ramp(x, knee=1.0), ramp(x * MASSES, 2.0).sum(), whole(x)

    assert_close_to_python(f, device, X)
