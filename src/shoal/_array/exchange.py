"""Hands an array to another library, ordered after the work on it."""

import operator
import sys
from functools import partial
from numbers import Integral
from typing import Any

from shoal._array import moving
from shoal._errors import ArgumentTypeError, ExchangeError
from shoal._ir.types import is_bfloat16
from shoal._process.lifetimes import Finalizer
from shoal._runtime import dlpack
from shoal._runtime.channels import Channel, default_channel, named_by_protocol
from shoal._runtime.devices import CPU, ordinal_of
from shoal._runtime.foreign_streams import LEGACY_DEFAULT
from shoal._runtime.operations import Touch
from shoal._runtime.ordering import borrow
from shoal._runtime.submitting import submit
from shoal._runtime.threading_state import refuse_if_recording
from shoal._runtime.timeline import next_ticket
from shoal._runtime.views import View, channel_for

_NO_ORDERING = -1
_USE_FOREIGN = "Use other libraries inside `with shoal.foreign(reads=, writes=):`."


def _loan(view: View, channel: Channel) -> Finalizer:
    """An owner for an exported view, which counts the consumer's stream as a user until dropped."""
    memory = view.memory
    memory.shared_with.append(channel)
    last_use = zip([channel], iter(next_ticket, None), strict=False)  # drawn when the loan ends
    steps: list[Any] = [
        partial(memory.readers.update, last_use),
        partial(memory.shared_with.remove, channel),
        partial(id, view),  # keeps the view alive until then
    ]
    return Finalizer(list, map(operator.call, steps))


def to_dlpack(
    view: View,
    stream: Any,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    refuse_if_recording("no array can be exported", _USE_FOREIGN)
    device = view.device
    for name, pair in (("max_version", max_version), ("dl_device", dl_device)):
        match pair:
            case None | (Integral(), Integral()):
                continue
        raise ArgumentTypeError(f"{name} must be a pair of integers or None, not {pair!r}.")
    if dl_device is not None and tuple(dl_device) != dlpack.device_code(device):
        if tuple(dl_device) != dlpack.device_code(CPU) or copy is False:
            raise ExchangeError(f"The array is on {device}. Move it first, with .to(device).")
        device = CPU
    # Negative strides would make PyTorch abort the process.
    is_reversed = any(s < 0 and n > 1 for s, n in zip(view.strides, view.shape, strict=True))
    if is_reversed and copy is False:
        raise ExchangeError("A view with negative strides can be exported only as a copy.")
    # PyTorch would also write to a read-only array.
    is_at_risk = is_reversed or not (view.is_writable or copy is False)
    if is_copy := bool(copy or is_at_risk or device is not view.device):
        view = moving.copied(view, device)
    view = view.like(view.as_numpy())
    view.strides = tuple(map(abs, view.strides))
    if device is CPU:
        moving.to_numpy(view)
        _lend(view, default_channel(CPU), can_follow=True)
    elif stream != _NO_ORDERING:
        if stream is not None and (not isinstance(stream, int) or stream < 0):
            raise ExchangeError(f"{stream!r} is not a stream's handle, None or -1.")
        _lend(view, *named_by_protocol(device, stream or LEGACY_DEFAULT))
    else:
        view.memory.has_untracked_users = True
    return dlpack.export_view(view, max_version, is_copy)


def cuda_array_interface(view: View) -> dict[str, Any]:
    if view.device is CPU or is_bfloat16(view.dtype):
        raise AttributeError("Only a GPU array of one of NumPy's types has this interface.")
    # Some consumers ignore the interface's stream, so the work is finished first.
    submit(channel_for(view.device, [view]), [Touch(view)], wait=True)
    view.memory.has_untracked_users = True
    if cupy := sys.modules.get("cupy"):
        # Nothing tells when CuPy is done, so its stream counts as a user for the memory's life.
        handle = cupy.cuda.get_current_stream(ordinal_of(view.device)).ptr or LEGACY_DEFAULT
        if (theirs := named_by_protocol(view.device, handle)[0]) not in view.memory.shared_with:
            view.memory.shared_with.append(theirs)
    strides = tuple(stride * view.dtype.itemsize for stride in view.strides)
    return {
        "version": 3,
        "shape": view.shape,
        "typestr": view.dtype.str,
        "data": (view.pointer if view.size else 0, not view.is_writable),
        "strides": None if view.is_contiguous else strides,
        "stream": None,
    }


def _lend(view: View, consumer: Channel, can_follow: bool) -> None:
    borrow(consumer, view.memory)
    if can_follow:
        view.owner = _loan(view.like(view.as_numpy()), consumer)
    else:
        view.memory.has_untracked_users = True
