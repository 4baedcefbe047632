"""Noisy particles, each pulled towards the mean of those that remain, until they escape a well.

The whole run is one launch: a loop over reduce, step and update that the device ends by itself.
"""

import math

import numpy as np

import shoal

COUNT, DT, MOST_STEPS = 20_000, 0.01, 5000


@shoal.kernel
def step(x, age, mean, rng: shoal.Rng):
    x += DT * 0.5 * (mean - x) + math.sqrt(DT) * rng.standard_normal()
    return x, age + DT, abs(x) < 1.0


def start(x, age, inside, live):
    x[...], age[...], inside[...] = 0.3, 0.0, True
    live.reset()


def advance(x, age, inside, live, rng):
    step.options(over=live)(x, age, shoal.mean(x, over=live), rng, out=(x, age, inside))
    live.update(inside)


def main(device):
    x, age = (shoal.empty(COUNT, device=device) for _ in range(2))
    state = x, age, shoal.empty(COUNT, bool, device=device), shoal.ActiveSet(COUNT, device=device)
    live, rng = state[-1], shoal.rng(2026)

    with shoal.Graph(device) as graph:
        start(*state)
        with shoal.loop(live.count, max_iterations=MOST_STEPS) as passes:
            advance(*state, rng)
        lifetime = shoal.mean(age)
    print(graph)

    ages = []
    with graph.launcher() as run:
        for _ in range(2):  # each replay draws afresh
            run.launch()
            print(f"mean lifetime {lifetime:.4f}, the last left after {passes.count} steps")
            ages.append(age.numpy().copy())
    assert not np.array_equal(*ages)

    # The same in a plain loop, which asks the device after every step.
    rng = shoal.rng(2026)
    for expected in ages:
        start(*state)
        while live.count:
            advance(*state, rng)
        assert np.array_equal(age.numpy(), expected)
    print("both replays equal a plain loop")


if __name__ == "__main__":
    main(shoal.devices()[-1])
