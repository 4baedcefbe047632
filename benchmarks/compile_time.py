"""Times each stage of a first call, for growing ODE systems: `python -m benchmarks.compile_time`.

The system is Lorenz 96 under classical Runge-Kutta. No cache and no GPU is used. The times are
this process's CPU seconds.
"""

import argparse
import time

import numpy as np

import shoal
from shoal._kernel import specialization
from shoal._runtime.devices import CPU, cuda_compiler


def by_arrays(y):
    return (np.roll(y, -1) - np.roll(y, 2)) * np.roll(y, 1) - y + 8.0


def by_elements(y):
    slope = np.empty_like(y)
    for i in range(len(y)):
        slope[i] = (y[(i + 1) % len(y)] - y[i - 2]) * y[i - 1] - y[i] + 8.0
    return slope


def solver(slope, equations):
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

    return solve


def measure(slope, equations, targets):
    """The seconds of each stage, by name. A target's passes include writing its source."""
    seconds = {}

    def timed(stage, function, *args, **kwargs):
        start = time.process_time()
        result = function(*args, **kwargs)
        seconds[stage] = time.process_time() - start
        return result

    kernel, args = solver(slope, equations), (np.ones((8, equations)), np.ones(8), 0.01)
    trace = specialization.trace
    specialization.trace = lambda *given: timed("front end", trace, *given)
    try:
        for at, target in enumerate(targets):
            source = timed(f"passes ({target})", kernel.source, *args, target=target)
            if at == 0:
                seconds[f"passes ({target})"] -= seconds["front end"]
            if target == "llvm":
                timed("LLVM", CPU._backend.compiler.compile, source)
            else:
                timed("NVRTC", cuda_compiler().compile, source)
    finally:
        specialization.trace = trace
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("equations", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--targets", nargs="+", choices=["llvm", "cuda"], default=["llvm", "cuda"])
    options = parser.parse_args()
    measure(by_arrays, 4, options.targets)  # loads the compilers
    for slope in (by_arrays, by_elements):
        for equations in options.equations:
            seconds = measure(slope, equations, options.targets)
            stages = ", ".join(f"{stage} {each:.2f} s" for stage, each in seconds.items())
            print(f"{equations} equations {slope.__name__.replace('_', ' ')}: {stages}", flush=True)


if __name__ == "__main__":
    main()
