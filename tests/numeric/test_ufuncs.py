"""NumPy's elementwise functions: values and result types."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import shoal
from tests.numeric.compare import (
    applied,
    assert_close,
    assert_like_interpreter,
    assert_like_numpy,
    floats,
    normal,
    pairs,
)


def named(names, module=np):
    return [getattr(module, name) for name in names.split()]


EXACT = """abs fabs negative positive conj sign square reciprocal sqrt floor ceil trunc rint round
    isnan isinf isfinite isposinf isneginf signbit logical_not nan_to_num modf frexp spacing real
    imag"""
COMPARING = """less less_equal greater greater_equal equal not_equal logical_and logical_or
    logical_xor maximum minimum fmax fmin"""


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_functions_of_floats(device, dtype):
    assert_like_numpy(device, named(EXACT), floats(dtype))
    names = f"{COMPARING} add subtract multiply divide copysign heaviside fmod nextafter isclose"
    assert_like_numpy(device, named(names), *pairs(floats(dtype)[50:]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounded_functions_of_floats(device, dtype):
    names = """exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan arcsin arccos arctan sinh cosh
        tanh arcsinh arccosh arctanh degrees rad2deg radians deg2rad angle sinc"""
    x = np.array([-0.7, 0.0, 0.1, 0.4, 4.5, np.nan], dtype)
    assert_like_numpy(device, named(names), x, ulps=8, math="fast")
    x, y = pairs(np.array([0.0, 0.3, -2.0, 7.5, 800, np.inf, -np.inf, np.nan], dtype))
    names = "power arctan2 hypot logaddexp logaddexp2 divmod"
    assert_like_numpy(device, named(names), x, y, ulps=8)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.uint64])
def test_integers_keep_their_type(device, dtype):
    form = np.iinfo(dtype)
    n = np.array([each for each in (1, 2, 12, 18, -1, -7, form.max) if each >= form.min], dtype)
    names = """abs negative sign square floor round isnan isfinite invert bitwise_count nan_to_num
        conj imag"""
    assert_like_numpy(device, named(names), np.append(n, dtype(0)))
    names = f"{COMPARING} add multiply divmod fmod gcd lcm bitwise_and bitwise_or bitwise_xor"
    assert_like_numpy(device, named(names), *pairs(n))
    assert_like_numpy(device, [np.reciprocal], n)


def test_bools(device):
    a, b = pairs(np.array([False, True]))
    assert_like_numpy(device, named(f"{COMPARING} add multiply bitwise_xor"), a, b)
    assert_like_numpy(device, named("abs invert logical_not isnan floor"), a)


def test_functions_of_integers_take_the_working_float(device):
    @shoal.kernel(device=device)
    def kernel(n, x):
        return np.sqrt(n), np.sqrt(2) * x, np.zeros(2), np.array([1.0, 2]), np.float_power(n, 2)

    for dtype in (np.float32, np.float64):
        found = kernel(np.array([4], np.int16), np.ones(1, dtype))
        assert [each.dtype for each in found] == [dtype] * 5
        assert (found[0][0], found[4][0]) == (2, 16)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_short_floats_are_computed_in_float32(device, dtype):
    x = np.array([0.3, -2.5, 100, np.inf], dtype)
    found = applied(device, named("sqrt sign degrees nan_to_num"), x)
    with np.errstate(invalid="ignore"):
        expected = {name: getattr(np, name)(x.astype(np.float32)) for name in found}
    expected["nan_to_num"][-1] = ml_dtypes.finfo(dtype).max
    for name, actual in found.items():
        assert actual.dtype == dtype
        assert_close(actual.astype(float), expected[name].astype(dtype).astype(float), name=name)


def test_options_and_arrays(device):
    @shoal.kernel
    def kernel(v: shoal.Vec[3], x):
        into = np.empty(3)
        np.multiply(v, x, out=into)
        return {
            "where": (np.where(v > x, v, 0), np.where(x > 0, 1, 2), np.where(x, v, [1, 2, 3])),
            "clip": (np.clip(v, -0.5, x), np.clip(x, None, 0), v.clip(min=0), np.clip(x, 1, 0)),
            "round": (np.round(v, 2), np.around(1e3 * v, -1), np.round(np.int32(1234), -2)),
            "select": np.select([v < -1, v < 0], [-v, v * v], x),
            "close": (np.isclose(v, x, atol=1, equal_nan=True), np.allclose(v, v + 1e-9)),
            "equal": (np.array_equal(v, v), np.array_equal(v, v[:2])),
            "finite": np.nan_to_num(v, nan=7, neginf=-9),
            "broadcast": np.maximum(v[:, None], (0, x)),
            "degrees": np.angle(x, deg=True),
            "out": into,
        }

    v = np.resize(floats()[30:71], (20, 3))
    assert_like_interpreter(device, kernel, v, floats()[51:71])


def test_rounding_to_decimals_is_exact_in_fast_math(device):
    x = 10 * normal(200)
    found = shoal.kernel(lambda x: np.round(x, 1)).options(device=device)(x)
    assert_close(found, np.round(x, 1))


def test_scalar_types_convert(device):
    @shoal.kernel
    def kernel(x, n):
        narrow = np.int8(n), np.uint32(n), np.float32(x), np.float16(x), np.int32(x), np.bool_(x)
        return narrow, np.complex64(x), np.float64([n, 1]), x.dtype.type(n), np.float32("inf")

    assert_like_interpreter(device, kernel, np.array([0, -2.7, 1e3]), np.array([300, -1, 2**40]))


def test_scipy_special(device):
    x = np.array([-800, -3.5, 0.0, 1e-9, 0.3, 0.5 + 1e-9, 0.9, 1.0, 4.5, np.nan])
    names = "erf erfc gamma gammaln expit logit ndtr"
    assert_like_numpy(device, named(names, scipy.special), x[1:], ulps=32)
    assert_like_numpy(device, [scipy.special.xlogy], *pairs(x), ulps=8)
