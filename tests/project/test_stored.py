"""Pickles that releases wrote still open. They are never to be written again."""

import colorsys
import pickle
from pathlib import Path

import numpy as np
import pytest

import shoal
from tests.plugins.test_bundles import on_x86_linux


def stored(name):
    return pickle.loads((Path(__file__).parent / "stored" / f"{name}.pickle").read_bytes())


def test_a_kernel():
    assert stored("kernel")([1, 2], 4, 0.5)["v"].tolist() == [3, 4]


def test_an_array():
    array = stored("array")
    assert (array.dtype, array.numpy().tolist()) == (np.int16, [[1, 2, 3], [4, 5, 6]])


def test_a_generator():
    generator = stored("generator")
    assert (generator.seed, generator.epoch) == (7, 1)


@on_x86_linux
def test_a_plugin():
    assert stored("plugin")([1, 2], 4, 0.5)["v"].tolist() == [3, 4]


def test_a_kernel_that_had_been_called_with_options():
    kernel = stored("used_kernel")
    for _ in range(3):
        assert kernel([[1, 2], [3, 4]], 4, 0.5)["v"].tolist() == [5, 6]


def test_a_kernel_of_another_modules_function():
    assert stored("wrapped_kernel")(1.0, 0.0, 0.0) == pytest.approx(colorsys.rgb_to_yiq(1, 0, 0))


def test_an_active_set():
    live = stored("active_set")
    assert (live.n, live.indices.tolist()[: int(live.count)]) == (5, [1, 3])


def test_a_run():
    value, status, _ = stored("run")
    assert (value["v"].tolist(), status.tolist()) == ([3, 4], [shoal.Status.DONE] * 2)


def test_a_derivatives_kernel():
    """It is `jacfwd(kernel(colorsys.rgb_to_yiq), (0, 2))`."""
    assert stored("derivative")(1.0, 0.0, 0.0)[0] == pytest.approx((0.30, 0.11))


def test_a_solution_with_dense_output():
    """It is of dy/dt = -k y from 1, for k = 1 and 2, with an event where y is a half."""
    sol = stored("solution")
    np.testing.assert_allclose(sol.sol(0.25)[:, 0], np.exp([-0.25, -0.5]), 1e-5)
    np.testing.assert_allclose(sol.t_events[0], np.log(2) / [1, 2], 1e-5)
    assert sol.n_events[0].tolist() == [1, 1] and (sol.nlu >= sol.n_steps).all()


def test_a_partial_with_annotations_from_outside():
    """It is of `colorsys.rgb_to_yiq` with `b=0.0`, and `r` annotated as a float."""
    assert stored("annotated_kernel")(1, 0.0) == pytest.approx(colorsys.rgb_to_yiq(1, 0, 0))
