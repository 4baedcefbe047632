"""Replays a schedule in order, with each launch's bytes packed beforehand."""

import ctypes
from collections.abc import Iterable
from typing import Any

from shoal._backends.cpu.runner import Runner, idle_runners, take_runner
from shoal._backends.interface import CONTROL_WORD, LibraryCall, Replayable
from shoal._backends.schedule import Branch, Guard, Item, Kernel, Repeat, walk
from shoal._ir.program import Control

_UNSIGNED = {1: ctypes.c_uint8, 2: ctypes.c_uint16, 4: ctypes.c_uint32, 8: ctypes.c_uint64}
_CANCEL = Control.CANCEL.value


class Schedule(Replayable):
    """A graph's schedule on the CPU, which runs its items one after another."""

    def __init__(self, schedule: list[Item], control: Any) -> None:
        self._schedule, self._control = schedule, control
        self._launches: dict[Item, tuple[Any, ...]] = {}
        self.update(walk(schedule))

    def update(self, items: Iterable[Item]) -> None:
        for item in items:
            if isinstance(item, Kernel) and not isinstance(item.executable, LibraryCall):
                executable, words = item.executable, item.words.copy()
                threads, words[CONTROL_WORD] = executable.layout(words), item.control.address
                self._launches[item] = executable, executable.pack(*words), threads, item.control

    def launch(self, queue: Any) -> None:
        self._block(self._schedule, runner := take_runner())
        idle_runners.append(runner)

    def _block(self, block: list[Item], runner: Runner) -> None:
        launches = self._launches
        for item in block:
            if not item.is_enabled:
                continue
            if item in launches:
                runner.launch(*launches[item])
            elif isinstance(item, Kernel):
                item.executable.call(item.words, None)
            elif isinstance(item, Branch):
                self._block(item.blocks[0 if _holds(item.guard, item.words[0]) else 1], runner)
            elif isinstance(item, Repeat):
                self._repeat(item, runner)

    def _repeat(self, loop: Repeat, runner: Runner) -> None:
        (condition, body), guard = loop.blocks, loop.guard
        counter, control = ctypes.c_int64.from_address(loop.words[0]), self._control.words
        counter.value = 0
        while True:
            self._block(condition, runner)
            if counter.value >= loop.limit or control[_CANCEL]:
                return
            if guard and not _holds(guard, loop.words[1]):
                return
            self._block(body, runner)
            counter.value += 1


def _holds(guard: Guard, address: int) -> bool:
    return bool(_UNSIGNED[guard.size].from_address(address).value & guard.mask)
