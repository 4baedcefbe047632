"""A Python number keeps its size and its digits until it meets one of NumPy's."""

import cmath
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shoal
from tests.support import interpreted

T0, T1 = 1.7e9, 1.7e9 + 30


def counted(bonus, n):
    count = 0
    for _ in range(n):
        count += 1
        if bonus > 100:
            count += bonus
    return count


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_counter_does_not_wrap_for_a_branch_that_it_does_not_take(device, dtype):
    def uses(bonus, n):
        count = counted(bonus, n)
        return count / 2, int(count), count > 100, count // 7 * 1.0, -count * 1.0, bool(count)

    kernel, bonus = shoal.kernel(uses, device=device), np.ones(4, dtype)
    passes = np.array([0, 100, 256, 1000])
    for got, wanted in zip(kernel(bonus, passes), interpreted(kernel, bonus, passes), strict=True):
        assert got.tolist() == wanted.tolist()


def test_the_result_keeps_its_type_and_fails_where_it_does_not_fit(device):
    run = shoal.kernel(counted, device=device).run(np.int8([1, 1, 101]), [127, 128, 3])
    with np.errstate(over="ignore"):
        assert run.value.dtype == np.int8
        assert run.value.tolist() == [127, 0, counted(np.int8(101), 3)]
    assert run.status.tolist() == [shoal.Status.DONE, shoal.Status.FAILED, shoal.Status.DONE]


def test_a_counter_that_does_not_fit_is_not_stored(device):
    def store(bonus, row: shoal.Row):
        row[0] = counted(bonus, 300)

    with pytest.raises(OverflowError, match="another path"):
        shoal.kernel(store, device=device)(np.int8([1]), np.zeros((1, 1), np.int8))


def test_a_sum_that_starts_at_zero_cannot_fail():
    def total(row: shoal.Row):
        return sum(row) + 1

    assert "atomic_max" not in shoal.kernel(total).source(np.zeros((2, 50), np.int32))


def test_a_float_keeps_its_digits_for_a_branch_that_it_does_not_take(device):
    def clock(x, jumps: shoal.Table):
        t = T0
        for i in range(len(jumps)):
            t += 0.1
            if x > 0:
                t += jumps[i]
        return t - T0, (t - T0) * x

    kernel, args = (
        shoal.kernel(clock, device=device),
        (np.array([-1.0, 1.0]), np.float32([200] * 9)),
    )
    results = kernel(*args)
    assert [each.dtype for each in results] == [np.float32, np.float64]
    np.testing.assert_allclose(results, interpreted(kernel, *args), rtol=1e-7)


def latest(t0, t1, n):
    if n > 2:
        t0, t1 = t1, t0
    return t1 - t0


SHARED = [
    lambda t0, t1, n: t1 - t0,
    lambda t0, t1, n: math.exp((t0 - t1) / 10),
    lambda t0, t1, n: np.exp((t0 - t1) / n),
    lambda t0, t1, n: math.sin(t1) + math.fmod(t1, 7) + t1 % 60,
    lambda t0, t1, n: t0**5 / t1**5,
    lambda t0, t1, n: (1e-60 * t0) * 1e55,
    lambda t0, t1, n: max(t0, t1) - min(t0, t1) + (t0 < t1) + (t0 == t1),
    lambda t0, t1, n: int(t1) % 100 + round(t1 + 0.26, 1) - t0,
    lambda t0, t1, n: n / (n + 1) - 1,
    lambda t0, t1, n: sum([t1, -t0]) + abs(cmath.exp(1j * t1) - 1) + math.isclose(t0, t1),
    lambda t0, t1, n: float(np.float32(t1)) - float(np.float32(t0)) + 1,
    lambda t0, t1, n: math.fsum([t1, -t0]) + math.dist((t0, 0), (t1, 40)),
    latest,
]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_shared_floats_are_worked_out_in_float64(device, dtype):
    def scaled(x, t0, t1, n):
        return tuple(x * f(t0, t1, n) for f in SHARED)

    x = np.array([1.0, -0.5], dtype)
    results = shoal.kernel(scaled, device=device)(x, T0, T1, 10**4 + 1)
    assert {each.dtype for each in results} == {np.dtype(dtype)}
    wanted = [x.astype(float) * f(T0, T1, 10**4 + 1) for f in SHARED]
    np.testing.assert_allclose(results, np.array(wanted, dtype), rtol=np.finfo(dtype).eps * 2)


def test_a_shared_float_has_the_working_type_and_meets_a_wider_one_whole(device):
    def f(x, t, origin):
        return t - origin, t * 2, math.sqrt(t), np.array([t, t / 3])

    results = shoal.kernel(f, device=device)(np.float32([1]), T1, np.float64(T0))
    assert [each.dtype for each in results] == [np.float64, *[np.float32] * 3]
    assert results[0] == 30


def stepped(x, t0, t1, dt):
    t, area = t0, 0.0
    while t < t1:
        area += x * (t - t0) * dt
        t += dt
        if area > 100:
            break
    return area, x * (t1 - t)


def indexed(x, t0, t1, dt):
    area = 0.0
    for i in range(1000):
        t = t0 + i * dt
        if t1 >= t:
            area += x * (t1 - t) * dt
    return area


def backwards(x, t0, t1, dt):
    t = t1
    for _ in range(int(x * 4)):
        for _ in range(int(x * 3)):
            t -= dt
    return x * (t - t0)


def set_last(x, t0, t1, dt):
    t, i, area = t0, 0, 0.0
    while t < t1:
        area += x * (t - t0) * dt
        i += 1
        t = t0 + i * dt
    return area, x * (t - t0)


def last_crossing(x, t0, t1, dt):
    found = -1.0
    for period in range(int(x * 4)):
        for i in range(int(x * 3)):
            if i % 2:
                found = (10 * period + i) * (float(x) * dt) + t0
    return x * (found - t0), x * (found == -1.0), x * (found < t1)


def used_after(x, t0, t1, dt):
    for i in range(int(x * 8) + 2):
        t = t0 + i * dt
    return t1 - t


def unrolled(x, t0, t1, dt):
    t = t0
    for i in range(3):
        t = t0 + i * dt if x > i else t
    return t - t0, x * (t < t1), x * ((0.3 if x > 1 else dt) == dt)


@pytest.mark.parametrize(
    "function", [stepped, indexed, backwards, set_last, last_crossing, used_after, unrolled]
)
@pytest.mark.parametrize("start", [0.0, -3.0, T0])
def test_a_clock_keeps_its_steps_beside_a_large_start(device, function, start):
    kernel = shoal.kernel(function, device=device, max_steps=1000)
    args = np.float32([0.125, 1, 4]), start, start + 30, 0.25
    np.testing.assert_allclose(kernel(*args), interpreted(kernel, *args), rtol=1e-5)
    assert "f64" not in kernel.source(*args).partition("body:")[2]


def test_a_clock_of_numpys_is_rounded_as_numpy_does(device):
    def f(x, t0, n):
        t = np.float32(t0)
        for _ in range(n):
            t += 1.0
        return t - t0, (x + t0) - t0

    assert not np.any(shoal.kernel(f, device=device)(np.float32([1]), T0, 50))


@pytest.mark.parametrize("math_mode", ["fast", "exact"])
@pytest.mark.parametrize(
    "time", [lambda i, dt: i * dt, lambda i, dt: i / dt, lambda i, dt: 3.3 * dt + i * dt]
)
def test_a_clock_that_is_set_from_its_count_reaches_its_end(device, time, math_mode):
    def f(x, n, dt):
        t, passes = 0.0, 0
        for i in range(1, 2 * n):
            if t >= time(n, dt):
                break
            if x > 0:
                t = time(i, dt)
            passes += 1
        return passes, t == time(n, dt), time(n, dt) - t == 0

    kernel, rng = shoal.kernel(f, device=device, math=math_mode), np.random.default_rng(0)
    for n, dt in zip(rng.integers(3, 200, 60).tolist(), rng.random(60).tolist(), strict=True):
        found = kernel(np.float32([1, -1]), n, dt)
        assert [each.tolist() for each in found] == [[n, 2 * n - 1], [True, False], [True, False]]


@pytest.mark.parametrize("start", [0.0, 0.7, -3.0, T0])
def test_a_clock_that_is_set_from_a_start_reaches_its_end(device, start):
    def f(x, t0, n, dt):
        t, passes = t0, 0
        for i in range(1, 2 * n):
            if t >= t0 + n * dt:
                break
            if x > 0:
                t = t0 + i * dt
            passes += 1
        return passes, t == n * dt + t0

    kernel, rng = shoal.kernel(f, device=device), np.random.default_rng(0)
    for n, dt in zip(rng.integers(3, 200, 60).tolist(), rng.random(60).tolist(), strict=True):
        found = kernel(np.float32([1, -1]), start, n, dt)
        assert [each.tolist() for each in found] == [[n, 2 * n - 1], [True, False]]


def potential(r, depth):
    return 4 * depth * (1 / r**12 - 1 / r**6)


def test_one_formula_gives_equal_numbers_for_shared_and_own_operands(device):
    def f(x, limit, n):
        r, t0, i, j = min(x, limit), 1 + limit, 0, 0
        while i * limit < n * limit:
            i += 1
        while t0 + j * limit < t0 + n * limit:
            j += 1
        return (
            *(i, j, r**2 <= limit**2, math.exp(limit) >= math.exp(r)),
            1 + float(r) * float(r) <= 1 + limit * limit,
            *(math.sqrt(limit * limit - r * r), math.acos(r * r / (limit * limit))),
            potential(r, limit) == potential(limit, limit),
        )

    kernel, x = shoal.kernel(f, device=device), np.float32([99])
    for n in range(3, 40):
        limit = 1.2 + n / 10
        assert [each[0] for each in kernel(x, limit, n)] == [*f(x[0], limit, n)]
    assert "f64" not in kernel.source(x, 0.1, 3).partition("body:")[2]


def test_a_shared_float_is_not_rounded_early_for_the_sake_of_a_likeness(device):
    def f(x, a, huge):
        return x * x - a * a, min(x, huge) ** 2 / huge - huge**2 / huge

    kernel, x = shoal.kernel(f, device=device, math="exact"), np.float32([0.3, 1.1, 2.9])
    for a in np.linspace(0.1, 3, 30).tolist():
        np.testing.assert_array_equal(kernel(x, a, 1e30), np.float32([f(v, a, 1e30) for v in x]).T)


def test_fsum_of_constants_is_pythons(device):
    terms = (1e300, 1e200, 1e100, 1.0, -1e100, -1e200, -1e300) * 3000
    assert shoal.kernel(lambda x: x * math.fsum(terms), device=device)(2.0) == 6000


def test_a_float32_loop_has_no_float64():
    def decay(x, rate, dt, n):
        for _ in range(n):
            x *= math.exp(-rate * dt) + 0.5 * dt
        return x

    code = shoal.kernel(decay).source(np.float32([1, 2]), 0.1, 0.2, 9)
    assert "f64" in code and "f64" not in code.partition("body:")[2]


def test_plugins_and_workers_keep_the_digits(tmp_path):
    kernel, x = shoal.kernel(lambda x, t0, t1: x * (t1 - t0)), np.float32([1, 2])
    shoal.plugins.export(tmp_path / "bundle", {"elapsed": (kernel, (x, 0.0, 1.0))})
    assert shoal.plugins.Registry.load(tmp_path / "bundle")["elapsed"](x, T0, T1).tolist() == [
        30,
        60,
    ]
    with ThreadPoolExecutor(2) as pool:
        assert kernel.options(executor=pool)(x, T0, T1).tolist() == [30, 60]
