"""Accumulators of many shapes, sizes and strides, against NumPy's `add.at`.

The amounts are small whole numbers, so that the order of additions does not matter.
"""

import ctypes
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shoal
from tests.support import assert_identical, plugin_target, to_numpy

SCHEDULES = ["static", "refill"]


def binned(at, amount, bins: shoal.Accumulator):
    bins[at] += amount
    return at


def mixed(at, passes, totals: shoal.Accumulator, grid: shoal.Accumulator):
    """Places that are fixed, that all samples share for one pass, and that are a sample's own."""
    totals[0] += 1
    for j in range(passes):
        totals[j % 3] += j
        grid[j, at] -= 2
        if at % 4 == 1:
            totals[-1] += at
    grid[1, 2] += passes
    return at


def inputs(count, bins, dtype="f8"):
    rng = np.random.default_rng(count + bins)
    amounts = rng.integers(0, 9, count).astype(dtype)
    return rng.integers(-bins, bins, count), amounts * (1 - 2j) if dtype[0] == "c" else amounts


def added(start, at, amounts):
    np.add.at(total := start.copy(), at, amounts)
    return total


def mixed_case(count):
    rng = np.random.default_rng(count)
    at, passes = rng.integers(0, 11, count), rng.integers(0, 20, count)
    totals, grid = np.zeros(5), np.zeros((20, 11), np.int64)
    for sample in zip(at, passes, strict=True):
        mixed(*sample, totals, grid)
    return at, passes, totals, grid


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u4", "u8", "c8", "c16"])
def test_every_size_with_one_compilation(device, dtype):
    kernel = shoal.kernel(binned, device=device)
    for bins in (1, 2, 17, 256, 257, 1000, 2049, 4096, 4097, 13_000, 300_000):
        for count in (1, 77, 60_000):
            at, amounts = inputs(count, bins, dtype)
            total = np.arange(bins).astype(dtype)
            wanted = added(total, at, amounts)
            kernel(at, amounts, total)
            assert_identical(total, wanted)


@pytest.mark.parametrize("step", [2, -1, -3, 1001])
@pytest.mark.parametrize("dtype", ["f4", "i8", "c16"])
def test_strides_leave_the_elements_between_alone(device, step, dtype):
    for bins in (1, 40, 3000):
        whole = shoal.asarray(np.full(bins * abs(step) + 2, 5, dtype), device)
        at, amounts = inputs(20_000, bins, dtype)
        wanted = to_numpy(whole).copy()
        np.add.at(wanted[1:-1][::step], at, amounts)
        shoal.kernel(binned)(at, amounts, whole[1:-1][::step])
        assert_identical(whole, wanted)


def test_a_span_too_large_to_copy(device):
    whole = shoal.zeros((700, 2**14), np.float32, device=device)
    at, amounts = inputs(10**6, 700, "f4")
    shoal.kernel(binned)(at, amounts, whole[:, 3])
    assert_identical(whole[:, 3], added(np.zeros(700, "f4"), at, amounts))
    assert to_numpy(whole).sum(dtype=float) == amounts.sum(dtype=float)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_fixed_shared_and_own_places_together(device, schedule, is_transposed):
    for count in (1, 33, 5000):
        at, passes, *wanted = mixed_case(count)
        totals = shoal.zeros(5, device=device)
        grid = shoal.zeros((11, 20) if is_transposed else (20, 11), np.int64, device=device)
        grid = grid.T if is_transposed else grid
        shoal.kernel(mixed, schedule=schedule)(at, passes, totals, grid)
        assert_identical((totals, grid), tuple(wanted))


@pytest.mark.parametrize(
    ("bins", "is_fixed"), [(1, True), (1, False), (3000, False), (10**5, False)]
)
def test_float32_counts_past_its_24_bits(device, bins, is_fixed):
    @shoal.kernel(device=device)
    def count(at, total: shoal.Accumulator):
        for _ in range(600):
            total[0 if is_fixed else at] += 1
        return at

    total = np.zeros(bins, np.float32)
    count(np.zeros(2**16, np.int64), total)
    assert total[0] == pytest.approx(600 * 2**16, rel=1e-4)


def test_infinities_nans_and_wrapping(device):
    kernel, at = shoal.kernel(binned, device=device), np.array([0, 1, 1, 2, 3, 3])
    kernel(at, np.array([np.inf, np.inf, -np.inf, np.nan, 1, -1]), floats := np.ones(5))
    assert_identical(floats, np.array([np.inf, np.nan, np.nan, 1, 1]))
    amounts = np.array([-1, 2**31 - 1, 2**31 - 1, -(2**31), -5, 3], np.int32)
    kernel(at, amounts, integers := np.zeros(4, np.int32))
    assert_identical(integers, np.array([-1, -2, -(2**31), -2]))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_failed_sample_adds_nothing_further(device, schedule):
    @shoal.kernel(device=device, schedule=schedule)
    def fails(at, where, bins: shoal.Accumulator):
        bins[where] += 1
        for j in range(at):
            bins[j] += 10
        bins[0] += 100
        return at

    at, bins = np.arange(200) % 8, np.zeros(5)
    fails.run(at, 4, bins)
    wanted = np.array([10.0 * np.sum(at > j) for j in range(5)])
    assert_identical(bins, wanted + np.array([100 * np.sum(at <= 5), 0, 0, 0, 200]))
    whole = shoal.zeros(9, device=device)
    for part in (whole[2:6], whole[:0]):
        with pytest.raises(IndexError):
            fails(at, 4, part)
    assert not to_numpy(whole).any()


def test_in_a_graph(device):
    at, passes, *wanted = mixed_case(700)
    args = [shoal.asarray(x, device) for x in (at, passes, *map(np.zeros_like, wanted))]
    with shoal.Graph(device) as graph:
        shoal.kernel(mixed)(*args)
    for _ in range(3):
        graph()
    assert_identical(tuple(args[2:]), tuple(3 * x for x in wanted))


def test_in_partitions(device):
    at, passes, *wanted = mixed_case(700)
    sums, kernel = tuple(map(np.zeros_like, wanted)), shoal.kernel(mixed, device=device)
    for part in shoal.Partition.split(700, 3):
        kernel.options(over=part)(at[part.slice], passes[part.slice], *sums)
    assert_identical(sums, tuple(wanted))


def test_in_a_plugin(device, tmp_path):
    at, passes, *wanted = mixed_case(700)
    plugins = {
        "mixed": (shoal.kernel(mixed), (at, passes, *wanted)),
        "binned": (shoal.kernel(binned), (*inputs(3, 3), np.zeros(3))),
    }
    shoal.plugins.export(tmp_path, plugins, targets=(plugin_target(device),))
    registry = shoal.plugins.Registry.load(tmp_path)
    sums = tuple(shoal.asarray(np.zeros_like(x), device) for x in wanted)
    registry["mixed"](at, passes, *sums)
    assert_identical(sums, tuple(wanted))
    for bins in (5, 50_000):
        at, amounts = inputs(40_000, bins)
        registry["binned"](at, amounts, total := shoal.zeros(bins, device=device))
        assert_identical(total, added(np.zeros(bins), at, amounts))


@pytest.mark.parametrize("bins", [3, 20_000])
def test_threads_and_calls_at_the_same_time(monkeypatch, bins):
    monkeypatch.setenv("SHOAL_NUM_THREADS", "4")
    (at, amounts), total, kernel = inputs(10**6, bins), np.zeros(bins), shoal.kernel(binned)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: kernel(at, amounts, total), range(6)))
    assert_identical(total, 6 * added(np.zeros(bins), at, amounts))


class HeapReport(ctypes.Structure):
    _fields_ = (("words", ctypes.c_size_t * 10),)


def test_an_interrupted_call_frees_its_copies(interruptible):
    if not hasattr(library := ctypes.CDLL(None), "mallinfo2"):
        pytest.skip("needs the GNU C library")
    library.mallinfo2.restype = HeapReport

    def in_use():
        words = library.mallinfo2().words
        return words[4] + words[7]

    @shoal.kernel
    def endless(at, bins: shoal.Accumulator):
        while at >= 0:
            at = (at + 7919) % len(bins)
            bins[at] += 1
        return at

    bins, starts = np.zeros(2**19), np.arange(256) * 1001
    endless(-1 - starts, bins)
    before = in_use()
    for _ in range(3):
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            endless(starts, bins)
    assert in_use() - before < bins.nbytes
