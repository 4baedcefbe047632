"""Complex arithmetic and functions, against Python's and NumPy's."""

import cmath
import operator

import numpy as np
import pytest

import shoal
from tests.numeric.compare import (
    applied,
    assert_close,
    assert_like_interpreter,
    assert_like_numpy,
    normal,
    pairs,
)
from tests.support import assert_identical

ELEMENTARY = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"


def grid(values):
    values = np.concatenate([values, np.negative(values)])
    return np.array([complex(x, y) for x, y in zip(*pairs(values), strict=True)])


def by_python(function, *args):
    return np.array([function(*row) for row in zip(*(a.tolist() for a in args), strict=True)])


def test_arithmetic_has_pythons_bits(device):
    a, b = pairs(np.concatenate([normal(12, dtype=complex), grid([0.0, 1.5, 1e300, 1e-300])]))
    a, b = a[b != 0], b[b != 0]
    operators = [operator.add, operator.sub, operator.mul, operator.truediv]
    for function, actual in zip(operators, applied(device, operators, a, b).values(), strict=True):
        expected = by_python(function, a, b)
        kept = np.isfinite(expected)
        assert_identical(actual[kept], expected[kept])


def test_real_operands_and_zero_divisors(device):
    z, x = normal(9, dtype=complex), normal(9, seed=1)
    operators = [operator.add, operator.sub, operator.mul, operator.truediv]
    assert_like_numpy(device, operators, z, x, ulps=2)
    assert_like_numpy(device, operators, x, z.astype(np.complex64), ulps=2)
    assert_like_numpy(device, [np.divide], np.array([1 + 1j, -2, 0]), np.zeros(3, complex))


def test_powers(device):
    a = np.array([1j, -2, 0.3 - 4j, 0])[:, None]
    b = np.array([0, 2, -3, 0.5, 1.5 - 2j, 101])
    with np.errstate(all="ignore"):
        expected = a**b
    found = applied(device, [operator.pow], a, b)["pow"]
    assert found[0, 1] == -1 and not np.isfinite(found[3, 2])
    found[3, 2] = expected[3, 2] = found[3, 4] = expected[3, 4] = 0
    assert_close(found, expected, ulps=400)


def test_cmath_on_both_sides_of_every_cut(device):
    z = np.concatenate([normal(60, dtype=complex), grid([0.0, 1e-20, 0.6, 0.999, 2.0, 30.0])])
    z = z[z != 0]
    functions = [getattr(cmath, name) for name in ELEMENTARY.split()]
    for name, actual in applied(device, functions, z).items():
        expected = by_python(getattr(cmath, name), z)
        assert_close(actual, expected, ulps=12, name=name)
        for part in (np.real, np.imag):
            assert (np.signbit(part(actual)) == np.signbit(part(expected))).all(), name


def test_the_ends_of_the_range(device):
    z = grid([5e-324, 1e-200, 1.0, 1e200, 1.7e308])
    functions = [cmath.sqrt, cmath.log, cmath.atanh, cmath.tanh]
    for name, actual in applied(device, functions, z).items():
        assert_close(actual, by_python(getattr(cmath, name), z), ulps=12, name=name)
    edges = np.array([0, -np.inf, np.inf, complex(np.nan, np.inf)])
    assert_like_numpy(device, [np.sqrt, np.isnan, np.isinf, np.isfinite], edges)
    assert_like_numpy(device, [np.log, np.exp], edges[:3], ulps=2)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_numpy_functions(device, dtype):
    names = "sqrt exp exp2 expm1 log log2 log1p tan asin abs angle conj sign square reciprocal"
    functions = [getattr(np, name) for name in [*names.split(), "real", "imag", "negative", "sinc"]]
    assert_like_numpy(device, functions, normal(40, dtype=dtype), ulps=24, math="fast")


def test_polar_forms_and_real_arguments(device):
    @shoal.kernel
    def kernel(z, x):
        size, angle = cmath.polar(z)
        return {
            "polar": (size, angle, cmath.phase(x), cmath.rect(size, x)),
            "of_reals": (cmath.sqrt(x), cmath.exp(1j * x), cmath.log(z, 3)),
            "tests": (cmath.isclose(z, z + 1e-12 * x), cmath.isclose(z, x), cmath.isfinite(z)),
            "parts": (z.real, z.imag, z.conjugate(), np.round(z, 1)),
        }

    assert_like_interpreter(device, kernel, normal(20, dtype=complex), normal(20, seed=1), ulps=8)


def test_a_wide_table_keeps_its_digits_in_a_narrow_kernel(device):
    @shoal.kernel(device=device)
    def kernel(x, table: shoal.Table):
        return np.log10(table[0]), x

    found = kernel(np.ones(1, np.float32), np.array([3 + 4j]))[0]
    assert_close(found, [cmath.log10(3 + 4j)], ulps=4)
