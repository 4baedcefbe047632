"""The 16-bit floats convert as NumPy and ml_dtypes convert them."""

import ml_dtypes
import numpy as np
import pytest

import shoal

pytestmark = pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])


@shoal.kernel
def copy(x):
    return x


@np.errstate(all="ignore")
def assert_converts(device, source, dtype):
    result, expected = np.empty(source.shape, dtype), source.astype(dtype)
    copy.options(device=device)(source, out=result)
    is_nan, bits = np.isnan(expected), f"u{result.itemsize}"
    np.testing.assert_array_equal(np.isnan(result), is_nan)
    np.testing.assert_array_equal(result.view(bits)[~is_nan], expected.view(bits)[~is_nan])


def test_every_value_widens(device, half):
    assert_converts(device, np.arange(2**16, dtype=np.uint16).view(half), np.float32)


def test_every_rounding_boundary_narrows(device, half):
    # Each value and each tie of both types is a float32 whose last 12 bits are zero.
    boundaries = np.arange(2**20, dtype=np.uint32) << 12
    source = np.concatenate([boundaries - 1, boundaries, boundaries + 1])
    assert_converts(device, source.view(np.float32), half)
