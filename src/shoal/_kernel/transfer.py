"""The operations that copy one view to another, whatever their devices and strides."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._backends.interface import Queue
from shoal._errors import GraphError
from shoal._kernel.definition import Definition
from shoal._kernel.options import Options
from shoal._runtime.allocation import allocate
from shoal._runtime.bridges import NUMPY
from shoal._runtime.channels import Channel, default_channel
from shoal._runtime.devices import CPU, Device
from shoal._runtime.launch import Launch
from shoal._runtime.operations import Copy, Download, HostCopy, Operation, Touch, Upload
from shoal._runtime.submitting import submit
from shoal._runtime.threading_state import refuse_if_recording, this_thread
from shoal._runtime.views import View, address_of, channel_for

_OPTIONS = Options()


def view_to_view(function: Callable[[Any], Any]) -> Callable[..., Launch]:
    """Make launches of a small function, to a view from a number or a view of the same device."""
    definition = Definition(function)  # type: ignore[arg-type]

    def launch(target: View, source: Any, options: Options = _OPTIONS) -> Launch:
        return definition.launch([source], [target], options)

    return launch


@view_to_view
def copy_by_kernel(x: Any) -> Any:
    """It takes any strides, and converts to the target's type."""
    return x


def copying(target: View, source: View, channel: Channel) -> list[Operation]:
    """Operations for a stream of any device. The views match, and do not overlap."""
    if not target.size:
        return []
    if (recorder := this_thread.recorder) is not None:
        return [
            copy_by_kernel(*(_as_bits(_seen_from(recorder.device, v)) for v in (target, source)))
        ]
    if target.device is CPU and source.device is CPU:
        return [HostCopy(target, source)]
    ends = [view for view in (source, target) if view.device is not CPU]
    strided = [view for view in ends if not view.is_contiguous]
    if len(strided) == 2 and target.device is not source.device:
        between = allocate(source.shape, source.dtype, default_channel(source.device))
        return [*copying(between, source, channel), *copying(target, between, channel)]
    if channel.device not in [view.device for view in strided or ends]:
        there = default_channel((strided or ends)[0].device)
        return [_Elsewhere(there, target, source)]
    if strided and target.device is source.device:
        return [copy_by_kernel(_as_bits(target), _as_bits(source))]
    if strided:
        between = allocate(source.shape, source.dtype, channel)
        return [*copying(between, source, channel), *copying(target, between, channel)]
    if all(v in ends or (v.memory.is_pinned and v.is_contiguous) for v in (target, source)):
        return [Copy(target, source)]
    return [Upload(target, source) if source.device is CPU else Download(target, source)]


def to_numpy(view: View) -> NDArray[Any]:
    """The array itself once its work is done, or a copy of one that is on a GPU."""
    refuse_if_recording("no value can be read", "Read it after a launch.")
    channel = channel_for(view.device, [view])
    if view.device is CPU:
        # The caller may write to what it gets, so readers are waited for too.
        submit(channel, [Touch(view)], wait=True)
        return view.as_numpy()
    array = np.empty(view.shape, view.dtype)
    is_plain = view.is_contiguous and array.size
    copies = [_Read(array, view)] if is_plain else copying(NUMPY.view(array), view, channel)
    submit(channel, copies, wait=True)
    return array


class _Read(Operation):
    """A download into a new array, which no other work knows of."""

    __slots__ = ("_array",)
    is_immediate = True

    def __init__(self, array: NDArray[Any], source: View) -> None:
        self._array, self.reads, self.writes = array, (source,), ()

    def run(self, queue: Queue) -> None:
        queue.download(address_of(self._array), self.reads[0].pointer, self._array.nbytes)


class _Elsewhere(Copy):
    """A copy that only another device can make. The host waits for both."""

    __slots__ = ("_channel",)
    is_immediate = True

    def __init__(self, channel: Channel, target: View, source: View) -> None:
        super().__init__(target, source)
        self._channel = channel

    def run(self, queue: Queue) -> None:
        queue.synchronize()
        submit(self._channel, copying(self.writes[0], self.reads[0], self._channel))


def _seen_from(device: Device, view: View) -> View:
    if view.device is not device and not view.memory.is_pinned:
        raise GraphError(
            f"A graph on {device} cannot use an array on {view.device}. Move it before the "
            f'recording, with shoal.asarray(x, "{device}"), or for the host use pinned=True.'
        )
    seen = view.like(view.as_numpy())
    seen.device = device
    return seen


def _as_bits(view: View) -> View:
    """One kernel then serves all types of a size, and a NaN keeps its payload."""
    size = view.dtype.itemsize
    return view if view.dtype.kind == "c" else view.like(view.as_numpy().view(np.dtype(f"u{size}")))
