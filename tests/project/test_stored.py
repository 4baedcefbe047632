"""Pickles that the first release wrote still open. They are never to be written again."""

import pickle
from pathlib import Path

import numpy as np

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
