"""The handler through which XLA calls shoal, with its own buffers and on its own stream.

The structures are those of XLA's foreign function interface, which only ever grow at their ends.
"""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

from shoal._ir.types import DType
from shoal._runtime.bridges import lent_memory
from shoal._runtime.channels import Channel, default_channel, wrapping
from shoal._runtime.devices import CPU, Device
from shoal._runtime.foreign_streams import LEGACY_DEFAULT
from shoal._runtime.views import Shape, View, dense_strides

_API_VERSION, _METADATA, _UNKNOWN_ERROR = (0, 1), 1, 2


def _structure(**fields: Any) -> Any:
    """Each starts with its size and a list of extensions."""
    listed = [("size", c_size_t), ("extension", c_void_p), *fields.items()]
    return type("Structure", (ctypes.Structure,), {"_fields_": listed})


_Version = _structure(major=c_int32, minor=c_int32)
_Buffer = _structure(dtype=c_int32, data=c_void_p)
_Buffers = _structure(count=c_int64, types=c_void_p, items=POINTER(POINTER(_Buffer)))
_Failure = _structure(message=c_char_p, code=c_int32)
_StreamQuery = _structure(context=c_void_p, answer=c_void_p)
_DeviceQuery = _structure(context=c_void_p, answer=c_int32)
_Function = CFUNCTYPE(c_void_p, c_void_p)
_Api = _structure(
    version=_Version,
    internal=c_void_p,
    create_error=_Function,
    for_errors_and_handlers=c_void_p * 3,
    get_stream=_Function,
    for_state_and_threads=c_void_p * 12,
    get_device=_Function,
)
# An attribute is a scalar: its type, in a word, and its address.
_Attributes = _structure(
    count=c_int64, types=c_void_p, names=c_void_p, items=POINTER(POINTER(POINTER(c_int64)))
)
_Frame = _structure(
    api=POINTER(_Api),
    context=c_void_p,
    stage=c_int32,
    arguments=_Buffers,
    results=_Buffers,
    attributes=_Attributes,
)


class _Metadata(ctypes.Structure):
    """What a handler says of itself, when it is registered."""

    _fields_ = (("size", c_size_t), ("version", _Version), ("traits", c_uint32))


class _Extension(ctypes.Structure):
    """A request that comes with a call in the place of work."""

    _fields_ = (
        ("size", c_size_t),
        ("type", c_int32),
        ("next", c_void_p),
        ("metadata", POINTER(_Metadata)),
    )


class Buffers:
    """The memory of one call: that of its arguments, and then that of its results."""

    def __init__(self, addresses: Sequence[int], channel: Channel) -> None:
        self._addresses, self._channel = addresses, channel

    def views(self, forms: Sequence[tuple[Shape, DType]]) -> list[View]:
        device, channel = self._channel.device, self._channel
        return [
            View(device, address, shape, dense_strides(shape), dtype, lent_memory(channel), None)
            for address, (shape, dtype) in zip(self._addresses, forms, strict=True)
        ]


def handler(run: Callable[[int, Buffers], None], is_gpu: bool) -> Any:
    """A C function that gives `run` a call's one integer attribute and its buffers."""

    def handle(address: int) -> int | None:
        frame = _Frame.from_address(address)
        if (
            frame.extension
            and (request := _Extension.from_address(frame.extension)).type == _METADATA
        ):
            metadata = request.metadata.contents
            (metadata.version.major, metadata.version.minor), metadata.traits = _API_VERSION, 0
            return None
        api = frame.api.contents
        try:
            lists = frame.arguments, frame.results
            addresses = [x.items[at].contents.data or 0 for x in lists for at in range(x.count)]
            channel = _channel(api, frame.context) if is_gpu else default_channel(CPU)
            run(frame.attributes.items[0][1][0], Buffers(addresses, channel))
        except BaseException as error:  # ctypes would print it, and XLA go on
            text = f"{type(error).__name__}: {error}".encode()
            failure = _Failure(ctypes.sizeof(_Failure), None, text, _UNKNOWN_ERROR)
            return int(api.create_error(ctypes.byref(failure)))
        return None

    return _Function(handle)


def _channel(api: Any, context: int) -> Channel:
    stream, device = (
        cls(ctypes.sizeof(cls), None, context) for cls in (_StreamQuery, _DeviceQuery)
    )
    if api.get_stream(ctypes.byref(stream)) or api.get_device(ctypes.byref(device)):
        raise RuntimeError("XLA does not tell its stream.")
    handle = stream.answer or LEGACY_DEFAULT
    return wrapping(Device(f"cuda:{device.answer}"), handle, handle)
