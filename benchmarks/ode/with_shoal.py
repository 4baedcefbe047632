"""shoal's own arm, and what is measured of shoal alone."""

import os
import statistics
import tempfile
import time

import numpy as np

import shoal
import shoal.ode
from benchmarks.ode.arms import REPEATS, TIGHTEST, Run, on_one_thread

EXPLICIT, STIFF = ("Tsit5", "DOP853", "Vern9"), ("Rodas", "Radau", "BDF")


def settings(contest):
    if contest.dtype == "float32":  # CuBIE's division and powers are approximate too
        return [*EXPLICIT[:2], *(f"{method}, approximate" for method in EXPLICIT[:2])]
    return STIFF if contest.problem.is_stiff else EXPLICIT


def solver(problem, count, dtype, device, setting, rtol, **options):
    method, _, math = setting.partition(", ")
    starts, args = problem.samples(count, dtype)
    starts, *args = (shoal.asarray(each, device) for each in (starts, *args))
    options |= {"args": args, "rtol": rtol, "atol": rtol * problem.floor, "math": math or "fast"}
    if dtype == "float32":
        options["dtype"] = dtype
    return lambda: shoal.ode.solve_ivp(problem.slope, (0, problem.end), starts, method, **options)


def ends_of(solution):
    return np.where(solution.success.numpy()[:, None], solution.y_final.numpy(), np.nan)


def prepare(contest, setting, rtol):
    case = contest.problem, contest.count, contest.dtype, contest.device, setting, rtol
    if contest.device == "cpu":
        solve = solver(*case)
        return on_one_thread(lambda: ends_of(solve()))
    stream = shoal.Stream(contest.device)
    solve = solver(*case, stream=stream)

    def kernel_seconds():
        # Each solve is launched while the one before it runs, so the host's time is left out.
        events = [(solve(), stream.record())[1] for _ in range(REPEATS + 2)]
        return statistics.median(map(shoal.Event.elapsed_since, events[2:], events[1:]))

    return Run(lambda: ends_of(solve()), kernel_seconds)


def first_call(problem, device, method):
    """The seconds that 32 samples take with an empty cache. The process must be fresh."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SHOAL_CACHE_DIR"] = folder
        solve = solver(problem, 32, "float64", device, method, 1e-6)
        start = time.perf_counter()
        ends = ends_of(solve())
        taken = time.perf_counter() - start
    starts, args = problem.samples(1)
    reference = problem.reference(starts[0], *(arg[0] for arg in args))
    np.testing.assert_allclose(ends[0], reference, rtol=1e-3, atol=1e-3 * problem.floor)
    return taken


def smallest_error(contest, method):
    reference = np.array([contest.problem.reference(*each) for each in contest.checked_samples()])
    runs = (prepare(contest, method, rtol) for rtol in (1e-14, 1e-15, TIGHTEST))
    return min(contest.error(run.ends(), reference) for run in runs)
