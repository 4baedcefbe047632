"""The kernels that show whether a gain is general. Do not read or time them while tuning."""

import math

import numpy as np

import shoal
from benchmarks.broad.problems import Collection, float32

PROBLEMS = Collection()
add = PROBLEMS.add

# Loops and branches


@add(lambda r, n: (r.uniform(0.1, 50, n),), cuda=6e7, cpu=5e5)
def lambert(x):
    """Lambert's W by Halley's method: three or four passes."""
    w = math.log(1.0 + x)
    for _ in range(20):
        growth = math.exp(w)
        miss = w * growth - x
        step = miss / (growth * (w + 1.0) - (w + 2.0) * miss / (2.0 * w + 2.0))
        w -= step
        if abs(step) < 1e-7:
            break
    return w


@add(lambda r, n: (r.uniform(1.05, 1.6, n), 2000), cuda=3e6, cpu=5e3, outliers=0.001)
def neuron(current, steps):
    """An integrate-and-fire neuron: a dear branch at its rare spikes."""
    voltage = fatigue = strength = 0.0
    for _ in range(steps):
        voltage += 0.01 * (current - voltage - fatigue)
        fatigue *= 0.995
        if voltage > 1.0:
            strength += math.pow(1.0 + strength, -0.3) * math.erfc(fatigue)
            fatigue += 0.1 * math.tanh(strength)
            voltage = 0.0
    return strength


@add(lambda r, n: (*r.uniform(0, 4, (2, n)), 100), cuda=6e6, cpu=1e4, outliers=0.001)
def drifter(x, y, steps):
    """The dose along a line through a periodic lattice of sources: a common dear branch."""
    dose = 0.0
    for _ in range(steps):
        x, y = (x + 0.37) % 4.1, (y + 0.23) % 4.1
        distance = math.hypot(x - 2.0, y - 2.0)
        if distance < 1.6:
            dose += math.exp(-distance) / (0.1 + distance)
    return dose


# Special functions


@add(lambda r, n: (r.uniform(1, 20, n), r.uniform(0.5, 25, n)), cuda=3e7, cpu=3e5)
def chi_squared(a, x):
    """The regularised incomplete gamma function, by its series."""
    term = total = 1.0 / a
    k = a
    while term > 1e-14 * total:
        k += 1.0
        term *= x / k
        total += term
    return total * math.exp(a * math.log(x) - x - math.lgamma(a))


# Integers


@add(lambda r, n: (np.arange(n) + 10**6,), cuda=2e7, cpu=1.5e5)
def collatz(n):
    """Hailstone sequences of consecutive numbers: constant divisors."""
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@add(lambda r, n: (r.integers(1, 10**6, n), r.integers(10**6, 10**7, n)), cuda=4e7, cpu=5e5)
def bezout(a, b):
    """The extended Euclidean algorithm: each sample's own small divisors."""
    x, following = 1, 0
    while b != 0:
        quotient = a // b
        a, b = b, a - quotient * b
        x, following = following, x - quotient * following
    return x


# Tables


def pedigree(r: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
    mothers = (np.arange(20_000) * r.uniform(0.3, 1, 20_000)).astype(np.int64)
    return *r.integers(0, len(mothers), (2, n)), mothers


@add(pedigree, cuda=1e7, cpu=3e5)
def kinship(a, b, mothers: shoal.Table):
    """The generations between two animals, by way of their latest common ancestress."""
    generations = 0
    while a != b:
        if a > b:
            a = mothers[a]
        else:
            b = mothers[b]
        generations += 1
    return generations


def cell(r: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
    charges = np.linspace(0, 1, 48) ** 1.5
    return np.linspace(2, 12, n), charges, 3.0 + 0.7 * charges**0.2 + 0.5 * charges**3


@add(cell, cuda=1e6, cpu=3e3)
def battery(power, charges: shoal.Table, volts: shoal.Table):
    """A discharge along a short, uneven curve, for a sweep of loads."""
    charge, heat = 1.0, 0.0
    while charge > 0.02:
        current = power / np.interp(charge, charges, volts)
        charge -= 0.001 * current
        heat += 0.05 * current * current
    return heat


# float32


@add(lambda r, n: float32(r.uniform(-2, 2, n), r.uniform(3, 9, n)), cuda=3e7, cpu=4e4)
def beam(x, depth):
    """The intensity before a tapered array of 48 ultrasound emitters: exp, sqrt, sin and cos."""
    real = imaginary = 0.0
    for j in range(48):
        place = 0.05 * (float(j) - 23.5)
        distance = math.sqrt((x - place) * (x - place) + depth * depth)
        amplitude = math.exp(-place * place) / distance
        real += amplitude * math.cos(6.0 * distance)
        imaginary += amplitude * math.sin(6.0 * distance)
    return real * real + imaginary * imaginary


@add(lambda r, n: (*float32(*r.uniform(0.5, 2, (2, n))), 100), cuda=2e7, cpu=1e4)
def tumour(dose, hill, steps):
    """Gompertz growth under a decaying drug: log, pow, exp and division."""
    size = 0.1
    for day in range(steps):
        effect = math.pow(dose * math.exp(-0.03 * float(day)), hill)
        size += 0.05 * size * (math.log(5.0 / size) - 2.0 * effect / (1.0 + effect))
    return size


# Vectors, rows and accumulators


@add(lambda r, n: (r.uniform(0.1, 1, (n, 3, 3)), r.uniform(0.1, 1, (n, 3))), cuda=1e7, cpu=3e5)
def principal_axis(m: shoal.Mat[3, 3], start: shoal.Vec[3]):
    """Power iteration."""
    x, y, z = start
    change = 1.0
    while change > 1e-10:
        a, b, c = m @ [x, y, z]
        scale = 1.0 / math.sqrt(a * a + b * b + c * c)
        change = abs(a * scale - x) + abs(b * scale - y)
        x, y, z = a * scale, b * scale, c * scale
    return [x, y, z]


@add(lambda r, n: float32(r.uniform(0.5, 1, n), r.random((n, 125))), cuda=2e6, cpu=1e5)
def envelope(release, signal: shoal.Row):
    """An audio peak follower, in place."""
    peak = 0.0
    for j in range(len(signal)):
        peak = max(peak * release, signal[j])
        signal[j] = peak
    return peak


@add(lambda r, n: (r.uniform(0.1, 0.9, n), r.uniform(0.5, 1, (n, 45))), cuda=4e6, cpu=2e5)
def outline(cosine, radii: shoal.Row):
    """The perimeter of a closed contour, from its radii: an index that wraps around."""
    length = 0.0
    for j in range(len(radii)):
        a, b = radii[j], radii[(j + 1) % len(radii)]
        length += math.sqrt(a * a + b * b - 2.0 * a * b * cosine)
    return length


@add(lambda r, n: (500 * r.beta(2, 2, n), r.random(n), np.zeros(501)), cuda=2e7, cpu=8e6)
def deposit(position, charge, mesh: shoal.Accumulator):
    """Particles shared between their two nearest nodes."""
    node = int(position)
    share = position - float(node)
    mesh[node] += charge * (1.0 - share)
    mesh[node + 1] += charge * share
    return node
