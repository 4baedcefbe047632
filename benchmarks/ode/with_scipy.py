"""A loop over SciPy's `solve_ivp`. Its time is scaled up from the samples that are checked."""

import numpy as np
import scipy

from benchmarks.ode.arms import Run, on_one_thread

VERSION = scipy.__version__


def settings(contest):
    return "RK45", "DOP853", "LSODA"


def prepare(contest, setting, rtol):
    few = contest.checked_samples()
    run = on_one_thread(
        lambda: np.array([contest.problem.by_scipy(setting, rtol, *s) for s in few])
    )
    return Run(run.ends, lambda: run.seconds() * contest.count / len(few))
