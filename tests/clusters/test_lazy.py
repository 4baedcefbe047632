"""Dask arrays in, Dask arrays out."""

import math

import numpy as np
import pytest

import shoal
from tests.support import assert_identical

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

SHIFT = 1.0
add = shoal.kernel(lambda x, y: x + y)


@shoal.kernel
def mix(v: shoal.Vec[2], y, table: shoal.Table, rng: shoal.Rng):
    at = shoal.sample_index()
    return {"v": v * y + table[at % len(table)], "more": (at, rng.random())}


def never(shape=(10,), dtype=float):
    def fail(block):
        raise AssertionError("it was computed")

    return da.zeros(shape, dtype=dtype, chunks=4).map_blocks(fail, meta=np.empty(0, dtype))


def computed(value):
    return dask.compute(value)[0]


@pytest.mark.parametrize(
    ("shape", "chunks", "other"),
    [
        ((100,), (30, 1), (100,)),
        ((12, 10), (5, 10, 2), (10,)),
        ((12, 10), (4, 3, 2), (12, 1)),
        ((3, 4, 20), (1, 1, 7, 2), ()),
        ((3, 4, 20), (2, 3, 5, 1), (4, 1)),
        ((9, 1), (2, 1, 2), (7,)),
        ((5,), (2, 2), (3, 5)),
        ((10,), ((4, 0, 6), 2), (1,)),
        ((), (1,), ()),
        ((0,), (1, 2), ()),
    ],
)
@pytest.mark.parametrize("is_other_lazy", [False, True])
def test_any_chunks_give_the_local_results(shape, chunks, other, is_other_lazy):
    source = np.random.default_rng(0)
    v, y, table = source.random((*shape, 2)), source.random(other), source.random(7)
    lazy = mix(da.from_array(v, chunks), da.from_array(y, 3) if is_other_lazy else y, table, 4)
    expected = mix(v, y, table, 4)
    assert isinstance(lazy["v"], da.Array) and lazy["v"].shape == expected["v"].shape
    assert_identical(computed(lazy), expected)


def test_on_a_device(device):
    x = np.arange(100.0)
    assert_identical(add.options(device=device)(da.from_array(x, 30), x).compute(), 2 * x)


def test_nothing_is_computed_until_asked():
    lazy = add(never(dtype=np.float32), 1.0)
    assert (lazy.shape, lazy.dtype) == ((10,), np.float32)
    with pytest.raises(AssertionError, match="it was computed"):
        lazy.compute()


def test_a_batch_beyond_memory():
    x, y = da.arange(10**4, chunks=100)[:, None], np.arange(10**6)
    lazy = shoal.kernel(lambda x, y: shoal.sample_index() - x * 10**6 - y + 7)(x, y)
    assert lazy.nbytes == 8 * 10**10 and math.prod(lazy.chunksize) * 8 <= 2**27
    assert lazy[-1, -3:].compute().tolist() == [7, 7, 7]


def test_it_uses_the_values_at_the_call(monkeypatch):
    weights, y, table, rng = np.ones(5000), np.ones(6), np.ones(3), shoal.rng(2)

    @shoal.kernel
    def total(k, y, table: shoal.Table, rng: shoal.Rng):
        return weights[k] + y + table[k % 3] + SHIFT + rng.random()

    lazy, expected = total(da.arange(6, chunks=4), y, table, rng), total(range(6), y, table, 2)
    assert rng.epoch == 1
    weights[:] = y[:] = table[:] = 0
    monkeypatch.setitem(globals(), "SHIFT", 5.0)
    assert_identical((lazy.compute(), lazy.compute()), (expected, expected))


def test_failures():
    invert, k = shoal.kernel(lambda k: 12 // k), np.arange(20) - 13
    assert_identical(computed(tuple(invert.run(da.from_array(k, 6)))), tuple(invert.run(k)))
    with pytest.raises(shoal.SampleError) as caught:
        invert(da.from_array(k, 6)).compute()
    assert caught.value.index == 13


@pytest.mark.parametrize("change", [lambda x: x / 2, lambda x: x[:1], np.ma.masked_all_like])
def test_a_chunk_that_is_not_as_declared_is_refused(change):
    x = da.arange(4, chunks=2).map_blocks(change, meta=np.empty(0, int))
    with pytest.raises(shoal.Error, match=r"declares a plain int64 chunk of shape \(2,\)"):
        add(x, 1).compute()


def test_what_cannot_be_lazy_is_refused():
    @shoal.kernel
    def writes(x, row: shoal.Row, tally: shoal.Accumulator):
        if row is not None:
            row[0] = x
        if tally is not None:
            tally[0] += x

    x = never()
    refusals = [
        (lambda: add(x, 1, out=np.zeros(10)), "no out="),
        (lambda: add(np.zeros(10), 1, out=x), "'out'.*lazy"),
        (lambda: add.options(over=shoal.Partition(0, 5, 10))(x, 1), "over="),
        (lambda: add.options(stream=shoal.Stream("cpu"))(x, 1), "stream.*Dask array"),
        (lambda: add(x[x > 0], 1), "compute_chunk_sizes"),
        (lambda: add(da.ma.masked_less(da.ones(3), 0), 1), "MaskedArray"),
        (lambda: add(never(dtype="U3"), 1), "holds <U3"),
        (lambda: add(x, np.zeros(3)), "do not broadcast"),
        (lambda: add(dask.delayed(1), 1), "compute"),
        (lambda: mix(np.zeros(2), 1, x, 0), "'table' is a shoal.Table.*compute"),
        (lambda: writes(x, never((10, 2)), None), "writes to the shoal.Row"),
        (lambda: writes(x, None, np.zeros(1)), "writes to the shoal.Accumulator"),
        (lambda: shoal.sum(x), "compute"),
        (lambda: shoal.ode.solve_ivp(lambda t, y: y, (0, 1), never((10, 2))), "'y0'.*compute"),
    ]
    for call, message in refusals:
        with pytest.raises(shoal.Error, match=message):
            call()
    with pytest.raises(shoal.GraphError, match="Dask array"), shoal.Graph():
        add(x, 1)
