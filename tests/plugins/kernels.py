"""Kernels that between them use every role, and arguments for them."""

import math
from typing import NamedTuple

import numpy as np

import shoal

DENSITY = np.exp(-np.linspace(0, 5, 50))


class Landing(NamedTuple):
    place: float
    steps: int


@shoal.kernel
def fall(height, velocity: shoal.Vec[2], drag=0.25, order: shoal.Static = 2, dt=1 / 64):
    assert height >= 0, "it starts underground"
    x, steps, v = 0.0, 0, velocity.copy()
    while height > 0:
        v -= dt * drag * DENSITY[min(int(height), 49)] * abs(v) ** (order - 1) * v
        v[1] -= dt * 9.81
        x, height, steps = x + dt * v[0], height + dt * v[1], steps + 1
    return Landing(x, steps)


@shoal.kernel
def wander(rng: shoal.Rng, grid: shoal.Table, path: shoal.Row, tally: shoal.Accumulator):
    for at in range(len(path)):
        path[at] += grid[rng.integers(len(grid)), at % grid.shape[1]]
    tally[shoal.sample_index() % len(tally), 1] += 1


@shoal.kernel
def push(v, force, dt):
    return {"v": v + dt * force}


@shoal.kernel
def move(x, v, dt):
    return {"x": x + dt * v, "energy": math.fabs(v) * v / 2}


def falling(n):
    rng = np.random.default_rng(n)
    return rng.uniform(0, 60, n), rng.normal(size=(n, 2))


def wandering(n, rows=3):
    return 7, np.arange(rows * 4.0).reshape(rows, 4), np.ones((n, 6)), np.zeros((5, 2), np.int64)


@shoal.kernel(math="exact")
def smoothed(v: shoal.Vec[200], passes):
    for _ in range(passes):
        v = 0.5 * (v + np.roll(v, 1))
    return v


PLUGINS = {
    "fall": (fall, falling(2)),
    "wander": (wander, wandering(2)),
    "push": (push, (np.zeros(1), np.zeros(1), 0.5)),
    "move": (move, {"x": np.zeros(1), "v": np.zeros(1), "dt": 0.5}),
}
