"""Two-body orbits (mu = a = 1) by Fehlberg's adaptive 7(8) pair, and their exact answer."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

import shoal

Floats = NDArray[np.float64]

# Row i makes stage i + 1 from the stages before it. The nodes are left out, because gravity does
# not depend on time.
# fmt: off
TABLEAU: tuple[tuple[float, ...], ...] = (
    (2/27,),
    (1/36, 1/12),
    (1/24, 0.0, 1/8),
    (5/12, 0.0, -25/16, 25/16),
    (1/20, 0.0, 0.0, 1/4, 1/5),
    (-25/108, 0.0, 0.0, 125/108, -65/27, 125/54),
    (31/300, 0.0, 0.0, 0.0, 61/225, -2/9, 13/900),
    (2.0, 0.0, 0.0, -53/6, 704/45, -107/9, 67/90, 3.0),
    (-91/108, 0.0, 0.0, 23/108, -976/135, 311/54, -19/60, 17/6, -1/12),
    (2383/4100, 0.0, 0.0, -341/164, 4496/1025, -301/82, 2133/4100, 45/82, 45/164, 18/41),
    (3/205, 0.0, 0.0, 0.0, 0.0, -6/41, -3/205, -3/41, 3/41, 6/41, 0.0),
    (-1777/4100, 0.0, 0.0, -341/164, 4496/1025, -289/82, 2193/4100, 51/82, 33/164, 12/41, 0.0, 1.0),
)
# The eighth-order solution, and the seventh-order one's distance from it.
WEIGHTS = (0.0, 0.0, 0.0, 0.0, 0.0, 34/105, 9/35, 9/35, 9/280, 9/280, 0.0, 41/840, 41/840)
ERROR_WEIGHTS = (41/840, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 41/840, -41/840, -41/840)
# fmt: on


def gravity(y: Floats) -> Floats:
    """The rate of change of a position and velocity."""
    r2 = y[0] * y[0] + y[1] * y[1] + y[2] * y[2]
    pull = -1.0 / (r2 * np.sqrt(r2))
    return np.array([y[3], y[4], y[5], pull * y[0], pull * y[1], pull * y[2]])


def combine(row: Sequence[float], ks: Sequence[Floats]) -> Any:
    """The weighted sum of the stages. A zero weight costs nothing."""
    return sum(a * k for a, k in zip(row, ks, strict=True) if a)


@shoal.kernel
def orbit(y: Annotated[Floats, shoal.Vec[6]], t_end: float, tol: float) -> Any:
    """The position and velocity at `t_end`, with `tol` as both rtol and atol."""
    t, h = 0.0, 1.0
    while t < t_end:
        h = min(h, t_end - t)
        ks = [gravity(y)]
        for row in TABLEAU:
            ks.append(gravity(y + h * combine(row, ks)))
        proposal = y + h * combine(WEIGHTS, ks)
        scale = tol + tol * np.maximum(np.abs(y), np.abs(proposal))
        err = np.max(np.abs(h * combine(ERROR_WEIGHTS, ks)) / scale)
        if err <= 1.0:
            t += h
            y = proposal
        h *= min(5.0, max(0.2, 0.9 * err ** (-1 / 8)))
    return y


def initial_states(n: int, seed: int = 0) -> Floats:
    """`n` orbits at periapsis, shape (n, 6): random planes, eccentricity uniform in [0, 0.9]."""
    rng = np.random.default_rng(seed)
    e = rng.uniform(0.0, 0.9, (n, 1))
    outward = _unit(rng.normal(size=(n, 3)))
    forward = _unit(np.cross(outward, rng.normal(size=(n, 3))))
    return np.hstack([(1 - e) * outward, np.sqrt((1 + e) / (1 - e)) * forward])


def exact_states(start: Floats, t: float) -> Floats:
    """Where the orbits from `initial_states` are at time `t`, by Kepler's equation."""
    e = 1 - np.linalg.norm(start[:, :3], axis=1, keepdims=True)
    outward, forward = _unit(start[:, :3]), _unit(start[:, 3:])

    # From pi, Newton's method converges for every eccentricity and mean anomaly.
    mean_anomaly = t % (2 * np.pi)
    anomaly = np.full_like(e, np.pi)
    for _ in range(50):
        change = (anomaly - e * np.sin(anomaly) - mean_anomaly) / (1 - e * np.cos(anomaly))
        anomaly -= change
        if np.all(np.abs(change) < 1e-12):
            break

    cos, sin, minor_axis = np.cos(anomaly), np.sin(anomaly), np.sqrt(1 - e * e)
    position = (cos - e) * outward + minor_axis * sin * forward
    velocity = (minor_axis * cos * forward - sin * outward) / (1 - e * cos)
    return np.hstack([position, velocity])


def _unit(vectors: NDArray[Any]) -> Floats:
    units: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return units
