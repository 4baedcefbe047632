"""Arrays that are known by DLPack or by the CUDA array interface, and CuPy's."""

import sys
from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError, ExchangeError
from shoal._ir.types import SUPPORTED_DTYPES, DType
from shoal._runtime import dlpack
from shoal._runtime.bridges.library import Library, lent_memory, not_numbers
from shoal._runtime.devices import Device, gpu_holding, ordinal_of
from shoal._runtime.foreign_streams import LEGACY_DEFAULT
from shoal._runtime.streams import Stream, named_by_protocol, next_ticket, wrapping
from shoal._runtime.views import Shape, View, dense_strides


class DLPack(Library):
    is_protocol = True

    def view(self, array: Any) -> View:
        self.check(array)
        return dlpack.import_view(array)


class CudaArrayInterface(Library):
    is_protocol = True

    def view(self, array: Any) -> View:
        self.check(array)
        interface = array.__cuda_array_interface__
        dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
        if dtype not in SUPPORTED_DTYPES:
            raise not_numbers(dtype)
        if interface.get("mask") is not None:
            raise ArgumentTypeError("it has a mask. Fill its missing values first")
        pointer, is_read_only = interface["data"]
        device, given = Device(f"cuda:{gpu_holding(pointer)}"), interface.get("strides")
        strides = _in_elements(given, dtype) if given else dense_strides(shape)
        home = Stream.default(device)
        if handle := interface.get("stream"):
            home._wait_for_ticket(named_by_protocol(device, handle)[0], next_ticket())
        memory = lent_memory(home)
        return View(device, pointer, shape, strides, dtype, memory, array, not is_read_only)


class CuPy(Library):
    def view(self, array: Any) -> View:
        if array.dtype not in SUPPORTED_DTYPES:
            raise not_numbers(array.dtype)
        ordinal = array.device.id
        theirs, device = (
            sys.modules["cupy"].cuda.get_current_stream(ordinal),
            Device(f"cuda:{ordinal}"),
        )
        memory = lent_memory(wrapping(device, theirs.ptr or LEGACY_DEFAULT, theirs))
        strides = _in_elements(array.strides, array.dtype)
        return View(device, array.data.ptr, array.shape, strides, array.dtype, memory, array)

    def empty(self, shape: Shape, dtype: DType, stream: Stream, strides: Shape) -> View:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(ordinal_of(stream._device)):
            return self.view(cupy.empty(shape, dtype))

    def result(self, view: View) -> Any:
        return view.owner


def _in_elements(strides: Shape, dtype: DType) -> Shape:
    if any(stride % dtype.itemsize for stride in strides):
        raise ExchangeError("its strides are not whole elements. Pass a copy")
    return tuple([stride // dtype.itemsize for stride in strides])
