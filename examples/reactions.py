"""How noisy a gene is, by Gillespie's exact simulation of its reactions. It needs matplotlib.

A gene makes mRNA, mRNA makes protein, and both decay. Every cell here averages the same number of
proteins, but some make them in a few large bursts. Time is in protein lifetimes.
"""

import numpy as np
from matplotlib.figure import Figure

import shoal

CELLS, MEAN_PROTEIN, MRNA_DECAY = 5000, 40.0, 10.0
BURSTS = np.array([1.0, 3.0, 6.0, 10.0, 15.0, 20.0])  # proteins made from one mRNA, on average
TIMES = np.linspace(0, 8, 161)
CHANGES = ((1, 0), (-1, 0), (0, 1), (0, -1))  # of mRNA and protein, by each reaction


@shoal.kernel
def cell(burst, history: shoal.Row, rng: shoal.Rng):
    """Write the protein count at each of TIMES, and return how many reactions there were."""
    t, mrna, protein, saved, reactions = 0.0, 0, 0, 0, 0
    while saved < len(TIMES):
        rates = [MEAN_PROTEIN / burst, MRNA_DECAY * mrna, burst * MRNA_DECAY * mrna, protein]
        bounds = np.cumsum(rates)
        t += rng.exponential(1 / bounds[-1])
        while saved < len(TIMES) and TIMES[saved] < t:
            history[saved] = protein
            saved += 1
        change = CHANGES[np.sum(bounds[:-1] <= rng.random() * bounds[-1])]
        mrna, protein, reactions = mrna + change[0], protein + change[1], reactions + 1
    return reactions


def exact_noise(burst):
    """The steady variance over the mean, from the master equation's first two moments."""
    return 1 + burst * MRNA_DECAY / (MRNA_DECAY + 1)


def main(device):
    # The bursts broadcast against the rows, so the batch has shape (6, CELLS).
    history = np.zeros((len(BURSTS), CELLS, len(TIMES)), np.int32)
    reactions = cell.options(device=device)(BURSTS[:, None], history, shoal.rng(1))
    final = history[..., -1]
    noise = final.var(axis=1) / final.mean(axis=1)
    error = np.abs(noise / exact_noise(BURSTS) - 1).max()
    print(f"{reactions.sum():,} reactions in {reactions.size:,} cells")
    print(f"the noise is within {error:.1%} of the exact value")
    assert np.allclose(final.mean(axis=1), MEAN_PROTEIN, rtol=0.05)
    assert error < 0.12  # four standard errors, for the largest bursts

    figure = Figure(figsize=(8, 3), layout="constrained")
    paths, sweep = figure.subplots(1, 2)
    for at in (-1, 0):
        paths.step(TIMES, history[at, 0], linewidth=1, label=f"bursts of {BURSTS[at]:g}")
    paths.set(xlabel="time (protein lifetimes)", ylabel="proteins", title="Two cells")
    sweep.plot(BURSTS, exact_noise(BURSTS), color="gray", label="exact")
    sweep.plot(BURSTS, noise, "o", label=f"{CELLS:,} cells each")
    sweep.set(xlabel="proteins in a burst", ylabel="variance / mean", title="Noise")
    paths.legend()
    sweep.legend()
    figure.savefig("reactions.png", dpi=90)
    print("wrote reactions.png")


if __name__ == "__main__":
    main(shoal.devices()[-1])
