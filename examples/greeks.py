"""The Greeks of an Asian call, as slopes along each simulated path. It needs matplotlib.

The payoff has a kink but no jump, so the mean of its slopes is the slope of its mean.
"""

import math
from statistics import NormalDist

import numpy as np
from matplotlib.figure import Figure

import shoal

STRIKE, RATE, VOLATILITY, YEARS = 100.0, 0.05, 0.3, 1.0
PATHS, DATES = 100_000, 12
SPOTS = np.linspace(70, 140, 15)
NAMES = "delta", "vega", "rho"


@shoal.kernel
def payoff(spot, volatility, rate, rng: shoal.Rng):
    """One path's discounted payoff, on the geometric mean of the monthly prices."""
    dt, level, total = YEARS / DATES, math.log(spot), 0.0
    for _ in range(DATES):
        level += rng.normal((rate - volatility**2 / 2) * dt, volatility * math.sqrt(dt))
        total += level
    return math.exp(-rate * YEARS) * max(math.exp(total / DATES) - STRIKE, 0.0)


def exact_price(spot, volatility, rate):
    """The mean's logarithm is normal, so this is like Black and Scholes's formula."""
    share = (DATES + 1) / (2 * DATES)
    mean = math.log(spot) + (rate - volatility**2 / 2) * YEARS * share
    spread = volatility * math.sqrt(YEARS * share * (2 * DATES + 1) / (3 * DATES))
    d, below = (mean - math.log(STRIKE)) / spread, NormalDist().cdf
    gain = math.exp(mean + spread**2 / 2) * below(d + spread) - STRIKE * below(d)
    return math.exp(-rate * YEARS) * gain


def exact_greeks(spot):
    at = np.array([spot, VOLATILITY, RATE])
    return [(exact_price(*at + h) - exact_price(*at - h)) / 2e-6 for h in 1e-6 * np.eye(3)]


def main(device):
    slopes = shoal.grad(payoff, (0, 1, 2)).options(device=device)
    spots = np.broadcast_to(SPOTS[:, None], (len(SPOTS), PATHS))
    paths = np.array(slopes(spots, VOLATILITY, RATE, shoal.rng(1)))
    greeks, standard_errors = paths.mean(axis=2), paths.std(axis=2) / math.sqrt(PATHS)
    exact = np.array([exact_greeks(spot) for spot in SPOTS]).T
    worst = np.max(np.abs(greeks - exact) / standard_errors)
    for name, found, right in zip(NAMES, greeks[:, 6], exact[:, 6], strict=True):
        print(f"{name} at {SPOTS[6]:g}: {found:.3f}, against the exact {right:.3f}")
    print(f"all {greeks.size} are within {worst:.1f} standard errors of the exact ones")
    assert worst < 4.5

    figure = Figure(figsize=(8, 2.6), layout="constrained")
    for axes, name, found, right in zip(figure.subplots(1, 3), NAMES, greeks, exact, strict=True):
        axes.plot(SPOTS, right, color="gray", label="exact")
        axes.plot(SPOTS, found, "o", markersize=4, label="simulated")
        axes.set(xlabel="spot", title=name)
    axes.legend()
    figure.savefig("greeks.png", dpi=90)
    print("wrote greeks.png")


if __name__ == "__main__":
    main(shoal.devices()[-1])
