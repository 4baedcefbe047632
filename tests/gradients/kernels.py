"""Kernels that several tests differentiate, written so that PyTorch and JAX can run one sample."""

import numpy as np

import shoal


def settle(x, rate, sin=np.sin):
    """A loop whose length depends on the sample."""
    total = 0.0 * x
    while x > 0.1:
        total = total + sin(rate * x)
        x = x * rate
    return total * x


@shoal.kernel
def settling(x, rate):
    return settle(x, rate)


@shoal.kernel
def looked_up(v: shoal.Vec[2], table: shoal.Table, at):
    return {"sum": v[0] * table[at] ** 2 + v[1] * table[0], "twice": 2 * v * v[0], "at": at + 1}


@shoal.kernel
def traced(x, trail: shoal.Row, total: shoal.Accumulator):
    for i in range(len(trail)):
        x = np.sin(x + trail[i])
        trail[i] = x * x
        total[i % 2] += x
    return x


@shoal.kernel
def noisy(x, rng: shoal.Rng):
    return np.exp(x * rng.normal())


@shoal.kernel
def rooted(x, scale):
    assert x >= 0
    return scale * np.sqrt(x)


@shoal.kernel
def turned(z, angle):
    return z * z * np.exp(1j * angle) + abs(z)
