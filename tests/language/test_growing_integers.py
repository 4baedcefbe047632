"""Python's integers beyond 64 bits: the true result, a failure or a warning, but no silent wrap."""

import math

import numpy as np
import pytest

import shoal
from tests.language.checks import FLOATS, assert_as_python, exact
from tests.support import interpreted

pytestmark = pytest.mark.filterwarnings("error::shoal.AccuracyWarning")


def taylor(x):
    total, factorial = 1.0, 1
    for k in range(1, 100):
        factorial *= k
        total += abs(x) ** k / factorial
    return total


def golden_ratio(x):
    a, b = 0, 1
    for _ in range(150):
        a, b = b, a + b
    return x * (b / a)


def constant_product(x):
    return x / math.prod(range(1, 100))


def zeta(x):
    return x * sum(1 / (k**5 + 1) for k in range(1, 20_000))


def halvings(x):
    k, total = 0, 0.0
    while k < 70 + x:
        total += 1 / 2**k + 1 / (1 << k) + math.sqrt(3**k) / 2.0**k
        k += 1
    return total


@pytest.mark.parametrize("function", [taylor, golden_ratio, constant_product, zeta, halvings])
def test_large_integers_become_the_right_floats(device, function):
    kernel = exact(function, device)
    np.testing.assert_allclose(kernel(FLOATS), interpreted(kernel, FLOATS), rtol=1e-12)


def factorial(n):
    product = 1
    for k in range(1, n + 1):
        product *= k
    return product


def nested_factorial(n):
    product = 1
    for k in range(1, n + 1):
        for j in range(k):
            if j == k - 1:
                product = product * k
    return product


def library_factorial(n):
    return math.prod(range(1, n + 1))


@pytest.mark.parametrize("function", [factorial, nested_factorial, library_factorial])
@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_a_running_product_fails_where_it_would_wrap(device, function, schedule):
    kernel = exact(function, device, schedule=schedule)
    assert kernel(np.arange(21)).tolist() == [math.factorial(n) for n in range(21)]
    with pytest.raises(OverflowError, match="Start it as a float") as caught:
        kernel(np.arange(70))
    assert (caught.value.index, caught.value.count) == (21, 49)


def test_the_limit_is_exactly_that_of_int64(device):
    def power(n):
        p = 1
        for _ in range(n):
            p *= -2
        return p

    result = exact(power, device).run([62, 63, 64])
    assert result.value.tolist() == [2**62, -(2**63), 0]
    assert result.status.tolist() == [shoal.Status.DONE, shoal.Status.DONE, shoal.Status.FAILED]


def test_masked_and_typed_integers_still_wrap(device):
    def hashes(n):
        masked, typed = 1, np.int64(1)
        for k in range(n):
            masked = (masked * 6364136223846793005 + k) & (2**62 - 1)
            typed = typed * 6364136223846793005 + k
        return masked, typed, masked / 2**62

    assert_as_python(hashes, device, np.arange(40))


LARGE = [0, 1, -1, 7, 99, 3_037_000_500, 2**32, -(2**32), 8 * 10**9, 2**53 + 1, 2**55]
ENDS = [2**62, 2**63 - 1, -(2**63)]
MASK = 2**64 - 1


def as_floats(n: int):
    return (
        1 / (n * (n - 1) + 1),
        (n + n) / 2,
        -n * 1.0,
        abs(n) * 1.0,
        (n << 70) * 1.0,
        10**30 * n / 7,
    )


def as_comparisons(n: int):
    return n * n > 10**30, n < 10**30, 1 << n % 100 > n, n + n < n, bool(n * n), n * n == 2**64


def as_remainders(n: int):
    odd = n | 1
    return 2**64 % odd, math.factorial(50) % odd, n * n % 1_000_003, (n * 31 ^ n * 17) % 1021


def as_quotients(n: int):
    return n // -1 * 1.0, n * (n // 4) >> 64, n // 10**30, n % 10**19 * 1.0, 2**80 // (n | 1) * 1.0


def splitmix(seed: int):
    z = (seed + 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) % 2**64
    return z % 1000, z / 2**64, z >> 1


def in_loops(n: int):
    total, product, deferred = 0, 1, 7
    for k in range(1, n % 100):
        total, product, deferred = total + k * n, product * k, deferred * 31 + k
    return total / 2, math.log(product), product > 10**30, deferred & 0xFFFF


def by_built_ins(n: int):
    return sum([n, n, n]) / 3, math.prod([n, n]) / 3, max(n * n, 5) / 1, round(n, -1) / 1


@pytest.mark.parametrize(
    "function",
    [as_floats, as_comparisons, as_remainders, as_quotients, splitmix, in_loops, by_built_ins],
)
def test_large_intermediates_give_pythons_results(device, function):
    kernel = shoal.kernel(function, device=device)
    per_sample = zip(*kernel(LARGE + ENDS), strict=True)
    for n, results in zip(LARGE + ENDS, per_sample, strict=True):
        wanted = [pytest.approx(x, rel=1e-14) if type(x) is float else x for x in function(n)]
        assert [x.item() for x in results] == wanted, n


def test_a_shared_int_may_change_its_size_between_calls(device):
    kernel, x = shoal.kernel(lambda x, n: x / (n * n * n), device=device), np.ones(2)
    for n in (3, 2**20 - 1, 2**21, 3, 2**31 - 1, -(2**40), 2**21, 2**63 - 1, 5) * 2:
        assert kernel(x, n)[0] == pytest.approx(1 / n**3, rel=1e-14, abs=0)
    with pytest.raises(OverflowError, match="does not fit 64"):
        kernel(x, 2**63)


def test_a_difference_of_huge_numbers_keeps_its_digits(device):
    def step(n: int):
        return (n**3 - (n - 1) ** 3) * 1.0, n**3 < (n + 1) ** 3

    sizes, rises = shoal.kernel(step, device=device)(LARGE)
    assert sizes.tolist() == pytest.approx([step(n)[0] for n in LARGE], rel=1e-14)
    assert rises.all()


@pytest.mark.parametrize(
    "use",
    [
        lambda n: n * n,
        lambda n: n << 32,
        lambda n: (1, 2, 3)[n * n],
        lambda n: math.isqrt(n * n),
        lambda n: (n * n).bit_length(),
        lambda n: np.int64(1) + n * n,
        lambda n: np.uint64(1) + n * n,
        lambda n: sum(n * 2**29 for _ in range(n % 5 + 3)),
    ],
)
def test_an_int_that_must_fit_wraps_with_a_warning(device, use):
    kernel = shoal.kernel(lambda n: use(int(n)), device=device)
    for call in (kernel, lambda n: kernel.run(n).value):
        with pytest.warns(shoal.AccuracyWarning, match="(?s)has wrapped.*lambda n: ") as caught:
            assert call([1, 2**32, 0])[0] == use(1)
        assert len(caught) == 1
        assert call([1]) == use(1)


def test_what_wraps_is_the_low_word(device):
    def digest(n: int):
        total = 0
        for i in range(n % 50):
            total += n * 6364136223846793005 + i
        return total

    kernel = shoal.kernel(digest, device=device)
    with pytest.warns(shoal.AccuracyWarning):
        assert kernel(LARGE).view(np.uint64).tolist() == [digest(n) & MASK for n in LARGE]
    with pytest.raises(shoal.AccuracyWarning):
        kernel(LARGE)


def test_a_failure_beside_a_wrap_is_counted_alone(device):
    with pytest.raises(ZeroDivisionError) as caught:
        shoal.kernel(lambda n: int(n) ** 3 // int(n - 1), device=device)([2**40, 1, 2**41])
    assert (caught.value.index, caught.value.count) == (1, 1)


def test_a_constant_beyond_int64_does_not_wrap(device):
    kernel = shoal.kernel(lambda n: 10**30 // int(n), device=device)
    assert kernel([10**18]) == 10**12
    with pytest.raises(OverflowError, match="does not fit 64 bits"):
        kernel([10**18, 3])


def test_a_reduction_warns_of_a_wrap(device):
    x = shoal.asarray([2**40, 2**30 + 1], device)
    with pytest.warns(shoal.AccuracyWarning):
        assert int(shoal.reduce(lambda a, b: int(a) * int(b), x, 1)) == 2**40


def test_an_int_beyond_the_floats_may_only_divide(device):
    assert shoal.kernel(lambda n: 1 / int(n) ** 20, device=device)([2, 10**18]).tolist() == [
        2**-20,
        0,
    ]
    for use in (lambda n: math.log(n**20), lambda n: n**17 / n**20):
        with pytest.warns(shoal.AccuracyWarning):
            shoal.kernel(lambda n: use(int(n)), device=device)([10**18])  # noqa: B023


def test_a_bit_beyond_an_ints_own_is_not_set(device):
    assert_as_python(lambda n, k: int(n) & 1 << int(k) != 0, device, [5] * 4, [2, 63, 64, 500])


def test_a_size_does_not_wrap():
    kernel = shoal.kernel(lambda x, n: np.full(n * n + (n << 1) - n // 2, x))
    assert kernel([1.0], 2).shape == (1, 7)
    with pytest.raises(shoal.CompileError):
        shoal.kernel(lambda x, n: np.full(n * n + 3, x))([1.0], 2**32)


def test_a_sum_is_right_on_both_sides_of_the_test_before_its_loop(device):
    def f(start: int, first: int, n):
        total = start
        for i in range(n):
            total += (first + i) ** 3
        return total / 2

    edges = [0, 2**14 - 1, 2**14, -(2**20), 2**30, 2**61 - 1, 2**63 - 1]
    args = np.reshape(np.meshgrid(edges, edges[:5], [0, 3, 2**14 + 9]), (3, -1))
    wanted = [f(*sample) for sample in args.T.tolist()]
    np.testing.assert_allclose(shoal.kernel(f, device=device)(*args), wanted, rtol=1e-12)


def test_an_overflow_that_is_not_used_is_no_failure(device):
    def f(n: int):
        large, total = n**5, 0
        while 1 < n < 50:
            total, large, n = total + large % 7, large * 2, n // 2
        return total if n > 50 else large

    assert_as_python(f, device, [3, 40, 2**20])


def test_an_int_need_not_fit_for_a_loop_that_does_not_run(device):
    def f(n: int):
        cube, total = n**3, 0
        for _ in range(n if cube < 3 else 0):
            total += (5, 6, 7)[cube]
        return total

    assert_as_python(f, device, [1, 2, 2**40])


def test_a_variable_that_becomes_an_int64_wraps_as_one(device):
    def digest(seed, row: shoal.Row):
        for byte in row:
            seed = seed * 1_000_003 + byte
        return seed

    assert_as_python(digest, device, 17, np.arange(60).reshape(3, 20))


def masked(h: int, n):
    for i in range(n):
        h = (h * 0x2545F4914F6CDD1D + i) >> 7 & 0xFFFFFFFF
    return h


def indexed(x, rows, columns):
    total = 0
    for i in range(rows):
        for j in range(columns):
            total += (i * columns + j) % 3 * (x > j)
    return total


def bisection(x, n):
    low, high = 0, n
    while low < high:
        middle = low + (high - low) // 2
        low, high = (middle + 1, high) if middle * 0.5 < x else (low, middle)
    return low


@pytest.mark.parametrize(
    ("function", "args"), [(masked, [[1], 9]), (indexed, [[1.0], 9, 9]), (bisection, [[1.0], 9])]
)
def test_what_cannot_overflow_is_not_tested(function, args):
    code = shoal.kernel(function).source(*args)
    assert "rarely" not in code and "atomic_max" not in code


def test_the_main_loop_of_an_ordinary_sum_has_no_test():
    def squares(n):
        total = 0
        for i in range(n):
            total += i * i
        return total

    step = shoal.kernel(squares).source([1, 2]).partition("step:")[2].partition("finish:")[0]
    assert "mul" in step and "f64" not in step and "rarely" not in step


def test_a_plugin_takes_ints_of_any_size(tmp_path):
    kernel = shoal.kernel(lambda k, n: k + n * n)
    shoal.plugins.export(tmp_path / "bundle", {"square": (kernel, (np.arange(2), 3))})
    plugin = shoal.plugins.Registry.load(tmp_path / "bundle")["square"]
    assert plugin(np.arange(2), 2**31).tolist() == [2**62, 2**62 + 1]
    for call in (plugin, plugin.run):
        with pytest.warns(shoal.AccuracyWarning):
            call(np.arange(2), 2**32)
