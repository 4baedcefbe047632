"""Arrays that are known by DLPack or by the CUDA array interface."""

from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError, ExchangeError
from shoal._ir.types import SUPPORTED_DTYPES, DType
from shoal._runtime import dlpack
from shoal._runtime.bridges.library import Library, lent_memory, not_numbers
from shoal._runtime.channels import default_channel, named_by_protocol
from shoal._runtime.devices import Device, gpu_holding
from shoal._runtime.timeline import next_ticket
from shoal._runtime.views import Shape, View, dense_strides


class DLPack(Library):
    """Objects with `__dlpack__`."""

    is_protocol = True

    def view(self, array: Any) -> View:
        self.check(array)
        return dlpack.import_view(array)


class CudaArrayInterface(Library):
    """Objects with `__cuda_array_interface__`."""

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
        strides = in_elements(given, dtype) if given else dense_strides(shape)
        home = default_channel(device)
        if handle := interface.get("stream"):
            home.wait_for_ticket(named_by_protocol(device, handle)[0], next_ticket())
        memory = lent_memory(home)
        return View(device, pointer, shape, strides, dtype, memory, array, not is_read_only)


def in_elements(strides: Shape, dtype: DType) -> Shape:
    if any(stride % dtype.itemsize for stride in strides):
        raise ExchangeError("its strides are not whole elements. Pass a copy")
    return tuple([stride // dtype.itemsize for stride in strides])
