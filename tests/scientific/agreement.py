"""Compares a kernel with the same function in Python, and its slopes with differences."""

import os

import numpy as np

import shoal
from tests.support import interpreted

IS_LONG = "SHOAL_TEST_KERNELS" in os.environ


def leaves(tree):
    return [x for each in tree for x in leaves(each)] if isinstance(tree, tuple) else [tree]


def assert_agrees(function, *args, device="cpu", tolerance=1e-11):
    kernel = shoal.kernel(function, device=device)
    pairs = zip(leaves(kernel(*args)), leaves(interpreted(kernel, *args)), strict=True)
    for at, (found, wanted) in enumerate(pairs):
        assert (at, found.shape, found.dtype) == (at, wanted.shape, wanted.dtype)
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=f"result {at}")


def assert_slopes(function, x):
    """For a function from a number to a vector: forward, and backward for the vector's sum."""
    forward, backward = shoal.kernel(
        lambda x: (shoal.jacfwd(function)(x), shoal.vjp(lambda x: function(x).sum(), x)[1](1.0)[0])
    )(x)
    wanted = (function(x + 1e-6) - function(x - 1e-6)) / 2e-6
    np.testing.assert_allclose(forward, wanted, 1e-6, 1e-7)
    np.testing.assert_allclose(backward, wanted.sum(), 1e-6, 1e-6)
