"""Kernels so large that they are reordered, and that their blocks are cut."""

import numpy as np
import pytest

import shoal
from shoal._backends.cpu import assembler
from tests.support import assert_identical, interpreted


@shoal.kernel(math="exact")
def lorenz96(y: shoal.Vec[120], steps):
    for step in range(steps):
        for _ in (1, 2, 3):
            y = y + 0.01 * ((np.roll(y, -1) - np.roll(y, 2)) * np.roll(y, 1) - y + 8.0)
        if step == 1:
            y = y[::-1] * 0.5
    return y[::-1]


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_a_wide_system_in_place(device, schedule, monkeypatch):
    monkeypatch.setattr(assembler, "_LONGEST_BLOCK", 500)
    start, steps = np.random.default_rng(0).random((40, 120)), np.arange(40) % 5
    kernel, y = lorenz96.options(schedule=schedule), shoal.asarray(start.copy(), device)
    assert "callbr" in kernel.source(y, steps, target="llvm")
    assert_identical(kernel(y, steps, out=y), interpreted(lorenz96, start, steps))
