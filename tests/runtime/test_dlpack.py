"""The protocols themselves, with NumPy on the other side."""

import gc
import weakref

import numpy as np
import pytest

import shoal
from tests.runtime.work import double, slowly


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
def test_the_owner_lives_exactly_as_long_as_the_loan(lend, size):
    owner = np.ones(size)
    reference, loan = weakref.ref(owner), lend(shoal.asarray(owner))
    del owner
    gc.collect()
    assert reference() is not None
    del loan
    gc.collect()
    assert reference() is None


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
