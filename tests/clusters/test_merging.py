"""A call on an executor gives what a local call does."""

import math
import re
import time
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import shoal
from shoal import Partition
from shoal._kernel.recent import Recent
from shoal._kernel.slabs import slabs
from tests.clusters.support import Wire, run_walk
from tests.support import assert_identical

N = 3001
WEIGHTS = np.linspace(0, 1, 50)

add = shoal.kernel(lambda x, y: x + y)


@shoal.kernel
def draw(rng: shoal.Rng):
    return rng.random()


def test_everything_merges(executor):
    expected = run_walk(max_steps=60)
    assert set(expected[1]) == {shoal.Status.DONE, shoal.Status.MAX_STEPS}
    assert_identical(run_walk(max_steps=60, executor=executor), expected)


def test_dask_arrays_are_computed_on_a_cluster(client):
    x = np.linspace(0, 1, 4000, dtype=np.float32)
    chunked = pytest.importorskip("dask.array").from_array(x, 500)
    mix = shoal.kernel(lambda x: 0.1 * x + WEIGHTS.size + shoal.sample_index())
    lazy = mix.options(executor=client)(chunked)
    assert (lazy.dtype, lazy.chunks) == (x.dtype, chunked.chunks)
    assert_identical(client.compute(lazy).result(), mix(x))


def test_workers_use_the_device(device, processes):
    assert_identical(run_walk(device=device, executor=processes), run_walk(device=device))


def test_arrays_on_a_device_get_their_results_there(device, processes):
    @shoal.kernel
    def step(x, rng: shoal.Rng, row: shoal.Row, tally: shoal.Accumulator):
        row[1] += x
        tally[0] += 1
        return x + 1, rng.integers(1000)

    def run(executor):
        x, rng = shoal.arange(float(N), device=device), shoal.rng(1)
        rows, tally = shoal.full((N, 2), 2.0, device=device), shoal.full(1, 5, device=device)
        step(x, rng, rows, tally)
        same, drawn = step.options(executor=executor)(x, rng, rows, tally, out=(x, None))
        assert same is x and drawn.device == x.device
        return x, drawn, rows, tally, rng.epoch

    assert_identical(run(processes), run(None))


def test_the_caller_needs_no_gpu_of_its_own():
    class Refusing(Wire):
        def submit(self, function, job, part):
            raise LookupError(job.options.device)

    options = {"device": "cuda:77", "executor": Refusing()}
    with pytest.raises(LookupError, match="cuda:77"):
        add.options(**options)(np.ones(5), 1.0)
    with pytest.raises(LookupError, match="cuda:77"):
        shoal.ode.solve_ivp(lambda t, y: -y, (0, 1), np.ones((5, 1)), t_eval=[1], **options)


def test_a_worker_without_the_device_says_so(processes):
    with pytest.raises(shoal.DeviceError):
        add.options(device="cuda:77", executor=processes)(np.ones(5), 1.0)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0), (2, 1500), (700, 3), (5, 1, 7, 90)])
def test_batches_of_any_shape_with_every_task_run_twice(shape):
    assert_identical(run_walk(shape, executor=Wire(runs=2)), run_walk(shape))


@pytest.mark.parametrize("batch", [(), (17,), (3, 4, 5), (2, 1, 30)])
@pytest.mark.parametrize("most", [1, 4, 7, 25, 100])
def test_boxes_cover_a_range_in_order(batch, most):
    indices = np.arange(total := math.prod(batch)).reshape(batch)
    for start, stop in [(0, total), (total // 3, total - total // 4)]:
        found = list(slabs(batch, start, stop, most))
        assert [i for slab in found for i in slab.of(indices, 0).flat] == list(range(start, stop))
        assert all(
            slab.size <= most and slab.of(indices, 0).flat[0] == slab.offset for slab in found
        )


def test_a_task_gets_only_its_slice():
    x, wire = np.arange(200_000.0), Wire()
    assert_identical(add.options(executor=wire)(x[::-1], 1), x[::-1] + 1)
    assert len(wire.sizes) >= 8 and max(wire.sizes) < x.nbytes / 6
    assert sum(wire.sizes) < 1.1 * x.nbytes


def test_a_broadcast_is_not_written_out():
    x, y, wire = np.arange(1000.0)[:, None], np.arange(500.0), Wire()
    found = add.options(executor=wire)(x, np.broadcast_to(y, (1000, 500)))
    assert_identical(found, x + y)
    assert sum(wire.sizes) < found.nbytes / 10


def test_a_large_table_is_not_sent_with_every_task():
    look = shoal.kernel(lambda at: table[at])
    table, at, wire = np.random.default_rng(0).random(500_000), np.arange(50_000), Wire()
    assert_identical(look.options(executor=wire)(at), table[at])
    assert len(wire.sizes) >= 8
    assert sum(size > table.nbytes for size in wire.sizes) == wire._max_workers


def test_a_worker_that_lacks_the_table_is_sent_it(monkeypatch):
    class Forgetful(Wire):
        def submit(self, function, *args):
            monkeypatch.setattr("shoal._kernel.cluster.executors._kept", Recent(2))
            return super().submit(function, *args)

    table, at = np.arange(20_000.0), np.arange(N)
    assert_identical(shoal.kernel(lambda at: table[at], executor=Forgetful())(at), table[at])


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.complex64])
def test_the_working_float_is_the_local_one(dtype):
    mix = shoal.kernel(lambda x, y, z, k: (x * 0.1 + y + WEIGHTS[k], np.sqrt(2.0) * z))
    for z in (0.3, np.float32(0.3), np.array(0.3, dtype), np.array([0.3])):
        args = np.linspace(0, 1, N).astype(dtype), np.int8(3), z, np.arange(N) % 50
        found, expected = mix.options(executor=Wire())(*args), mix(*args)
        assert [x.dtype for x in found] == [x.dtype for x in expected]
        assert_identical(found, expected)


def test_every_way_to_pass_and_return(threads):
    class Pair(NamedTuple):
        matrix: object
        name: str

    @shoal.kernel
    def many(f: shoal.Static, row: shoal.Row, *rest, nothing=None, **named):
        return Pair(np.eye(2) * f(row[1] + sum(rest)) * named["k"], "pair")

    args = (lambda x: 2 * x), np.arange(3.0), list(range(N)), True
    found = many.options(executor=threads)(*args, k=3)
    assert type(found) is Pair and found.name == "pair"
    assert_identical(found.matrix, many(*args, k=3).matrix)
    assert type(add.options(executor=threads)(1.0, 2)) is np.float64


def test_results_come_in_the_callers_type(threads):
    torch = pytest.importorskip("torch")
    x, spread = torch.arange(N, dtype=torch.float32), add.options(executor=threads)
    assert torch.equal(spread(x, 1), x + 1)
    version = x._version
    assert spread(x, 1, out=x) is x and x[-1] == N and x._version > version


def test_pending_work_on_an_input_is_waited_for(threads):
    stream = shoal.Stream("cpu")
    stream.call(lambda: time.sleep(0.2))
    found = add.options(executor=threads)(shoal.full(N, 7, stream=stream), 1)
    assert isinstance(found, shoal.Array) and found.tolist() == [8] * N


def test_out_may_overlap_the_inputs():
    spread, x = add.options(executor=Wire()), np.arange(90_000.0)
    expected = x + x[::-1]
    assert spread(x, x[::-1], out=x) is x
    assert_identical(x, expected)
    square = x.reshape(300, 300)
    square += np.arange(300)
    expected = square + square.T
    assert_identical(spread(square, square.T, out=square), expected)
    expected = x[::-1].copy()
    shoal.kernel(lambda: x[-1 - shoal.sample_index()], executor=Wire())(out=x)
    assert_identical(x, expected)
    narrow = np.zeros(2 * len(x), np.float32)[::2]
    assert_identical(spread(x, 0.1, out=narrow), (x + 0.1).astype(np.float32))


def test_float_accumulators_agree_to_rounding(threads):
    @shoal.kernel(executor=threads)
    def total(x, sums: shoal.Accumulator):
        sums[0, 1] += x

    x, sums = np.random.default_rng(0).random(N), np.ones((2, 2))
    assert total(x, sums) is None
    np.testing.assert_allclose(sums, [[1, 1 + math.fsum(x)], [1, 1]], rtol=1e-13)


def test_failures_merge(executor):
    @shoal.kernel
    def invert(k, tally: shoal.Accumulator):
        tally[0] += 1
        return 12 // k / 2

    k, seen = (np.arange(N) + 1) % 700, []
    for each in (invert, invert.options(executor=executor)):
        out, tally = np.full(N, 99.0), np.zeros(1, int)
        with pytest.raises(ZeroDivisionError) as caught:
            each(k, tally, out=out)
        assert isinstance(caught.value, shoal.SampleError)
        assert (caught.value.index, caught.value.count) == (699, 4)
        seen.append((str(caught.value), out.tobytes(), tally[0]))
    assert seen[0] == seen[1]


def test_the_epoch_advances_once_a_call(threads):
    rng, reference, local = shoal.rng(3), shoal.rng(3), draw.options(n=N)
    for executor in (threads, None, threads):
        assert_identical(local.options(executor=executor)(rng), local(reference))
    assert rng.epoch == 3
    assert_identical(local.options(executor=threads)(2**64 - 1), local(2**64 - 1))


def test_spread_partitions_share_an_epoch_with_local_ones(threads):
    rng, parts = shoal.rng(3), zip(Partition.split(N, 3), (threads, None, threads), strict=True)
    found = [draw.options(over=part, executor=executor)(rng) for part, executor in parts]
    assert_identical(np.concatenate(found), draw.options(n=N)(3))
    assert rng.epoch == 1


def test_a_partition_can_be_spread(threads):
    x, y, part = np.arange(4000.0).reshape(40, 100), np.arange(100.0), Partition(150, 3001, 4000)
    place = shoal.kernel(lambda x, y: x + y * shoal.sample_index(), over=part)
    spread = place.options(executor=threads)
    assert_identical(spread(x, y), place(x, y))
    assert_identical(spread(x.ravel()[part.slice], 2), place(x, 2))
    assert_identical(spread(x, y, out=-x), place(x, y, out=-x))


def test_progress_counts_every_sample(threads, monkeypatch, capsys):
    monkeypatch.setattr("shoal._kernel.progress._SECONDS_UNSEEN", 0)
    draw.options(n=N, executor=threads, progress=True)(1)
    assert re.search(rf"draw: 100%.*{N}/{N}", capsys.readouterr().err)


def test_solve_ivp(executor):
    def decay(t, y, rate):
        return -rate * y

    rates, times = np.linspace(0.5, 2, 700), np.array([0.5, 1.0])
    problem = decay, (0, 1), [1.0], "RK45", times
    options = {"args": (rates,), "rtol": 1e-7, "events": lambda t, y, rate: y[0] - 0.5}
    found = shoal.ode.solve_ivp(*problem, **options, executor=executor)
    np.testing.assert_allclose(found.y[:, 0], np.exp(-rates[:, None] * times), atol=1e-5)
    expected = shoal.ode.solve_ivp(*problem, **options)
    assert_identical((*found[:8], *found.t_events), (*expected[:8], *expected.t_events))


def test_solve_sde(device, processes):
    def solve(executor):
        problem = (lambda t, y: -y), (lambda t, y: 0.3), (0, 1), [1.0]
        options = {"dt": 0.1, "n": N, "device": device, "executor": executor}
        return shoal.ode.solve_sde(*problem, seed=shoal.rng(2), **options)[1:8]

    assert_identical(solve(processes), solve(None))


def test_workers_get_scratch_for_local_arrays(executor):
    @shoal.kernel
    def tail(x, size):
        return np.sort(np.sin(x * np.arange(size)))[-140:]

    x = np.linspace(0, 1, N)
    for size in (150, 200):
        assert_identical(tail.options(executor=executor)(x, size), tail(x, size))
