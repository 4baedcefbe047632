"""Values at the ends of their types, which the sweep's default share of cases might miss."""

import math

import numpy as np
import pytest
import scipy.stats

import shoal
from tests.numeric.compare import assert_close, assert_like_interpreter, assert_like_numpy

BYTES = np.array([[0, 7, 255], [200, 100, 3]], np.uint8)
LEAST, MOST = -(2**63), 2**63 - 1


def test_clip_takes_python_ints_beyond_the_type(device):
    @shoal.kernel
    def kernel(v: shoal.Vec[3], low, high):
        return np.clip(v, low, high), v.clip(-1, 300), np.clip(v[0], None, high)

    assert_like_interpreter(device, kernel, BYTES, -5, 256)


def test_integers_do_not_wrap_on_their_way_to_a_wider_result(device):
    @shoal.kernel
    def kernel(v: shoal.Vec[3], w: shoal.Vec[3], n):
        means = np.nanmean(w), np.average(v, weights=w), np.mean(v, dtype=np.int64)
        return *means, np.polyval(v, n), scipy.stats.norm.cdf(v[0], 1, 100)

    assert_like_interpreter(device, kernel, BYTES, np.array([[MOST, 5, MOST]] * 2), 3, ulps=8)


def test_a_mean_of_integers_is_not_rounded_to_float16_on_the_way(device):
    kernel = shoal.kernel(mean_in_thousands, device=device)
    assert kernel(np.array([[70_000, 90_000]]), np.ones(1, np.float16)) == 80


def mean_in_thousands(v: shoal.Vec[2], x):
    return x * np.mean(v) / 1000


def test_the_least_integer(device):
    assert_like_numpy(device, [np.reciprocal], np.array([-128, -2, -1, 1, 127], np.int8))
    kernel = shoal.kernel(lambda a, b: (math.gcd(a, b), math.lcm(a, 1)), device=device)
    assert kernel.run([LEAST, LEAST, 4], [0, 6, LEAST]).status.tolist() == [2, 2, 0]
    with pytest.raises(OverflowError):
        shoal.kernel(lambda n: math.comb(n, 1), device=device)(np.array([2**63], np.uint64))


def test_a_float_that_does_not_fit_a_reduction_fails_its_sample(device):
    @shoal.kernel(device=device)
    def kernel(v: shoal.Vec[2], n: shoal.Vec[2], start):
        return np.sum(v, dtype=np.int8), np.max(n, initial=start), np.min(n, initial=np.inf)

    found = kernel.run([[1.5, 2], [np.nan, 2], [300, 2], [1, 2]], [4, 5], [9, 9, 9, np.nan])
    assert found.status.tolist() == [0, 2, 2, 2]
    assert [each[0] for each in found.value] == [3, 9, 4]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_numbers_whose_size_overflows(device, dtype):
    top = np.finfo(dtype).max
    z = np.array([complex(top, top), complex(-top, top), complex(np.inf, -np.inf)], dtype)
    assert_like_numpy(
        device, [np.arcsin, np.arccos, np.arcsinh, np.arccosh, np.rint], z[:2], ulps=8
    )
    assert np.isclose(shoal.kernel(lambda z: np.arccos(z).real, device=device)(z)[2], math.pi / 4)
    signs = shoal.kernel(lambda z: np.sign(z), device=device)(z[:2])
    assert_close(signs, np.sign(z[:2] / 4), ulps=4)


def test_a_table_of_many_axes_is_summed_at_once_or_refused():
    @shoal.kernel
    def total(x, table: shoal.Table):
        return x + np.sum(table)

    assert total([1.0], np.ones((2, *[1] * 9, 3, 2))) == 13
    with pytest.raises(shoal.CompileError, match="at most 32"):
        total([1.0], np.ones([1] * 40))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_isclose_compares_with_numpys_integers_in_float64(device, dtype):
    def f(x, n):
        return np.isclose(x, n, rtol=0, atol=0.5)

    x, n = np.array([2048, 2048], dtype), np.array([2048, 2049], np.int32)
    if dtype is np.float32:
        x, n = x * 2**13, np.array([2**24, 2**24 + 1], np.int32)
    assert shoal.kernel(f, device=device)(x, n).tolist() == f(x, n).tolist() == [True, False]


def test_an_average_in_float16_may_have_sums_beyond_it(device):
    @shoal.kernel(device=device)
    def kernel(v: shoal.Vec[3], w: shoal.Vec[3]):
        return np.average(v, weights=w)

    found = kernel(np.int16([[30000, 32000, 31000]]), np.float16([[2, 2, 4]]))
    assert (found.dtype, found[0]) == (np.float16, np.float16(31000))
