"""GPUs: whether there is one, how to fill it, and arrays at its addresses."""

from collections.abc import Iterable
from typing import Any, cast

from numpy.typing import DTypeLike

from shoal._array.array import Array, array_of
from shoal._array.creation import checked_shape
from shoal._array.moving import checked_dtype
from shoal._backends.cuda import driver, executable
from shoal._backends.cuda.backend import CudaBackend
from shoal._backends.cuda.writer import WARP
from shoal._checks import whole_number
from shoal._errors import ArgumentValueError, StreamError
from shoal._graph.foreign import release_pools
from shoal._ir.program import MAX_SAMPLES
from shoal._runtime import compiled
from shoal._runtime.bridges import lent_memory
from shoal._runtime.channels import default_channel
from shoal._runtime.devices import (
    CPU,
    Device,
    backend_of,
    devices,
    gpu_holding,
    started_gpus,
)
from shoal._runtime.pools import empty_pools
from shoal._runtime.streams import Stream, named_channel
from shoal._runtime.threading_state import refuse_if_recording
from shoal._runtime.timeline import is_any_capturing, tidy
from shoal._runtime.views import Shape, View, dense_strides

MAX_BLOCK = 1024


def is_available() -> bool:
    """Whether a GPU can be used. To learn why not, run `shoal info`."""
    return len(devices()) > 1


def empty_cache() -> None:
    """Hand the GPU memory of dropped arrays, launchers and kernels back, for other libraries.

    It waits for the work that still uses that memory. It does nothing if no GPU has been used.
    """
    refuse_if_recording("memory cannot be handed back", "Do that after the recording.")
    if is_any_capturing():
        raise StreamError("Memory cannot be handed back during a capture. Do that after it.")
    tidy()
    empty_pools()
    release_pools()
    for device in started_gpus():
        cuda_backend(device).graphs.trim(0)
        compiled.unload_dropped(device)


def launch_shape(
    n: int, max_block: int = 256, blocks_per_sm: int = 4, *, device: str | Device = "cuda"
) -> executable.Shape:
    """The `grid` and `block` for `n` threads.

    The block is the largest, in whole warps, that gives each multiprocessor `blocks_per_sm` blocks.
    """
    n = whole_number(n, "n", 0, MAX_SAMPLES)
    max_block = whole_number(max_block, "max_block", WARP, MAX_BLOCK)
    blocks_per_sm = whole_number(blocks_per_sm, "blocks_per_sm", 1, 64)
    processors = cuda_backend(Device(device)).properties.processors
    return executable.shape_for(n, max_block, blocks_per_sm * processors)


def from_pointer(
    pointer: int,
    shape: int | Shape,
    dtype: DTypeLike,
    *,
    strides: Shape | None = None,
    owner: Any = None,
    stream: Stream | None = None,
) -> Array:
    """An Array over GPU memory that something else allocated, and that shoal never frees.

    `strides` are in bytes. The array and its views keep `owner` alive. `stream` is the one that may
    still be writing the memory; that stream then also waits for shoal's work on the array.
    """
    pointer = whole_number(pointer, "pointer", 0, 2**64 - 1)
    shape, element = checked_shape(shape), checked_dtype(dtype)
    steps = dense_strides(shape)
    if strides is not None:
        listed = strides if isinstance(strides, Iterable) else [strides]
        given = [whole_number(stride, "A stride", -(2**62), 2**62) for stride in listed]
        if len(given) != len(shape) or any(stride % element.itemsize for stride in given):
            raise ArgumentValueError(
                f"strides needs a multiple of {element.itemsize} bytes for each of the "
                f"{len(shape)} axes, not {strides}."
            )
        steps = tuple(stride // element.itemsize for stride in given)
    if pointer % element.itemsize:
        raise ArgumentValueError(f"The address {pointer:#x} is not aligned for {element}.")
    device = Device(f"cuda:{gpu_holding(pointer)}")
    home = named_channel(stream, device) or default_channel(device)
    view = View(device, pointer, shape, steps, element, lent_memory(home), owner)
    start, end = view.span()
    if view.size and not (start >= 0 and end < 2**64 and driver.is_device_memory(start, end)):
        raise ArgumentValueError(
            f"The {end - start:,} bytes at {start:#x} are not all in an allocation on a GPU. Check "
            "the address, the shape and the type; for host memory use shoal.asarray."
        )
    return array_of(view)


def cuda_backend(device: Device) -> CudaBackend:
    if device is CPU:
        raise ArgumentValueError('This needs a GPU, not the CPU. Pass device="cuda".')
    return cast(CudaBackend, backend_of(device))
