"""The CUDA driver: starting it, and calling it in a device's context with every status checked."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import addressof
from typing import Any

from shoal._backends.cuda.compiler import INSTALL_ADVICE, nvrtc_version
from shoal._errors import DeviceError, OutOfMemoryError

_OUT_OF_MEMORY, _NOT_READY, _CAPTURE_IMPLICIT = 2, 600, 906
_DEVICE_MEMORY = 2
_CODE_TOO_NEW = (200, 209, 218, 222)

_was_forked = False


def _note_fork() -> None:
    global _was_forked
    _was_forked = True


def _refuse_if_forked() -> None:
    if _was_forked:
        raise DeviceError(
            "This process was forked after its parent had used the GPU, and CUDA does not survive "
            'a fork. Start workers with spawn: multiprocessing.get_context("spawn").'
        )


@functools.cache
def api() -> Any:
    """The driver's functions, ready for use."""
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError(
            f"A GPU needs the package cuda-bindings, which is missing. {INSTALL_ADVICE}"
        ) from error
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise DeviceError(
            "No NVIDIA driver was found (libcuda cannot be loaded). Install the driver, or run on "
            'device="cpu".'
        ) from error
    if status:
        raise DeviceError(
            f"The NVIDIA driver found no usable GPU ({status.name}). Check nvidia-smi and "
            'CUDA_VISIBLE_DEVICES, start workers with spawn, not fork, or run on device="cpu".'
        )
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)
    return driver


def call(function: Callable[..., Any], *args: Any) -> Any:
    """Call the driver, and give the last thing that it returns."""
    _refuse_if_forked()
    result = function(*args)
    if result[0]:
        raise _error(function, result[0])
    return result[-1]


def _error(function: Callable[..., Any], status: Any) -> DeviceError:
    text = (api().cuGetErrorString(status)[1] or b"").decode()
    message = f"CUDA's {function.__name__} failed: {text} ({status.name})."
    if status in _CODE_TOO_NEW:
        message += (
            f" The driver supports CUDA {driver_version()}, and the code is from NVRTC "
            f"{nvrtc_version()}. Update the driver, or install the NVRTC that matches it."
        )
    return (OutOfMemoryError if status == _OUT_OF_MEMORY else DeviceError)(message)


def driver_version() -> str:
    major, rest = divmod(call(api().cuDriverGetVersion), 1000)
    return f"{major}.{rest // 10}"


def device_count() -> int:
    return int(call(api().cuDeviceGetCount))


def _about(address: int, *names: str) -> list[int]:
    """Attributes of an address, all 0 (or negative) for one that the driver does not know."""
    keys = [getattr(api().CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}") for name in names]
    return [int(value) for value in call(api().cuPointerGetAttributes, len(keys), keys, address)]


def is_pinned(address: int) -> bool:
    return _about(address, "MEMORY_TYPE") != [0]


def ordinal_of(address: int) -> int | None:
    kind, ordinal = _about(address, "MEMORY_TYPE", "DEVICE_ORDINAL")
    return ordinal if kind == _DEVICE_MEMORY else None


def is_device_memory(start: int, end: int) -> bool:
    base, size = _about(start, "RANGE_START_ADDR", "RANGE_SIZE")
    return None not in (ordinal_of(start), ordinal_of(end - 1)) and end <= base + size


class Context:
    """A device's primary context, which PyTorch, CuPy and JAX use too."""

    def __init__(self, ordinal: int) -> None:
        self.api = driver = api()
        self.device = call(driver.cuDeviceGet, ordinal)
        self.handle = call(driver.cuDevicePrimaryCtxRetain, self.device)
        self._address, self._is_first = int(self.handle), ordinal == 0
        self._current, self._exchange = (
            driver.cuCtxGetCurrent,
            driver.cuThreadExchangeStreamCaptureMode,
        )
        self._relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        result = function(*args) if self._is_current() else self._entered(function, args)
        if result[0]:
            raise _error(function, result[0])
        return result[-1]

    def make_current(self) -> None:
        call(self.api.cuCtxSetCurrent, self.handle)

    def launch(self, configuration: Any, function: Any, arguments: Any) -> None:
        """`call` for a kernel. The driver refuses one in another context, so that is asked last."""
        launch, address = self.api.cuLaunchKernelEx, addressof(arguments)
        if _was_forked or launch(configuration, function, address, 0)[0]:
            self.call(launch, configuration, function, address, 0)

    def is_ready(self, query: Callable[..., Any], handle: Any, tries: int = 1) -> bool:
        if not self._is_current():
            return bool(self._entered(self.is_ready, (query, handle, tries)))
        # As in `beside_capture`, but quick enough to spin on.
        before = self._exchange(self._relaxed)[1]
        try:
            while (status := query(handle)[0]) == _NOT_READY and (tries := tries - 1):
                pass
        finally:
            self._exchange(before)
        if status and status != _NOT_READY:
            raise _error(query, status)
        return not status

    def is_capturing(self, stream: Any) -> bool:
        """The legacy stream counts as captured while a blocking one is, since it cannot be used."""
        ask = self.api.cuStreamIsCapturing
        status, state = ask(stream) if self._is_current() else self._entered(ask, (stream,))
        if status and status != _CAPTURE_IMPLICIT:
            raise _error(ask, status)
        return bool(status or state)

    def attribute(self, name: str) -> int:
        key = getattr(self.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(self.api.cuDeviceGetAttribute, key, self.device))

    @contextmanager
    def beside_capture(self) -> Iterator[None]:
        """Allow calls that would otherwise spoil a capture, though they have no part in it."""
        before = self.call(self._exchange, self._relaxed)
        try:
            yield
        finally:
            self.call(self._exchange, before)

    def _is_current(self) -> bool:
        return not _was_forked and int(self._current()[1] or 0) == self._address

    def _entered(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        current = call(self._current)
        is_put_back = bool(int(current or 0)) or not self._is_first
        # The thread's current context is other libraries' current device, so it is put back,
        # unless there was none, which they take to mean the first GPU.
        try:
            self.make_current()
            return function(*args)
        finally:
            if is_put_back:
                self.api.cuCtxSetCurrent(current)
