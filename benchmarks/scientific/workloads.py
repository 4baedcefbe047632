"""Each is a function of one sample as SciPy's users write it, with a maker of its inputs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import integrate, optimize

import shoal


class Workload(NamedTuple):
    """`equation` is a root's function of arrays with its bracket, for `find_root`."""

    function: Callable
    inputs: Callable
    rtol: float
    equation: tuple | None = None


def uniform(*ranges):
    return lambda rng, n: [rng.uniform(low, high, n) for low, high in ranges]


def anomaly(mean, e):
    return optimize.brentq(lambda x: x - e * math.sin(x) - mean, 0, 2 * math.pi)


def distance(z, matter):
    """The comoving distance to a redshift, in Hubble lengths."""
    return integrate.quad(lambda u: 1 / math.sqrt(matter * (1 + u) ** 3 + 1 - matter), 0, z)[0]


def fermi_dirac(eta):
    """The integral of order 1/2, which has a root at one end and no other end."""

    def occupied(x):
        weight = math.exp(eta - x)
        return math.sqrt(x) * weight / (1 + weight)

    return integrate.quad(occupied, 0, math.inf)[0]


def friction(reynolds, roughness):
    def colebrook(f):
        return 1 / math.sqrt(f) + 2 * math.log10(roughness / 3.7 + 2.51 / (reynolds * math.sqrt(f)))

    return optimize.brentq(colebrook, 0.005, 0.1)


def colebrook_of_arrays(f, reynolds, roughness):
    return 1 / np.sqrt(f) + 2 * np.log10(roughness / 3.7 + 2.51 / (reynolds * np.sqrt(f)))


def pipes(rng, n):
    return [10**x for x in uniform((3.7, 8), (-6, -1.5))(rng, n)]


def band_radiance(temperature, longest):
    """A black body's radiance from 0.3 micrometres to the longest wavelength."""

    def planck(length):
        return 1.191e8 / (length**5 * (np.exp(14388 / (length * temperature)) - 1))

    return integrate.quad(planck, 0.3, longest)[0]


TIMES = np.linspace(0, 4, 20)


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


def decay_fit(y: shoal.Vec[20]):
    return optimize.curve_fit(decay, TIMES, y, p0=(1.0, 1.0, 0.0))[0]


def noisy_decays(rng, n):
    truth = (x[:, None] for x in uniform((1, 3), (0.5, 2), (0.2, 1))(rng, n))
    return [decay(TIMES, *truth) + rng.normal(0, 0.02, (n, len(TIMES)))]


WORKLOADS = {
    "Kepler's equation, `brentq`": Workload(
        anomaly,
        uniform((0, 2 * math.pi), (0, 0.95)),
        1e-10,
        (lambda x, mean, e: x - e * np.sin(x) - mean, (0, 2 * math.pi)),
    ),
    "a comoving distance, `quad`": Workload(distance, uniform((0.1, 10), (0.2, 0.4)), 1e-8),
    "a Fermi-Dirac integral, `quad`": Workload(fermi_dirac, uniform((-5, 20)), 1e-8),
    "a decay of 20 points, `curve_fit`": Workload(decay_fit, noisy_decays, 1e-4),
    # Nothing was tuned on these.
    "Colebrook's equation, `brentq`": Workload(
        friction, pipes, 1e-9, (colebrook_of_arrays, (0.005, 0.1))
    ),
    "a band of Planck's law, `quad`": Workload(band_radiance, uniform((300, 6000), (2, 20)), 1e-8),
}
