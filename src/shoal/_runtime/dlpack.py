"""DLPack, versioned and legacy, in both directions."""

import ctypes
from typing import Any

import numpy as np

from shoal._errors import ExchangeError
from shoal._ir.types import NUMPY_DTYPES, DType, bfloat16, is_bfloat16
from shoal._runtime.channels import default_channel
from shoal._runtime.devices import CPU, Device, ordinal_of
from shoal._runtime.timeline import next_ticket
from shoal._runtime.views import Memory, View, dense_strides, require_axes

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
_READ_ONLY, _IS_COPIED = 1, 2
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}
_DTYPES = {(_TYPE_CODES[dtype.kind], 8 * dtype.itemsize, 1): dtype for dtype in NUMPY_DTYPES}
_BFLOAT16 = (_TYPE_CODES["V"], 16, 1)


class _Tensor(ctypes.Structure):
    """DLPack's `DLTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    """DLPack's `DLManagedTensorVersioned`."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def device_code(device: Device) -> tuple[int, int]:
    return (_CPU, 0) if (ordinal := ordinal_of(device)) is None else (_CUDA, ordinal)


def import_view(producer: Any) -> View:
    """The capsule is kept unconsumed as the owner, so its own destructor frees it, once."""
    kind, ordinal = producer.__dlpack_device__()
    if kind not in (_CPU, _CUDA, _PINNED, _MANAGED):
        raise ExchangeError("it is on a device that is neither the CPU nor a CUDA GPU")
    device = CPU if kind in (_CPU, _PINNED) else Device(f"cuda:{ordinal}")
    home = default_channel(device)
    handshake = {} if device is CPU else {"stream": home.queue.handle}
    tensor, flags = _opened(capsule := _capsule_of(producer, handshake))
    code = (tensor.code, tensor.bits, tensor.lanes)
    dtype = bfloat16() if code == _BFLOAT16 else _DTYPES.get(code)
    if dtype is None:
        raise ExchangeError(f"its type (DLPack code {tensor.code}, {tensor.bits} bits) is unknown")
    require_axes(rank := tensor.ndim)
    shape, data, given = tuple(tensor.shape[:rank]), tensor.data, tensor.strides
    strides = tuple(given[:rank]) if given else dense_strides(shape)
    memory = Memory(home, is_lent=True)
    memory.writer = home, next_ticket()
    pointer = (data or 0) + tensor.byte_offset
    if not data and 0 not in shape:
        raise ExchangeError("it has no memory behind it. Pass an array that holds its values")
    memory.is_copy = bool(flags & _IS_COPIED)  # so what is written would not reach the producer
    is_writable = not flags & (_READ_ONLY | _IS_COPIED)
    return View(device, pointer, shape, strides, dtype, memory, capsule, is_writable)


def _capsule_of(producer: Any, handshake: dict[str, Any]) -> Any:
    """Its own memory if it can share that, or else a copy. An older one takes fewer keywords."""
    try:
        return producer.__dlpack__(max_version=(1, 0), copy=False, **handshake)
    except (BufferError, TypeError, ValueError, RuntimeError):
        try:
            return producer.__dlpack__(max_version=(1, 0), **handshake)
        except TypeError:
            return producer.__dlpack__(**handshake)


def export_view(view: View, max_version: tuple[int, int] | None, is_copy: bool) -> Any:
    """NumPy makes the capsule, since a deleter written with ctypes would spoil pending errors."""
    dtype: DType = view.dtype
    described = view.as_numpy().view(np.uint16 if is_bfloat16(dtype) else dtype)
    try:
        capsule = described.__dlpack__(max_version=max_version and (*max_version,))
    except BufferError as error:
        raise ExchangeError(f"The array cannot be exported: {error} Export a copy.") from error
    tensor, _ = _opened(capsule, _IS_COPIED if is_copy else 0)
    tensor.device_type, tensor.device_id = device_code(view.device)
    tensor.code = _TYPE_CODES[dtype.kind]
    tensor.data = view.pointer if view.size else None
    return capsule


def _opened(capsule: Any, flags_to_set: int = 0) -> tuple[_Tensor, int]:
    """The tensor and its flags, which a legacy capsule lacks."""
    name = _capsule_name(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_capsule_pointer(capsule, name)), 0
    if name != b"dltensor_versioned":
        raise ExchangeError("its DLPack capsule has been used already")
    managed = _Versioned.from_address(_capsule_pointer(capsule, name))
    if managed.major != 1:
        raise ExchangeError(f"it uses DLPack {managed.major}, and only version 1 is known")
    if flags_to_set:
        managed.flags |= flags_to_set
    return managed.tensor, managed.flags
