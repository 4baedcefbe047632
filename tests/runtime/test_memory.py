"""Allocation, transfers and devices."""

import gc
import weakref

import numpy as np
import pytest

import shoal
from shoal._runtime.devices import backend_of
from shoal._runtime.pools import Pool, pools
from tests.runtime.work import double, held, slowly
from tests.support import assert_identical


def address(array):
    return array._view.pointer


def test_a_dropped_buffer_is_not_reused_while_another_stream_reads_it(device):
    maker, reader = shoal.Stream(device), shoal.Stream(device)
    x = shoal.full(1000, 1.0, stream=maker)
    with held(reader):
        y = slowly.options(stream=reader)(x)
        del x
        others = [shoal.full(1000, -7.0, stream=maker) for _ in range(20)]
    assert y.tolist() == [2] * 1000
    assert all(other.tolist() == [-7] * 1000 for other in others)


def test_the_same_while_only_the_device_is_busy(device):
    maker, reader = shoal.Stream(device), shoal.Stream(device)
    for _ in range(3):
        slowly(shoal.zeros(1, stream=reader))
        y = double.options(stream=reader)(shoal.full(1000, 1.0, stream=maker))
        for _ in range(20):
            shoal.full(1000, -7.0, stream=maker)
        assert y.tolist() == [2] * 1000


def test_the_pool_reuses_memory(gpu):
    assert len({address(shoal.zeros(123_456, device=gpu)) for _ in range(10)}) == 1


def test_a_request_past_the_devices_memory_gives_the_sizes(device):
    with pytest.raises(MemoryError, match=r"no room for 8,000,000,000 MB.*\d MB") as caught:
        shoal.empty(10**15, device=device)
    assert isinstance(caught.value, shoal.Error)
    assert shoal.zeros(2, device=device).tolist() == [0, 0]


def test_out_of_memory_frees_the_pool_and_tries_again(gpu, monkeypatch):
    backend, live = backend_of(shoal.Device(gpu)), {}
    allocate, free = backend.allocate, backend.free

    def allocate_within_100_megabytes(size, pinned):
        if sum(live.values()) + size > 100e6:
            return None
        live[found := allocate(size, pinned)] = size
        return found

    monkeypatch.setitem(pools, (shoal.Device(gpu), "device"), Pool(shoal.Device(gpu), False))
    monkeypatch.setattr(backend, "allocate", allocate_within_100_megabytes)
    monkeypatch.setattr(backend, "free", lambda at, pinned: (live.pop(at), free(at, pinned)))
    slowly(shoal.zeros(7_000_000, stream=shoal.Stream(gpu))[:4])
    kept = shoal.zeros(9_000_000, device=gpu)
    with pytest.raises(MemoryError, match="MB free of"):
        shoal.empty(8_000_000, device=gpu)
    assert kept[-1].item() == 0


@pytest.mark.parametrize("size", [1, 2**24 - 1, 2**24, 137_654_321])
def test_round_trips_of_any_size(device, size):
    data = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    assert np.array_equal(shoal.asarray(data, device).copy().numpy(), data)


@pytest.mark.parametrize("size", [100, 3_000_000])
def test_a_write_returns_once_the_host_buffer_may_be_reused(device, size):
    stream, host = shoal.Stream(device), np.ones(size)
    x = shoal.zeros(size, stream=stream)
    slowly(x[:1], out=x[:1])
    x[...] = host
    host[:] = -1
    assert (x.numpy() == 1).all()


def test_pinned_arrays_are_copied_in_stream_order(gpu):
    stream, pinned = shoal.Stream(gpu), shoal.empty(1000, pinned=True)
    assert pinned.device is shoal.Device("cpu")
    pinned[...] = np.arange(1000.0)
    with held(stream), stream:
        pinned[...] = slowly(pinned.to(gpu))
    assert_identical(pinned, np.arange(1.0, 1001.0))


def test_strided_copies_between_any_two_places(device):
    data = np.arange(120.0).reshape(4, 5, 6)
    for source, target in (("cpu", device), (device, "cpu"), (device, device)):
        result, expected = shoal.zeros((6, 4), device=target), np.zeros((6, 4))
        result[::-2, 1::2] = shoal.asarray(data, source)[::2, 3, ::-2].T
        expected[::-2, 1::2] = data[::2, 3, ::-2].T
        assert_identical(result, expected)


def test_a_view_keeps_its_owner_alive(device):
    view = shoal.arange(1000.0, device=device)[10:13]
    gc.collect()
    others = [shoal.zeros(1000, device=device) for _ in range(10)]
    assert view.tolist() == [10, 11, 12]
    assert not others[0].numpy().any()


def test_a_finished_call_holds_no_array(device):
    x = np.ones(5)
    reference = weakref.ref(x)
    double.options(device=device)(x)
    del x
    assert reference() is None


def test_properties(device):
    p = shoal.Device(device).properties
    assert p.name
    assert p.processors >= 1
    assert p.memory > 1e8
    assert (p.compute_capability is None) == (device == "cpu")
    if p.peak_fp64:
        assert p.peak_fp32 == pytest.approx(p.fp32_to_fp64 * p.peak_fp64)


def test_gpu_properties_agree_with_pytorch(gpu):
    theirs = pytest.importorskip("torch").cuda.get_device_properties(0)
    p = shoal.Device(gpu).properties
    assert (p.name, p.processors) == (theirs.name, theirs.multi_processor_count)
    assert (p.compute_capability, p.memory) == ((theirs.major, theirs.minor), theirs.total_memory)
    assert 1e10 < p.bandwidth < 1e14


def test_equal_names_are_one_device():
    assert shoal.Device("cuda") is shoal.Device("cuda:0")
    assert shoal.devices()[0] is shoal.Device("cpu")
    assert shoal.cuda.is_available() == (len(shoal.devices()) > 1)


def test_the_cpu_sums_more_than_2_to_the_32_elements():
    grid = np.zeros((65537, 65536), bool)  # pages that are only read take no memory
    grid[-1, -2:] = grid[3, 5] = True
    assert shoal.sum(grid) == 3
