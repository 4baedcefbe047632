"""The equations, as a user would write them, with their spans and sweeps.

Each sweep is in order, which suits the peers whose lanes wait for one another.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.integrate


def lorenz(t, y, rho):
    return [10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


def kepler(t, y):
    pull = -((y[0] ** 2 + y[1] ** 2) ** -1.5)
    return [y[2], y[3], pull * y[0], pull * y[1]]


def at_pericentre(eccentricity):
    return [1 - eccentricity, 0, 0, np.sqrt((1 + eccentricity) / (1 - eccentricity))]


def kepler_exactly(start, end):
    """The state at `end` from Kepler's equation, in extended precision."""
    nearest, *_, speed = np.asarray(start, np.longdouble)
    axis, e = 1 / (2 / nearest - speed**2), nearest * speed**2 - 1
    mean = angle = end * axis**-1.5
    for _ in range(20):
        angle -= (angle - e * np.sin(angle) - mean) / (1 - e * np.cos(angle))
    cos, sin, squash = np.cos(angle), np.sin(angle), np.sqrt(1 - e * e)
    pace = axis**-0.5 / (1 - e * cos)
    return np.array([axis * (cos - e), axis * squash * sin, -pace * sin, pace * squash * cos])


MASSES = (1.0, 1e-3, 3e-4, 5e-5, 5e-5, 1e-5)


def six_bodies(t, y):
    bodies = y.reshape(6, 6)
    slope = np.zeros_like(bodies)
    slope[:, :3] = bodies[:, 3:]
    for i in range(6):
        for j in range(i):
            gap = bodies[j, :3] - bodies[i, :3]
            pull = gap * (gap @ gap) ** -1.5
            slope[i, 3:] += MASSES[j] * pull
            slope[j, 3:] -= MASSES[i] * pull
    return slope.ravel()


def star_and_planets(eccentricity):
    bodies = np.zeros((6, 6))
    for i, radius in enumerate((1.0, 1.8, 3.7, 5.8, 7.6), 1):
        cos, sin, speed = np.cos(2 * i), np.sin(2 * i), np.sqrt((1 + eccentricity) / radius)
        bodies[i] = radius * cos, radius * sin, 0, -speed * sin, speed * cos, 0.02 * i * speed
    return bodies.ravel()


def robertson(t, y, k):
    decay, back, pairing = k * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return [back - decay, decay - back - pairing, pairing]


def hires(t, y, k):
    binding = k * y[5] * y[7]
    return [
        -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
        1.71 * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
        -binding + 0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6],
        binding - 1.81 * y[6],
        -binding + 1.81 * y[6],
    ]


# Verwer's air pollution: each reaction's rate, and the species that it takes and gives.
# fmt: off
REACTIONS = (
    (0.35, (0,), (1, 2)), (26.6, (1, 3), (0,)), (1.23e4, (4, 1), (0, 5)),
    (8.6e-4, (6,), (4, 4, 7)), (8.2e-4, (6,), (7,)), (1.5e4, (6, 5), (4, 7)),
    (1.3e-4, (8,), (4, 7, 9)), (2.4e4, (8, 5), (10,)), (1.65e4, (10, 1), (0, 9, 11)),
    (9e3, (10, 0), (12,)), (0.022, (12,), (0, 10)), (1.2e4, (9, 1), (0, 13)),
    (1.88, (13,), (4, 6)), (1.63e4, (0, 5), (14,)), (4.8e6, (2,), (3,)),
    (3.5e-4, (3,), (15,)), (0.0175, (3,), (2,)), (1e8, (15,), (5, 5)),
    (4.44e11, (15,), (2,)), (1.24e3, (16, 5), (4, 17)), (2.1, (18,), (1,)),
    (5.78, (18,), (0, 2)), (0.0474, (0, 3), (18,)), (1.78e3, (18, 0), (19,)),
    (3.12, (19,), (0, 18)),
)
# fmt: on
POLLUTED_AIR = (0, 0.2, 0, 0.04, 0, 0, 0.1, 0.3, 0.01, 0, 0, 0, 0, 0, 0, 0, 0.007, 0, 0, 0)


def pollu(t, y, sunlight):
    slope = np.zeros_like(y)
    for index, (rate, taken, given) in enumerate(REACTIONS):
        flow = rate * sunlight if index == 0 else rate
        for species in taken:
            flow = flow * y[species]
        for species in taken:
            slope[species] -= flow
        for species in given:
            slope[species] += flow
    return slope


CELLS = 100


def diffusion(values, edge):
    padded = np.concatenate(([edge], values, [edge]))
    return (CELLS + 1) ** 2 / 50 * (padded[:-2] - 2 * values + padded[2:])


def brusselator(t, y, b):
    u, v = y[0::2], y[1::2]
    slope = np.empty_like(y)
    slope[0::2] = 1 + u * u * v - (b + 1) * u + diffusion(u, 1.0)
    slope[1::2] = b * u - u * u * v + diffusion(v, 3.0)
    return slope


def ripple():
    places = np.arange(1, CELLS + 1) / (CELLS + 1)
    return np.column_stack([1 + np.sin(2 * np.pi * places), np.full(CELLS, 3.0)]).ravel()


@dataclass(frozen=True)
class Problem:
    """An equation from time 0 to `end`, swept over a range.

    The swept number is an argument of `slope`, unless `start` is a function of it. Errors are
    relative in components above `floor`, and every solver's `atol` is `floor` times its `rtol`.
    """

    slope: Callable
    start: object
    end: float
    sweep: tuple[float, float]
    floor: float = 1.0
    is_stiff: bool = False
    exactly: Callable | None = None

    def samples(self, count, dtype=float):
        """Each sample's first state, and a tuple of the arrays of its arguments."""
        # Rounded, so that every precision solves the same equations.
        values = np.linspace(*self.sweep, count).astype(np.float32).astype(float)
        if callable(self.start):
            return np.array([self.start(value) for value in values], dtype), ()
        return np.tile(np.array(self.start, dtype), (count, 1)), (values.astype(dtype),)

    def reference(self, start, *args):
        if self.exactly:
            return self.exactly(start, self.end).astype(float)
        method, rtol = ("Radau", 1e-9) if self.is_stiff else ("DOP853", 2.3e-14)
        return self.by_scipy(method, rtol, start, *args)

    def by_scipy(self, method, rtol, start, *args):
        found = scipy.integrate.solve_ivp(
            self.slope, (0, self.end), start, method, args=args, rtol=rtol, atol=rtol * self.floor
        )
        assert found.success, found.message
        return found.y[:, -1]

    def in_symbols(self):
        """SymPy's symbols for the state and the arguments, and its expressions for the slope."""
        import sympy

        (start,), args = self.samples(1)
        state = [sympy.Symbol(f"y{i:03}") for i in range(len(start))]
        args = sympy.symbols(f"p:{len(args)}")
        return state, args, list(self.slope(None, np.array(state), *args))


LORENZ = Problem(lorenz, (1, 0, 0), 10.0, (0, 21))
KEPLER = Problem(kepler, at_pericentre, 20 * np.pi, (0, 0.7), exactly=kepler_exactly)
SIX_BODIES = Problem(six_bodies, star_and_planets, 20 * np.pi, (0, 0.1))
ROBERTSON = Problem(robertson, (1, 0, 0), 1e5, (0.02, 0.08), 1e-4, True)
HIRES = Problem(hires, (1, 0, 0, 0, 0, 0, 0, 0.0057), 321.8122, (200, 360), 1e-4, True)
POLLU = Problem(pollu, POLLUTED_AIR, 60.0, (0.5, 1.5), 1e-4, True)
BRUSSELATOR = Problem(brusselator, tuple(ripple()), 10.0, (2.5, 3.5), 1.0, True)
