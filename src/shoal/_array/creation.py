"""The functions that make arrays."""

import math
import operator
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shoal._array import moving
from shoal._array.array import Array, array_of
from shoal._errors import ArgumentTypeError, ArgumentValueError, OutOfMemoryError
from shoal._frontend.builtins.sample import sample_index
from shoal._kernel.kernel import kernel
from shoal._runtime.allocation import allocate, allocate_pinned
from shoal._runtime.bridges import NUMPY, Library, library_of, require_bare, view_of
from shoal._runtime.bridges.protocols import DLPack
from shoal._runtime.devices import CPU, Device
from shoal._runtime.operations import Touch
from shoal._runtime.streams import Stream
from shoal._runtime.submitting import submit
from shoal._runtime.threading_state import this_thread
from shoal._runtime.views import Shape, view_in

_MAX_AXES = 32
_LARGEST = sys.float_info.max


def asarray(
    x: Any,
    device: str | Device | None = None,
    dtype: DTypeLike | None = None,
    *,
    stream: Stream | None = None,
) -> Array:
    """`x` as an Array. It shares `x`'s memory unless the device or the type must change.

    With no `device`, it is the stream's, or else where `x` is.
    """
    if isinstance(device, type | np.dtype):
        raise ArgumentTypeError("asarray's second argument is a device. Pass a type as dtype=.")
    wanted = None if dtype is None else moving.checked_dtype(dtype)
    library = library_of(x)
    if not library.names_results:
        x = _from_sequence(library, x, wanted)
        library = library_of(x)
    view = view_of(library, x, "x")
    target = _device(device, stream, view.device)
    # A DLPack producer's copy is read-only, so it is copied again to make the Array writable.
    is_exported_copy = view.memory.is_copy and isinstance(library, DLPack)
    is_converted = wanted is not None and wanted != view.dtype
    if target is not view.device or is_converted or is_exported_copy:
        return array_of(moving.copied(view, target, stream, wanted))
    if view.device is CPU and not isinstance(x, Array):
        view.memory.take_over()  # later reads go through the Array, which waits for work
    if stream is not None and this_thread.recorder is None:
        submit(moving.carrier_for(target, stream), [Touch(view)])
    return x if isinstance(x, Array) else array_of(view)


def empty(
    shape: int | Shape,
    dtype: DTypeLike = float,
    *,
    device: str | Device | None = None,
    stream: Stream | None = None,
    pinned: bool = False,
) -> Array:
    """An array of arbitrary values. A GPU copies to and from a `pinned` one asynchronously."""
    recorder = None if pinned else this_thread.recorder
    shape, element = checked_shape(shape), moving.checked_dtype(dtype)
    target = _device(device, stream, CPU if recorder is None else recorder.device)
    home = moving.carrier_for(target, stream)
    if pinned and target is not CPU:
        raise ArgumentValueError(
            "Pinned memory is the host's. Leave out the device and the stream."
        )
    return array_of((allocate_pinned if pinned else allocate)(shape, element, home))


def full(
    shape: int | Shape,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    *,
    device: str | Device | None = None,
    stream: Stream | None = None,
) -> Array:
    """An array filled with a value, whose type it has by default."""
    if dtype is None:
        dtype = view_of(library_of(fill_value), fill_value, "fill_value").dtype
    array = empty(shape, dtype, device=device, stream=stream)
    moving.assign(view_in(array), fill_value, stream)
    return array


def zeros(
    shape: int | Shape,
    dtype: DTypeLike = float,
    *,
    device: str | Device | None = None,
    stream: Stream | None = None,
) -> Array:
    """An array of zeros."""
    return full(shape, 0, dtype, device=device, stream=stream)


@kernel(math="exact")
def _progression(first: Any, step: Any) -> Any:
    return first + sample_index() * step


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | Device | None = None,
    stream: Stream | None = None,
) -> Array:
    """The values from `start` up to but not including `stop`, as NumPy's `arange` gives them."""
    first, end = (0, start) if stop is None else (start, stop)
    bounds = [x.item() if isinstance(x, np.generic) else x for x in (first, end, step)]
    if not all(isinstance(x, int | float) and abs(x) <= _LARGEST for x in bounds) or step == 0:
        raise ArgumentValueError(
            f"arange needs finite real numbers and a step other than 0, not {bounds}."
        )
    first, end, step = bounds
    is_whole = all(isinstance(x, int) for x in bounds)
    length = -((first - end) // step) if is_whole else (end - first) / step
    array = empty(
        math.ceil(min(max(0, length), _LARGEST)),
        np.int64 if is_whole else float,
        device=device,
        stream=stream,
    )
    if not is_whole:
        first, step = float(first), float(first + step - first)  # NumPy's rounding
    _progression.options(stream=array.stream)(first, step, out=array)
    return asarray(array, dtype=dtype, stream=array.stream)


def _from_sequence(library: Library, x: Any, dtype: Any) -> Any:
    """A writable NumPy copy of a list, or of anything else that NumPy can make an array of."""
    require_bare(library, x, "x")
    try:
        values = np.array(x, dtype, subok=True)
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise ArgumentValueError(f"x cannot be made an array: {error}") from None
    require_bare(NUMPY, values, "x")
    return np.asarray(values)


def _device(device: str | Device | None, stream: Any, otherwise: Device = CPU) -> Device:
    if device is not None:
        return Device(device)
    return otherwise if stream is None else Stream.adopt(stream).device


def checked_shape(shape: Any) -> Shape:
    try:
        extents = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError:
        raise ArgumentTypeError(
            f"A shape is an integer or a tuple of them, not {shape!r}."
        ) from None
    if min(extents, default=0) < 0 or len(extents) > _MAX_AXES:
        raise ArgumentValueError(
            f"A shape has up to {_MAX_AXES} sizes of 0 or more, not {extents}."
        )
    if math.prod(filter(None, extents)) > sys.maxsize:
        raise OutOfMemoryError("No device has room for an array of that shape. Make it smaller.")
    return extents
