import numpy as np

from benchmarks.libraries import numba_job
from benchmarks.libraries.numba_job import inline, jit

TILE = 128


@inline
def rk4(x, v, omega, zeta, dt, real):
    # A bare literal would turn float32 arithmetic into float64.
    two, half, sixth = real(2), dt / real(2), dt / real(6)
    stiffness, damping = omega * omega, two * zeta * omega
    a1 = -stiffness * x - damping * v
    v2 = v + half * a1
    a2 = -stiffness * (x + half * v) - damping * v2
    v3 = v + half * a2
    a3 = -stiffness * (x + half * v2) - damping * v3
    v4 = v + dt * a3
    a4 = -stiffness * (x + dt * v3) - damping * v4
    return x + sixth * (v + two * (v2 + v3) + v4), v + sixth * (a1 + two * (a2 + a3) + a4)


@jit
def one_by_one(x0, v0, omega, zeta, steps, dt, out):
    for i in range(len(out)):
        x, v = x0[i], v0[i]
        for _ in range(steps[i]):
            x, v = rk4(x, v, omega[i], zeta[i], dt, out.dtype.type)
        out[i, 0], out[i, 1] = x, v


@jit
def in_tiles(x0, v0, omega, zeta, steps, dt, out):
    """With samples as the inner loop LLVM vectorises, but a tile lasts as long as its longest."""
    x, v = np.empty(TILE, out.dtype), np.empty(TILE, out.dtype)
    for first in range(0, len(out), TILE):
        tile = slice(first, first + TILE)
        omegas, zetas, counts = omega[tile], zeta[tile], steps[tile]
        for i in range(len(counts)):
            x[i], v[i] = x0[first + i], v0[first + i]
        for step in range(counts.max()):
            for i in range(len(counts)):
                x_next, v_next = rk4(x[i], v[i], omegas[i], zetas[i], dt, out.dtype.type)
                if step < counts[i]:
                    x[i], v[i] = x_next, v_next
        for i in range(len(counts)):
            out[first + i, 0], out[first + i, 1] = x[i], v[i]


def prepare(problem, device, tiled=False):
    *arrays, dt = problem.inputs.values()
    x = problem.inputs["x"]
    out = np.empty((len(x), 2), x.dtype)
    return numba_job.job(in_tiles if tiled else one_by_one, (*arrays, x.dtype.type(dt)), out)
