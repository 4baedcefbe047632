"""Source to something that a device can run, by the shortest way: memory, disk or the compiler."""

import functools
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shoal._backends.interface import Code, Compiler
from shoal._ir.program import Param
from shoal._process.lifetimes import WeakValues
from shoal._runtime import cache
from shoal._runtime.devices import Device, backend_of
from shoal._runtime.log import logger
from shoal._runtime.notice import Notice
from shoal._runtime.timeline import is_idle, wait_for_queues

# Code lasts while something can run it, and a little longer for a kernel that is defined anew.
_loaded: WeakValues[Any] = WeakValues()
_latest: deque[Any] = deque(maxlen=128)


class Generated(NamedTuple):
    """What the passes and an emitter make of a function. From the cache it has no source."""

    code: Code
    params: tuple[Param, ...]
    can_fail: bool
    is_split: bool  # for refill


class Job(NamedTuple):
    """Code that is costly to generate. `key` has all that it depends on, but the compiler."""

    key: Sequence[str]
    generate: Callable[[], Generated]
    label: str


def executable(code: Code, device: Device, label: str) -> Any:
    compiler = backend_of(device).compiler
    key = device, _name(code.source, compiler), code._replace(source="")
    return _loaded.get(key) or _load(key, binary(code.source, compiler, label), code, device)


def executable_for(job: Job, device: Device) -> tuple[Any, Generated]:
    """As `executable`, but the source is generated only if the cache lacks the code."""
    compiler = backend_of(device).compiler
    if recalled := _recall(job, compiler):
        name, generated = recalled
        if found := _loaded.get(key := (device, name, generated.code)):
            return found, generated
        if (data := _read(name, job.label)) is not None:
            return _load(key, data, generated.code, device), generated
    generated = _generate(job, compiler)
    return executable(generated.code, device, job.label), generated


def imported(binary: bytes, code: Code, device: Device) -> Any:
    """For code that was compiled elsewhere. Its `source` is only a name for it."""
    key = device, repr(code)
    return _loaded.get(key) or _load(key, binary, code, device)


def unload_dropped(device: Device) -> None:
    backend_of(device).unload_dropped(functools.partial(is_idle, device))


def prepare_to_load(device: Device) -> None:
    wait_for_queues(device)
    unload_dropped(device)


def _load(key: object, binary: bytes, code: Code, device: Device) -> Any:
    prepare_to_load(device)
    _latest.append(loaded := backend_of(device).load(binary, code))
    return _loaded.put(key, loaded)


def binary(source: str, compiler: Compiler, label: str) -> bytes:
    if (found := _read(name := _name(source, compiler), label)) is not None:
        return found
    started = time.perf_counter()
    made = Notice(label).during(lambda: compiler.compile(source))
    logger.debug("%s: compiled in %.0f ms", label, 1e3 * (time.perf_counter() - started))
    cache.write(name, made)
    return made


def binary_for(job: Job, compiler: Compiler) -> tuple[bytes, Generated]:
    """As `binary`, but the source is generated only if the cache lacks the code."""
    if (recalled := _recall(job, compiler)) and (data := _read(recalled[0], job.label)):
        return data, recalled[1]
    generated = _generate(job, compiler)
    return binary(generated.code.source, compiler, job.label), generated


def _name(source: str, compiler: Compiler) -> str:
    return cache.name_of(compiler.identity, source)


def _read(name: str, label: str) -> bytes | None:
    if (found := cache.read(name)) is not None:
        logger.debug("%s: cache hit", label)
    return found


def _generate(job: Job, compiler: Compiler) -> Generated:
    """Its record only names the binary, which so outlives a change to shoal that spares it."""
    code, *rest = generated = job.generate()
    record = _name(code.source, compiler), code._replace(source=""), *rest
    cache.write_record(("code", compiler.identity, *job.key), record)
    return generated


def _recall(job: Job, compiler: Compiler) -> tuple[str, Generated] | None:
    """The name of a job's binary, and what was generated for it."""
    if (record := cache.read_record(("code", compiler.identity, *job.key))) is None:
        return None
    name, code, params, *rest = record
    return name, Generated(Code(*code), tuple(Param(*each) for each in params), *rest)
