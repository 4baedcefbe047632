"""NumPy's functions on arrays with more elements than a kernel can unroll."""

import tracemalloc

import numpy as np
import pytest

import shoal
from tests.numeric import large_cases
from tests.numeric.compare import assert_close, assert_like_interpreter
from tests.numeric.expressions import assert_like_numpy, cases, data, kernel_of, share

NAMES = {
    "THIRDS": np.arange(5000) % 3 == 0,
    "VECTORIZED": np.vectorize(lambda x, y: x if x > y else 2 * y),
}
READING = ["ELEMENTWISE", "MAKING", "VIEWS", "JOINS", "REDUCTIONS", "PRODUCTS", "PICKING", "SLICES"]
PLACES = ("argument", "row", "table", "stored", "strided", "global")


def arrays(dtype=np.float64):
    v, w = (data(3, 5000, dtype=dtype, seed=seed) for seed in (0, 1))
    return {"v": v, "w": w, "m": data(3, 70, 80, dtype=dtype, seed=2), "k": np.array([0, 2, 5])}


@pytest.mark.parametrize("turn", range(len(PLACES)), ids=PLACES)
@pytest.mark.parametrize("subject", READING)
def test_functions(device, subject, turn):
    lines = share(getattr(large_cases, subject), turn, len(PLACES))
    assert_like_numpy(device, "\n".join(lines), PLACES[turn], NAMES, **arrays())


def test_views_are_views_and_copies_are_copies(device):
    assert_like_numpy(device, large_cases.ALIASING, **arrays())


@pytest.mark.parametrize("place", ["row", "strided"])
def test_writes_through_views(device, place):
    assert_like_numpy(device, large_cases.WRITTEN, place, **arrays())


TYPES = (np.float32, np.int32, np.uint8, bool, np.complex64, np.float16)


@pytest.mark.parametrize("dtype", TYPES)
def test_types(device, dtype):
    text = large_cases.TYPED + large_cases.ORDERED * (dtype is not np.complex64)
    lines = share(text, TYPES.index(dtype), len(TYPES))
    rtol = 1e-2 if dtype is np.float16 else 1e-5
    assert_like_numpy(device, "\n".join(lines), names=NAMES, rtol=rtol, **arrays(dtype))


CONSTANTS = """
    np.sin(np.linspace(0, 1, 4000)) * np.exp(np.arange(4000) / 999) ** 2
    i = np.arange(-2000, 2000); i // 7, i % 7, i << 2, i**3, (i * 0.7).astype(int), np.gcd(i, 12)
    np.exp(1j * np.arange(300) / 9), np.arange(300) ** 0.5, np.float32(np.arange(300) / 7) * 3
    v[:4000][np.arange(4000) % 3 == 0], np.zeros(np.arange(200)[[5, 3]] * 2), m[np.eye(70, 80) > 0]
"""


def test_functions_of_constants_are_constants(device):
    assert_like_numpy(device, CONSTANTS, rtol=1e-6, **arrays())


@shoal.kernel
def ordered(row: shoal.Row, n):
    values, order = np.zeros(len(row)), np.zeros(len(row), int)
    values[:n], order[:n] = np.sort(row[:n]), np.argsort(row[:n], kind="stable")
    return values, order, np.median(row[: max(n, 1)])


def test_sorts_of_every_length_with_ties_and_nan(device):
    rows = data(300, 300)
    rows[::3][rows[::3] > 3] = np.nan
    assert_like_interpreter(device, ordered, rows, np.arange(300))


@shoal.kernel
def drawn(rng: shoal.Rng, scale, n: shoal.Static):
    first = rng.normal(1, scale, size=n)
    spread = rng.uniform(np.arange(n), n, (2, n))
    return first, spread, rng.integers(0, 9, n), rng.poisson(np.full(n, 20.0)), rng.random()


def test_draws(device):
    scale = np.array([1.0, 2.0])
    assert_like_interpreter(device, drawn, 7, scale, 5000, ulps=8, floor=8.0)
    few, many = (drawn.options(device=device, math="exact")(7, scale, n)[0] for n in (3, 5000))
    assert_close(many[:, :3], few)


@shoal.kernel
def tally(v: shoal.Vec[5000], k, sums: shoal.Accumulator, grid: shoal.Accumulator):
    sums += v * v
    sums[k:] -= v[k:]
    grid += v.reshape(50, 100)
    grid[:, k] += 1
    grid[1:] += v[:100]


def test_accumulators_take_arrays(device):
    v, k = data(3, 5000), np.array([0, 2, 5])
    actual, expected = ((np.zeros(5000), np.zeros((50, 100))) for _ in range(2))
    tally.options(device=device)(v, k, *actual)
    for sample in zip(v, k, strict=True):
        tally.python(*sample, *expected)
    assert_close(actual, expected)


@shoal.kernel
def sized(x, n):
    grid = np.zeros((n + 1, 2))
    grid[:, 0], grid[1:, 1] = np.linspace(0, x, n + 1), np.arange(n)
    return grid, np.eye(2, n) * x, np.tile(x, n)


def test_sizes_from_a_shared_integer(device):
    for n in (3, 3, 3, 5000, 5000, 200, 3, 5000):
        assert_like_interpreter(device, sized, np.array([1.0, 2.0]), n)
    with pytest.raises(shoal.CompileError, match="integers that all samples share"):
        sized(1.0, np.array([3, 4]))


@shoal.kernel
def million(x, k):
    a = x * np.arange(1_000_000)
    a[k::1000] = 0
    return np.cumsum(np.roll(a, k))[-5:], np.sort(a[::-100])[k]


def test_a_million_elements(device):
    assert_like_interpreter(device, million, np.array([1.0, 0.5]), np.array([0, 7]))


TOO_LARGE = """
    np.zeros((10**5, 10**5))
    np.eye(10**5)
    np.identity(10**5)
    np.tile(v, 10**6)
    np.repeat(m, 10**6, axis=0)
    np.diag(m[0], 10**5)
    np.triu(v)
    np.outer(v, w)
    np.kron(v, w)
    v[:, None] @ w[None]
    np.einsum("i,j", v, w)
    np.meshgrid(v, w)
    np.broadcast_to(v, (10**6, 5000))
    np.arange(10**10) * k
    np.arange(0, 1, 1e-10, dtype=float)
    np.linspace(0, 1, 10**10) * k
    np.linspace(v, w, 10**6)
    np.array(range(10**10))
    np.zeros(5000)[:, None] + np.ones(5000)
    np.concatenate([np.zeros(2**24), v])
    m[np.arange(5000)[:, None] % 2, np.arange(5000) % 2]
"""


@pytest.mark.parametrize("line", cases(TOO_LARGE))
def test_refusals_allocate_nothing(line):
    kernel, args = kernel_of([line], "argument", arrays(), {})
    tracemalloc.start()
    try:
        with pytest.raises(shoal.CompileError, match="at most 16,777,216"):
            kernel(*args)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("v[w > 0]", "differs between samples"),
        ("v[1:][THIRDS]", "mask of length 5000 does not fit"),
        ("v[[0.5]]", "must be an integer"),
        ("v[[5000]]", "out of range"),
        ("m[[0], [0], [0]]", "3 indices here"),
        ("v.tolist()", "at most 4,096"),
        ("v[k:].reshape(2, -1)", "differs between samples"),
    ],
)
def test_other_refusals(line, message):
    kernel, args = kernel_of([line], "argument", arrays(), NAMES)
    with pytest.raises(shoal.CompileError, match=message):
        kernel(*args)


@pytest.mark.parametrize(
    ("line", "error"),
    [("m[:, [0, 40 * k]]", IndexError), ("(v[k:] + w[: 5000 - k // 2]).sum()", ValueError)],
)
def test_failures(device, line, error):
    kernel, args = kernel_of([line], "argument", arrays(), {})
    with pytest.raises(error) as caught:
        kernel.options(device=device)(*args)
    assert caught.value.count == 2


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.complex64])
def test_a_python_number_yields_to_the_array_that_it_is_joined_to(device, dtype):
    @shoal.kernel(device=device)
    def joined(v: shoal.Vec[200], y):
        return np.append(v, y), np.hstack([1, v])

    appended, stacked = joined(np.ones((2, 200), dtype), 3)
    assert appended.dtype == stacked.dtype == dtype
    assert appended[1, -2:].tolist() == [1, 3] and (stacked == 1).all()
