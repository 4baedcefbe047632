"""% and // of floats give NumPy's results bit for bit, on their short path and off it."""

import numpy as np
import pytest

from benchmarks.accuracy import DTYPES, Draws, evaluate, two_anywhere
from tests.mathlib.test_special_values import awkward, grid
from tests.support import assert_identical

pytestmark = pytest.mark.parametrize("dtype", DTYPES)


def near_multiples(d, y):
    x = np.rint(d.signed(0.25, 4 / d.epsilon)) * y
    return np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf), x + y / 2])


@pytest.mark.parametrize("math", ["exact", "fast", "approximate"])
@np.errstate(all="ignore")
def test_any_divisor(device, dtype, math):
    d = Draws(dtype, 5000)
    pairs = [*two_anywhere(d), grid(awkward(dtype)), grid(np.arange(-9, 10, dtype=dtype))]
    pairs += [(near_multiples(d, y), np.tile(y, 4)) for y in (d.signed(), d.even(-3, 3))]
    x, y = np.concatenate(pairs, axis=1)
    assert_identical(evaluate(divmod, x, y, device=device, math=math), (x // y, x % y))


@pytest.mark.parametrize("y", [1.0, 2.0, 0.1, -1.7, 0.0, np.inf])
@np.errstate(all="ignore")
def test_a_constant_divisor(device, dtype, y):
    d = Draws(dtype, 2000)
    x = np.concatenate([d.signed(), d.even(-9, 9), awkward(dtype), near_multiples(d, y)])
    assert_identical(evaluate(lambda x: (x // y, x % y), x, device=device), (x // y, x % y))
