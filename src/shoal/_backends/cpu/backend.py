"""The CPU as a device. Its queue runs everything at once; the runtime's streams add the threads."""

import contextlib
import ctypes
import functools
import os
import platform
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from shoal._backends import interface
from shoal._backends.cpu import blas
from shoal._backends.cpu.compiler import CpuCompiler, Executable, unload_dropped
from shoal._backends.cpu.control import ControlBlock
from shoal._backends.cpu.runner import idle_runners, take_runner
from shoal._backends.cpu.schedules import Schedule
from shoal._backends.cpu.target import host_target
from shoal._backends.cpu.threads import thread_count
from shoal._backends.interface import CONTROL_WORD, Code, Properties
from shoal._backends.schedule import Item
from shoal._ir.program import Control
from shoal._process.threads import aside


class Marker(interface.Marker):
    """A point in the CPU's queue, which is reached as soon as it is made."""

    def __init__(self) -> None:
        self._time = time.perf_counter()

    def is_reached(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def seconds_since(self, earlier: "Marker") -> float:
        return self._time - earlier._time


class Queue(interface.Queue):
    """A queue that runs each piece of work before the method returns."""

    _running: ControlBlock | None = None

    @property
    def progress(self) -> int:
        return 0 if (control := self._running) is None else int(control.words[Control.QUEUE])

    def launch(
        self,
        executable: Any,
        layout: int | None,
        words: list[Any],
        control: ControlBlock,
        reports: bool,
        watcher: interface.Watcher | None = None,
    ) -> None:
        if layout is None:
            executable.call(words, self)
            return
        words[CONTROL_WORD], self._running = control.address, control
        report = watcher and functools.partial(_tell_finished, watcher, control)
        runner = take_runner()
        runner.launch(executable, executable.pack(*words), layout, control, report)
        control.has_ended, self._running = True, None
        idle_runners.append(runner)

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    upload = download = copy

    def mark(self, timed: bool) -> Marker:
        return Marker()

    def wait(self, marker: interface.Marker) -> None:
        marker.synchronize()

    def is_idle(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass


class CpuBackend(interface.Backend):
    """The host's processors as a device."""

    def __init__(self) -> None:
        self.compiler = CpuCompiler(host_target())
        self._idle_controls: list[ControlBlock] = []

    @property
    def properties(self) -> Properties:
        target, threads = host_target(), thread_count()
        name = _cpu_info("model name") or platform.processor() or target.cpu
        megahertz = _cpu_info("cpu MHz")
        # Two fused multiply-adds a cycle on each thread; threads that share a core get less.
        peak = threads * float(megahertz) * 1e6 * 4 * target.vector_bits / 64 if megahertz else None
        memory = 0
        with contextlib.suppress(AttributeError, ValueError, OSError):
            memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        name = f"{name} ({target.cpu}, {target.vector_bits}-bit vectors)"
        return Properties(name, None, threads, memory, 2, peak and 2 * peak, peak, None)

    def load(self, binary: bytes, code: Code) -> Executable:
        return aside(lambda: Executable(binary, code))

    def unload_dropped(self, is_idle: Callable[[], bool]) -> None:
        unload_dropped()  # a launch holds its executable until it ends

    def new_queue(self, handle: int | None = None) -> Queue:
        return Queue()

    def multiplier(self, product: interface.Product) -> interface.LibraryCall | None:
        return blas.multiplier(product)

    def lower(self, schedule: list[Item], control: ControlBlock) -> Schedule:
        return Schedule(schedule, control)

    def collect(self, controls: Sequence[ControlBlock]) -> None:
        for control in controls:
            control.has_ended = True

    def new_control(self) -> ControlBlock:
        try:
            return self._idle_controls.pop()
        except IndexError:
            return ControlBlock()

    def recycle_control(self, control: ControlBlock) -> None:
        control.has_ended = False
        self._idle_controls.append(control)


def _tell_finished(watcher: interface.Watcher, control: ControlBlock) -> None:
    watcher(control.words[Control.FINISHED])


def _cpu_info(field: str) -> str:
    with contextlib.suppress(OSError):
        if found := re.search(rf"^{field}\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.M):
            return found[1]
    return ""
