"""diffrax under `jax.vmap`."""

import diffrax
import jax
import numpy as np

from benchmarks.ode.arms import Run
from benchmarks.timing import seconds

VERSION = diffrax.__version__
jax.config.update("jax_enable_x64", True)


def settings(contest):
    return "Tsit5", "Dopri8"


def prepare(contest, setting, rtol):
    problem, method = contest.problem, getattr(diffrax, setting)()
    term = diffrax.ODETerm(lambda t, y, args: jax.numpy.stack(problem.slope(t, y, *args)))
    control = diffrax.PIDController(rtol=rtol, atol=rtol * problem.floor)

    def one(start, args):
        return diffrax.diffeqsolve(
            term, method, 0.0, problem.end, None, start, args, stepsize_controller=control
        ).ys[0]

    solve, there = jax.jit(jax.vmap(one)), jax.device_put(contest.samples())
    return Run(
        lambda: np.asarray(solve(*there)),
        lambda: seconds(lambda: solve(*there).block_until_ready(), repeats=1),
    )
