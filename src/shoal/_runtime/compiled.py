"""Source to something that a device can run, by the shortest way: memory, disk or the compiler."""

import functools
import time
from collections import deque
from typing import Any

from shoal._backends.interface import Code, Compiler
from shoal._process.lifetimes import WeakValues
from shoal._runtime import cache
from shoal._runtime.devices import Device, backend_of
from shoal._runtime.log import logger
from shoal._runtime.timeline import is_idle, wait_for_queues

# Code lasts while something can run it, and a little longer for a kernel that is defined anew.
_loaded: WeakValues[Any] = WeakValues()
_latest: deque[Any] = deque(maxlen=128)


def executable(code: Code, device: Device, label: str) -> Any:
    key = device, cache.name_of(code.source, code.word_format)
    compiler = backend_of(device).compiler
    return _loaded.get(key) or _load(key, binary(code.source, compiler, label), code, device)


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
    name = cache.name_of(compiler.identity, source)
    if (found := cache.read(name)) is not None:
        logger.debug("%s: cache hit", label)
        return found
    started = time.perf_counter()
    made = compiler.compile(source)
    logger.debug("%s: compiled in %.0f ms", label, 1e3 * (time.perf_counter() - started))
    cache.write(name, made)
    return made
