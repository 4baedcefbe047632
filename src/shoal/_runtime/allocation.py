"""New memory, as views."""

import functools
import math
import platform
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._ir.types import DType
from shoal._runtime.channels import Channel, default_channel
from shoal._runtime.devices import CPU, Device
from shoal._runtime.operations import Upload
from shoal._runtime.pools import Pool, no_room, pools
from shoal._runtime.submitting import submit
from shoal._runtime.threading_state import this_thread
from shoal._runtime.views import Memory, Shape, View, address_of, dense_strides

_BYTE = np.dtype(np.uint8)
# A smaller result is copied about as quickly by way of a buffer.
_SMALLEST_LOCKED = 1 << 19


def allocator(shape: Shape, dtype: DType, device: Device) -> Callable[[Channel], View]:
    """What makes arrays in C order, each for a channel of the device."""
    size, strides = math.prod(shape) * dtype.itemsize, dense_strides(shape)

    def on_host(channel: Channel) -> View:
        owner = host_array((size,), _BYTE)
        return View(device, address_of(owner), shape, strides, dtype, Memory(channel), owner)

    def on_gpu(channel: Channel) -> View:
        address, memory = (lease := pool.lease(size, channel)).block
        return View(device, address, shape, strides, dtype, memory, lease)

    if device is CPU:
        return on_host
    pool = pools[device, "device"]
    return on_gpu


def allocate(shape: Shape, dtype: DType, channel: Channel) -> View:
    """An array in C order on the channel's device."""
    view = allocator(shape, dtype, channel.device)(channel)
    if (recorder := this_thread.recorder) is not None:
        recorder.adopt(view)
    elif (transcript := this_thread.transcript) is not None:
        transcript.temporaries.append(view)
    return view


def uploaded(array: NDArray[Any], device: Device) -> View:
    """A copy of a contiguous array, which is whole when this returns."""
    channel, shape = default_channel(device), array.shape
    copy, memory = allocate(shape, array.dtype, channel), Memory(default_channel(CPU))
    source = View(CPU, address_of(array), shape, copy.strides, array.dtype, memory, array)
    submit(channel, [Upload(copy, source)])
    return copy


def host_array(shape: Shape, dtype: DType) -> NDArray[Any]:
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise no_room(CPU, math.prod(shape) * dtype.itemsize) from error


def allocate_pinned(
    shape: Shape, dtype: DType, channel: Channel, gpu: Device | None = None
) -> View:
    """Host memory that a GPU can copy to and from while the program goes on."""
    return _leased(pools[gpu or Device("cuda"), "pinned"], shape, dtype, channel)


def allocate_locked(shape: Shape, dtype: DType, gpu: Device) -> View | None:
    """Host memory for a large result that a GPU can copy to directly, if any can be had."""
    if math.prod(shape) * dtype.itemsize < _SMALLEST_LOCKED or not _do_locks_survive_forks():
        return None
    try:
        return _leased(pools[gpu, "locked"], shape, dtype, default_channel(CPU))
    except MemoryError:
        return None


def _leased(pool: Pool, shape: Shape, dtype: DType, channel: Channel) -> View:
    address, memory = (lease := pool.lease(math.prod(shape) * dtype.itemsize, channel)).block
    return View(CPU, address, shape, dense_strides(shape), dtype, memory, lease)


@functools.cache
def _do_locks_survive_forks() -> bool:
    """Before Linux 5.10, a parent's write after a fork parts it from the pages that it locked."""
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    return platform.system() == "Linux" and release >= (5, 10)
