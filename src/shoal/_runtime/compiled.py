"""Source to something that a device can run, by the shortest way: memory, disk or the compiler."""

import time
from typing import Any

from shoal._backends.interface import Code, Compiler
from shoal._runtime import cache
from shoal._runtime.devices import Device
from shoal._runtime.log import logger

# Loaded code stays for good: a foreign graph may hold it, and unloading could spoil a capture.
_loaded: dict[tuple[Device, str], Any] = {}


def executable(code: Code, device: Device, label: str) -> Any:
    backend = device._backend
    key = device, cache.name_of(code.source, code.word_format)
    if key not in _loaded:
        _loaded.setdefault(key, backend.load(binary(code.source, backend.compiler, label), code))
    return _loaded[key]


def imported(binary: bytes, code: Code, device: Device) -> Any:
    """For code that was compiled elsewhere. Its `source` is only a name for it."""
    key = device, repr(code)
    if key not in _loaded:
        _loaded.setdefault(key, device._backend.load(binary, code))
    return _loaded[key]


def binary(source: str, compiler: Compiler, label: str) -> bytes:
    name = cache.name_of(compiler.identity, source)
    if (found := cache.read(name)) is not None:
        logger.debug("%s: cache hit", label)
        return found
    started = time.perf_counter()
    made = compiler.compile(source)
    logger.debug("%s: compiled in %.0f ms", label, 1e3 * (time.perf_counter() - started))
    cache.write(name, made)
    return made
