"""heyoka's Taylor method in batch mode, with fast math and without compact mode."""

import heyoka
import numpy as np

from benchmarks.ode import problems
from benchmarks.ode.arms import on_one_thread

VERSION = heyoka.__version__
heyoka.set_nthreads(1)


def settings(contest):
    return [f"batches of {heyoka.recommended_simd_size() * vectors}" for vectors in (1, 2)]


def equations(problem):
    if problem == problems.SIX_BODIES:
        return heyoka.model.nbody(6, masses=problems.MASSES)
    state, _, slopes = problem.in_symbols()
    return [tuple(map(heyoka.from_sympy, pair)) for pair in zip(state, slopes, strict=True)]


def prepare(contest, setting, rtol):
    (starts, _), size = contest.samples(), int(setting.split()[-1])
    batches = starts.reshape(-1, size, starts.shape[1]).transpose(0, 2, 1).copy()
    solver = heyoka.taylor_adaptive_batch(
        equations(contest.problem), batches[0], tol=rtol, fast_math=True
    )

    def solve():
        ends, state, end = np.empty_like(batches), solver.state, contest.problem.end
        for index, batch in enumerate(batches):
            state[:] = batch
            solver.set_time(0.0)
            solver.propagate_until(end)
            ends[index] = state
        return ends.transpose(0, 2, 1).reshape(starts.shape)

    return on_one_thread(solve)
