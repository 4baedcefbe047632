"""The price of a call that is void once the stock falls to a barrier. It needs matplotlib.

A path that is looked at monthly misses the falls in between, and so overprices a barrier that is
watched all the time. Weighting it by the chance that it had none removes that bias.
"""

import math
from statistics import NormalDist

import numpy as np
from matplotlib.figure import Figure

import shoal

SPOT, STRIKE, RATE, VOLATILITY, YEARS = 100.0, 100.0, 0.05, 0.3, 1.0
PATHS, DATES = 200_000, 12
BARRIERS = np.linspace(70, 98, 15)


@shoal.kernel
def payoffs(barrier, rng: shoal.Rng):
    """One path's discounted payoff, if the barrier is watched monthly and if all the time."""
    dt = YEARS / DATES
    height, untouched = math.log(SPOT / barrier), 1.0
    for _ in range(DATES):
        before = height
        height += rng.normal((RATE - VOLATILITY**2 / 2) * dt, VOLATILITY * math.sqrt(dt))
        if height <= 0:
            return 0.0, 0.0
        untouched *= 1 - math.exp(-2 * before * height / (VOLATILITY**2 * dt))
    payoff = math.exp(-RATE * YEARS) * max(barrier * math.exp(height) - STRIKE, 0.0)
    return payoff, payoff * untouched


def plain_call(spot):
    """Black and Scholes's price."""
    spread, below = VOLATILITY * math.sqrt(YEARS), NormalDist().cdf
    d = (math.log(spot / STRIKE) + RATE * YEARS) / spread + spread / 2
    return spot * below(d) - STRIKE * math.exp(-RATE * YEARS) * below(d - spread)


def exact_price(barrier):
    """By reflection, for a barrier below the strike."""
    weight = (barrier / SPOT) ** (2 * RATE / VOLATILITY**2 - 1)
    return plain_call(SPOT) - weight * plain_call(barrier**2 / SPOT)


def main(device):
    barriers = np.broadcast_to(BARRIERS[:, None], (len(BARRIERS), PATHS))
    monthly, always = payoffs.options(device=device)(barriers, shoal.rng(1))
    price, standard_error = always.mean(axis=1), always.std(axis=1) / math.sqrt(PATHS)
    exact = np.array([exact_price(barrier) for barrier in BARRIERS])
    worst = np.max(np.abs(price - exact) / standard_error)
    print(f"barrier {BARRIERS[10]:g}: {price[10]:.2f} ± {standard_error[10]:.2f}", end=", ")
    print(f"against the exact {exact[10]:.2f}")
    print(f"all {len(BARRIERS)} prices are within {worst:.1f} standard errors of the exact ones")
    assert worst < 4

    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(BARRIERS, exact, color="gray", label="exact, watched all the time")
    axes.plot(BARRIERS, price, "o", label="simulated, watched all the time")
    axes.plot(BARRIERS, monthly.mean(axis=1), "s", label="simulated, watched monthly")
    axes.set(xlabel="barrier", ylabel="price", title=f"A down-and-out call, {PATHS:,} paths each")
    axes.legend()
    figure.savefig("option.png", dpi=90)
    print("wrote option.png")


if __name__ == "__main__":
    main(shoal.devices()[-1])
