"""Learns a table of forces from where particles end up. It needs SciPy and matplotlib.

Reverse mode goes back through each particle's own number of steps, and gives the slope by all of
the table's entries at once.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import shoal

PLACES, PARTICLES, DT, NOISE = np.linspace(-2, 2, 81), 4000, 0.01, 0.002


@shoal.kernel
def fly(x, v, steps, forces: shoal.Table):
    """Where a particle is after its steps, by the leapfrog method."""
    for _ in range(steps):
        x += DT / 2 * v
        v += DT * np.interp(x, PLACES, forces)
        x += DT / 2 * v
    return x


def true_force(x):
    """That of two wells, with a ripple."""
    return x - x**3 + 0.5 * np.sin(6 * x)


def main(device):
    rng, flight = np.random.default_rng(1), fly.options(device=device)
    starts = rng.uniform(-2, 2, PARTICLES), rng.normal(0, 0.3, PARTICLES)
    steps = rng.integers(20, 100, PARTICLES)
    seen = flight(*starts, steps, true_force(PLACES)) + rng.normal(0, NOISE, PARTICLES)
    misfits = []

    def misfit(forces):
        ends, pullback = shoal.vjp(flight, *starts, steps, forces)
        misfits.append(np.sqrt(np.mean((ends - seen) ** 2)))
        return np.sum((ends - seen) ** 2), pullback(2 * (ends - seen))[3]

    learnt = minimize(misfit, np.zeros_like(PLACES), jac=True, method="L-BFGS-B").x
    error = np.abs(learnt - true_force(PLACES))[4:-4].max()
    print(f"after {len(misfits)} gradients the rms miss is {misfits[-1]:.4f}; the noise is {NOISE}")
    print(f"between {PLACES[4]:.1f} and {PLACES[-5]:.1f}, the forces are within {error:.3f}")
    assert misfits[-1] < 1.05 * NOISE and error < 0.03

    figure = Figure(figsize=(8, 3), layout="constrained")
    table, progress = figure.subplots(1, 2)
    table.plot(PLACES, true_force(PLACES), color="gray", label="true")
    table.plot(PLACES, learnt, ".", label="learnt")
    table.set(xlabel="position", ylabel="force", title=f"{len(PLACES)} entries")
    table.legend()
    progress.semilogy(misfits)
    progress.set(xlabel="gradients", ylabel="rms miss", title=f"{PARTICLES:,} particles")
    figure.savefig("force_table.png", dpi=90)
    print("wrote force_table.png")


if __name__ == "__main__":
    main(shoal.devices()[-1])
