"""The devices, by name."""

import importlib
import pkgutil
import re
import threading
from typing import TYPE_CHECKING, Any, ClassVar

from shoal import _mathlib
from shoal._backends.interface import Backend, Compiler, Properties
from shoal._errors import ArgumentValueError, DeviceError
from shoal._process.forks import as_barrier
from shoal._process.threads import aside

# What CUDA source is generated for when no GPU is there to ask.
_USUAL_CAPABILITY = (9, 0)
_starting = as_barrier(threading.RLock())


class Device:
    """A CPU or a GPU: `Device("cpu")`, `Device("cuda")` or `Device("cuda:1")`.

    Equal names give the same object. Naming a GPU starts nothing; using one that is not there
    raises `DeviceError`.
    """

    _known: ClassVar[dict[str, "Device"]] = {}
    _name: str
    _ordinal: int | None

    def __new__(cls, name: "str | Device" = "cpu") -> "Device":
        if isinstance(name, Device):
            return name
        text = str(name)  # a torch.device reads the same
        if text not in cls._known:
            if not (found := re.fullmatch(r"cpu|cuda(?::([0-9]{1,4}))?", text)):
                raise ArgumentValueError(
                    f'There is no device {name!r}. Use "cpu", "cuda" or "cuda:1" and so on.'
                )
            device = super().__new__(cls)
            device._ordinal = None if text == "cpu" else int(found[1] or 0)
            device._name = text if text == "cpu" else f"cuda:{device._ordinal}"
            cls._known[text] = cls._known.setdefault(device._name, device)
        return cls._known[text]

    @property
    def properties(self) -> Properties:
        """The name, compute capability, processor count, memory and peak rates."""
        return backend_of(self).properties

    if not TYPE_CHECKING:  # or else a misspelt name would pass the type checker

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"A Device has no attribute {name!r}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self._name,)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"shoal.Device({self._name!r})"


CPU = Device("cpu")


class _Backends(dict[Device, Backend]):
    """The back ends of the devices, each started when it is first asked for."""

    def __missing__(self, device: Device) -> Backend:
        aside(lambda: self._start(device))
        return self[device]

    def _start(self, device: Device) -> None:
        """Neither an interrupt nor a fork may leave an import half done."""
        with _starting:
            if device not in self:
                for module in pkgutil.iter_modules(_mathlib.__path__):
                    importlib.import_module(f"{_mathlib.__name__}.{module.name}")
                self[device] = _new_backend(device._ordinal)


_backends = _Backends()
backend_of = _backends.__getitem__


def ordinal_of(device: Device) -> int | None:
    """The number of a GPU, or None for the CPU."""
    return device._ordinal


def devices() -> list[Device]:
    """The CPU, then each GPU that can be used."""
    try:
        count = gpu_count()
    except DeviceError:
        count = 0
    return [CPU, *(Device(f"cuda:{ordinal}") for ordinal in range(count))]


def started_gpus() -> set[Device]:
    return set(_backends) - {CPU}


def gpu_count() -> int:
    """Raises `DeviceError`, saying what to install, unless kernels can be compiled and run."""
    from shoal._backends.cuda import compiler, driver

    count = driver.device_count()
    compiler.nvrtc_version()
    return count


def cuda_versions() -> str:
    from shoal._backends.cuda import compiler, driver

    return f"driver {driver.driver_version()}, NVRTC {compiler.nvrtc_version()}"


def usual_capability() -> tuple[int, int]:
    """That of the first GPU, for code that is compiled before its device is known."""
    gpus = devices()[1:]
    return (gpus and gpus[0].properties.compute_capability) or _USUAL_CAPABILITY


def gpu_holding(address: int) -> int:
    from shoal._backends.cuda import driver

    return driver.ordinal_of(address) or 0


def cuda_compiler() -> Compiler:
    from shoal._backends.cuda.compiler import CudaCompiler

    return CudaCompiler(_USUAL_CAPABILITY)


def _new_backend(ordinal: int | None) -> Backend:
    if ordinal is None:
        from shoal._backends.cpu.backend import CpuBackend

        return CpuBackend()
    from shoal._backends.cuda.backend import CudaBackend

    if ordinal >= (count := gpu_count()):
        raise DeviceError(
            f"There is no device cuda:{ordinal}: the driver shows {count} GPUs, counted from 0. "
            "See shoal.devices() and CUDA_VISIBLE_DEVICES."
        )
    return CudaBackend(ordinal)
