"""Prepares measurements in parallel processes, and then takes them one after another.

Compiling and making inputs take far longer than the timed runs, and need no quiet machine.
"""

import math
import multiprocessing
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, wait
from typing import Any

from benchmarks import machine

TIMEOUT_SECONDS = 60
# A task is picklable. Calling it prepares, and gives the function that measures.
Task = Callable[[], Callable[[], Any]]


class Lost(Exception):
    """A task's process raised, died or hung."""


def run(tasks: Mapping[str, Task], processes: int | None = None) -> dict[str, Any]:
    """Each task's measurement, or a `Lost`."""
    most = processes or machine.logical_cpus()
    rounds = math.ceil(len(tasks) / most)
    # Each process pays for imports and a CUDA context, so none is started that saves no round.
    results = _attempt(tasks, math.ceil(len(tasks) / rounds))
    # A lost task may have shared its process with the one at fault, so each gets its own.
    lost = [name for name in tasks if isinstance(results[name], Lost) and len(tasks) > 1]
    for start in range(0, len(lost), most):
        again = {name: tasks[name] for name in lost[start : start + most]}
        results |= _attempt(again, len(again))
    return results


def _attempt(tasks: Mapping[str, Task], count: int) -> dict[str, Any]:
    start, workers = time.perf_counter(), [_Worker() for _ in range(count)]
    try:
        owners = _prepare(tasks, workers)
        prepared = time.perf_counter()
        results = {name: owners[name].ask(name) for name in tasks}
    finally:
        for worker in workers:
            worker.process.kill()
        for worker in workers:
            worker.process.join()
    spent = f"{prepared - start:.0f} s to prepare, {time.perf_counter() - prepared:.0f} s to time"
    print(spent, file=sys.stderr)
    return results


def _prepare(tasks: Mapping[str, Task], workers: list["_Worker"]) -> dict[str, "_Worker"]:
    waiting, idle, busy, owners = list(tasks), list(workers), {}, {}
    while waiting or busy:
        while waiting and idle:
            name, worker = waiting.pop(), idle.pop()
            if worker.lost:
                workers.append(worker := _Worker())
            worker.send((name, tasks[name]))
            owners[name] = busy[worker.pipe] = worker
        for pipe in wait(list(busy), TIMEOUT_SECONDS) or list(busy):
            idle.append(busy.pop(pipe))
            idle[-1].receive(0)
    return owners


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()
        self.lost: Lost | None = None

    def send(self, request: tuple[str, Task | None]) -> None:
        try:
            self.pipe.send(request)
        except ConnectionError:
            self.lost = Lost("the process died")

    def receive(self, timeout: float) -> Any:
        try:
            reply = self.pipe.recv() if self.pipe.poll(timeout) else Lost("no answer in time")
        except (EOFError, ConnectionError):
            reply = Lost("the process died")
        if isinstance(reply, Lost):
            self.lost = reply
            self.process.kill()
        return reply

    def ask(self, name: str) -> Any:
        if not self.lost:
            self.send((name, None))
        return self.lost or self.receive(TIMEOUT_SECONDS)


def _serve(pipe: Connection) -> None:
    prepared = {}
    while True:
        try:
            name, task = pipe.recv()
        except EOFError:
            return
        try:
            if task:
                prepared[name] = task()
            pipe.send(None if task else prepared.pop(name)())
        except Exception as error:
            traceback.print_exc()
            pipe.send(Lost(summary(error)))


def summary(error: Exception) -> str:
    """An exception in one short line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:200]
