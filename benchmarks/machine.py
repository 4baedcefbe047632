"""The hardware and software that a run used, and how to wait for its GPU."""

import functools
import importlib.metadata
import os
import platform
import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from benchmarks import libraries

PACKAGES = (
    *("shoal", "numpy", "llvmlite", "numba", "numba-cuda", "drjit", "raptor-eagle", "raptor-hawk"),
    *("cuda-bindings", "nvidia-cuda-nvrtc", "cupy-cuda12x", "cupy-cuda13x", "torch"),
)


def logical_cpus() -> int:
    return len(_cpus())


def physical_cores() -> int:
    topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return len({_read(topology.format(cpu)) or cpu for cpu in _cpus()})


def why_no_gpu() -> str:
    """The reason that no GPU can be used, or nothing if one can."""
    try:
        _gpu()
    except Exception as error:  # the bindings raise their own types when there is no driver
        return f"no usable CUDA device ({error})"
    return ""


@functools.cache
def synchronizer(device: str) -> Callable[[], None]:
    """A function that waits for all of the device's work, whichever library submitted it."""
    if device == "cpu":
        return lambda: None
    driver, gpu = _gpu()
    # Every library here uses the primary context. Making it now keeps that out of first calls.
    _checked(driver.cuCtxSetCurrent(_checked(driver.cuDevicePrimaryCtxRetain(gpu))))
    return lambda: _checked(driver.cuCtxSynchronize())


def memory(device: str) -> int:
    """The bytes in use: this process's on the CPU, and everyone's on a GPU."""
    if device == "cpu":
        return _own_memory("VmRSS")
    synchronizer(device)()
    _, free, total = _gpu()[0].cuMemGetInfo()
    return total - free


def peak_memory(device: str) -> int:
    """A GPU's pool keeps what a call has taken, so its peak can be read afterwards."""
    return _own_memory("VmHWM") if device == "cpu" else memory(device)


def forget_peak_memory() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _own_memory(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", _read("/proc/self/status"))
    return 1024 * int(found[1]) if found else 0


def describe(devices: list[str]) -> dict[str, str]:
    facts = {"CPU": _describe_cpu()}
    if "cuda" in devices:
        driver, gpu = _gpu()
        name = _checked(driver.cuDeviceGetName(256, gpu)).split(b"\0")[0].decode()
        version = _checked(driver.cuDriverGetVersion())
        facts["GPU"] = f"{name}, driver for CUDA {version // 1000}.{version % 1000 // 10}"

    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{package} {importlib.metadata.version(package)}")
    facts["Versions"] = ", ".join(versions)

    for device in devices:
        if not libraries.missing("eagle", device):
            facts[f"eagle's compiler for {device}"] = _eagle_compiler(device)
    return facts


def _describe_cpu() -> str:
    info = _read("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.*)", info, re.MULTILINE)
    parts = [model[1] if model else platform.machine()]
    parts += [name for flag, name in (("avx2", "AVX2"), ("avx512f", "AVX-512")) if flag in info]
    return ", ".join([*parts, f"{physical_cores()} cores", f"{logical_cpus()} threads"])


def _eagle_compiler(device: str) -> str:
    try:
        from hawk.compile import toolchain

        if device == "cuda" and toolchain.device_compiler_kind() == "nvrtc":
            return "NVRTC"
        program = toolchain.host_compiler() if device == "cpu" else toolchain.device_compiler()
        banner = subprocess.check_output([program, "--version"], text=True)
        return next(line for line in banner.splitlines() if re.search(r"\d\.\d", line))
    except Exception as error:  # eagle's own rows have failed with the details
        return f"unknown ({error})"


def _gpu():
    from cuda.bindings import driver

    _checked(driver.cuInit(0))
    return driver, _checked(driver.cuDeviceGet(0))


def _checked(reply):
    if reply[0]:
        raise RuntimeError(reply[0].name)
    return reply[-1]


def _cpus():
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count())


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
