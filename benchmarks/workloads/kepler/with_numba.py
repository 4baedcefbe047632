from math import sqrt

import numpy as np

from benchmarks.libraries import numba_job
from benchmarks.libraries.numba_job import inline, jit
from shoal._demo.kepler import ERROR_WEIGHTS, TABLEAU, WEIGHTS

TILE = 32
X, Y, Z, VX, VY, VZ, T, H = range(0, 8 * TILE, TILE)


@inline
def gravity(y):
    r2 = y[0] * y[0] + y[1] * y[1] + y[2] * y[2]
    pull = -1.0 / (r2 * sqrt(r2))
    return y[3], y[4], y[5], pull * y[0], pull * y[1], pull * y[2]


def write_out_stages():
    """`propose(y, h, tol)` as straight-line code: LLVM vectorises no loop over the tableau."""

    def change(row, c):
        return "h * (" + " + ".join(f"{a!r} * k{j}[{c}]" for j, a in enumerate(row) if a) + ")"

    def moved(row):
        return "(" + ", ".join(f"y[{c}] + {change(row, c)}" for c in range(6)) + ")"

    errors = (
        f"abs({change(ERROR_WEIGHTS, c)}) / (tol + tol * max(abs(y[{c}]), abs(proposal[{c}])))"
        for c in range(6)
    )
    lines = [
        "def propose(y, h, tol):",
        "k0 = gravity(y)",
        *(f"k{i} = gravity({moved(row)})" for i, row in enumerate(TABLEAU, 1)),
        f"proposal = {moved(WEIGHTS)}",
        f"return proposal, max({', '.join(errors)})",
    ]
    namespace = {"gravity": gravity}
    exec("\n    ".join(lines), namespace)
    return inline(namespace["propose"])


propose = write_out_stages()


@inline
def attempt(y, t, h, t_end, tol):
    h = min(h, t_end - t)
    proposal, err = propose(y, h, tol)
    if err <= 1.0:
        t += h
        y = proposal
    # Roots vectorise where pow does not. fastmath forbids the infinity that err = 0 would give.
    return y, t, h * min(5.0, max(0.2, 0.9 / sqrt(sqrt(sqrt(max(err, 1e-30))))))


@jit
def one_by_one(start, t_end, tol, out):
    for i in range(len(out)):
        y = start[i, 0], start[i, 1], start[i, 2], start[i, 3], start[i, 4], start[i, 5]
        t, h = 0.0, 1.0
        while t < t_end:
            y, t, h = attempt(y, t, h, t_end, tol)
        for c in range(6):
            out[i, c] = y[c]


@jit
def in_tiles(start, t_end, tol, out):
    """With samples as the inner loop LLVM vectorises. A finished sample takes steps of zero."""
    # Rows at fixed offsets in one buffer, so that LLVM can see that they do not overlap.
    s = np.empty(8 * TILE)
    for first in range(0, len(out), TILE):
        for i in range(TILE):
            for c in range(6):
                s[c * TILE + i] = start[min(first + i, len(out) - 1), c]
            s[T + i], s[H + i] = 0.0, 1.0
        running = TILE
        while running:
            running = 0
            for i in range(TILE):
                y = s[X + i], s[Y + i], s[Z + i], s[VX + i], s[VY + i], s[VZ + i]
                y, s[T + i], s[H + i] = attempt(y, s[T + i], s[H + i], t_end, tol)
                s[X + i], s[Y + i], s[Z + i], s[VX + i], s[VY + i], s[VZ + i] = y
                running += s[T + i] < t_end
        for i in range(min(TILE, len(out) - first)):
            for c in range(6):
                out[first + i, c] = s[c * TILE + i]


def prepare(problem, device, tiled=False):
    out = np.empty_like(problem.inputs["y"])
    return numba_job.job(in_tiles if tiled else one_by_one, tuple(problem.inputs.values()), out)
