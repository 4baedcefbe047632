"""How time grows with the batch, how close the automatic schedule comes to the better fixed one,
and what share of the hardware and of memory a call takes.

Run with `python -m benchmarks.growth [cpu | cuda]`.
"""

import os
import re
import sys
import time

import numpy as np

import shoal
from benchmarks import machine, report, workloads

# A workload, the name of its kernel and the variant of its problem.
ROWS = {
    "oscillator spread": ("oscillator", "oscillator", ("spread", "float64")),
    "oscillator uniform": ("oscillator", "oscillator", ("uniform", "float64")),
    "kepler": ("kepler", "orbit", ()),
    "cooling": ("cooling", "cooling", ()),
    "chain": ("chain", "chain", ()),
    "rod": ("rod", "rod", ()),
}
DISTINCT = 100_003  # larger batches repeat these samples
SIZES = [10**power for power in range(2, 8)]
LONGEST_CALL = 0.06  # seconds, after which no larger batch is tried
TIMED_SECONDS = 0.1


def batch(inputs: dict, n: int, device: str) -> list:
    return [
        shoal.asarray(np.resize(x, (n, *x.shape[1:])), device) if np.ndim(x) else x
        for x in inputs.values()
    ]


def timed(kernels: list[shoal.Kernel], args: list) -> np.ndarray:
    """Each one's median time. They take turns, so that a change of clock speed hits them alike."""
    for kernel in kernels:
        kernel(*args)
    rounds, deadline = [], time.perf_counter() + TIMED_SECONDS
    while len(rounds) < 3 or time.perf_counter() < deadline:
        rounds.append([])
        for kernel in kernels:
            start = time.perf_counter()
            kernel(*args)
            rounds[-1].append(time.perf_counter() - start)
    return np.median(rounds, axis=0)


def operations(kernel: shoal.Kernel, args: list) -> float:
    """The additions and multiplications of all steps. Divisions and roots count for nothing."""
    step = kernel.options(schedule="refill").source(*args).partition("step:")[2]
    names = re.findall(r": f\d\d = (fma|mul|add|sub) ", step.partition("finish:")[0])
    return (len(names) + names.count("fma")) * float(shoal.sum(kernel.run(*args).steps))


def row(name: str, device: str) -> list[str]:
    workload, function, variant = ROWS[name]
    kernel = getattr(workloads.code(workload, "shoal"), function)
    inputs = workloads.load(workload).problem(DISTINCT, *variant).inputs
    schedules = [kernel.options(schedule=name) for name in ("auto", "static", "refill")]
    cells, worst = [], 0.0
    for n in SIZES:
        args = batch(inputs, n, device)
        auto, *fixed = timed(schedules, args)
        cells.append(report.duration(auto))
        worst = max(worst, auto / min(fixed))
        if auto > LONGEST_CALL:
            break
    properties = shoal.Device(device).properties
    is_single = next(iter(inputs.values())).dtype == np.float32
    peak = properties.peak_fp32 if is_single else properties.peak_fp64
    share = f"{operations(kernel, args) / auto / peak:.0%}" if peak else ""
    return [name, *cells, *[""] * (len(SIZES) - len(cells)), f"{worst:.2f}", share]


def extra_memory(device: str, n: int) -> float:
    """The bytes that a warm call takes, beyond its inputs and results."""
    kernel = workloads.code("oscillator", "shoal").oscillator
    inputs = workloads.load("oscillator").problem(DISTINCT, "spread", "float64").inputs
    args = batch(inputs, n, device)
    out = tuple(shoal.full(n, 1.0, device=device) for _ in range(2))
    kernel(*batch(inputs, 1000, device))
    machine.forget_peak_memory()
    before = machine.peak_memory(device)
    kernel(*args, out=out)
    return machine.peak_memory(device) - before


def main(device: str = "cpu") -> None:
    os.environ["SHOAL_NUM_THREADS"] = "1"
    print(shoal.Device(device).properties.name, end="\n\n")
    extras = [f"{extra_memory(device, n) / 1e6:.1f} MB at {n:,}" for n in (10**6, 10**7)]
    header = ["", *(f"{n:,}" for n in SIZES), "auto over the best", "share of peak"]
    print(report.table(header, [row(name, device) for name in ROWS]))
    print(f"\nThe oscillator's memory beyond its inputs and results: {' and '.join(extras)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
