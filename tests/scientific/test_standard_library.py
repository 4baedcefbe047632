"""The numeric parts of the standard library, against Python itself."""

import bisect
import colorsys
import datetime
import heapq
import itertools
import operator
import statistics as st
import struct
from collections import deque
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import shoal
from tests.support import interpreted

X = np.array([-2.5, -1.0, 0.3, 0.7, 1.0, 2.0, 3.25])
KNOTS = np.array([-1.0, 0.7, 2.0])
NOISE = st.NormalDist(1.0, 2.0)


def assert_like_python(device, f, *args):
    kernel = shoal.kernel(f, device=device)
    wanted = interpreted(kernel, *[each.astype(object) for each in args])
    np.testing.assert_allclose(kernel(*args), np.array(wanted, float), 1e-12, 1e-15)


def test_statistics(device):
    def f(x):
        data = [x, 1, 2.5]
        return (
            *(st.mean(data), st.fmean((x * i for i in range(3)), [1, 2, 3]), st.median([*data, 0])),
            *(st.median(data), st.median_low([x, 1]), st.median_high(KNOTS * x)),
            *(st.variance(data), st.stdev(data, 1.0), st.pvariance([x]), st.pstdev(data)),
            *(st.geometric_mean([x * x, 2]), st.harmonic_mean([x * x, 2], [1, 3])),
            *(st.covariance(data, KNOTS), st.correlation(data, KNOTS)),
            *st.linear_regression(KNOTS, data),
            st.linear_regression(KNOTS, data, proportional=True).slope,
        )

    assert_like_python(device, f, X)


def test_normal_distributions(device):
    def f(x):
        own = st.NormalDist(x, sigma=abs(x)) if x else st.NormalDist()
        mixed = (x - 2 * own + NOISE) / x - own
        return (
            *(NOISE.pdf(x), NOISE.cdf(x), NOISE.zscore(x), NOISE.inv_cdf(1 / (1.5 + x * x))),
            *(own.pdf(1), own.inv_cdf(1e-200), mixed.mean, mixed.variance, (-own).median),
            st.NormalDist.from_samples([x, 3, 4]).stdev,
            isinstance(own, st.NormalDist),
        )

    assert_like_python(device, f, X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: NOISE.inv_cdf(x),
        lambda x: st.NormalDist(0, x).mean,
        lambda x: st.geometric_mean([x, 1]),
        lambda x: st.correlation([x, -1], [1, 2]),
    ],
)
def test_a_sample_fails_as_python_does(f):
    with pytest.raises(ValueError) as caught:
        shoal.kernel(f)([0.5, -1.0])
    assert (caught.value.index, caught.value.count) == (1, 1)


def test_fractions_and_decimals(device):
    def f(x, n):
        step, bounds = Fraction(1, 49), (Fraction(7, 10), Decimal("0.3"), Fraction(49))
        tests = operator.lt, operator.le, operator.gt, operator.eq, operator.ne
        return (
            *(int(n * step), n // step, float(n % Fraction(3, 2)), float(step - n), x * step),
            float(Decimal("1.5") * 2) * np.array([step, x], float)[0],
            *[test(y, c) + 2 * test(c, y) for test in tests for c in bounds for y in (x, n)],
        )

    assert_like_python(device, f, X, np.array([-49, -1, 0, 1, 49, 98, 245]))
    with pytest.raises(shoal.CompileError, match="does not apply to a float and a Decimal"):
        shoal.kernel(lambda x: x * Decimal("0.3"))(X)


def test_constants_that_python_works_out():
    step = datetime.timedelta(hours=2)

    def f(x):
        days = (datetime.date(2020, 3, 1) - datetime.date(2020, 1, 1)).days
        bits = int.from_bytes(b"\1\2", "big") + struct.unpack(">f", b"\x3f\x80\0\0")[0]
        steps = datetime.timedelta(days=1) / step
        return x * step.total_seconds(), days, steps, bits, float.fromhex("0x1.8p1")

    assert_like_python("cpu", f, X)
    with pytest.raises(shoal.CompileError, match="now"):
        shoal.kernel(lambda x: x * datetime.datetime.now().second)(X)


def test_searches(device):
    def f(x):
        return (
            *(bisect.bisect([-1, 0.7, 2], x), bisect.bisect_left(KNOTS, x)),
            bisect.bisect_right([x, x + 1, x + 2], 1.0, lo=1),
            bisect.bisect([(0, 1), (1, 2)], x, key=lambda row: row[0]),
            *heapq.nsmallest(2, [x, 1, 0]),
            *heapq.nlargest(1, [x, 1, -1.2], key=abs),
            *colorsys.hsv_to_rgb(*colorsys.rgb_to_hls(abs(x) / 4, 0.5, 0.2)),
        )

    assert_like_python(device, f, X)


def test_iterators(device):
    def f(x):
        halves = (abs(x) / 2.0**k for k in itertools.count())
        return (
            *itertools.accumulate([x, 1, 2]),
            *itertools.accumulate(KNOTS, max, initial=x),
            sum(itertools.accumulate(range(int(x * x)))),
            *itertools.starmap(pow, [(x, 2), (2, x)]),
            *map(pow, [x, 2], itertools.repeat(2)),
            sum(itertools.repeat(x, int(x))),
            sum(a * b for a, b in zip([x, 1, 2], itertools.cycle([1, -1]))),
            sum(itertools.takewhile(lambda term: term > 1e-3, halves)),
            *itertools.chain.from_iterable([[x], [1, x]]),
            sum(itertools.compress([1, 2], [x > 0, 1])),
            sum(a * b for a, b in itertools.combinations_with_replacement([x, 2], 2)),
        )

    assert_like_python(device, f, X)


def test_a_delay_line(device):
    def f(x):
        past = deque([0.0] * 3, maxlen=3)
        for _ in range(int(abs(x) * 3)):
            past.append(past[0] - past[-1] + x)
        past.rotate()
        past.appendleft(x)
        past[1] += past.popleft()
        return (*past, *reversed(past), past[int(x / 2)], len(past), isinstance(past, deque))

    assert_like_python(device, f, X)
