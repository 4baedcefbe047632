"""What to compile for, and which code a device can run."""

import re
from collections.abc import Iterator

from shoal._backends.interface import Code, Compiler
from shoal._errors import ArgumentValueError, BundleError
from shoal._runtime import compiled
from shoal._runtime.devices import CPU, Device
from shoal.plugins._model import Binary, Entry

TARGET = re.compile(r"cpu|sm_([1-9][0-9]?)([0-9])")
SCHEDULES = ("strided", "static", "refill")


def compilers(target: str) -> Iterator[Compiler]:
    if not isinstance(target, str) or not (found := TARGET.fullmatch(target)):
        raise ArgumentValueError(
            f'There is no target {target!r}. Use "cpu", or a GPU architecture such as "sm_90".'
        )
    if target == "cpu":
        from shoal._backends.cpu.compiler import CpuCompiler
        from shoal._backends.cpu.target import common_targets

        yield from map(CpuCompiler, common_targets())
    else:
        from shoal._backends.cuda.compiler import CudaCompiler

        yield CudaCompiler((int(found[1]), int(found[2])))


def binary_of(job: compiled.Job, compiler: Compiler, target: str) -> Binary:
    data, (code, *_) = compiled.binary_for(job, compiler)
    if (cpu := getattr(compiler, "target", None)) is not None:
        return Binary(target, data, cpu.platform, cpu.enabled, code.lanes, scratch=code.scratch)
    schedule = "refill" if code.refills else "strided" if code.strides else "static"
    return Binary(target, data, schedule=schedule, scratch=code.scratch, resident=code.resident)


def best_binary(entry: Entry, device: Device) -> Binary:
    if device is CPU:
        from shoal._backends.cpu.target import host_target

        host = host_target()
        fitting = [
            each
            for each in entry.code
            if each.platform == host.platform and set(each.features) <= set(host.enabled)
        ]
        wanted, here = "cpu", f"this CPU ({host.platform})"
    else:
        major, minor = device.properties.compute_capability or (0, 0)
        # A cubin also runs on later GPUs of the same major version.
        names = [f"sm_{major}{each}" for each in range(minor + 1)]
        fitting = [each for each in entry.code if each.target in names]
        wanted, here = names[-1], f"{device} ({names[-1]})"
    if not fitting:
        offered = (" ".join((c.target, c.platform, *c.features)).strip() for c in entry.code)
        raise BundleError(
            f"The plugin {entry.name!r} has no code for {here}, only for: {'; '.join(offered)}. "
            f'Export it again with "{wanted}" among its targets, or run it on another device.'
        )
    return max(fitting, key=lambda each: (each.target, len(each.features)))


def code_of(binary: Binary, name: str, word_format: str) -> Code:
    if binary.target == "cpu":
        return Code(name, word_format, binary.lanes, scratch=binary.scratch)
    threads, schedule = 128, binary.schedule
    code = Code(name, word_format, threads, schedule == "refill", threads, schedule == "strided")
    return code._replace(scratch=binary.scratch, resident=binary.resident)
