"""NumPy's arrays, and whatever NumPy can read."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._backends.addresses import array_at
from shoal._errors import ArgumentOverflowError, ArgumentTypeError
from shoal._ir.types import SUPPORTED_DTYPES, DType
from shoal._runtime.allocation import allocate_locked, host_array
from shoal._runtime.bridges.library import Addressable, not_numbers
from shoal._runtime.bridges.meanings import UFUNCS, warn_if_redefined, warn_of_units
from shoal._runtime.channels import Channel, default_channel
from shoal._runtime.devices import CPU, Device
from shoal._runtime.views import FIRST_FIELDS, Memory, Shape, View, address_of, dense_strides

_MASKED = "it is a masked array, or holds one. Fill that first, with .filled(value)"


class NumPy(Addressable):
    """NumPy's arrays."""

    returns_on_host = True
    address = staticmethod(address_of)

    def view(self, array: NDArray[Any]) -> View:
        if type(array) is not np.ndarray:
            if isinstance(array, np.ma.MaskedArray):
                raise ArgumentTypeError(_MASKED)
            self.check(array)
            array = np.asarray(array)
        dtype, flags = array.dtype, array.flags
        if (strides := _viewable_strides(dtype, array.strides)) is None or not flags.aligned:
            return self._copy_of(array)
        memory = Memory(default_channel(CPU), True)
        return View(
            CPU, address_of(array), array.shape, strides, dtype, memory, array, flags.writeable
        )

    def check(self, array: Any) -> None:
        if isinstance(array, np.ma.MaskedArray):
            if np.ma.is_masked(array):
                raise ArgumentTypeError(_MASKED)
        elif type(array) is not np.ndarray and not warn_of_units(array):
            warn_if_redefined(array, np.ndarray, UFUNCS)

    def _copy_of(self, array: NDArray[Any]) -> View:
        copy = array.astype(array.dtype.newbyteorder("="))
        copy.flags.writeable = False  # what is written would not reach the caller's array
        (view := NUMPY.view(copy)).memory.is_copy = True
        return view

    def empty(self, shape: Shape, dtype: DType, channel: Channel) -> View:
        array, memory = host_array(shape, dtype), Memory(default_channel(CPU))
        return View(CPU, address_of(array), shape, dense_strides(shape), dtype, memory, array)

    def empty_for_download(self, shape: Shape, dtype: DType, gpu: Device) -> View:
        if (view := allocate_locked(shape, dtype, gpu)) is None:
            return super().empty_for_download(shape, dtype, gpu)
        view.owner = array_at(view.pointer, shape, view.strides, dtype, view.owner)
        return view

    def result(self, view: View) -> Any:
        return view.owner if view.shape else view.owner[()]

    def is_bare(self, array: Any) -> bool:
        return type(array) is np.ndarray

    def address_reader(self, like: Any, is_written: bool) -> Callable[[Any], int]:
        dtype, shape, strides, ndarray = like.dtype, like.shape, like.strides, np.ndarray
        low_bits = dtype.alignment - 1

        def address(array: Any) -> int:
            if (
                type(array) is ndarray
                and array.shape == shape
                and array.strides == strides
                and (array.dtype is dtype or array.dtype == dtype)
                and not (is_written and not array.flags.writeable)
            ):
                found: int = FIRST_FIELDS[id(array) >> 3]  # as in `address_of`
                return 0 if found & low_bits else found
            return 0

        return address

    def array_maker(self, shape: Shape, dtype: DType, device: Device) -> Callable[[], Any]:
        return functools.partial(np.empty, shape, dtype)


NUMPY = NumPy()


class Sequences(NumPy):
    """Objects that NumPy can make an array of."""

    names_results = False

    def check(self, array: Any) -> None:
        if not isinstance(array, (float, int, np.generic)):
            warn_of_units(array)

    def view(self, array: Any) -> View:
        if type(data := self._values(array)) is not np.ndarray:
            NUMPY.check(data)
            data = np.asarray(data)
        if data.dtype == object:
            raise self._no_numbers(array, data)
        view = super().view(data)
        view.memory.is_copy = True
        view.is_writable = False  # what is written might not reach the caller's object
        return view

    def _values(self, array: Any) -> NDArray[Any]:
        self.check(array)
        try:
            data: NDArray[Any] = np.asanyarray(array)
        except (ValueError, TypeError, RuntimeError) as error:
            raise ArgumentTypeError(f"NumPy cannot make an array of it ({error})") from error
        return data

    def _no_numbers(self, array: Any, data: NDArray[Any]) -> Exception:
        if data.size and all(type(x) is int for x in data.ravel()):
            return ArgumentOverflowError("its integers do not fit 64 bits. Pass floats")
        if data.ndim:
            return not_numbers(data.dtype)
        return ArgumentTypeError(
            f"it is a {type(array).__name__}, not a number or an array. Pass its numbers one by "
            "one, as in f(x, **params), or annotate the parameter as shoal.Static"
        )


@functools.lru_cache(maxsize=1024)
def _viewable_strides(dtype: DType, strides: Shape) -> Shape | None:
    """Those of a NumPy array in elements, or None if it must be copied."""
    if dtype not in SUPPORTED_DTYPES:
        if dtype.isnative or dtype.newbyteorder() not in SUPPORTED_DTYPES:
            raise not_numbers(dtype)
        return None
    size = dtype.itemsize
    if size > dtype.alignment and any(stride % size for stride in strides):
        return None
    return tuple([stride // size for stride in strides])
