"""The Jacobians by eagle's reverse mode, with one launch for each component of the result.

Each kernel holds its whole loop, so the tape is an array local to a thread, and its memory does not
grow with the number of samples. Reversing a recorded `eagle.simulation` would instead take a launch
for each step, and sort the samples on the host.
"""

import importlib

import eagle
import hawk
import numpy as np
from hawk import Mutable, Param, Scalar, Vector
from hawk.diff import vjp
from hawk.math import cos, sin, sqrt, vec, where

from benchmarks.gradients.workloads import DT, LORENZ_DT, LORENZ_STEPS
from benchmarks.workloads.kepler.with_eagle import attempt

# A loop needs a bound, which is also the length of its tape.
SHOT_STEPS, ORBIT_ATTEMPTS = 1500, 128


def spoiled_unless(finished, result):
    """A loop that ran into its bound gives NaN slopes, not those of an earlier state."""
    return result * where(finished, 1.0, np.nan)


def shot(speed: Scalar, angle: Scalar, drag: Scalar, result: Mutable[Scalar]):
    x, y, vx, vy = 0.0, 0.0, speed * cos(angle), speed * sin(angle)
    for _ in range(SHOT_STEPS):
        k = drag * sqrt(vx * vx + vy * vy)
        vx, vy = vx - DT * k * vx, vy - DT * (9.81 + k * vy)
        x, y = x + DT * vx, y + DT * vy
        if y < 0.0:
            break
    result = spoiled_unless(y < 0.0, x - y * vx / vy)  # noqa: F841 (hawk reads the assignment)


def lorenz(y, rho):
    return vec(10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2])


def rk4(y, h, rho):
    a = lorenz(y, rho)
    b = lorenz(y + h / 2 * a, rho)
    c = lorenz(y + h / 2 * b, rho)
    y = y + h / 6 * (a + 2 * b + 2 * c + lorenz(y + h * c, rho))
    return y[0], y[1], y[2]


def lorenz_rk4(start: Vector[3], rho: Scalar, result: Mutable[Vector[3]]):
    # The loop carries scalars, because a tape of vectors is first filled with zeros.
    x, y, z = start[0], start[1], start[2]
    for _ in range(LORENZ_STEPS):
        x, y, z = rk4(vec(x, y, z), LORENZ_DT, rho)
    result = vec(x, y, z)  # noqa: F841 (hawk reads the assignment)


def orbit(start: Vector[6], end: Param, tol: Param, result: Mutable[Vector[6]]):
    x, y, z, vx, vy, vz = start[0], start[1], start[2], start[3], start[4], start[5]
    t, h = 0.0, 1.0
    for _ in range(ORBIT_ATTEMPTS):
        x, y, z, vx, vy, vz, t, h = attempt(
            [x, y, z, vx, vy, vz], t, h, end, tol, use_roots=True, use_rsqrt=True
        )
        if t >= end:
            break
    result = spoiled_unless(t >= end, vec(x, y, z, vx, vy, vz))  # noqa: F841 (as above)


# Each function, and the shape of its result.
FUNCTIONS = {"shot": (shot, ()), "Lorenz by RK4": (lorenz_rk4, (3,)), "orbit": (orbit, (6,))}


def jacobian(name, arguments, argnums, device="cuda"):
    """What computes the Jacobians by those arguments, and waits for them. None if eagle cannot."""
    if name not in FUNCTIONS:
        return None
    function, shape = FUNCTIONS[name]
    xp = importlib.import_module("numpy" if device == "cpu" else "cupy")
    kernel, n = hawk.kernel(function), len(arguments[0])
    names = list(kernel.planes)[: len(arguments)]
    wrt = tuple(names[at] for at in argnums)
    pullback = hawk.Kernel(f"{kernel.name}_vjp", vjp(kernel, wrt=wrt))
    # The derivative refers to its kernel, so the two are built together.
    _, plan = eagle.deploy([kernel, pullback], targets=("host" if device == "cpu" else "cuda",))

    # eagle has the samples on the last axis.
    inputs = {
        key: xp.asarray(np.ascontiguousarray(x.T)) if hasattr(x, "shape") else x
        for key, x in zip(names, arguments, strict=True)
    }
    slopes = {f"bar_{key}": xp.empty(shape + inputs[key].shape) for key in wrt}
    launches = []
    for row in np.ndindex(shape):
        seed = xp.zeros((*shape, n))
        seed[row] = 1.0
        rows = {key: whole[row] for key, whole in slopes.items()}
        launches.append(plan.bind(**inputs, **rows, bar_result=seed))
    results = tuple(xp.moveaxis(whole, -1, 0) for whole in slopes.values())

    def run():
        for bound in launches:
            bound.launch()
        if device != "cpu":
            xp.cuda.get_current_stream().synchronize()
        return results

    return run
