"""Problems of Moré, Garbow and Hillstrom, and fits like NIST's, each with its usual start."""

import math

import numpy as np
from scipy import optimize


def _helical(x):
    turn = math.atan(x[1] / x[0]) / (2 * math.pi) + (0.5 if x[0] < 0 else 0.0)
    return [10 * (x[2] - 10 * turn), 10 * (math.hypot(x[0], x[1]) - 1), x[2]]


def _powell_singular(x):
    a, b, c, d = x
    return [a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2]


def _freudenstein(x):
    a, b = x
    return [a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b]


def _wood(x):
    a, b, c, d = x
    firsts = [10 * (b - a * a), 1 - a, 90**0.5 * (d - c * c), 1 - c]
    return [*firsts, 10**0.5 * (b + d - 2), (b - d) / 10**0.5]


def _almost_linear(x):
    return np.append(x[:-1] + np.sum(x) - (len(x) + 1), np.prod(x) - 1)


def _trigonometric(x):
    return len(x) - np.sum(np.cos(x)) + np.arange(1, len(x) + 1) * (1 - np.cos(x)) - np.sin(x)


def _tridiagonal(x):
    return (3 - 2 * x) * x - np.append(0, x[:-1]) - 2 * np.append(x[1:], 0) + 1


def boundary_value(x):
    h = 1 / (len(x) + 1)
    source = h * h * (x + h * np.arange(1, len(x) + 1) + 1) ** 3 / 2
    return 2 * x - np.append(0, x[:-1]) - np.append(x[1:], 0) + source


def _chebyquad(x):
    u, before, now, found = 2 * x - 1, np.ones(5), 2 * x - 1, []
    for degree in (1, 2, 3, 4, 5):
        found.append(np.mean(now) + (0 if degree % 2 else 1 / (degree * degree - 1)))
        before, now = now, 2 * u * now - before
    return found


def _weak_acid(x):
    h, base, hydroxide = x
    return [h * base - 1.8e-5 * (0.1 - base), h * hydroxide - 1e-14, h - base - hydroxide]


def _diode(x):
    return [x[1] - 1e-12 * (np.exp(x[0] / 0.026) - 1), 5 - x[0] - 1000 * x[1]]


def _pipes(x):
    return [x[0] + x[1] - 1, 3 * x[0] * abs(x[0]) - 7 * x[1] * abs(x[1])]


SYSTEMS = {
    "rosenbrock": (lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1]),
    "freudenstein": (_freudenstein, [0.5, -2]),
    "powell_scaled": (
        lambda x: [1e4 * x[0] * x[1] - 1, np.exp(-x[0]) + np.exp(-x[1]) - 1.0001],
        [0, 1],
    ),
    "helical": (_helical, [-1, 0, 0]),
    "powell_singular": (_powell_singular, [3, -1, 0, 1]),
    "almost_linear": (_almost_linear, [0.5] * 10),
    "trigonometric": (_trigonometric, [0.2] * 5),
    "tridiagonal": (_tridiagonal, [-1] * 9),
    "boundary_value": (boundary_value, [-0.2] * 24),
    "chebyquad": (_chebyquad, [1 / 6, 2 / 6, 3 / 6, 4 / 6, 5 / 6]),
    "weak_acid": (_weak_acid, [1e-3, 1e-3, 1e-7]),
    "diode": (_diode, [0.6, 1e-3]),
    "pipes": (_pipes, [0, 0]),
}

_I = np.arange(1.0, 21)
_TEN, _BARD = _I[:10], _I[:15]
_BARD_Y = np.array([14, 18, 22, 25, 29, 32, 35, 39, 37, 58, 73, 96, 134, 210, 439]) / 100
_BARD_V, _BARD_W = 16 - _BARD, np.minimum(_BARD, 16 - _BARD)


def _box(x):
    t = _TEN / 10
    return np.exp(-t * x[0]) - np.exp(-t * x[1]) - x[2] * (np.exp(-t) - np.exp(-10 * t))


def _brown_dennis(x):
    t = _I / 5
    return (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2


def _beale(x):
    return [y - x[0] * (1 - x[1] ** k) for k, y in ((1, 1.5), (2, 2.25), (3, 2.625))]


SQUARES = {
    **{name: SYSTEMS[name] for name in [*SYSTEMS][:8]},
    "brown_scaled": (lambda x: [x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2], [1, 1]),
    "beale": (_beale, [1, 1]),
    "jennrich": (lambda x: 2 + 2 * _TEN - np.exp(_TEN * x[0]) - np.exp(_TEN * x[1]), [0.3, 0.4]),
    "bard": (lambda x: _BARD_Y - x[0] - _BARD / (_BARD_V * x[1] + _BARD_W * x[2]), [1, 1, 1]),
    "box": (_box, [0, 10, 20]),
    "wood": (_wood, [-3, -1, -3, -1]),
    "brown_dennis": (_brown_dennis, [25, 5, -5, -1]),
    "penalty": (lambda x: np.append(1e-5**0.5 * (x - 1), x @ x - 0.25), [1, 2, 3, 4]),
}


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def peak(t, a, mean, width, c):
    return a * np.exp(-0.5 * ((t - mean) / width) ** 2) + c


def _thurber(t, a, b, c, d, e, f, g):
    return (a + t * (b + t * (c + t * d))) / (1 + t * (e + t * (f + t * g)))


def _two_peaks(t, a, m, w, b, n, v):
    return peak(t, a, m, w, 0) + peak(t, b, n, v, 0)


# A model, its points, its true parameters, a start, and the noise as a part of the largest value.
CURVES = {
    "decay": (decay, np.linspace(0, 4, 30), [2.5, 1.3, 0.5], [1, 1, 1], 0.02),
    "misra": (
        lambda t, a, k: a * (1 - np.exp(-k * t)),
        *(np.linspace(77, 760, 14), [239, 5.5e-4], [500, 1e-4], 0.001),
    ),
    "thurber": (
        *(_thurber, np.linspace(-3, 2.2, 37), [1288, 1491, 583, 75, 0.966, 0.398, 0.0497]),
        *([1000, 1000, 400, 40, 0.7, 0.3, 0.03], 0.008),
    ),
    "peak": (peak, np.linspace(400, 700, 200), [3, 532, 12, 0.2], [1, 520, 30, 0], 0.05),
    "two_peaks": (
        *(_two_peaks, np.linspace(0, 10, 100), [2, 3.5, 0.7, 1, 6, 1]),
        *([1, 3, 1, 1, 7, 1], 0.02),
    ),
    "logistic": (
        lambda t, top, k, half: top / (1 + np.exp(-k * (t - half))),
        *(np.linspace(0, 60, 25), [900, 0.25, 28], [500, 1, 20], 0.02),
    ),
    "michaelis": (
        lambda s, v, k: v * s / (k + s),
        *(np.geomspace(1e-6, 1e-3, 8), [3e-8, 4e-5], [1e-8, 1e-4], 0.03),
    ),
    "arrhenius": (
        lambda t, a, e: a * np.exp(-e / (8.314 * t)),
        *(np.linspace(300, 400, 12), [2e9, 6e4], [1e9, 5e4], 0.01),
    ),
    "meyer": (
        lambda t, a, b, c: a * np.exp(b / (t + c)),
        *(np.linspace(50, 125, 16), [0.0056, 6181, 345], [0.02, 4000, 250], 1e-4),
    ),
    "hill": (
        lambda d, top, half, n: top * d**n / (half**n + d**n),
        *(np.linspace(0, 20, 21), [100, 4, 2.2], [50, 1, 1], 0.03),
    ),
    "two_decays": (
        lambda t, a, k, b, m: a * np.exp(-k * t) + b * np.exp(-m * t),
        *(np.linspace(0, 8, 50), [3, 2.5, 1, 0.3], [1, 1, 1, 0.1], 0.005),
    ),
    "broken_line": (
        lambda t, a, b, knee: a + b * np.maximum(t - knee, 0),
        *(np.linspace(0, 10, 21), [1, 0.8, 4.1], [0, 1, 5], 0.05),
    ),
}


def _rows(kind, function):
    return {"type": kind, "fun": function}


_RISKS = np.cov(np.random.default_rng(0).normal(size=(6, 40))) / 25
# Mostly Hock and Schittkowski's: a function, its constraints, its bounds and a start.
CONSTRAINED = {
    "6": (
        lambda x: (1 - x[0]) ** 2,
        _rows("eq", lambda x: 10 * (x[1] - x[0] ** 2)),
        None,
        [-1.2, 1],
    ),
    "7": (
        lambda x: np.log(1 + x[0] ** 2) - x[1],
        *(_rows("eq", lambda x: (1 + x[0] ** 2) ** 2 + x[1] ** 2 - 4), None, [2, 2]),
    ),
    "37": (
        lambda x: -x[0] * x[1] * x[2],
        *(optimize.LinearConstraint([1, 2, 2], 0, 72), [(0, 42)] * 3, [10, 10, 10]),
    ),
    "39": (
        lambda x: -x[0],
        _rows("eq", lambda x: [x[1] - x[0] ** 3 - x[2] ** 2, x[0] ** 2 - x[1] - x[3] ** 2]),
        *(None, [2, 2, 2, 2]),
    ),
    "71": (
        lambda x: x[0] * x[3] * (x[0] + x[1] + x[2]) + x[2],
        [_rows("ineq", lambda x: np.prod(x) - 25), _rows("eq", lambda x: x @ x - 40)],
        *([(1, 5)] * 4, [1, 5, 5, 1]),
    ),
    "disc": (
        optimize.rosen,
        *(optimize.NonlinearConstraint(lambda x: x @ x, -np.inf, 1), None, [0.5, 0]),
    ),
    "can": (
        lambda x: 2 * np.pi * x[0] * (x[0] + x[1]),
        *(_rows("eq", lambda x: np.pi * x[0] ** 2 * x[1] - 330), [(0.1, None)] * 2, [1, 1]),
    ),
    "portfolio": (
        lambda w: w @ _RISKS @ w - w @ _I[:6] / 100,
        *(_rows("eq", lambda w: np.sum(w) - 1), [(0, 1)] * 6, [1 / 6] * 6),
    ),
    "linear": (
        lambda x: -3 * x[0] - 5 * x[1],
        optimize.LinearConstraint([[1, 0], [0, 2], [3, 2], [1, 1]], ub=[4, 12, 18, 8]),
        *([(0, None)] * 2, [0, 0]),
    ),
}


def starts_near(start, count, spread):
    """The start itself, and others that differ by factors and by shifts."""
    rng, start = np.random.default_rng(len(start)), np.array(start, float)
    shape = count, len(start)
    found = start * np.exp(spread * rng.normal(size=shape))
    found += (start == 0) * spread * rng.normal(size=shape)
    found[0] = start
    return found


def noisy_data(name, count):
    model, points, true, _, noise = CURVES[name]
    clean = model(points, *true)
    return clean + noise * clean.max() * np.random.default_rng(1).normal(size=(count, len(points)))
