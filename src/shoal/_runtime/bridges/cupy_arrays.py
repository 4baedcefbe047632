"""CuPy."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

from shoal._backends.interface import LEGACY_DEFAULT
from shoal._ir.types import SUPPORTED_DTYPES, DType
from shoal._runtime.bridges.library import Addressable, lent_memory, not_numbers
from shoal._runtime.bridges.protocols import in_elements
from shoal._runtime.channels import Channel, following, wrapping
from shoal._runtime.devices import Device, ordinal_of
from shoal._runtime.views import Shape, View


class CuPy(Addressable):
    """CuPy's arrays, whose work goes to CuPy's current stream."""

    address = operator.attrgetter("data.ptr")

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def view(self, array: Any) -> View:
        if array.dtype not in SUPPORTED_DTYPES:
            raise not_numbers(array.dtype)
        ordinal = array.device.id
        theirs, device = self._cupy.cuda.get_current_stream(ordinal), Device(f"cuda:{ordinal}")
        memory = lent_memory(wrapping(device, theirs.ptr or LEGACY_DEFAULT, theirs))
        strides = in_elements(array.strides, array.dtype)
        return View(device, array.data.ptr, array.shape, strides, array.dtype, memory, array)

    def empty(self, shape: Shape, dtype: DType, channel: Channel) -> View:
        with self._cupy.cuda.Device(ordinal_of(channel.device)):
            return self.view(self._cupy.empty(shape, dtype))

    def result(self, view: View) -> Any:
        return view.owner

    def is_bare(self, array: Any) -> bool:
        return type(array) is self._cupy.ndarray

    def channel_finder(self, device: Device) -> Callable[[], Channel | None]:
        ordinal, cuda = ordinal_of(device), self._cupy.cuda
        current_device, current_stream = cuda.runtime.getDevice, cuda.get_current_stream
        channel = following(device, current_stream)
        # It makes the results on its current device.
        return lambda: channel(current_stream().ptr) if current_device() == ordinal else None

    def address_reader(self, like: Any, is_written: bool) -> Callable[[Any], int]:
        form_of = operator.attrgetter("shape", "strides", "dtype", "data.device_id")
        ndarray, form, low_bits = self._cupy.ndarray, form_of(like), like.dtype.alignment - 1

        def address(array: Any) -> int:
            if type(array) is not ndarray or form_of(array) != form:
                return 0
            found: int = array.data.ptr
            return 0 if found & low_bits else found

        return address

    def array_maker(self, shape: Shape, dtype: DType, device: Device) -> Callable[[], Any]:
        return functools.partial(self._cupy.ndarray, shape, dtype)
