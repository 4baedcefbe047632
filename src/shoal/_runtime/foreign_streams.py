"""Finds the device and the handle of another library's CUDA stream."""

import sys
from typing import Any

from shoal._backends.interface import LEGACY_DEFAULT as LEGACY_DEFAULT
from shoal._backends.interface import PER_THREAD_DEFAULT
from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._runtime.devices import CPU, Device, ordinal_of


def keeper(device: Device, handle: int | None, foreign: Any) -> Any:
    """What is sure to keep an adopted handle valid, if anything."""
    if handle in (LEGACY_DEFAULT, PER_THREAD_DEFAULT):
        return device
    return None if isinstance(foreign, int) or "External" in type(foreign).__name__ else foreign


def owner_of(device: Device, handle: int) -> Any:
    """An object that keeps a handle valid, or None if its owner may destroy it at any time."""
    if handle in (LEGACY_DEFAULT, PER_THREAD_DEFAULT):
        return device
    return current_streams(device).get(handle)


def current_streams(device: Device) -> dict[int, Any]:
    """Those of PyTorch and CuPy, by handle, if they are in use."""
    torch, cupy, found = sys.modules.get("torch"), sys.modules.get("cupy"), {}
    if cupy:
        theirs = cupy.cuda.get_current_stream(ordinal_of(device))
        found[theirs.ptr or LEGACY_DEFAULT] = theirs
    if torch and torch.cuda.is_initialized():
        theirs = torch.cuda.current_stream(ordinal_of(device))
        found[theirs.cuda_stream or LEGACY_DEFAULT] = theirs
    return found


def identify(foreign: Any, device: str | Device | None) -> tuple[Device, int]:
    if hasattr(foreign, "__cuda_stream__"):
        handle = foreign.__cuda_stream__()[1]
    else:
        handle = getattr(foreign, "cuda_stream", getattr(foreign, "ptr", foreign))
    if not isinstance(handle, int) or isinstance(handle, bool):
        raise ArgumentTypeError(
            f"{type(foreign).__name__} is not a stream. Pass a shoal.Stream, a PyTorch or CuPy "
            "stream, an object with __cuda_stream__, or an integer handle."
        )
    if not 0 < handle < 2**64:
        raise ArgumentValueError(
            f"{handle} is not a stream's handle. A null one means different streams to different "
            "libraries: create a stream in that library, or use shoal.Stream.default(device). "
            "Calls on PyTorch or CuPy arrays follow that library's current stream by themselves."
        )
    ordinal = getattr(foreign, "device_index", getattr(foreign, "device_id", None))
    if isinstance(ordinal, int) and ordinal >= 0:
        return Device(f"cuda:{ordinal}"), handle
    if device is not None and Device(device) is CPU:
        raise ArgumentValueError('Only a CUDA stream can be adopted. Use shoal.Stream("cpu").')
    return Device(device or "cuda"), handle
