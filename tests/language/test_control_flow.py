"""Branches, loops and early exits do what they do in Python."""

import enum
import itertools
import math

import numpy as np
import pytest

import shoal
from tests.language.checks import FLOATS, INTS, assert_as_python, exact


def test_branches(device):
    def f(x, n):
        if x < -1:
            y = -x
        elif x < 1:
            y = x * x if n % 2 else 0.25
        else:
            if n > 7:
                return 1.0, 2.0, 3
            y = x - 1
        if (half := x / 2) > 1 or not n:
            y += half
        return y, (x or 4.0) + (x and 2.0), (n and 5) or -1

    assert_as_python(f, device, FLOATS, INTS)


def test_while_with_breaks_continue_and_else(device):
    def f(x, n):
        passes = 0
        while n > 0:
            n -= 1
            passes += 1
            if n == 6:
                continue
            if x > 50:
                break
            x = 2 * x + 1
            if x < -5:
                break
        else:
            x = -x
        return x, passes

    assert_as_python(f, device, FLOATS, INTS)


def test_exits_from_nested_loops(device):
    def f(n):
        total = 0
        for i in range(n):
            for j in range(i):
                if i * j == 42:
                    return -total
                if j == 4:
                    break
                total += j
            else:
                continue
            total += 100
            if total > 350:
                break
        return total

    assert_as_python(f, device, INTS)


def test_a_loop_whose_every_path_leaves_it(device):
    def break_first(x, n):
        for _ in range(n):
            if n % 3 == 0:
                break
            return -x
        return x

    def break_last(x, n):
        while n > 0:
            if n % 3 == 0:
                return -x
            break
        return x

    def within_another(x, n):
        for i in range(n):
            for j in range(i):
                if j + x > 1:
                    break
                return j - x
            x -= 1
        return x

    def f(x, n):
        return break_first(x, n), break_last(x, n), within_another(x, n)

    assert_as_python(f, device, FLOATS, INTS)


def test_endless_loops_that_are_left_from_within(device):
    def f(n):
        for k in itertools.count(1, 2):
            if k * k > n:
                break
        while True:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            k += 1
            if n <= 1:
                return k

    assert_as_python(f, device, np.arange(1, 40))


def test_ranges_with_run_time_bounds(device):
    def f(start, stop, step):
        digest = 0
        for i in range(start, stop, step):
            digest = (3 * digest + i) % 1009
        for i in reversed(range(start, stop, 2)):
            digest = (3 * digest + i) % 1009
        for i in range(stop, start, -3):
            digest = (3 * digest + i) % 1009
        return digest, len(range(start, stop, step)), 4 in range(start, stop, step)

    grid = np.int32(list(itertools.product([-4, 0, 5], [-5, 0, 5, 6], [-3, -1, 1, 2, 7])))
    assert_as_python(f, device, *grid.T)


def first_and_count(start, stop, step):
    first = count = 0
    for i in range(start, stop, step):
        first = first if count else i
        count += 1
        if count == 5:
            break
    return first, count


def test_a_range_at_the_ends_of_int64_is_right_or_fails(device):
    ends = [-(2**63), -(2**62), -1, 0, 3, 2**62, 2**63 - 1]
    cases = [each for each in itertools.product(ends, ends, [*ends, 1]) if each[2]]
    run = exact(first_and_count, device).run(*np.int64(cases).T)
    for (start, stop, step), status, *value in zip(cases, run.status, *run.value, strict=True):
        is_too_wide = (stop - start) * (1 if step > 0 else -1) >= 2**63
        assert status == (shoal.Status.FAILED if is_too_wide else shoal.Status.DONE)
        assert is_too_wide or tuple(value) == first_and_count(start, stop, step)


def test_a_range_beyond_int64_fails(device):
    bounds = np.uint64([[1, 9, 3], [2**63, 2**63 + 2, 1], [1, 2**63, 1], [0, 9, 2**63]])
    run = exact(first_and_count, device).run(*bounds.T)
    assert run.status.tolist() == [shoal.Status.DONE] + 3 * [shoal.Status.FAILED]
    assert run.value[1][0] == 3


def test_a_range_with_a_zero_step_fails(device):
    r = exact(lambda step: len(range(0, 6, step)), device).run([2, 0, -1])
    assert r.status.tolist() == [shoal.Status.DONE, shoal.Status.FAILED, shoal.Status.DONE]
    assert r.value.tolist() == [3, 0, 0]


def test_the_loop_variable_outlives_its_loop_and_may_be_reused(device):
    def f(x, n):
        for i in range(3):
            x += i
        after_constant = i
        for i in range(n):
            x += i
            i *= 10
        after_varying = i
        for i in (0.5, 1.5):
            x += i
        return x, after_constant, after_varying, i

    assert_as_python(f, device, FLOATS, INTS)


def test_long_constant_loops_stay_loops(device):
    def f(x):
        for i in range(200_000):
            x = 0.5 * x + i
            if x > 1e5:
                break
        return x, i

    assert_as_python(f, device, FLOATS[:2])
    assert len(exact(f, device).source(FLOATS, target="ir").splitlines()) < 200


def test_which_loops_count_steps(device):
    def f(n, table: shoal.Table):
        total = sum(table)
        for i in range(100):
            for j in range(i):
                total += j
        for _ in range(n):
            k = 0
            while k < 2:
                k += 1
        return total

    r = exact(f, device).run([0, 1, 5], np.ones(7))
    assert r.steps.tolist() == [0, 3, 15]
    assert r.value.tolist() == [7 + math.comb(100, 3)] * 3


def test_variables_that_swap_and_rotate_in_a_loop(device):
    def f(n):
        a, b, window = 0, 1, [0.0, 0.0, 0.0]
        for _ in range(n):
            a, b = b, a + b
            window = [*window[1:], a / 2]
        return a, b, tuple(window)

    assert_as_python(f, device, INTS)


def test_match(device):
    def f(n, x):
        match n:
            case 0 | 1:
                y = x
            case 2 if x > 0:
                y = -x
            case 3:
                return 3.0
            case other:
                y = other * 1.5
        match n % 2, n % 3:
            case (0, 0):
                y += 100
            case (0, rest):
                y += rest
        return y

    assert_as_python(f, device, INTS, FLOATS)


def test_a_variable_assigned_on_some_paths_fails_on_the_others(device):
    def f(n):
        for i in range(n):
            last = i * 0.5
        return last

    kernel = exact(f, device)
    assert kernel([1, 4]).tolist() == [0.0, 1.5]
    with pytest.raises(UnboundLocalError, match="'last' is read before") as caught:
        kernel([1, 0, 4])
    assert caught.value.index == 1


def test_raise_and_assert_end_their_own_sample(device):
    class TooLargeError(OverflowError):
        pass

    def f(x):
        limit = 5
        assert x == x, "not a number"
        if x > limit:
            raise TooLargeError(f"{x:.2f} is above {limit}")
        return 2 * x

    kernel = exact(f, device)
    r = kernel.run([1.0, np.nan, 6.0, 2.0])
    assert r.status.tolist() == [0, 2, 2, 0]
    np.testing.assert_array_equal(r.value, [2.0, np.nan, np.nan, 4.0])
    with pytest.raises(AssertionError, match="not a number"):
        kernel([1.0, np.nan])
    with pytest.raises(OverflowError, match=r"TooLargeError: \{x\} is above 5"):
        kernel([1.0, 6.0])


def test_code_that_no_sample_reaches_is_not_compiled(device):
    verbose = False

    def f(x):
        if verbose:
            print(x)
        while verbose:
            print(x)
        return x if not verbose else open("log")

    assert_as_python(f, device, FLOATS)


def test_none_as_a_placeholder(device):
    def first_above(limit, n):
        for i in range(n):
            if i * i > limit:
                return i, i * 0.5

    def f(x, n):
        best = previous = None
        for i in range(n + 4):
            value = abs(x - i)
            if best is None or value < best:
                best = value
            if previous:
                best += 0.01 * math.sqrt(previous)
            previous = value
        found = first_above(x, n)
        if found is not None:
            i, half = found
            best += half
        return best, i, found is None

    assert_as_python(f, device, FLOATS, INTS)


def test_computing_with_none_fails_the_sample(device):
    def f(x):
        positive = x if x > 0 else None
        return 2 * positive

    kernel = exact(f, device)
    assert kernel([1.0, 2.0]).tolist() == [2.0, 4.0]
    with pytest.raises(TypeError, match="a value is None") as caught:
        kernel([1.0, -2.0])
    assert caught.value.index == 1


def test_a_state_machine_with_named_states(device):
    Gear = enum.Enum("Gear", "LOW HIGH")
    speeds = {"rising": 1.5, "falling": -2.0, "resting": 0.0}

    def f(x, n):
        state, gear = "rising", Gear.LOW
        for _ in range(n):
            x += speeds[state] * gear.value
            if state == "rising" and x > 2:
                state, gear = "falling", Gear.HIGH
            elif state in ("falling", "resting") and x < -1:
                state = "resting" if gear is Gear.HIGH else "rising"
                gear = Gear.LOW
        return x, state != "rising", len(state)

    assert_as_python(f, device, FLOATS, INTS)
