import shoal
from benchmarks.libraries import shoal_job


def acceleration(x, v, omega, zeta):
    return -omega * omega * x - 2.0 * zeta * omega * v


@shoal.kernel
def oscillator(x, v, omega, zeta, steps, dt):
    for _ in range(steps):
        a1 = acceleration(x, v, omega, zeta)
        v2 = v + 0.5 * dt * a1
        a2 = acceleration(x + 0.5 * dt * v, v2, omega, zeta)
        v3 = v + 0.5 * dt * a2
        a3 = acceleration(x + 0.5 * dt * v2, v3, omega, zeta)
        v4 = v + dt * a3
        a4 = acceleration(x + dt * v3, v4, omega, zeta)
        x += dt / 6.0 * (v + 2.0 * (v2 + v3) + v4)
        v += dt / 6.0 * (a1 + 2.0 * (a2 + a3) + a4)
    return x, v


def prepare(problem, device, **options):
    return shoal_job.job(oscillator, problem, device, **options)
