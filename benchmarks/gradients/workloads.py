"""Kernels to differentiate, with their inputs."""

import math
from typing import Any, NamedTuple

import numpy as np

import shoal
from shoal._demo import kepler

DT, LORENZ_DT, LORENZ_STEPS = 1e-2, 1e-2, 500
SPAN, TOLERANCE = (0.0, 10.0), 1e-8
ORBIT_END, ORBIT_TOLERANCE = 2 * math.pi, 1e-9


class Workload(NamedTuple):
    """A kernel, its arguments for `n` samples, and which of them it is differentiated by."""

    kernel: Any
    arguments: Any
    argnums: tuple[int, ...]


@shoal.kernel
def shot(speed, angle, drag):
    x = y = 0.0
    vx, vy = speed * math.cos(angle), speed * math.sin(angle)
    while y >= 0.0:
        k = drag * math.hypot(vx, vy)
        vx -= DT * k * vx
        vy -= DT * (9.81 + k * vy)
        x += DT * vx
        y += DT * vy
    return x - y * vx / vy


def lorenz(t, y, rho):
    return np.array([10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]])


@shoal.kernel
def lorenz_rk4(y: shoal.Vec[3], rho):
    h = LORENZ_DT
    for _ in range(LORENZ_STEPS):
        a = lorenz(0, y, rho)
        b = lorenz(0, y + h / 2 * a, rho)
        c = lorenz(0, y + h / 2 * b, rho)
        y = y + h / 6 * (a + 2 * b + 2 * c + lorenz(0, y + h * c, rho))
    return y


@shoal.kernel
def lorenz_tsit5(y: shoal.Vec[3], rho):
    return shoal.ode.solve_ivp(
        lorenz, SPAN, y, "Tsit5", args=(rho,), rtol=TOLERANCE, atol=TOLERANCE
    ).y_final


@shoal.kernel
def swing(x, forces: shoal.Table, steps):
    """A particle in a field of force that is tabulated from -2 to 2."""
    v, cells = 0.0, len(forces) - 1
    for _ in range(steps):
        place = (x + 2) * (cells / 4)
        cell = min(max(int(place), 0), cells - 1)
        v += 0.02 * (forces[cell] + (place - cell) * (forces[cell + 1] - forces[cell]))
        x += 0.02 * v
    return x


@shoal.kernel
def frozen_orbit(y: shoal.Vec[6], t_end, tol):
    """`orbit`, with no slopes in the choice of its steps."""
    t, h = 0.0, 1.0
    while t < t_end:
        h = min(h, t_end - t)
        ks = [kepler.gravity(y)]
        for row in kepler.TABLEAU:
            ks.append(kepler.gravity(y + h * kepler.combine(row, ks)))
        proposal = y + h * kepler.combine(kepler.WEIGHTS, ks)
        scale = tol + tol * np.maximum(np.abs(y), np.abs(proposal))
        error = np.max(np.abs(h * kepler.combine(kepler.ERROR_WEIGHTS, ks)) / scale)
        if (error := shoal.stop_gradient(error)) <= 1.0:
            t, y = t + h, proposal
        h *= min(5.0, max(0.2, 0.9 * error ** (-1 / 8)))
    return y


@shoal.kernel
def epidemic(contact, recovery, vaccination):
    """How many have been ill, when the last of them are all but well."""
    well, ill, day, total = 0.999, 0.001, 0.0, 0.0
    while ill > 1e-4 and day < 400:
        season = 1 + 0.2 * math.cos(day * (2 * math.pi / 365))
        new = well * -math.expm1(-0.25 * contact * season * ill)
        well, ill = (well - new) * math.exp(-0.25 * vaccination), ill + new - 0.25 * recovery * ill
        total, day = total + new, day + 0.25
    return total


@shoal.kernel
def ray(height, index: shoal.Table, slope):
    """Where a ray of light leaves a medium whose refractive index is tabulated by height."""
    length, cells = 0.0, len(index) - 1
    while 0 < height < 1 and length < 5:
        cell = int(height * cells)
        rise = (index[cell + 1] - index[cell]) * cells
        slope += 0.005 * (1 + slope * slope) * rise / index[cell]
        height, length = height + 0.005 * slope, length + 0.005
    return height + slope * length


def ray_inputs(n):
    height, slope = uniform(n, (0.1, 0.9), (0.3, 3))
    return height, 1.3 + 0.1 * np.linspace(0, 1, 1000) ** 2, slope


def orbit_inputs(n):
    return kepler.initial_states(n), ORBIT_END, ORBIT_TOLERANCE


def uniform(n, *ranges):
    rng = np.random.default_rng(0)
    return [rng.uniform(low, high, n) for low, high in ranges]


def lorenz_inputs(n):
    *start, rho = uniform(n, (0.5, 1.5), (-0.5, 0.5), (0, 1), (0, 21))
    return np.stack(start, -1), rho


def swing_inputs(n):
    x, steps = uniform(n, (-1.5, 1.5), (64, 513))
    return x, -np.sin(np.linspace(-2, 2, 1000)), steps.astype(np.int64)


FORWARD = {
    "shot": Workload(shot, lambda n: uniform(n, (50, 90), (0.3, 1.2), (1e-3, 3e-3)), (0, 1, 2)),
    "Lorenz by RK4": Workload(lorenz_rk4, lorenz_inputs, (0,)),
    "Lorenz by Tsit5": Workload(lorenz_tsit5, lorenz_inputs, (0,)),
    "orbit": Workload(kepler.orbit, orbit_inputs, (0,)),
    "orbit, steps frozen": Workload(frozen_orbit, orbit_inputs, (0,)),
    "epidemic": Workload(
        epidemic, lambda n: uniform(n, (0.2, 0.6), (0.08, 0.15), (0, 0.005)), (0, 1, 2)
    ),
}
REVERSE = {
    "swing, 1,000 entries": Workload(swing, swing_inputs, (1,)),
    "ray, 1,000 entries": Workload(ray, ray_inputs, (1,)),
}
