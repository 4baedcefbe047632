"""For tests of so much code that compiling it for an absent GPU would take too long."""

import os

import pytest

from tests.conftest import has_gpu

IS_LONG = "SHOAL_TEST_KERNELS" in os.environ


def either(usual, long):
    """The cases of an ordinary run, and those that the long mode adds."""
    return [*usual, *long] if IS_LONG else [*usual]


def on_back_ends(test):
    """Unlike the plain `device` fixture, it tries NVRTC without a GPU only in the long mode."""
    if IS_LONG or has_gpu():
        return test
    return pytest.mark.parametrize("device", ["cpu"])(test)
