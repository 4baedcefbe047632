"""Times the first call of large kernels, cold and on a hit: `python -m benchmarks.compile_time`.

Each case runs in a new process with an empty cache, and then in another with the cache that the
first has left. Calls are timed on the wall clock, with the arguments on the device. The stages of
the cold call are in CPU seconds. Without a GPU, a call for CUDA ends before it loads its code.
"""

import argparse
import contextlib
import functools
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import shoal
import shoal.ode
from benchmarks import machine
from shoal._kernel import tracing
from shoal._runtime import compiled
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


def solver(slope, method):
    return lambda y: shoal.ode.solve_ivp(slope, (0, 1e-3), y, method)


def kinetics(species):
    rng = np.random.default_rng(0)
    partners, rates = rng.integers(0, species, (2 * species, 3)), rng.uniform(-1, 3, 2 * species)
    reactions = list(zip(partners.tolist(), (10**rates).tolist(), strict=True))

    def slope(t, y):
        change = np.zeros(species)
        for (a, b, c), rate in reactions:
            flow = rate * y[a] * y[b]
            change[a] -= flow
            change[b] -= flow
            change[c] += 2 * flow
        return change

    return solver(slope, "Rodas"), (np.ones((SAMPLES, species)),)


def gravity(bodies):
    def slope(t, y):
        places, pulls = y[: 3 * bodies].reshape(bodies, 3), np.zeros((bodies, 3))
        for i in range(bodies):
            for j in range(i):
                gap = places[j] - places[i]
                pull = gap / (gap @ gap + 1e-3) ** 1.5
                pulls[i] += pull
                pulls[j] -= pull
        return np.concatenate((y[3 * bodies :], pulls.ravel()))

    return solver(slope, "DOP853"), (np.random.default_rng(0).normal(size=(SAMPLES, 6 * bodies)),)


def formula(length):
    terms = np.random.default_rng(0).normal(size=(length, 3)).tolist()

    @shoal.kernel
    def evaluate(x, y):
        total = 0.0
        for a, b, c in terms:
            total = 0.5 * total + a * x * y + (b - x) * (c + y) / (1 + total * total)
        return total

    return evaluate, (np.ones(SAMPLES), np.ones(SAMPLES))


def congruences(length):
    terms = np.random.default_rng(0).integers(1, 10**6, (length, 2)).tolist()

    @shoal.kernel
    def mix(x: int, modulus):
        state = x
        for a, b in terms:
            state = (state * a + b * x) % modulus + (state >> 3)
        return state

    return mix, (np.arange(SAMPLES), 1_000_003)


CASES = {
    "Rodas, 20 species": functools.partial(kinetics, 20),
    "Rodas, 40 species": functools.partial(kinetics, 40),
    "DOP853, 8 bodies": functools.partial(gravity, 8),
    "a formula of 2,000 terms": functools.partial(formula, 2000),
    "200 steps on Python ints": functools.partial(congruences, 200),
}


class Compiled(BaseException):
    """Ends a call whose code has no GPU to run on."""


def compile_for_cuda(specialization, device, *settings):
    compiled.binary_for(specialization.job(cuda_compiler(), *settings, "CUDA"), cuda_compiler())
    raise Compiled


def time_stages(compiler):
    """From now on, the dict that this returns has the seconds of each stage."""
    seconds = {}

    def watch(stage, owner, name):
        function = getattr(owner, name)

        def timed(*args):
            start = time.process_time()
            result = function(*args)
            seconds[stage] = seconds.get(stage, 0) + time.process_time() - start
            return result

        setattr(owner, name, timed)

    watch("front end", tracing, "trace")
    watch("passes", tracing.TracedSpecialization, "program")
    watch("emitter", type(compiler), "generate")
    watch("compiler", type(compiler), "compile")
    return seconds


def measure(make, device, folder):
    """The seconds of a process's first call, and of its stages."""
    os.environ["SHOAL_CACHE_DIR"] = folder
    function, args = make()
    stages = time_stages(backend_of(CPU).compiler if device == "cpu" else cuda_compiler())
    if device == "cuda" and machine.why_no_gpu():
        tracing.TracedSpecialization.compiled, device = compile_for_cuda, "cpu"
    wait = machine.synchronizer(device)
    args = [shoal.asarray(each, device) if np.ndim(each) else each for each in args]
    start = time.perf_counter()
    with contextlib.suppress(Compiled):
        function(*args)
        wait()
    return time.perf_counter() - start, stages


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("equations", type=int, nargs="*", default=[100, 1000, 100_000], help="of Lorenz 96")
    add("--solve", type=int, nargs="*", default=[16, 100], metavar="SIZE", help="of the matrices")
    add("--only", default="", metavar="TEXT", help="the cases whose names have this text")
    add("--devices", nargs="+", choices=["cpu", "cuda"], default=["cpu", "cuda"])
    options = parser.parse_args()
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # NVRTC keeps its results in the driver's cache
    cases = {f"solve, {n} by {n}": functools.partial(linear_system, n) for n in options.solve}
    for n in options.equations:
        for slope in (by_arrays, by_elements):
            name = f"{n:,} equations {slope.__name__.replace('_', ' ')}"
            cases[name] = functools.partial(lorenz96, slope, n)
    cases = {name: make for name, make in (cases | CASES).items() if options.only in name}
    for device in options.devices:
        for name, make in cases.items():
            with tempfile.TemporaryDirectory() as folder:
                (cold, stages), (hit, _) = (in_new_process(make, device, folder) for _ in range(2))
            times = ", ".join(f"{what} {each:.2f}" for what, each in stages.items())
            print(
                f"{device}, {name}: cold {cold:.2f} s ({times}), hit {hit:.3f} s, {hit / cold:.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
