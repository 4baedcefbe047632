"""Types are inferred as NumPy 2 infers them, around the working float."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest

import shoal
from tests.language.checks import exact
from tests.support import assert_identical

SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]


def dtypes(results):
    return [each.dtype for each in results]


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_integer_arithmetic_equals_numpys(device, dtype):
    def f(a, b):
        arithmetic = a + b, a - b, a * b, a // b, a % b, a // 3, a % 8, a**2, a + 100, -a, abs(a)
        bits = a & b, a | b, a ^ b, ~a, a << 3, a >> 2, a >> (b & 15), a ** (b & 3)
        return *arithmetic, *bits, a < b, a == b, a < 2**70, a > -1, min(a, b), a if b > 1 else 0

    limits = np.iinfo(dtype)
    values = [limits.min, limits.min + 1, 1, 2, 7, limits.max // 2, limits.max - 1, limits.max]
    a, b = np.array([pair for pair in itertools.product(values, values) if pair[1]], dtype).T
    with np.errstate(all="ignore"):
        rows = [f(x, y) for x, y in zip(a, b, strict=True)]
    kinds = [np.asarray(each).dtype for each in rows[-1]]
    expected = tuple(map(np.array, zip(*rows, strict=True), kinds))
    assert_identical(exact(f, device)(a, b), expected)


def test_every_pair_of_types_promotes_as_in_numpy(device):
    types = [np.bool_, *SIGNED, *UNSIGNED, np.float32, np.float64, np.complex64, np.complex128]
    columns = [np.array([0, 1, 3, 100]).astype(each) for each in types]
    # A signed integer with uint64 is refused, and two bools multiply as Python's do.
    chosen = [
        (i, j)
        for (i, a), (j, b) in itertools.combinations(enumerate(types), 2)
        if not (a in SIGNED and b is np.uint64)
    ]

    def f(a, b, c, d, e, f, g, h, i, j, k, m, n):
        values = a, b, c, d, e, f, g, h, i, j, k, m, n
        return tuple(values[first] + values[second] for first, second in chosen)

    assert_identical(exact(f, device)(*columns), f(*columns))


def test_integers_compare_by_value(device):
    def f(signed, unsigned):
        return signed < unsigned, signed == unsigned, unsigned <= signed, np.int8(signed) > unsigned

    signed, unsigned = np.int64([-1, -1, 5, 2**63 - 1]), np.uint64([2**64 - 1, 0, 5, 2**63])
    assert_identical(exact(f, device)(signed, unsigned), f(signed, unsigned))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_everything_that_python_makes_takes_the_working_float(device, dtype):
    def f(x, n, shared):
        total = 0
        for _ in range(n):
            total += 0.5
        made = np.zeros(2), np.array([1.5, n]), math.sqrt(2), 1.0, float(n), n / 2, math.sqrt(n)
        return x * shared, x + math.pi, total, *made[2:], made[0]

    results = exact(f, device)(np.ones(2, dtype), np.int16([1, 4]), 0.1)
    assert set(dtypes(results)) == {np.dtype(dtype)}
    assert_identical(results[0], np.full(2, 0.1, dtype))
    assert results[2].tolist() == [0.5, 2.0]


def test_the_working_float_is_the_widest_per_sample(device):
    kernel = exact(lambda a, b: (a * 0.1, b * 1, 0.1), device)
    single, double = np.ones(1, np.float32), np.ones(1)
    assert dtypes(kernel(single, double)) == [np.float32, np.float64, np.float64]
    assert dtypes(kernel(np.ones(1, np.int8), 2)) == [np.float64, np.int64, np.float64]


def test_a_numpy_scalar_keeps_its_type(device):
    wide = np.float64(0.1)

    def f(x):
        return x * wide, x * np.float32(0.1), x * float(wide), np.float64(x) / 3, np.int8(x) + 1

    x = np.float32([1, 7])
    assert_identical(exact(f, device)(x), f(x))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_is_stored_as_such_and_computed_in_float32(device, dtype):
    def f(x):
        for _ in range(100):
            x -= 0.0001
        return x

    x = np.array([1.0, -3.0, 0.25], dtype)
    assert_identical(exact(f, device)(x), f(x.astype(np.float32)).astype(dtype))


def test_a_variable_takes_the_widest_type_that_it_holds(device):
    def f(n, small):
        total, count, flag, z, narrow = 0, False, False, 0, 0
        for i in range(n):
            # The float reaches `count` only on the second pass.
            count, total = count + total, total + 0.5
            flag, z, narrow = i > 1, z + 1j, narrow + small
        return total, count, flag, z, narrow

    results = exact(f, device)([0, 3], np.int16([2, 2]))
    assert dtypes(results) == [np.float64, np.float64, np.bool_, np.complex128, np.int16]
    assert [each[1] for each in results] == [1.5, 1.5, True, 3j, 6]


def test_float_and_int_annotations_convert(device):
    def f(x: float, n: int):
        return x, n

    with pytest.warns(shoal.AccuracyWarning):
        results = exact(f, device)([1, 2], [2.7, -2.7])
    assert_identical(results, (np.float64([1, 2]), np.int64([2, -2])))


def test_complex_numbers(device):
    def f(c, n):
        z = complex(0.0, c.real)
        for _ in range(n):
            z = z * z + c
        return z, -z + 2, z == c, complex(z, c), complex(n), bool(z)

    c, n = np.array([0.25 - 0.5j, 1j, 0j, -1.5 + 0.125j]), np.array([3, 1, 2, 0])
    rows = [f(*row) for row in zip(c.tolist(), n.tolist(), strict=True)]
    assert_identical(exact(f, device)(c, n), tuple(map(np.array, zip(*rows, strict=True))))


def test_a_conversion_to_float16_rounds_a_float16_product(device):
    @shoal.kernel(device=device)
    def lost(x):
        return np.float32(np.float16(x * x)) - np.float32(x) * np.float32(x)

    x = np.array([1.001, 3.3, 300], np.float16)
    with np.errstate(over="ignore"):
        expected = (x * x).astype(np.float32) - x.astype(np.float32) ** 2
    np.testing.assert_array_equal(lost(x), expected)
