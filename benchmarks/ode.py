"""A Lorenz sweep beside SciPy on one CPU thread, or beside diffrax on a GPU.

Run with `python -m benchmarks.ode cpu` or `cuda`. shoal's tolerance is tightened until its error
is no larger than the peer's.
"""

import os
import sys

import numpy as np
import scipy.integrate

import shoal
from benchmarks.timing import seconds

SPAN, START, TOLERANCE = (0.0, 10.0), [1.0, 0.0, 0.0], 1e-8
CHECKED = 40


def lorenz(t, y, rho):
    return [10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


def with_scipy(rhos, method="RK45", tol=TOLERANCE):
    solve = scipy.integrate.solve_ivp
    runs = (solve(lorenz, SPAN, START, method, args=(rho,), rtol=tol, atol=tol) for rho in rhos)
    return np.array([run.y[:, -1] for run in runs])


def with_diffrax(rhos):
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    term = diffrax.ODETerm(lambda t, y, rho: jax.numpy.stack(lorenz(t, y, rho)))
    control = diffrax.PIDController(rtol=TOLERANCE, atol=TOLERANCE)

    def one(rho):
        y0, solver = jax.numpy.array(START), diffrax.Tsit5()
        return diffrax.diffeqsolve(
            term, solver, *SPAN, None, y0, rho, stepsize_controller=control
        ).ys[0]

    solve, there = jax.jit(jax.vmap(one)), jax.device_put(rhos)
    return lambda: solve(there).block_until_ready()


def main(device):
    os.environ["SHOAL_NUM_THREADS"] = "1"
    count, method = (100_000, "RK45") if device == "cpu" else (10**6, "Tsit5")
    rhos = np.random.default_rng(0).uniform(0, 21, count)
    exact = with_scipy(rhos[:CHECKED], "DOP853", 1e-13)

    def error(ends):
        return np.abs(np.asarray(ends[:CHECKED]) - exact).max()

    name, share = ("SciPy", CHECKED / count) if device == "cpu" else ("diffrax", 1)
    peer = (lambda: with_scipy(rhos[:CHECKED])) if device == "cpu" else with_diffrax(rhos)
    allowed, theirs = error(peer()), seconds(peer, repeats=3) / share
    there, start, tol = shoal.asarray(rhos, device), shoal.asarray(START, device), TOLERANCE

    def ours():
        return shoal.ode.solve_ivp(
            lorenz, SPAN, start, method, args=(there,), rtol=tol, atol=tol
        ).y_final

    while (reached := error(ours())) > 1.01 * allowed:
        tol /= 1.25
    time = seconds(ours, repeats=3)
    print(shoal.Device(device).properties.name, end="\n\n")
    print(f"- {count:,} by {method}: shoal {1e3 * time:,.1f} ms (error {reached:.1e} at {tol:.1e})")
    print(f"- {name} {theirs:,.2f} s (error {allowed:.1e}): {theirs / time:,.1f}x")


if __name__ == "__main__":
    main(sys.argv[1])
