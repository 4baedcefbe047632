"""Run with `python -m benchmarks.scientific cpu` or `cuda`. The CPU uses one thread.

The kernel and the loop run the same function, and their results are compared.
"""

import os
import sys

import numpy as np
import scipy
from scipy.optimize.elementwise import find_root

import shoal
from benchmarks import machine, report
from benchmarks.scientific.workloads import WORKLOADS
from benchmarks.timing import seconds

SAMPLES = {"cpu": 100_000, "cuda": 2_000_000}
LOOPED, REPEATS = 2000, 5
# `find_root` is given the tolerances of `brentq`, and the better of two sizes of batch.
VECTORIZED, TOLERANCES = (10_000, 100_000), {"xatol": 2e-12, "xrtol": 4 * sys.float_info.epsilon}
HEADER = ["", "shoal, ns", "loop over SciPy, ns", "`find_root`, ns", "difference", "failed"]


def beside(theirs: float, ours: float) -> str:
    return f"{1e9 * theirs:,.0f} ({theirs / ours:,.0f}\N{MULTIPLICATION SIGN})"


def vectorized(equation, inputs, found, rtol) -> float:
    def per_sample(n):
        def run():
            return find_root(*equation, args=[x[:n] for x in inputs], tolerances=TOLERANCES).x

        np.testing.assert_allclose(run(), found[:n], rtol, atol=1e-11)
        return seconds(run, repeats=3) / n

    return min(map(per_sample, VECTORIZED))


def row(name: str, device: str) -> list[str]:
    function, make, rtol, equation = WORKLOADS[name]
    kernel, inputs = shoal.kernel(function), make(np.random.default_rng(0), SAMPLES[device])
    there, wait = [shoal.asarray(x, device) for x in inputs], machine.synchronizer(device)
    few = [x[:LOOPED] for x in inputs]
    # Python's floats are faster than NumPy's in a loop.
    samples = [*zip(*(x.tolist() if x.ndim == 1 else x for x in few), strict=True)]

    def loop():
        return [function(*sample) for sample in samples]

    outcome, expected = kernel.run(*there), np.array(loop())
    found, failures = outcome.value.numpy(), np.count_nonzero(outcome.status.numpy())
    np.testing.assert_allclose(found[:LOOPED], expected, rtol, atol=1e-11)
    ours = seconds(lambda: (kernel.run(*there), wait()), repeats=REPEATS) / len(found)
    return [
        name,
        f"{1e9 * ours:,.1f}",
        beside(seconds(loop, repeats=3) / LOOPED, ours),
        beside(vectorized(equation, inputs, found, rtol), ours) if equation else "",
        f"{np.max(np.abs(found[:LOOPED] / expected - 1)):.0e}",
        f"{failures:,}",
    ]


def main(device: str = "cpu") -> None:
    os.environ["SHOAL_NUM_THREADS"] = "1"
    name = shoal.Device(device).properties.name
    print(f"{name}, {SAMPLES[device]:,} samples, SciPy {scipy.__version__}", end="\n\n")
    print(report.table(HEADER, [row(name, device) for name in WORKLOADS]))


if __name__ == "__main__":
    main(*sys.argv[1:])
