"""A pass of a loop holds nothing that a hand-written one would not."""

import numpy as np
import pytest

import shoal
from tests.language.checks import assert_as_python
from tests.support import assert_identical, interpreted

X = np.linspace(0.1, 3.0, 13)
N = np.arange(13)


def fill(x, row: shoal.Row):
    for j in range(len(row)):
        row[j] = x
    return x


def stencil(x, row: shoal.Row):
    for j in range(1, len(row) - 1):
        row[j] = x * (row[j - 1] + row[j + 1])
    for j in range(len(row) - 1):
        x += row[j + 1] - row[j]
    return x


def backwards(x, row: shoal.Row):
    for j in range(len(row) - 2, -1, -1):
        row[j] = x * row[j + 1]
    for j in reversed(range(len(row))):
        x += row[j]
    return x


def in_strides(x, row: shoal.Row):
    for j in range(1, len(row), 2):
        x += row[j] * row[j - 1]
    for j, item in enumerate(row[1:]):
        x += item * row[j] + row[j // 2]
    return x


def triangle(x, row: shoal.Row):
    for i in range(len(row)):
        for j in range(i + 1):
            x += row[j] * row[i - j]
    return x


def scan(x, row: shoal.Row):
    i = 0
    while i < len(row) and row[i] < x:
        i += 1
    return i


def bisect(x, row: shoal.Row):
    low, high = 0, len(row) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if row[middle] < x:
            low = middle
        else:
            high = middle
    return low


def compact(x, row: shoal.Row):
    kept = 0
    for item in row:
        if item < x:
            row[kept] = item
            kept += 1
    return kept


def guarded(x, row: shoal.Row):
    at = (x > 1) * 5 - (x > 2) * 7
    if 0 <= at < len(row):
        x += row[at]
    if len(row) > 0:
        x += row[at % len(row)] + row[min(max(at, 0), len(row) - 1)] + row[-1]
    return x + (1 << (at & 31))


SAFE = [fill, stencil, backwards, in_strides, triangle, scan, bisect, compact, guarded]


def passes(function, *args):
    """The lines of the first loop of a function's IR, from its heading to its `again`."""
    lines = shoal.kernel(function, device="cpu", schedule="static").source(*args).splitlines()
    first, last = (
        next(at for at, s in enumerate(lines) if word in s) for word in (" loop ", "again")
    )
    return lines[first : last + 1]


@pytest.mark.parametrize("function", SAFE)
def test_safe_indices_are_not_checked(function):
    assert "atomic_max" not in shoal.kernel(function).source(X, np.ones((len(X), 4)))


@pytest.mark.parametrize("function", SAFE)
def test_unchecked_rows_keep_to_their_elements(device, function):
    kernel = shoal.kernel(function, device=device, math="exact")
    for length in (0, 1, 2, 3, 8):
        padded = np.random.default_rng(length).uniform(0, 3, (len(X), length + 4))
        expected = padded.copy()
        assert_identical(kernel(X, padded[:, 2:-2]), interpreted(kernel, X, expected[:, 2:-2]))
        assert_identical(padded, expected)


def test_an_index_that_is_off_by_one_fails_on_its_line(device):
    @shoal.kernel(device=device)
    def ahead(x, row: shoal.Row):
        for j in range(len(row)):
            x += row[j]
            x += row[j + 1]
        return x

    with pytest.raises(IndexError, match=r"row\[j \+ 1\]"):
        ahead(X, np.ones((len(X), 3)))


def test_a_failed_sample_reads_nothing_that_its_check_vouched_for(device):
    @shoal.kernel(device=device)
    def vouched(at, table: shoal.Table):
        assert 0 <= at < len(table)
        return table[at]

    r = vouched.run(np.array([0, 2**59, -(2**59), 2]), np.arange(3.0))
    assert_identical(r.value, np.array([0, np.nan, np.nan, 2]))


def test_a_return_from_a_loop_costs_one_flag():
    def escape(c):
        x = 0.0
        for i in range(2000):
            if x * x > 4.0:
                return i
            x = x * x + c
        return 2000

    def first_above(c):
        x, found = 0.0, -1
        for i in range(2000):
            x = x * x + c
            if x > 2:
                found = i
                break
        return found

    for function in (escape, first_above):
        heading, *body = passes(function, X)
        assert heading.count("=") == 3  # the counter, x and the flag
        assert not any("select" in line for line in body)


def test_small_operands_are_divided_in_32_bits():
    def digits(n):
        total = 0
        for i in range(1, 1000):
            total += (n & 0xFFFF) % i
        return total

    assert any("u32 = rem" in line for line in passes(digits, N))


def test_a_row_that_may_be_too_short_ends_the_loop_by_its_bound(device):
    def fill_some(n, row: shoal.Row):
        for j in range(n):
            row[j + 1] = j
        return n

    def fill_back(n, row: shoal.Row):
        for j in range(n - 1, -1, -1):
            row[j] = j
        return n

    for function, fits, steps in ((fill_some, 4, 5), (fill_back, 5, 1)):
        padded = np.full((len(N), 9), -1)
        assert "= lt" in passes(function, N, padded[:, 2:-2])[-2]
        r = shoal.kernel(function, device=device).run(N, padded[:, 2:-2])
        assert_identical(r.status == shoal.Status.FAILED, fits < N)
        assert_identical(r.steps, np.where(fits < N, steps, N))
        assert (padded[:, [0, 1, -2, -1]] == -1).all()


def test_an_inclusive_bound_makes_a_counting_loop(device):
    def harmonic(n):
        total, k = 0.0, 1
        while k <= n:
            total += 1 / k
            k += 1
        return total

    assert "= lt" in passes(harmonic, N)[-2]
    assert_as_python(harmonic, device, N - 2)
    r = shoal.kernel(harmonic, device=device, max_steps=5).run(np.array([5, 6, 2**63 - 1]))
    assert_identical(r.status == shoal.Status.MAX_STEPS, np.array([False, True, True]))


def test_a_pass_reuses_what_the_test_before_it_computed(device):
    def root(a):
        x = a + 1
        while x * x - a > 1e-9:
            x -= (x * x - a) / (2 * x)
        return x

    def gcd(a, b):
        while b:
            a, b = b, a % b
        return a

    assert sum("fma" in line for line in passes(root, X)) == 1
    assert "atomic_max" not in shoal.kernel(gcd).source(N, N)
    assert_as_python(root, device, X)
    assert_as_python(gcd, device, N - 4, 6 - 2 * N)


def test_a_check_that_no_pass_changes_is_not_tested_in_each():
    def spin(n, k):
        total = 0
        for i in range(n):
            total += i % k
        return total

    assert not any("and" in line for line in passes(spin, N, N))
    r = shoal.kernel(spin).run(N, N % 2)
    assert_identical(r.status == shoal.Status.FAILED, (N % 2 == 0) & (N > 0))
    assert_identical(r.steps, np.where(N % 2, N, np.minimum(N, 1)))


def follow(at, table: shoal.Table):
    total = 0
    while table[at] != 0:
        total += table[at]
        at += table[at]
    return total


def test_a_pass_reuses_the_element_that_its_test_loaded(device):
    table, starts = np.array([2, 3, 1, 0, 2, 9, -3, -9, 1, 0]), np.arange(-11, 12)
    assert sum("load" in line for line in passes(follow, starts, table)) == 1
    r = shoal.kernel(follow, device=device).run(starts, table)
    for at, value, status in zip(starts.tolist(), r.value, r.status, strict=True):
        try:
            assert (value, status) == (follow(at, table), shoal.Status.DONE)
        except IndexError:
            assert status == shoal.Status.FAILED


def test_a_check_stays_in_the_pass_unless_the_first_pass_has_met_it(device):
    def first_unchecked(at, table: shoal.Table):
        if at > 100:
            at += table[at]
        while True:
            at += table[at]
            if table[at] == 0:
                return at

    r = shoal.kernel(first_unchecked, device=device).run([0, 2**40, 7, -9], [1, 1, 0])
    assert_identical(r.value, np.array([2, 0, 0, 0]))
    assert_identical(r.status == shoal.Status.FAILED, np.array([False, True, True, True]))


def forwards(at, n):
    total = 0
    for _ in range(at % 5 + 70):
        at = (at + 3) % n
        total = total // 2 + at // 2
    return total


def back(at, n):
    total = 0
    for _ in range(at % 5 + 70):
        at = (at - 1) % n
        total = total // 2 + at // 2
    return total


def periodic(at, n):
    for i in range(n):
        at = at // 2 + (i + 1) % n + 3 * ((i - 2) % n) + 5 * ((i + n - 1) % n)
    return at


@pytest.mark.parametrize("function", [forwards, back, periodic])
def test_a_ring_is_divided_only_in_a_rare_branch(device, function):
    lines = passes(function, N, N)
    assert sum("= rem" in line for line in lines) == sum("rarely" in line for line in lines) > 0
    sizes = [1, 2, 3, 7, 40, -1, -5, -(2**63)] + [2**63 - 4] * (function is not periodic)
    at, n = np.meshgrid([0, 1, 6, 39, 1000, -1, -77, 2**62, 1 - 2**63], sizes)
    assert_as_python(function, device, at.ravel(), n.ravel())
