"""The logistic map's road to chaos, and its Lyapunov exponent. It needs matplotlib."""

import math

import numpy as np
from matplotlib.figure import Figure

import shoal

RATES, STARTS = np.linspace(2.8, 4.0, 601), np.random.default_rng(0).uniform(0.1, 0.9, 64)
SETTLING, KEPT, ROWS = 2000, 1000, 190


@shoal.kernel
def orbit(r, x, column, visits: shoal.Accumulator):
    """Tally where x -> r x (1 - x) goes once it has settled, and return its Lyapunov exponent."""
    for _ in range(SETTLING):
        x = r * x * (1 - x)
    stretch = 0.0
    for _ in range(KEPT):
        stretch += math.log(abs(r * (1 - 2 * x)))
        x = r * x * (1 - x)
        visits[min(int(x * ROWS), ROWS - 1), column] += 1
    return stretch / KEPT


def main(device):
    visits, columns = np.zeros((ROWS, len(RATES)), np.int32), np.arange(len(RATES))
    exponents = orbit.options(device=device)(RATES, STARTS[:, None], columns, visits).mean(axis=0)
    assert (visits.sum(axis=0) == len(STARTS) * KEPT).all()

    # The exponent is known for the fixed point, for the cycle of two, and at r = 4.
    fixed, cycle = RATES < 2.99, (RATES > 3.01) & (RATES < 3.44)
    assert np.allclose(exponents[fixed], np.log(RATES[fixed] - 2))
    assert np.allclose(exponents[cycle], np.log(np.abs(5 - (RATES[cycle] - 1) ** 2)) / 2)
    assert abs(exponents[-1] - math.log(2)) < 0.005
    print(f"at r = 4 the exponent is {exponents[-1]:.4f}, and ln 2 is {math.log(2):.4f}")
    onset = RATES[np.argmax(exponents > 0.01)]
    print(f"chaos begins by r = {onset:.3f}, and the known value is 3.56995")
    assert abs(onset - 3.56995) < 0.005

    figure = Figure(figsize=(7, 3.8), layout="constrained")
    diagram, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    shade = np.minimum(visits / visits.mean(), 3)
    diagram.pcolormesh(RATES, (np.arange(ROWS) + 0.5) / ROWS, shade, cmap="gray_r")
    diagram.set(ylabel="x", title=f"{visits.sum():,} points of the logistic map")
    below.axhline(0, color="gray", linewidth=0.5)
    below.plot(RATES, exponents, linewidth=0.8)
    below.set(xlabel="r", ylabel="exponent", ylim=(-1, 0.8))
    figure.savefig("bifurcation.png", dpi=90)
    print("wrote bifurcation.png")


if __name__ == "__main__":
    main(shoal.devices()[-1])
