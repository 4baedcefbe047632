"""Learns a pendulum's force from samples, then runs an ensemble of pendulums on the network."""

import numpy as np

import shoal
from shoal import ops

HIDDEN, TRAINING_STEPS, COUNT, DT, STEPS = 64, 1500, 2000, 0.01, 300


@shoal.kernel
def leap(angle, speed, force):
    speed += DT * force
    return angle + DT * speed, speed


def force(weights, angles):
    first, bias, second = weights
    hidden = ops.matmul(angles, first, bias, "relu")
    return hidden, ops.matmul(hidden, second)


def train(device):
    random = np.random.default_rng(0)
    start = random.normal(size=(1, HIDDEN)), random.normal(size=HIDDEN), np.zeros((HIDDEN, 1))
    grid = np.linspace(-2, 2, 256)[:, None]
    *weights, angles, wanted = (
        shoal.asarray(x, device, "f4") for x in (*start, grid, -np.sin(grid))
    )
    optimizer = shoal.optim.Adam(weights, lr=0.01)
    with shoal.Graph(device) as graph, shoal.loop(max_iterations=TRAINING_STEPS):
        hidden, predicted = force(weights, angles)
        gradient, loss = ops.mse_grad(predicted, wanted)
        inner = ops.relu_grad(ops.matmul(gradient, weights[2].T), hidden)
        optimizer.step(
            [ops.matmul(angles.T, inner), shoal.sum(inner, 0), ops.matmul(hidden.T, gradient)]
        )
        optimizer.lr *= 0.998
    graph()
    print(f"the force is learned to {np.sqrt(loss.item() / len(grid)):.4f}")
    return weights


def main(device):
    weights, start = train(device), np.linspace(-1.8, 1.8, COUNT)[:, None]
    angles, speeds = (
        shoal.asarray(start, device, "f4"),
        shoal.zeros((COUNT, 1), "f4", device=device),
    )
    with shoal.Graph(device) as graph, shoal.loop(max_iterations=STEPS):
        leap(angles, speeds, force(weights, angles)[1], out=(angles, speeds))
    graph()

    true = shoal.ode.solve_ivp(
        lambda t, y: (y[1], -np.sin(y[0])), (0, STEPS * DT), start * [1, 0], rtol=1e-8
    )
    error = np.abs(angles.numpy()[:, 0] - true.y_final[:, 0]).max()
    print(f"after {STEPS} steps, {COUNT:,} pendulums are within {error:.3f} rad of the true ones")
    assert error < 0.05


if __name__ == "__main__":
    main(shoal.devices()[-1])
