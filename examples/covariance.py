"""How a satellite's uncertainty grows, from its state-transition matrix. It needs matplotlib.

One Jacobian of the flow carries a covariance forward. An ensemble of perturbed orbits checks it.
"""

import math

import numpy as np
from matplotlib.figure import Figure

import shoal

MU, RADIUS, J2 = 398_600.4418, 6378.137, 1.08263e-3  # the Earth's, in km and s
START = np.array([7000.0, 0.0, 0.0, 0.0, 5.0, 6.0])
SIGMAS = np.array([0.01, 0.01, 0.01, 1e-5, 1e-5, 1e-5])
TIMES, ORBITS = np.linspace(0, 6 * 3600, 145), 20_000


def gravity(t, y):
    position, r2 = y[:3], y[:3] @ y[:3]
    bulge = 1.5 * J2 * RADIUS**2 / r2 * (np.array([1, 1, 3]) - 5 * y[2] ** 2 / r2)
    return np.concatenate([y[3:], -MU / r2**1.5 * (1 + bulge) * position])


@shoal.kernel
def flow(start: shoal.Vec[6], time):
    return shoal.ode.solve_ivp(gravity, (0, time), start, "Tsit5", rtol=1e-10, atol=1e-10).y_final


def main(device):
    orbit = flow.options(device=device)
    matrices = shoal.jacfwd(orbit)(START, TIMES)
    covariances = matrices * SIGMAS**2 @ matrices.mT
    starts = START + SIGMAS * np.random.default_rng(1).normal(size=(ORBITS, 6))
    misses = (orbit(starts, TIMES[-1]) - orbit(START, TIMES[-1]))[:, :3]

    variances, axes_of_ellipsoid = np.linalg.eigh(covariances[-1, :3, :3])
    along = misses @ axes_of_ellipsoid
    predicted, found = np.sqrt(variances), along.std(axis=0)
    print(f"after 6 hours, the ellipsoid's half axes are {np.round(1e3 * predicted)} m")
    print(f"{ORBITS:,} orbits give {np.round(1e3 * found)} m")
    assert np.allclose(found, predicted, rtol=0.03)
    # Gravity conserves volume in phase space.
    assert np.allclose(np.linalg.det(matrices), 1, atol=1e-6)

    figure = Figure(figsize=(8, 3), layout="constrained")
    growth, cloud = figure.subplots(1, 2)
    half_axes = np.sqrt(np.linalg.eigvalsh(covariances[:, :3, :3]))
    growth.semilogy(TIMES / 3600, 1e3 * half_axes)
    growth.set(xlabel="hours", ylabel="m", title="The half axes of the position's error")
    cloud.plot(along[:3000, 2], 1e3 * along[:3000, 1], ".", markersize=2, label="perturbed orbits")
    angle = np.linspace(0, 2 * math.pi, 200)
    ellipse = 3 * predicted[2] * np.cos(angle), 3e3 * predicted[1] * np.sin(angle)
    cloud.plot(*ellipse, label="3 sigma, from the Jacobian")
    cloud.set(xlabel="longest axis, km", ylabel="next axis, m", title="After 6 hours")
    cloud.legend(loc="upper right")
    figure.savefig("covariance.png", dpi=90)
    print("wrote covariance.png")


if __name__ == "__main__":
    main(shoal.devices()[-1])
