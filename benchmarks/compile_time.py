"""Times a first call and its stages, for large kernels: `python -m benchmarks.compile_time`.

They are a step of Lorenz 96 under classical Runge-Kutta, and `np.linalg.solve`. Calls are timed on
the wall clock, in a new process with an empty cache and the arguments on the device. Stages are in
CPU seconds. Without a GPU, CUDA has only its stages.
"""

import argparse
import functools
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import shoal
from benchmarks import machine
from shoal._kernel import tracing
from shoal._runtime.devices import CPU, backend_of, cuda_compiler

SAMPLES = 8


def by_arrays(y):
    return (np.roll(y, -1) - np.roll(y, 2)) * np.roll(y, 1) - y + 8.0


def by_elements(y):
    slope = np.empty_like(y)
    for i in range(len(y)):
        slope[i] = (y[(i + 1) % len(y)] - y[i - 2]) * y[i - 1] - y[i] + 8.0
    return slope


def lorenz96(slope, equations):
    """A new kernel, and its arguments."""

    @shoal.kernel
    def solve(y: shoal.Vec[equations], end, h):
        t = 0.0
        while t < end:
            k1 = slope(y)
            k2 = slope(y + h / 2 * k1)
            k3 = slope(y + h / 2 * k2)
            k4 = slope(y + h * k3)
            y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            t += h
        return y

    return solve, (np.ones((SAMPLES, equations)), np.full(SAMPLES, 0.01), 0.01)


def linear_system(size):
    @shoal.kernel
    def solve(a: shoal.Mat[size, size], b: shoal.Vec[size]):
        return np.linalg.solve(a, b)

    matrices = np.random.default_rng(0).normal(size=(SAMPLES, size, size))
    return solve, (matrices, np.ones((SAMPLES, size)))


def calls(kernel, args, device):
    """The seconds of the first call, and of the second, which shows how much of that is running."""
    wait, seconds = machine.synchronizer(device), {}
    args = [shoal.asarray(each, device) if np.ndim(each) else each for each in args]
    with tempfile.TemporaryDirectory() as os.environ["SHOAL_CACHE_DIR"]:
        for name in ("first call", "second call"):
            start = time.perf_counter()
            kernel(*args)
            wait()
            seconds[name] = time.perf_counter() - start
    return seconds


def stages(kernel, args, device):
    """The seconds of each stage, by name. The passes include writing the source."""
    seconds = {}

    def timed(stage, function, *args, **kwargs):
        start = time.process_time()
        result = function(*args, **kwargs)
        seconds[stage] = seconds.get(stage, 0) + time.process_time() - start
        return result

    target, trace = "llvm" if device == "cpu" else "cuda", tracing.trace
    tracing.trace = lambda *given: timed("front end", trace, *given)
    try:
        source = timed("passes", kernel.source, *args, target=target)
    finally:
        tracing.trace = trace
    seconds["passes"] -= seconds["front end"]
    if device == "cpu":
        timed("LLVM", backend_of(CPU).compiler.compile, source)
    else:
        timed("NVRTC", cuda_compiler().compile, source)
    return seconds


def measure(make, device):
    is_present = device == "cpu" or not machine.why_no_gpu()
    seconds = calls(*make(), device) if is_present else {}
    stages(*lorenz96(by_arrays, 4), device)  # loads the compiler, if no call has
    return seconds | stages(*make(), device)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("equations", type=int, nargs="*", default=[100, 1000, 100_000])
    add("--solve", type=int, nargs="*", default=[100], metavar="SIZE", help="of the matrices")
    add("--devices", nargs="+", choices=["cpu", "cuda"], default=["cpu", "cuda"])
    options = parser.parse_args()
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # NVRTC keeps its results in the driver's cache
    cases = {f"solve, {n} by {n}": functools.partial(linear_system, n) for n in options.solve}
    for n in options.equations:
        for slope in (by_arrays, by_elements):
            name = f"{n:,} equations {slope.__name__.replace('_', ' ')}"
            cases[name] = functools.partial(lorenz96, slope, n)
    for device in options.devices:
        for name, make in cases.items():
            # A process keeps the code that it has loaded, and two cases may give the same code.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds = process.submit(measure, make, device).result()
            times = ", ".join(f"{what} {each:.2f} s" for what, each in seconds.items())
            print(f"{device}, {name}: {times}", flush=True)


if __name__ == "__main__":
    main()
