from functools import reduce
from operator import add

import hawk
import numpy as np
from hawk import Mutable, Param, Scalar, Terminated
from hawk.math import absolute, maximum, minimum, rsqrt, sqrt, where

from benchmarks.libraries import eagle_job
from shoal._demo.kepler import ERROR_WEIGHTS, TABLEAU, WEIGHTS

COMPONENTS = ("x", "y", "z", "vx", "vy", "vz")
MAX_ATTEMPTS = 10_000


def gravity(y, use_rsqrt):
    r2 = y[0] * y[0] + y[1] * y[1] + y[2] * y[2]
    if use_rsqrt:
        inverse = rsqrt(r2)
        pull = -inverse * inverse * inverse
    else:
        pull = -1.0 / (r2 * sqrt(r2))
    return [y[3], y[4], y[5], pull * y[0], pull * y[1], pull * y[2]]


def combine(row, ks, c):
    return reduce(add, (a * k[c] for a, k in zip(row, ks, strict=True) if a))


def attempt(y, t, h, t_end, tol, use_roots, use_rsqrt):
    h = minimum(h, t_end - t)
    ks = [gravity(y, use_rsqrt)]
    for row in TABLEAU:
        ks.append(gravity([y[c] + h * combine(row, ks, c) for c in range(6)], use_rsqrt))
    proposal = [y[c] + h * combine(WEIGHTS, ks, c) for c in range(6)]
    scale = [tol + tol * maximum(absolute(y[c]), absolute(proposal[c])) for c in range(6)]
    err = reduce(
        maximum, (absolute(h * combine(ERROR_WEIGHTS, ks, c)) / scale[c] for c in range(6))
    )
    factor = 0.9 / sqrt(sqrt(sqrt(err))) if use_roots else 0.9 * err ** (-1 / 8)
    accepted = err <= 1.0
    return (
        *(where(accepted, proposal[c], y[c]) for c in range(6)),
        where(accepted, t + h, t),
        h * minimum(5.0, maximum(0.2, factor)),
    )


def build(use_roots, use_rsqrt):
    # Six scalars, because eagle does not vectorise this step on the CPU with a Vector[6].
    @hawk.kernel
    def orbit(
        x: Mutable[Scalar],
        y: Mutable[Scalar],
        z: Mutable[Scalar],
        vx: Mutable[Scalar],
        vy: Mutable[Scalar],
        vz: Mutable[Scalar],
        t: Mutable[Scalar],
        h: Mutable[Scalar],
        t_end: Param,
        tol: Param,
        terminated: Terminated,
    ):
        x, y, z, vx, vy, vz, t, h = attempt(
            [x, y, z, vx, vy, vz], t, h, t_end, tol, use_roots, use_rsqrt
        )
        terminated = t >= t_end  # noqa: F841 (hawk reads the assignment)

    return orbit


def prepare(problem, device, tuned=False, **options):
    # rsqrt pays only on a GPU.
    orbit = build(use_roots=tuned, use_rsqrt=tuned and device == "cuda")
    inputs = dict(problem.inputs)
    start = inputs.pop("y")
    state = dict(zip(COMPONENTS, start.T, strict=True))
    state.update(t=np.zeros(len(start)), h=np.ones(len(start)))
    return eagle_job.job(
        orbit, device, state, inputs, COMPONENTS, max_steps=MAX_ATTEMPTS, **options
    )
