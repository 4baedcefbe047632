"""The rules of Python's numbers that compiled code tends to break."""

import itertools
import math
import operator
import random

import numpy as np
import pytest

import shoal
from tests.language.checks import FLOATS, INTS, assert_as_python, assert_refused, exact
from tests.support import assert_identical

FAILED = shoal.Status.FAILED
NAN, INF = math.nan, math.inf


def pairs(first, second, dtype=None):
    return np.array(list(itertools.product(first, second)), dtype).T


def in_python(function, *columns):
    """The function's results on Python's own numbers."""
    rows = [function(*row) for row in zip(*(c.tolist() for c in columns), strict=True)]
    return tuple(map(np.array, zip(*rows, strict=True)))


def test_integer_division_rounds_down(device):
    def f(a, b):
        return a // b, a % b, a // 2, a % 2, a // -4, a % -2, a // 3, *divmod(a, 7)

    a, b = pairs([-7, -6, -1, 0, 1, 7, 2**62, -(2**62)], [-7, -2, -1, 1, 2, 3, 2**40])
    assert_identical(exact(f, device)(a, b), in_python(f, a, b))


def test_float_division_rounds_down(device):
    def f(a, b):
        return a // b, a % b

    a, b = pairs([-7.5, -4.0, -0.0, 0.0, 1.0, 1e17, 1e300, INF, NAN], [2, -2, 0.1, -0.3, 1e-9, INF])
    assert_identical(exact(f, device)(a, b), in_python(f, a, b))
    quotient, remainder = shoal.kernel(f, device=device)([-7.5, 1.0, 1.0], [2.0, 0.1, 0.0])
    assert quotient.tolist() == [-4.0, 9.0, INF]
    np.testing.assert_array_equal(remainder, [0.5, 1.0 % 0.1, NAN])


def test_rounding(device):
    def f(x, n):
        return round(x), int(x), round(x, 2), round(x, 0), round(x, -1), round(n), round(n, -1)

    x = np.array([2.5, -3.5, -2.7, 0.5, 2.675, 0.285, 1.005, -0.125, 0.375, 25.0, -0.001, 1e17])
    n = np.array([5, 15, 25, -5, -15, 14, 16, -14, -16, 0, 99, 12345])
    assert_identical(exact(f, device)(x, n), in_python(f, x, n))


def test_a_float_that_no_integer_holds_fails(device):
    r = exact(lambda x: int(x), device).run([NAN, INF, 2.0**63, -(2.0**63), -0.9])
    assert r.status.tolist() == [FAILED, FAILED, FAILED, 0, 0]
    assert r.value[3:].tolist() == [-(2**63), 0]


def test_integer_powers(device):
    r = exact(lambda a, b: (a**b, a**39, a**-1, 2**-1, 3**39), device).run([3, 2, 2], [39, 0, -1])
    assert r.status.tolist() == [0, 0, FAILED]
    assert [each[0] for each in r.value] == [3**39, 3**39, 1 / 3, 0.5, 4052555153018976267]
    assert [each[1] for each in r.value[:3]] == [1, 2**39, 0.5]


def test_integers_wrap_at_their_width(device):
    def f(a):
        return a + 1, a * a, -a, abs(a), a // -1, a % -1

    a = np.int32([2147483647, -2147483648, 5])
    with np.errstate(all="ignore"):
        assert_identical(exact(f, device)(a), f(a))


def test_integer_division_by_zero_fails(device):
    kernel = exact(lambda a, b: a // b + a % b, device)
    assert kernel.run(7, [2, 0, -2]).status.tolist() == [0, FAILED, 0]
    with pytest.raises(ZeroDivisionError):
        kernel(7, [2, 0])


def test_shifts_of_any_size(device):
    def f(a, count):
        return a << count, a >> count

    a, count = pairs([-9, 9], [0, 3, 31, 32, 33, 64, 1000], np.int32)
    kernel = exact(f, device)
    assert_identical(kernel(a, count), f(a, count))
    assert kernel.run(a[:2], np.int32([1, -1])).status.tolist() == [0, FAILED]


def test_an_integer_too_large_for_the_other_operand_is_an_error(device):
    add = exact(lambda a, b: a + b, device)
    assert add(np.int32([1]), 2**30).tolist() == [2**30 + 1]
    with pytest.raises(OverflowError):
        add(np.int32([1]), 2**40)
    assert_refused(lambda a: a + 2**40, np.int32([1]), says="does not fit int32", line="2**40")


def test_uint64_never_turns_into_a_float(device):
    big = np.uint64([2**64 - 3, 1])
    total, less = exact(lambda a, n: (a + 1, n < a), device)(big, [-1, 1])
    assert_identical(total, big + 1)
    assert less.tolist() == [True, False]
    assert_refused(lambda a, n: a + n, big, [1, 2], says="np.uint64(x), int(x)", line="a + n")


@pytest.mark.parametrize("mode", ["exact", "fast"])
def test_nan_in_min_max_and_comparisons(device, mode):
    def f(a, b):
        numpy = np.minimum(a, b), np.maximum(a, b)
        tests = a != a, a == b, a != b, a < b, not a >= b, bool(a)
        return min(a, b), max(a, b), min(a, 1.0), max(1.0, a), *numpy, *tests

    a, b = pairs([NAN, 1.0, -INF, 0.0], [NAN, 1.0, 2.0])
    assert_identical(shoal.kernel(f, device=device, math=mode)(a, b), in_python(f, a, b))


def test_and_and_or_do_not_evaluate_what_they_skip(device):
    def f(i, a: shoal.Table):
        n = len(a)
        return i < n and a[i] > 0, i >= n or a[i] > 0, a[i] if i < n else 0.0, i != 0 and 6 // i > 2

    assert_as_python(f, device, np.arange(5), np.array([1.0, -1.0, 2.0]))


def test_a_chained_comparison_evaluates_its_middle_once(device):
    def f(x):
        calls = 0

        def counted(value):
            nonlocal calls
            calls += 1
            return value

        return 3 > 2 > 1, 3 > counted(x) > 1, x < 0 < counted(1), calls

    assert_as_python(f, device, FLOATS)


def test_a_literal_takes_the_type_of_the_array(device):
    kernel = exact(lambda x: x * 0.1, device)
    assert_identical(kernel(np.float64([1])), np.float64([0.1]))
    assert_identical(kernel(np.float32([1, 3])), np.float32([1, 3]) * 0.1)


def test_an_index_past_the_end_names_its_line_and_sample(device):
    def f(back, a: shoal.Table):
        return a[len(a) - back] + a[-1]

    kernel, table = exact(f, device), np.array([1.0, 2.0, 4.0])
    assert kernel([1, 3, 6], table).tolist() == [8.0, 5.0, 5.0]
    with pytest.raises(IndexError, match=r"a\[len\(a\) - back\]") as caught:
        kernel([1, 2, 0, 7], table)
    assert (caught.value.index, caught.value.count) == (2, 2)


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + np.random.normal(),
        lambda x: x + np.random.rand(3)[0],
        lambda x: x + random.random(),
        lambda x: x + random.gauss(0, 1),
        lambda x: x + GENERATOR.normal(),
        lambda x: x + np.random.default_rng(1).random(),
    ],
)
def test_other_random_generators_are_refused(function):
    assert_refused(function, says="shoal.Rng", line="lambda x: x + ")


def test_floats_follow_ieee_where_python_raises(device):
    def f(x):
        return 1 / x, 1 / 0.0, math.sqrt(x - 1), math.sqrt(-1), (x - 8) ** 0.5, (-8.0) ** 0.5, 1 / 0

    results = [each[0] for each in exact(f, device)([0.0])]
    np.testing.assert_array_equal(results, [INF, INF, NAN, NAN, NAN, NAN, INF])


def test_bools_are_integers_in_arithmetic(device):
    def f(x, n):
        a, b = x > 0, n > 2
        return a + b, a - b, -a, a * x, a & b, a | b, a ^ b, a == b, a is True, sum([a, b, True])

    assert_identical(exact(f, device)(FLOATS, INTS), in_python(f, FLOATS, INTS))


def test_the_operator_module(device):
    def f(x, n):
        first = operator.itemgetter(0)((x, n))
        return operator.mul(x, n), operator.neg(n), operator.lt(x, n), operator.not_(n), first

    assert_as_python(f, device, FLOATS, INTS)
