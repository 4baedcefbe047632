"""Trains a small network in bfloat16 on scikit-learn's digits. Each step is one graph replay.

The data is the UCI set of handwritten digits, by E. Alpaydin and C. Kaynak.
"""

import itertools

import ml_dtypes
import numpy as np
from sklearn.datasets import load_digits

import shoal
from shoal import ops

BFLOAT16 = ml_dtypes.bfloat16
SIZES, BATCH, STEPS, HELD_OUT = (64, 128, 128, 10), 128, 600, 360


@shoal.kernel
def pick(images: shoal.Table, labels: shoal.Table, rng: shoal.Rng):
    at = rng.integers(len(labels))
    return images[at], labels[at]


@shoal.kernel
def cross_entropy_gradient(scores: shoal.Vec[10], label):
    odds = np.exp(scores - np.max(scores))
    return ((odds / np.sum(odds) - (np.arange(10) == label)) / BATCH).astype(BFLOAT16)


class Network:
    def __init__(self, device):
        random, self.masters = np.random.default_rng(0), []
        for inputs, outputs in itertools.pairwise(SIZES):
            for values in (
                random.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)),
                np.zeros(outputs),
            ):
                self.masters.append(shoal.asarray(values, device, np.float32))
        self.copies = ops.cast_many(self.masters, BFLOAT16)
        self.optimizer = shoal.optim.AdamW(self.masters, lr=3e-3, copies=self.copies)

    def forward(self, x):
        """The input of each layer, and the scores."""
        inputs, layers = [x], list(zip(self.copies[::2], self.copies[1::2], strict=True))
        for weights, bias in layers[:-1]:
            inputs.append(ops.matmul(inputs[-1], weights, bias, "relu"))
        return inputs, ops.matmul(inputs[-1], *layers[-1])

    def train(self, x, labels):
        inputs, scores = self.forward(x)
        gradient, grads = cross_entropy_gradient(scores, labels), []
        for layer in reversed(range(len(inputs))):
            grads[:0] = (
                ops.matmul(inputs[layer].T, gradient, out_dtype="f4"),
                shoal.sum(gradient, 0),
            )
            if layer:
                gradient = ops.relu_grad(
                    ops.matmul(gradient, self.copies[2 * layer].T), inputs[layer]
                )
        self.optimizer.step(grads)


def main(device):
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images = shoal.asarray(digits.data[order] / 16, device, BFLOAT16)
    labels, network = shoal.asarray(digits.target[order], device), Network(device)

    with shoal.Graph(device) as graph:
        network.train(*pick.options(n=BATCH)(images[HELD_OUT:], labels[HELD_OUT:], shoal.rng(0)))
        network.optimizer.lr *= 0.997
    with graph.launcher() as run:
        for _ in range(STEPS):
            run.launch()

    guesses = shoal.argmax(network.forward(images[:HELD_OUT])[1], axis=1)
    accuracy = shoal.mean(guesses == labels[:HELD_OUT]).item()
    print(f"{accuracy:.1%} of {HELD_OUT} held-out digits are right after {STEPS} steps")
    assert accuracy >= 0.95


if __name__ == "__main__":
    main(shoal.devices()[-1])
