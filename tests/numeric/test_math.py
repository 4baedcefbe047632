"""The `math` module, against itself."""

import contextlib
import math

import numpy as np
import pytest

import shoal
from tests.numeric.compare import (
    applied,
    assert_close,
    assert_like_interpreter,
    floats,
    normal,
    pairs,
)
from tests.support import assert_identical


def assert_like_math(device, names, *args, ulps=0):
    """Compare wherever Python does not raise."""
    for name, actual in applied(device, [getattr(math, n) for n in names.split()], *args).items():
        rows = {}
        for at, row in enumerate(zip(*(arg.tolist() for arg in args), strict=True)):
            with contextlib.suppress(ValueError, OverflowError):
                rows[at] = getattr(math, name)(*row)
        assert rows, name
        kept, expected = list(rows), list(rows.values())
        if isinstance(actual, tuple):
            actual = tuple(part[kept] for part in actual)
            expected = tuple(map(np.array, zip(*expected, strict=True)))
        else:
            actual, expected = actual[kept], np.array(expected)
        assert_close(actual, expected, ulps, name=name)
        if not ulps:
            assert_identical(actual, expected)


def test_exact_functions(device):
    names = "fabs sqrt isnan isinf isfinite degrees radians modf frexp ulp"
    assert_like_math(device, names, floats())
    assert_like_math(device, "copysign fmod remainder nextafter isclose", *pairs(floats()[50:]))


def test_each_name_reaches_its_own_function(device):
    names = """sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh cbrt exp exp2 expm1 log
        log2 log10 log1p erf erfc gamma lgamma"""
    assert_like_math(device, names, np.array([-0.7, 0.1, 0.4, 4.5]), ulps=16)
    assert_like_math(device, "pow atan2 hypot log", *pairs(np.array([0.3, 2.0, 7.5])), ulps=8)


def test_where_python_raises_the_result_is_ieee(device):
    found = applied(device, [math.sqrt, math.log, math.exp], np.array([-1.0, 0.0, 1000.0]))
    assert np.isnan(found["sqrt"][0]) and found["log"][1] == -np.inf and found["exp"][2] == np.inf


def test_rounding_gives_integers(device):
    assert_like_math(device, "floor ceil trunc", np.array([-2.7, -0.5, 0.0, 2.5, 1e18]))
    assert_like_math(device, "floor ceil trunc", np.array([-3, 2**62 + 1]))


def test_floor_of_nan_fails_the_sample(device):
    run = shoal.kernel(lambda x: math.floor(x)).options(device=device).run
    failed = run(np.array([1.5, np.nan, np.inf, 1e30])).status == shoal.Status.FAILED
    assert failed.tolist() == [False, True, True, True]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ldexp_rounds_once(device, dtype):
    counts = [0, 1, -1, 100, -126, -140, -149, -150, 277, -1022, -1070, -1074, -1075, 2097, 5000]
    x, n = floats(dtype)[:, None], np.array([*counts, -5000, 2**63 - 1, -(2**63)])
    with np.errstate(all="ignore"):
        expected = np.ldexp(x, np.clip(n, -9999, 9999).astype(np.int32))
    assert_identical(applied(device, [math.ldexp], x, n)["ldexp"], expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hypot_of_several_sides_keeps_its_range(device, dtype):
    @shoal.kernel(device=device)
    def length(v: shoal.Vec[3]):
        return math.hypot(*v), math.dist(v, (0, 0, 0))

    form = np.finfo(dtype)
    scales = np.array([1, form.max / 8, form.smallest_normal, form.max**0.31, form.max**-0.32])
    v = (scales[:, None, None] * normal(6, 3)).reshape(-1, 3)
    v = np.vstack([v, [[0, 0, 0], [np.nan, np.inf, 1], [1, np.nan, 2]]]).astype(dtype)
    expected = np.array([math.hypot(*row) for row in v], dtype)
    assert_close(length(v), (expected, expected), ulps=4)


def test_sums_and_products(device):
    @shoal.kernel
    def kernel(v: shoal.Vec[5], row: shoal.Row):
        return math.fsum(v), math.fsum(x for x in row), math.prod(v), math.prod(row, start=2)

    v = np.vstack([normal(20, 5), [[1e100, 1, -1e100, 1e-20, -1], [np.inf, 1, 2, 3, 4], [0.1] * 5]])
    assert_like_interpreter(device, kernel, v, normal(len(v), 50))


def test_isclose_takes_tolerances(device):
    @shoal.kernel
    def kernel(a, b):
        return math.isclose(a, b, rel_tol=0.3), math.isclose(a, b, abs_tol=0.5)

    assert_like_interpreter(device, kernel, *pairs(floats()[50:71]))


def test_integer_functions(device):
    assert_like_math(device, "gcd lcm", *pairs(np.array([0, 1, -1, 12, -18, 97, 2**31, 3**19])))
    assert_like_math(device, "comb perm", *pairs(np.array([0, 1, 2, 5, 11, 20])))
    assert_like_math(device, "comb", np.array([66, 10**9, 2**62]), np.array([33, 2, 2**62 - 1]))
    assert_like_math(device, "factorial", np.arange(21))
    roots = np.array([1, 2, 94906267, 3037000499])
    assert_like_math(device, "isqrt", np.concatenate([roots**2 - 1, roots**2, [2**63 - 1]]))
    top = applied(device, [math.isqrt], np.array([2**64 - 1, (2**32 - 1) ** 2 - 1], np.uint64))
    assert top["isqrt"].tolist() == [2**32 - 1, 2**32 - 2]


@pytest.mark.parametrize(
    ("function", "args", "error"),
    [
        (math.factorial, [21], OverflowError),
        (math.factorial, [-1], ValueError),
        (math.isqrt, [-1], ValueError),
        (math.comb, [68, 34], OverflowError),
        (math.perm, [30, 20], OverflowError),
        (math.lcm, [2**40 + 1, 2**40 - 1], OverflowError),
    ],
)
def test_integer_results_never_wrap(device, function, args, error):
    with pytest.raises(error) as caught:
        applied(device, [function], *(np.array([arg]) for arg in args))
    assert isinstance(caught.value, shoal.SampleError)


def test_factorials_of_a_constant_range_are_unbounded(device):
    @shoal.kernel(device=device)
    def series(x):
        return sum(x**k / math.factorial(k) for k in range(25))

    x = normal(9)
    assert_close(series(x), np.exp(x), ulps=16)


def test_results_take_the_working_float(device):
    @shoal.kernel(device=device)
    def kernel(x, n, table: shoal.Table):
        return math.sqrt(x), math.sqrt(n), math.degrees(x), math.degrees(table[0])

    found = kernel(np.ones(2, np.float32), np.full(2, 4), np.array([0.1]))
    assert [each.dtype for each in found] == [np.float32] * 3 + [np.float64]
    assert found[3][0] == math.degrees(0.1)


def test_methods_of_numbers(device):
    @shoal.kernel
    def kernel(n, x):
        return int(n).bit_length(), int(n).bit_count(), x.is_integer(), x.view(np.int64), n.imag

    n = np.array([0, 1, -1, 255, -256, 2**63 - 1, -(2**63)])
    assert_like_interpreter(device, kernel, n, np.array([0, -3, 0.5, 1e300, np.inf, np.nan, 7]))
