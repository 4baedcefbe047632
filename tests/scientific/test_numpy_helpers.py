"""NumPy's helpers against NumPy, for values, shapes and types."""

import os
import re

import numpy as np
import pytest

import shoal
from tests.numeric.expressions import assert_like_numpy, cases, data, function_of, share
from tests.scientific.numpy_cases import GROUPS

IS_LONG = "SHOAL_TEST_KERNELS" in os.environ
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def operands(size=5, shape=(3, 4), real=np.float64):
    holed = data(3, size, seed=5, dtype=real)
    holed[:, 1::3] = np.nan
    return {
        "v": data(3, size, dtype=real),
        "w": data(3, size, seed=1, dtype=real),
        "m": data(3, *shape, seed=2, dtype=real),
        "n": data(3, size, seed=3, dtype=np.int64),
        "z": data(3, size, seed=4, dtype=np.result_type(real, 1j)),
        "h": holed,
        "x": np.array([-0.75, 0.5, 1.25], real),
        "y": np.array([2.0, -1.5, 0.25], real),
        "k": np.array([4, 1, 6]),
    }


@pytest.mark.parametrize("group", GROUPS)
def test_in_registers(group):
    for line in cases(GROUPS[group]):
        assert_like_numpy("cpu", line, **operands())


def test_on_each_device(device):
    for line in share("".join(GROUPS.values()), 0, 24):
        assert_like_numpy(device, line, **operands())


@pytest.mark.parametrize("place", ["row", "stored", "table", "global"] if IS_LONG else ["stored"])
def test_in_memory(place):
    for line in share("".join(GROUPS.values()), 1, 24):
        assert_like_numpy("cpu", line, place, **operands(150, (3, 90)))


def test_float32_stays_float32(device):
    lines = """
        np.r_[v, 1.0], np.pad(v, 1, constant_values=2), np.insert(v, 1, 0.5), np.convolve(v, w)
        np.gradient(v, 0.5), np.unwrap(v), np.percentile(v, 30), np.nanstd(h), np.tensordot(m, m)
        np.piecewise(x, [x < 0], [1, np.sqrt]), np.histogram(v, 2)[1], np.fft.rfft(v)
    """
    assert_like_numpy(device, lines, rtol=1e-5, **operands(real=np.float32))


def test_constants_are_left_to_numpy():
    @shoal.kernel
    def kernel(x):
        return x * np.pad([1.0, 3.0], 1, "mean"), np.zeros(len(np.unique([1, 1, 2])))

    padded, zeros = kernel(1.0)
    assert padded.tolist() == [2, 1, 3, 2] and zeros.shape == (2,)


def test_slopes(device):
    def f(x):
        v = np.r_[x, x * x, 3.0, -x]
        parts = np.percentile(v, 40), np.convolve(v, v)[3], np.gradient(v)[1], v[v > 0].sum()
        return sum(parts) + np.corrcoef(v, np.pad(v[1:], (0, 1), "edge"))[0, 1]

    x, step = np.array([0.4, 1.3, -2.1]), 1e-6
    wanted = [(f(each + step) - f(each - step)) / (2 * step) for each in x]
    np.testing.assert_allclose(shoal.kernel(shoal.grad(f), device=device)(x), wanted, 1e-7)


def kernel_of(line):
    *statements, result = line.split("; ")
    body = "".join(f"    {each}\n" for each in [*statements, f"return {result}"])
    return shoal.kernel(function_of(f"def f(v: shoal.Vec[3], k):\n{body}"))


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("np.take(v, k)", IndexError),
        ("v.flat[-k]", IndexError),
        ("np.put(v, k, 1.0); v", IndexError),
        ("np.insert(v, k, 0)", IndexError),
        ("np.delete(v, k)", IndexError),
        ("np.where(v > k - 1)[0][0]", IndexError),
        ("np.choose(k, [1.0, 2.0])", ValueError),
        ("np.unravel_index(k, (2, 2))", ValueError),
        ("np.quantile(v, k)", ValueError),
        ("np.geomspace(k - 5, 1, 2)", ValueError),
        ("np.asarray_chkfinite(v / (k - 5))", ValueError),
        ("v[v > k - 1].max()", ValueError),
    ],
)
def test_a_sample_fails_as_numpy_does(line, error):
    with pytest.raises(error) as caught:
        kernel_of(line)([1.0, 2.0, 3.0], [1, 5])
    assert (caught.value.index, caught.value.count) == (1, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.pad(v, 1, 'mean')", "has the modes"),
        ("np.pad(v, k)", "known at compile time"),
        ("np.r_['0,2', v]", "no string"),
        ("np.quantile(v, 0.5, method='closest_observation')", "method= must be"),
        ("np.cov(v, fweights=v)", "no argument 'fweights'"),
        ("np.add(v, 1, dtype=int)", "kind of number"),
        ("np.copyto(np.zeros(3, int), v)", "kind of number"),
        ("np.take(v, v)", "must be integers"),
        ("np.emath.sqrt(v)", "would depend on the sample"),
        ("np.dot(v, np.ones((3, 3, 3)) * k)", "no matrix product"),
        ("v if k else np.convolve(v, v, 'wrap')", "mode= must be"),
    ],
)
def test_refusal(line, message):
    with pytest.raises(shoal.CompileError, match=re.escape(message)):
        kernel_of(line)(np.ones(3), [1, 2])
