"""The parts of a run equal the whole."""

import numpy as np
import pytest

import shoal
from shoal import Partition
from shoal._kernel import partial_runs
from tests.support import assert_identical, to_numpy

N = 1003


@shoal.kernel
def walk(start: shoal.Vec[2], limit, rng: shoal.Rng, path: shoal.Row, tally: shoal.Accumulator):
    x, steps = start.copy(), 0
    while x @ x < limit:
        x[0] += rng.normal()
        path[steps % len(path)] = x[0]
        steps += 1
    tally[steps % len(tally)] += 1
    return x, steps, shoal.sample_index()


@shoal.kernel
def draw(rng: shoal.Rng):
    return rng.random()


def inputs():
    rng = np.random.default_rng(0)
    return rng.random((N, 4))[:, ::2], rng.uniform(1, 30, N)[::-1]


def whole_walk(device):
    path, tally = np.zeros((N, 5)), np.zeros(7, np.int64)
    return *walk.options(device=device)(*inputs(), 5, path, tally), path, tally


@pytest.mark.parametrize(("n", "parts"), [(10, 3), (3, 5), (0, 2), (2**40 + 1, 7)])
def test_a_split_covers_the_batch_in_order(n, parts):
    split = Partition.split(n, parts)
    counts = [part.count for part in split]
    assert [part.offset for part in split] == [sum(counts[:at]) for at in range(parts)]
    assert sum(counts) == n and max(counts) - min(counts) <= 1
    assert {part.total for part in split} == {n}
    assert Partition.split(n, 1) == [Partition.whole(n)] == [Partition(0, n, n)]


@pytest.mark.parametrize("fields", [(-1, 1, 5), (3, 3, 5), (0.5, 1, 5), (0, 1, 2**60), ("0", 1, 1)])
def test_a_bad_partition_is_refused(fields):
    with pytest.raises(shoal.Error, match=r"partition's|past its batch"):
        Partition(*fields)


@pytest.mark.parametrize("schedule", ["static", "refill"])
@pytest.mark.parametrize("is_sliced", [False, True])
def test_the_parts_equal_the_whole(device, schedule, is_sliced):
    path, tally, results = np.zeros((N, 5)), np.zeros(7, np.int64), []
    for offset, count in [(0, 1), (1, 0), (1, 70), (71, 932)]:
        part = Partition(offset, count, N)
        start, limit, rows = (x[part.slice] if is_sliced else x for x in (*inputs(), path))
        run = walk.options(device=device, over=part, schedule=schedule)
        results.append(run(start, limit, 5, rows, tally))
    joined = map(np.concatenate, zip(*results, strict=True))
    assert_identical((*joined, path, tally), whole_walk(device))


def test_whole_results_keep_the_other_samples(device):
    x, y = np.arange(12.0).reshape(4, 3), np.array([100.0, 200.0, 300.0])
    add = shoal.kernel(lambda x, y: x + y, device=device, over=Partition(4, 3, 12))
    expected = x.copy()
    expected.flat[4:7] = (x + y).flat[4:7]
    assert_identical(add(x, y), expected.ravel()[4:7])
    assert_identical(add(x, y, out=np.zeros(6)[::2]), expected.ravel()[4:7])
    assert_identical(add(x, y, out=x), expected)


def test_a_slice_of_the_results_may_overlap_the_inputs(device):
    x = shoal.arange(1000.0, device=device)
    shoal.kernel(lambda x: 2 * x, over=Partition(1, 999, 1000))(x, out=x[:999])
    assert_identical(x, np.append(2 * np.arange(1.0, 1000), 999))


def test_the_far_end_of_a_huge_batch(device):
    total = 2**47 - 1
    place = shoal.kernel(lambda x: [x + shoal.sample_index()] * 3, device=device)
    found = place.options(over=Partition(total - 70, 70, total))(np.arange(70))
    assert_identical(found[:, 2], total - 70 + 2 * np.arange(70))


def test_failures_have_their_true_index(device):
    invert = shoal.kernel(lambda k: 12 // k, device=device, over=Partition(5, 4, 20))
    with pytest.raises(shoal.SampleError) as caught:
        invert(np.arange(20) % 7)
    assert (caught.value.index, caught.value.count) == (7, 1)
    assert list(invert.run(np.arange(20) % 7).status) == [0, 0, shoal.Status.FAILED, 0]


def test_a_batch_of_another_size_is_refused():
    with pytest.raises(ValueError, match="flat ones of just its 4 samples"):
        shoal.kernel(lambda x: x, over=Partition(5, 4, 20))(np.zeros(19))


def test_parts_share_an_epoch_in_any_order(device):
    rng, reference, found = shoal.rng(3), shoal.rng(3), np.zeros((3, 10))
    for part in np.random.default_rng(0).permutation(Partition.split(10, 4)):
        for row in found:
            draw.options(device=device, over=part)(rng, out=row)
    assert_identical(found, np.array([draw.options(n=10)(reference) for _ in range(3)]))
    assert rng.epoch == 3


def test_each_part_may_take_all_its_steps_before_the_next(device):
    rng, reference, found, expected = shoal.rng(3), shoal.rng(3), np.zeros(9), np.zeros(9)
    for part in Partition.split(9, 3):
        for _ in range(200):
            found[part.slice] += draw.options(device=device, over=part)(rng)
    for _ in range(200):
        expected += draw.options(n=9)(reference)
    assert_identical(found, expected)
    assert rng.epoch == 200


def test_a_part_that_lags_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(partial_runs, "MOST_AHEAD", 5)
    rng, (first, second) = shoal.rng(3), Partition.split(4, 2)
    for _ in range(6):
        draw.options(over=first)(rng)
    with pytest.raises(ValueError, match="more than 5 calls behind"):
        draw.options(over=second)(rng)


def test_a_part_that_runs_alone_draws_afresh_each_time(device):
    rng, reference = shoal.rng(3), shoal.rng(3)
    for _ in range(70):
        found = draw.options(device=device, over=Partition(4, 3, 10))(rng)
        assert_identical(found, draw.options(n=10)(reference)[4:7])


def test_recorded_parts_share_each_replays_epoch(device):
    rng, reference = shoal.rng(3), shoal.rng(3)
    with shoal.Graph(device=device) as graph:
        parts = [draw.options(over=part)(rng) + 0 for part in Partition.split(10, 3)]
    for _ in range(3):
        graph()
        assert_identical(np.concatenate(list(map(to_numpy, parts))), draw.options(n=10)(reference))
