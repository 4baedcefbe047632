"""CuBIE, timed by its own events around its kernel, at its best block size."""

import importlib.metadata
import os
import statistics
import tempfile

import cubie
import numpy as np

from benchmarks.ode.arms import REPEATS, Run

VERSION = importlib.metadata.version("cubie")
os.environ.setdefault("CUBIE_CACHE_DIR", os.path.join(tempfile.gettempdir(), "cubie"))


def settings(contest):
    if contest.problem.is_stiff:
        # Its other Rosenbrock methods take more work, and so does its Radau.
        return "rodas4", "rodas4p", "rodas5p"
    return "tsit5", "vern7", "dop853"


def prepare(contest, setting, rtol):
    problem, (starts, args) = contest.problem, contest.samples()
    state, parameters, slopes = problem.in_symbols()
    system = cubie.create_ODE_system(
        [f"d{name} = {slope}" for name, slope in zip(state, slopes, strict=True)],
        # Systems of one name share a file of generated code, so each process has its own.
        name=f"{problem.slope.__name__}_{contest.dtype}_{setting}",
        precision=np.dtype(contest.dtype).type,
        states=dict.fromkeys(map(str, state), 0.0),
        parameters=dict.fromkeys(map(str, parameters), 1.0),
        swept_parameters=list(map(str, parameters)),
    )
    solver = cubie.Solver(
        system,
        setting,
        rtol=rtol,
        atol=rtol * problem.floor,
        dt=1e-6 if problem.is_stiff else 1e-2,
        dt_min=1e-14,
        dt_max=problem.end,
        output_types=["state"],
        time_logging_level="silent",
    )

    def ends():
        found = solver.solve(starts.T.copy(), np.array(args), duration=problem.end)
        return found.state[-1].T.copy()

    def kernel_seconds(blocksize):
        there = solver.device_initial_values, solver.device_parameters
        solver.solve(*there, duration=problem.end, blocksize=blocksize, on_device=True)
        solver.kernel.synchronize()
        events = [each for each in solver.kernel._cuda_events if each.name.startswith("kernel")]
        return sum(event.elapsed_time_ms() for event in events) / 1e3

    def best_seconds():
        sizes = (None, 32, 64, 128, 256)
        return min(statistics.median(map(kernel_seconds, [size] * REPEATS)) for size in sizes)

    return Run(ends, best_seconds)
