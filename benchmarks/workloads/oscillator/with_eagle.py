import hawk
from hawk import Int32, Mutable, Param, Scalar, Terminated
from hawk.ext import Guard, Kind

from benchmarks.libraries import eagle_job
from benchmarks.workloads.oscillator import MAX_STEPS

COMPACTING = Kind("compacting", guard=Guard(active_set=True))


def acceleration(x, v, omega, zeta):
    return -omega * omega * x - 2.0 * zeta * omega * v


def rk4(x, v, omega, zeta, dt):
    a1 = acceleration(x, v, omega, zeta)
    v2 = v + 0.5 * dt * a1
    a2 = acceleration(x + 0.5 * dt * v, v2, omega, zeta)
    v3 = v + 0.5 * dt * a2
    a3 = acceleration(x + 0.5 * dt * v2, v3, omega, zeta)
    v4 = v + dt * a3
    a4 = acceleration(x + dt * v3, v4, omega, zeta)
    return (
        x + dt / 6.0 * (v + 2.0 * (v2 + v3) + v4),
        v + dt / 6.0 * (a1 + 2.0 * (a2 + a3) + a4),
    )


# A count as wide as the state vectorises best on the CPU.
def step_float_count(
    x: Mutable[Scalar],
    v: Mutable[Scalar],
    left: Mutable[Scalar],
    omega: Scalar,
    zeta: Scalar,
    dt: Param,
    terminated: Terminated,
):
    x, v = rk4(x, v, omega, zeta, dt)
    left = left - 1.0
    terminated = left <= 0.0  # noqa: F841 (hawk reads the assignment)


# An integer count leaves a GPU's floating-point units to the step.
def step_int_count(
    x: Mutable[Scalar],
    v: Mutable[Scalar],
    left: Mutable[Int32],
    omega: Scalar,
    zeta: Scalar,
    dt: Param,
    terminated: Terminated,
):
    x, v = rk4(x, v, omega, zeta, dt)
    left = left - 1
    terminated = left <= 0  # noqa: F841 (hawk reads the assignment)


def prepare(problem, device, count="float", compacting=False, **options):
    inputs = dict(problem.inputs)
    x, v, left = inputs.pop("x"), inputs.pop("v"), inputs.pop("steps")
    step = step_int_count
    if count == "float":
        step, left = step_float_count, left.astype(x.dtype)
    if compacting:
        options["reorder"] = 0.5
    kernel = hawk.kernel(step, kind=COMPACTING if compacting else None)
    state = {"x": x, "v": v, "left": left}
    return eagle_job.job(kernel, device, state, inputs, ("x", "v"), max_steps=MAX_STEPS, **options)
