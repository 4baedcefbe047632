"""Fits 2,000 patients, each with their own doses and sampling times. It needs matplotlib.

A drug passes from the gut into the blood, and is cleared. Each sample of the kernel is a patient's
whole fit: Gauss and Newton's method, with the Jacobian of a solve across the doses.
"""

import numpy as np
from matplotlib.figure import Figure

import shoal

PATIENTS, HOURS, MOST_DOSES, MOST_SAMPLES = 2000, 72, 6, 12
# The logarithms of a typical absorption (1/h), clearance (L/h) and volume (L), and their spread.
TYPICAL, SPREAD = np.log([1.2, 4.0, 40.0]), 0.3
NOISE = 0.05  # of a level's logarithm


def flows(t, amounts, rates: shoal.Vec[3], doses):
    absorption, clearance, volume = rates
    gut, blood = amounts
    return [-absorption * gut, absorption * gut - clearance / volume * blood]


def swallow(i, t, amounts, rates, doses: shoal.Row):
    return [amounts[0] + doses[i], amounts[1]]


def level(t, amounts, rates, doses):
    return amounts[1] / rates[2]


def levels(logs, doses, dose_times, times):
    """It serves for one patient in a kernel, and for all of them outside."""
    sol = shoal.ode.solve_ivp(
        flows, (0, HOURS), [0, 0], "Tsit5", times, args=(np.exp(logs), doses), rtol=1e-6,
        tstops=dose_times, jump=swallow, observe=level,
    )  # fmt: skip
    return sol.y[..., 0, :]


@shoal.kernel(max_steps=100_000)
def fit(doses: shoal.Row, dose_times: shoal.Row, times: shoal.Row, measured: shoal.Row):
    """The most probable parameters, and their standard errors."""

    def misfits(logs):
        misses = np.log(levels(logs, doses, dose_times, times) / measured) / NOISE
        found = np.concatenate([np.where(np.isnan(times), 0, misses), (logs - TYPICAL) / SPREAD])
        return found, found

    logs = TYPICAL.copy()
    while True:
        jacobian, misses = shoal.jacfwd(misfits, has_aux=True)(logs)
        covariance = np.linalg.inv(jacobian.T @ jacobian)
        change = covariance @ (misses @ jacobian)
        logs -= 0.7 * change
        if np.max(np.abs(change)) < 1e-3:
            return logs, np.sqrt(np.diagonal(covariance))


def padded(random, values, least):
    """Each row keeps a random number of its values."""
    counts = random.integers(least, values.shape[1] + 1, (len(values), 1))
    return np.where(np.arange(values.shape[1]) < counts, values, np.nan)


def exact_levels(logs, doses, dose_times, times):
    """Bateman's function, summed over the doses."""
    absorption, clearance, volume = np.exp(logs).T[..., None, None]
    since, decay = np.maximum(times[..., None] - dose_times[:, None], 0), clearance / volume
    shapes = (np.exp(-decay * since) - np.exp(-absorption * since)) / (1 - decay / absorption)
    return np.nansum(doses[:, None] * shapes / volume, -1) + 0 * times


def main(device):
    random = np.random.default_rng(1)
    truth = TYPICAL + SPREAD * random.normal(size=(PATIENTS, 3))
    doses = random.choice([100.0, 200.0, 400.0], (PATIENTS, MOST_DOSES))
    gaps = random.uniform(8, 14, doses.shape)
    dose_times = padded(random, np.cumsum(gaps, 1) - gaps[:, :1], least=3)
    times = padded(random, random.uniform(0.5, 60, (PATIENTS, MOST_SAMPLES)), least=6)
    exact = exact_levels(truth, doses, dose_times, times)
    measured = exact * np.exp(NOISE * random.normal(size=times.shape))

    logs, errors = fit.options(device=device)(doses, dose_times, times, measured)
    covered = np.mean(np.abs(logs - truth) < 1.96 * errors, 0)
    print(f"{PATIENTS:,} patients, {np.isfinite(times).sum():,} levels")
    print(f"the clearance is found to {np.std(logs[:, 1] - truth[:, 1]):.1%}")
    print(f"the 95% intervals hold the truth in {', '.join(f'{x:.0%}' for x in covered)}")
    assert np.allclose(covered, 0.95, atol=0.03)

    hours = np.linspace(0, HOURS, 600)
    curves = levels(logs[:3], doses[:3], dose_times[:3], hours)
    assert np.allclose(curves, exact_levels(logs[:3], doses[:3], dose_times[:3], hours), atol=1e-4)
    figure = Figure(figsize=(8, 3), layout="constrained")
    courses, found = figure.subplots(1, 2, width_ratios=(2, 1))
    for at, curve in enumerate(curves):
        courses.plot(hours, curve, f"C{at}", times[at], measured[at], f"C{at}o", markersize=4)
    courses.set(xlabel="hours", ylabel="mg/L", title="Three patients' levels, and their fits")
    found.plot(np.exp(truth[:, 1]), np.exp(logs[:, 1]), ".", markersize=2)
    found.set(xlabel="true, L/h", ylabel="fitted, L/h", title="Clearance")
    figure.savefig("patients.png", dpi=90)
    print("wrote patients.png")


if __name__ == "__main__":
    main(shoal.devices()[-1])
