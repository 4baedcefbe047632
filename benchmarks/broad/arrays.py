"""The kernels whose samples have arrays of their own, large or indexed at run time.

arrays.cu has each in CUDA C++, with the same constants.
"""

import functools
import math

import numpy as np

from benchmarks.broad.problems import Collection

PROBLEMS = Collection()
add = functools.partial(PROBLEMS.add, allocates=True)


@add(lambda r, n: (np.linspace(80, 120, n), 100.0), cuda=1e5, cpu=2e3)
def tree(s, strike):
    """An American put on a binomial tree."""
    m = 128
    u = math.exp(0.3 / math.sqrt(m))
    q = (1.0004 - 1 / u) / (u - 1 / u)
    v, price = np.zeros(129), s / u**m
    for j in range(m + 1):
        v[j] = max(strike - price, 0.0)
        price *= u * u
    for i in range(m - 1, -1, -1):
        price = s / u**i
        for j in range(i + 1):
            v[j] = max((q * v[j + 1] + (1 - q) * v[j]) / 1.0004, strike - price)
            price *= u * u
    return v[0]


@add(lambda r, n: (r.uniform(0.1, 2, n), 40), cuda=2e5, cpu=1e3)
def tridiagonal(diffusivity, steps):
    """The heat left in a rod with cold ends, by backward Euler and the Thomas algorithm."""
    n = 200
    dx, dt = 1 / (n + 1), 1e-3
    r = diffusivity * dt / dx**2
    u, c, d = np.ones(n), np.empty(n), np.empty(n)
    for _ in range(steps):
        c[0] = -r / (1 + 2 * r)
        d[0] = u[0] / (1 + 2 * r)
        for j in range(1, n):
            pivot = 1 + 2 * r + r * c[j - 1]
            c[j] = -r / pivot
            d[j] = (u[j] + r * d[j - 1]) / pivot
        u[n - 1] = d[n - 1]
        for j in range(n - 2, -1, -1):
            u[j] = d[j] - c[j] * u[j + 1]
    return u.sum() * dx


@add(lambda r, n: (r.uniform(0.5, 1.3, n), r.integers(50, 256, n), 3000), cuda=5e5, cpu=4e3)
def ring(x, delay, steps):
    """The Mackey-Glass equation by Euler's method, with its past in a ring buffer."""
    past = np.full(256, x)
    for step in range(steps):
        past[step % 256] = x
        delayed = past[(step - delay) % 256]
        x += 0.1 * (0.2 * delayed / (1 + delayed**10) - 0.1 * x)
    return x


@add(lambda r, n: (r.integers(0, 2**31, n),), cuda=5e5, cpu=1e4)
def insertion_sort(seed):
    """The ninth decile of 150 pseudo-random numbers."""
    x = np.empty(150)
    for i in range(150):
        seed = (1103515245 * seed + 12345) % 2**31
        x[i] = seed / 2**31
    for i in range(1, 150):
        value, j = x[i], i
        while j > 0 and x[j - 1] > value:
            x[j] = x[j - 1]
            j -= 1
        x[j] = value
    return x[135]


@add(lambda r, n: (r.integers(0, 2**31, n),), cuda=1e6, cpu=1e4)
def sort(seed):
    """The same, by `np.sort`."""
    x = np.empty(150)
    for i in range(150):
        seed = (1103515245 * seed + 12345) % 2**31
        x[i] = seed / 2**31
    return np.sort(x)[135]


def lorenz96_by_loops(forcing, steps):
    """For Numba, whose `np.roll` is slow. No step allocates, and the long loops vectorise."""
    n, h = 1000, 0.01
    y = forcing + np.arange(n) % 7
    k1, k2, k3, k4, stage = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n)

    def slope(y, k):
        for j in (0, 1, n - 1):
            k[j] = (y[(j + 1) % n] - y[j - 2]) * y[j - 1] - y[j] + forcing
        for j in range(n - 3):
            k[j + 2] = (y[j + 3] - y[j]) * y[j + 1] - y[j + 2] + forcing

    for _ in range(steps):
        slope(y, k1)
        for j in range(n):
            stage[j] = y[j] + h / 2 * k1[j]
        slope(stage, k2)
        for j in range(n):
            stage[j] = y[j] + h / 2 * k2[j]
        slope(stage, k3)
        for j in range(n):
            stage[j] = y[j] + h * k3[j]
        slope(stage, k4)
        for j in range(n):
            y[j] += h / 6 * (k1[j] + 2 * k2[j] + 2 * k3[j] + k4[j])
    return 0.5 * np.sum(y * y)


@add(lambda r, n: (r.uniform(4, 12, n), 20), cuda=6e4, cpu=256, by_loops=lorenz96_by_loops)
def lorenz96(forcing, steps):
    """The energy of 1,000 equations under Runge-Kutta 4, before chaos magnifies the rounding."""

    def slope(y):
        return (np.roll(y, -1) - np.roll(y, 2)) * np.roll(y, 1) - y + forcing

    h = 0.01
    y = forcing + np.arange(1000) % 7
    for _ in range(steps):
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return 0.5 * np.sum(y * y)
