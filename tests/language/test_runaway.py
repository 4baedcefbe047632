"""Compile-time work that would run away is refused, and large honest work is not."""

import itertools
import math
import statistics
from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg

import shoal
from shoal._frontend import recursion, rehearsal


def squaring(x):
    n = 3
    for _ in (1,) * 60:
        n *= n
    return x * (n % 7)


def doubling(x):
    items = [x]
    for _ in (1,) * 60:
        items = items + items
    return items[0]


def tree(x, n):
    return x if n == 0 else tree(x + 1, n - 1) * tree(2 * x, n - 1)


def pairs(n):
    return (pairs(n - 1), pairs(n - 1)) if n else ()


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def chebyshev(n, x):
    return x**n if n < 2 else 2 * x * chebyshev(n - 1, x) - chebyshev(n - 2, x)


def waits(x, n):
    while x > 0:
        x -= 1
    return x if n == 0 else waits(3.0, n - 1) + waits(3.0, n - 1)


LONG_POLYNOMIAL = np.poly1d(np.ones(3000))
RUNAWAYS = [
    (lambda x: x * np.hamming(10**8)[0], "1 GB of memory"),
    (lambda x: x * scipy.linalg.hilbert(10**5)[0, 0], "1 GB of memory"),
    (lambda x: x * np.indices((100,) * 6).size, "1 GB of memory"),
    (lambda x: x * len("ab" * 10**10), "1 GB of memory"),
    (lambda x: x * (math.factorial(10**7) % 7), "1 s"),
    (lambda x: x * (math.comb(10**8, 10**7) % 7), "1 s"),
    (lambda x: x * pow(3, 2**60_000, 2**60_001 - 1), "1 s"),
    (lambda x: x * np.polynomial.Chebyshev.basis(3000).roots()[0], "1 s"),
    (lambda x: x * abs(np.roots(LONG_POLYNOMIAL)[0]), "1 s"),
    (lambda x: x * statistics.mean(range(10**11)), "1 s"),
    (lambda x: x * float(Fraction(3, 2) ** 10**9), "1 s"),
    (lambda x: x * len([*itertools.product((1,), repeat=10**9)]), "limit"),
    (lambda x: x * float(Fraction("1e999999999")), "1 s"),
    (lambda x: x * len(f"{1.0:2000000000f}"), "1 GB of memory"),
    (squaring, "bits"),
    (doubling, "items"),
    (lambda x: tree(x, 40), "recursion"),
    (lambda x: x * len(pairs(40)), "recursion"),
]


@pytest.mark.parametrize(("function", "phrase"), RUNAWAYS)
def test_it_is_refused(function, phrase, monkeypatch):
    monkeypatch.setattr(rehearsal, "MOST_SECONDS", 1 if phrase == "1 s" else 60)
    monkeypatch.setattr(recursion, "MAX_RECURSIVE_CALLS", 1000)
    with pytest.raises(shoal.CompileError, match=phrase):
        shoal.kernel(function)([1.0])
    assert not rehearsal._workers


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * np.hamming(10**6)[500],
        lambda x: x * (math.factorial(20_000) // math.factorial(19_999)),
    ],
)
def test_large_work_within_the_limits_is_done(function):
    assert shoal.kernel(function)([1.0])[0] == function(1.0)


def test_a_recursion_on_constants_is_not_exponential():
    assert shoal.kernel(lambda n: n * fibonacci(80))([1])[0] == 23_416_728_348_467_685


def test_a_recursion_traces_each_different_call_once(device):
    x = np.linspace(-1, 1, 9)
    found = shoal.kernel(lambda x: chebyshev(60, x), device=device)(x)
    np.testing.assert_allclose(found, np.cos(60 * np.arccos(x)), atol=1e-12)


def test_repeated_calls_each_count_their_steps():
    assert shoal.kernel(lambda x: waits(x, 2)).run([2.0]).steps.tolist() == [2 + 6 * 3]
