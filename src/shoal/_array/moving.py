"""Copies, conversions and assignments of whole views."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shoal._errors import ArgumentOverflowError, ArgumentTypeError, ArgumentValueError
from shoal._ir.annotations import Static
from shoal._ir.types import SUPPORTED_DTYPES, DType, can_cast_same_kind, resolve_name
from shoal._kernel.binding.batch import require_writable
from shoal._kernel.kernel import kernel
from shoal._kernel.transfer import copying
from shoal._kernel.transfer import to_numpy as to_numpy
from shoal._runtime.allocation import allocate
from shoal._runtime.bridges import NUMPY, library_of, view_of
from shoal._runtime.channels import Channel, default_channel
from shoal._runtime.devices import CPU, Device
from shoal._runtime.streams import channel_of, named_channel
from shoal._runtime.submitting import submit
from shoal._runtime.views import View, channel_for


@kernel
def _convert(to: Static, x: Any) -> Any:
    return to(x)


def checked_dtype(dtype: DTypeLike) -> DType:
    is_torch = type(dtype).__module__ == "torch"
    given: DTypeLike = resolve_name(str(dtype).removeprefix("torch.") if is_torch else dtype)
    try:
        found = np.dtype(given)
    except (TypeError, ValueError):
        found = None
    if found is None or found not in SUPPORTED_DTYPES:
        names = ", ".join(sorted(each.name for each in SUPPORTED_DTYPES))
        raise ArgumentTypeError(f"An Array cannot hold {dtype!r}. Its types are {names}.")
    return found


def carrier_for(device: Device, stream: Any, *views: View) -> Channel:
    """The channel for a copy: the named or current one, or else one that suits the views.

    Here and below, `stream` is what a user gave as `stream=`, or a `Channel`, or None.
    """
    return named_channel(stream, device) or channel_for(device, views)


def copied(source: View, device: Device, stream: Any = None, dtype: DType | None = None) -> View:
    """A contiguous copy on a device. A download may be given the source's stream."""
    is_download = device is CPU and source.device is not CPU
    if is_download and (stream is None or channel_of(stream).device is not CPU):
        carrier, home = carrier_for(source.device, stream, source), default_channel(CPU)
    else:
        carrier = home = carrier_for(device, stream, source)
    target = allocate(source.shape, source.dtype if dtype is None else dtype, home)
    _write(target, source, carrier, wait=is_download)
    return target


def assign(target: View, value: Any, stream: Any = None) -> None:
    """`target[...] = value`, which broadcasts, but refuses to drop fractions."""
    require_writable("the array", target)
    is_integer = isinstance(value, np.integer) and not isinstance(value, np.timedelta64)
    if type(value) in (bool, int, float, complex) or is_integer:
        value = _number_as(value.item() if is_integer else value, target.dtype)
    source = view_of(library_of(value), value, "value")
    if isinstance(value, list | tuple) and source.dtype.kind == "i" and target.dtype.kind in "iu":
        source = view_of(NUMPY, _number_as(value, target.dtype), "value")
    if set(source.shape[: max(0, len(source.shape) - len(target.shape))]) == {1}:
        source = source.indexed((0,) * (len(source.shape) - len(target.shape)) + (...,))
    if not can_cast_same_kind(source.dtype, target.dtype) and source.size:
        raise ArgumentTypeError(
            f"Values of {source.dtype} cannot be assigned to an array of {target.dtype}. Convert "
            "them first, with astype."
        )
    if source.is_same(target):
        return  # as after `a[key] += 1`
    _broadcast(source, target)
    carrier = carrier_for(
        (source if target.device is CPU else target).device, stream, target, source
    )
    if isinstance(value, np.generic):
        _convert.options(stream=carrier_for(target.device, stream, target))(
            target.dtype.type, value, out=target
        )
        return
    if source.overlaps(target) or (
        source.device is not target.device and source.shape != target.shape
    ):
        source = copied(source, target.device, carrier)
    _write(target, _broadcast(source, target), carrier)


def _number_as(number: Any, dtype: DType) -> Any:
    """A number, or a list of integers, in a type that it fits; or else as it is, to be refused."""
    if isinstance(number, float) and number.is_integer() and dtype.kind in "iu":
        number = int(number)
    fits = not isinstance(number, float | complex) or can_cast_same_kind(
        np.dtype(type(number)), dtype
    )
    try:
        return np.array(number, dtype if fits else None)[()]
    except OverflowError as error:
        raise ArgumentOverflowError(f"{error}. Use an array of a wider type.") from None


def _broadcast(source: View, target: View) -> View:
    try:
        return source.like(np.broadcast_to(source.as_numpy(), target.shape))
    except ValueError:
        raise ArgumentValueError(
            f"Values of shape {source.shape} do not broadcast to the shape {target.shape}."
        ) from None


def _write(target: View, source: View, channel: Channel, wait: bool = False) -> None:
    if source.dtype == target.dtype:
        submit(channel, copying(target, source, channel), wait)
    else:
        _convert.options(stream=channel)(target.dtype.type, source, out=target)
        submit(channel, (), wait)


def edges(view: View, count: int) -> NDArray[Any]:
    """The entries that a summary shows: the first and last `count` along each long axis.

    One more lies between them, for NumPy to replace with an ellipsis.
    """
    for axis, extent in enumerate(view.shape):
        if extent > 2 * count + 1:
            spans = (slice(count + 1), slice(-count, None))
            parts = (view.indexed((slice(None),) * axis + (s,)) for s in spans)
            return np.concatenate([edges(part, count) for part in parts], axis)
    return to_numpy(view)
