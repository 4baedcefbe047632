"""The protocols themselves, with NumPy on the other side."""

import gc
import sys
import weakref

import numpy as np
import pytest

import shoal
from tests.runtime.work import double, held, slowly


class Producer:
    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)


class LegacyProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("producer", [Producer, LegacyProducer])
def test_import_shares_memory_and_waits(device, producer):
    x = slowly(shoal.zeros(6, stream=shoal.Stream(device)))
    imported = shoal.asarray(producer(x[::2]))
    imported *= 5
    assert x.tolist() == [5, 1, 5, 1, 5, 1]
    assert type(double(producer(x))) is shoal.Array


def test_export_to_numpy_waits_and_shares():
    x = slowly(shoal.zeros((2, 3), stream=shoal.Stream("cpu")))
    theirs = np.from_dlpack(x.T)
    assert theirs.tolist() == [[1, 1]] * 3
    assert np.shares_memory(theirs, np.asarray(x))


@pytest.mark.parametrize("size", [0, 5])
@pytest.mark.parametrize(
    "lend",
    [
        np.from_dlpack,
        lambda x: x.__dlpack__(),
        lambda x: x.__dlpack__(max_version=(1, 0)),
        lambda x: shoal.asarray(Producer(x))[1:],
        lambda x: shoal.asarray(LegacyProducer(x))[1:],
    ],
)
@pytest.mark.usefixtures("small_heap")
def test_the_owner_lives_exactly_as_long_as_the_loan(lend, size):
    owner = np.ones(size)
    reference, loan = weakref.ref(owner), lend(shoal.asarray(owner))
    del owner
    gc.collect()
    assert reference() is not None
    del loan
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("size", [0, 5])
@pytest.mark.parametrize("producer", [Producer, LegacyProducer])
@pytest.mark.parametrize("use", [np.from_dlpack, lambda x: x.__dlpack__(), double])
@pytest.mark.usefixtures("small_heap")
def test_a_producers_deleter_runs_exactly_once(producer, use, size):
    # NumPy's deleter gives back the one reference that its capsule took.
    owner = np.ones(size)
    spare = [owner] * 3  # so that a second run fails this test, and does not crash
    before = sys.getrefcount(owner)
    use(shoal.asarray(producer(owner)))
    gc.collect()
    assert sys.getrefcount(owner) == before
    del spare


@pytest.mark.parametrize(("named", "handle"), [(None, 1), (1, 1), (2, 2)])
def test_the_legacy_and_the_per_thread_stream_wait_for_an_export(gpu, named, handle):
    from cuda.bindings import driver

    # The first pass compiles, which gives the work time to finish anyway.
    for _ in range(2):
        x, seen = slowly(shoal.zeros(8, stream=shoal.Stream(gpu))), np.zeros(8)
        loan = x.__dlpack__(stream=named)
        assert driver.cuMemcpyDtoHAsync(seen.ctypes.data, x._view.pointer, 64, handle) == (0,)
        assert driver.cuStreamSynchronize(handle) == (0,)
        assert seen.tolist() == [1] * 8
        del loan


def test_an_export_to_stream_minus_one_waits_for_nothing(gpu):
    stream = shoal.Stream(gpu)
    x = shoal.full(8, 1.0, stream=stream)
    with held(stream):
        double(x, out=x)
        x.__dlpack__(stream=-1)
        assert not stream.is_idle
    assert x.tolist() == [2] * 8


def test_read_only_travels_both_ways():
    data = np.ones(3)
    data.flags.writeable = False
    imported = shoal.asarray(Producer(data))
    assert not np.from_dlpack(imported, copy=False).flags.writeable
    assert not np.shares_memory(np.from_dlpack(imported), data)
    with pytest.raises(ValueError, match="read-only"):
        imported[0] = 2


def test_negative_strides_leave_only_as_a_copy(device):
    backwards = shoal.arange(3.0, device=device)[::-1]
    imported = shoal.asarray(Producer(backwards))
    assert (imported.tolist(), imported.strides) == ([2, 1, 0], (8,))
    with pytest.raises(BufferError, match="negative strides"):
        backwards.__dlpack__(copy=False)


def test_numpy_can_ask_for_a_host_copy(device):
    x = shoal.arange(3.0, device=device)
    assert np.from_dlpack(x, device="cpu").tolist() == np.asarray(x).tolist() == [0, 1, 2]
    assert hasattr(x, "__cuda_array_interface__") == (device == "cuda")
