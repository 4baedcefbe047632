"""The Jacobians by JAX's forward mode, since it cannot reverse a `while`, and by diffrax's."""

import diffrax
import jax
import jax.numpy as jnp

from benchmarks.gradients import workloads as w
from shoal._demo import kepler

jax.config.update("jax_enable_x64", True)


def shot(speed, angle, drag):
    def step(state):
        x, y, vx, vy = state
        k = drag * jnp.sqrt(vx * vx + vy * vy)
        vx, vy = vx - w.DT * k * vx, vy - w.DT * (9.81 + k * vy)
        return x + w.DT * vx, y + w.DT * vy, vx, vy

    start = 0.0, 0.0, speed * jnp.cos(angle), speed * jnp.sin(angle)
    x, y, vx, vy = jax.lax.while_loop(lambda state: state[1] >= 0, step, start)
    return x - y * vx / vy


def lorenz(y, rho):
    return 10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]


def moved(y, h, slope):
    """States are tuples, since XLA is faster on one array for each component."""
    return tuple(a + h * b for a, b in zip(y, slope, strict=True))


def lorenz_rk4(start, rho):
    def step(_, y):
        h, a = w.LORENZ_DT, lorenz(y, rho)
        b = lorenz(moved(y, h / 2, a), rho)
        c = lorenz(moved(y, h / 2, b), rho)
        d = lorenz(moved(y, h, c), rho)
        return moved(y, h / 6, moved(moved(a, 2, moved(b, 1, c)), 1, d))

    return jnp.stack(jax.lax.fori_loop(0, w.LORENZ_STEPS, step, tuple(start), unroll=UNROLL))


def lorenz_tsit5(start, rho):
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda t, y, rho: jnp.stack(lorenz(y, rho))),
        diffrax.Tsit5(),
        *w.SPAN,
        None,
        start,
        rho,
        stepsize_controller=diffrax.PIDController(rtol=w.TOLERANCE, atol=w.TOLERANCE),
        adjoint=diffrax.ForwardMode(),
    ).ys[0]


def orbit(start, end, tol):
    def gravity(y):
        r2 = y[0] * y[0] + y[1] * y[1] + y[2] * y[2]
        pull = -1.0 / (r2 * jnp.sqrt(r2))
        return jnp.stack([y[3], y[4], y[5], pull * y[0], pull * y[1], pull * y[2]])

    def step(state):
        t, h, y = state
        h, ks = jnp.minimum(h, end - t), [gravity(y)]
        for row in kepler.TABLEAU:
            ks.append(gravity(y + h * kepler.combine(row, ks)))
        proposal = y + h * kepler.combine(kepler.WEIGHTS, ks)
        scale = tol + tol * jnp.maximum(abs(y), abs(proposal))
        error = jnp.max(abs(h * kepler.combine(kepler.ERROR_WEIGHTS, ks)) / scale)
        following = h * jnp.clip(0.9 * error ** (-1 / 8), 0.2, 5.0)
        return jnp.where(error <= 1, t + h, t), following, jnp.where(error <= 1, proposal, y)

    return jax.lax.while_loop(lambda state: state[0] < end, step, (0.0, 1.0, start))[2]


UNROLL = 4
FUNCTIONS = {
    "shot": shot,
    "Lorenz by RK4": lorenz_rk4,
    "Lorenz by Tsit5": lorenz_tsit5,
    "orbit": orbit,
}


def jacobian(name, arguments, argnums):
    """What computes the Jacobians by those arguments, and waits for them."""
    if name not in FUNCTIONS:
        return None
    axes = [0 if hasattr(x, "shape") else None for x in arguments]
    compiled = jax.jit(jax.vmap(jax.jacfwd(FUNCTIONS[name], argnums), axes))
    there = jax.device_put(list(arguments))
    return lambda: jax.block_until_ready(compiled(*there))
