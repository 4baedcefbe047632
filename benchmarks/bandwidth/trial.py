"""Checks one case against Numba, and times it beside its yardstick."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.integrate

import shoal
from benchmarks import machine, ode
from benchmarks.bandwidth.cases import CASES
from benchmarks.broad import with_numba, with_shoal
from benchmarks.broad.problems import Answer, Argument, Problem, answer
from benchmarks.broad.trial import Cell, fastest
from benchmarks.model import Job
from benchmarks.parallel import summary
from benchmarks.timing import checked

# Whether neighbours are alike: sorted by their parameter, they reach each time in the same step.
LORENZ = {"Lorenz, 400 times of t_eval": False, "Lorenz, 400 times of t_eval, sorted": True}
LORENZ_SIZES, TIMES = {"cuda": 10**6, "cpu": 10**4}, 400
# A batch is this many copies of one block, which spares the host making and checking gigabytes.
TILES = 20
Measure = Callable[[], dict[str, Any]]


def prepare(name: str, device: str, scale: float, repeats: int) -> Measure:
    """Gives the function that times the case. Its result is a row of the report."""
    if name in LORENZ:
        return _lorenz(device, max(1, round(LORENZ_SIZES[device] * scale)), LORENZ[name], repeats)
    case, wait = CASES[name], machine.synchronizer(device)
    problem = case.problem
    block = max(1, round(problem.sizes[device] * scale / TILES))
    arguments = problem.arguments(block)
    expected = _expected(problem, arguments)
    cells, jobs = {}, {}
    values = [_tiled(argument, device) for argument in arguments]
    for schedule in case.schedules:
        cells[schedule] = cell = {}
        try:
            _restore(arguments, values)
            job = with_shoal.job(problem, arguments, values, schedule=schedule)
            if difference := problem.disagreement(_last(job.run(), arguments, values), expected):
                cell["wrong"] = f"against Numba, {difference}"
            job.run()
            jobs[schedule] = job
        except Exception as error:
            cell["failed"] = summary(error)
    peers = {}
    if device == "cpu":
        whole = [dataclasses.replace(a, value=v) for a, v in zip(arguments, values, strict=True)]
        peers["numba"] = with_numba.jobs(problem, whole, device)[0]
        peers["numba"].run()
    wait()
    n = block * TILES
    return functools.partial(
        _measure, n, case.bytes_per_sample * n, cells, jobs, peers, device, repeats
    )


def _measure(
    n: int,
    size: float,
    cells: dict[str, Cell],
    jobs: dict[str, Job],
    peers: dict[str, Job],
    device: str,
    repeats: int,
) -> dict[str, Any]:
    wait = machine.synchronizer(device)
    with contextlib.ExitStack() as stack:
        if "numba" not in peers:
            peers = {**peers, "copy": stack.enter_context(_copy(int(size) // 2, device))}
        os.environ["SHOAL_NUM_THREADS"] = "1"
        best = fastest({arm: [job] for arm, job in (jobs | peers).items()}, wait, repeats)
    if device == "cpu" and jobs:
        os.environ["SHOAL_NUM_THREADS"] = str(machine.physical_cores())
        best |= fastest({"threads": [next(iter(jobs.values()))]}, wait, repeats)
    for arm, seconds in best.items():
        cells.setdefault(arm, {})["seconds"] = seconds
    return {"n": n, "bytes": size, "cells": cells}


def _lorenz(device: str, n: int, is_sorted: bool, repeats: int) -> Measure:
    rhos, times = np.random.default_rng(0).uniform(0, 21, n), np.linspace(*ode.SPAN, TIMES)
    rhos = np.sort(rhos) if is_sorted else rhos
    there, start = shoal.asarray(rhos, device), shoal.asarray(ode.START, device)
    options = {"args": (there,), "rtol": ode.TOLERANCE, "atol": ode.TOLERANCE}
    solve = functools.partial(shoal.ode.solve_ivp, ode.lorenz, ode.SPAN, start, "Tsit5", **options)
    saving, plain = Job(lambda: solve(t_eval=times), np.asarray), Job(solve, np.asarray)

    found, cell = saving.run().y[n - 1].numpy(), {}
    exact = scipy.integrate.solve_ivp(
        ode.lorenz, ode.SPAN, ode.START, "DOP853", times, args=(rhos[-1],), rtol=1e-12, atol=1e-12
    )
    if not np.allclose(found, exact.y, atol=1e-4):
        cell["wrong"] = "against SciPy, the last trajectory differs"
    plain.run()
    arms = ({"auto": cell}, {"auto": saving}, {"solve": plain})
    return functools.partial(_measure, n, 8 * 3 * TIMES * n, *arms, device, repeats)


def _expected(problem: Problem, arguments: list[Argument]) -> Answer:
    """Numba's answer for one block, with its sums scaled to the batch."""
    job = with_numba.jobs(problem, arguments, "cpu")[0]
    found = job.fetch(job.run())
    sums = sum(argument.role == "Accumulator" for argument in arguments)
    return [part * TILES if k >= len(found) - sums else part for k, part in enumerate(found)]


def _last(result: Any, arguments: list[Argument], values: list[Any]) -> Answer:
    """The answer in the batch's last block."""

    def block(array: Any) -> Any:
        return array[len(array) - len(array) // TILES :]

    blocks = [block(v) if a.is_per_sample else v for a, v in zip(arguments, values, strict=True)]
    return answer(block(result), arguments, blocks, with_shoal.fetch)


def _tiled(argument: Argument, device: str) -> Any:
    shape, dtype = argument.value.shape, argument.value.dtype
    if argument.is_per_sample:
        shape = (TILES * shape[0], *shape[1:])
    array = np.empty(shape, dtype) if device == "cpu" else shoal.empty(shape, dtype, device=device)
    _fill(array, argument.value)
    return array


def _restore(arguments: list[Argument], values: list[Any]) -> None:
    for argument, value in zip(arguments, values, strict=True):
        if argument.is_writable:
            _fill(value, argument.value)


def _fill(array: Any, block: np.ndarray) -> None:
    size = len(block)
    array[:size] = block
    for start in range(size, len(array), size):
        array[start : start + size] = array[:size]


@contextlib.contextmanager
def _copy(size: int, device: str) -> Iterator[Job]:
    """The driver's own copy, or NumPy's."""
    if device == "cpu":
        source, target = np.ones((2, size), np.uint8)
        yield Job(lambda: np.copyto(target, source), np.asarray)
        return
    from cuda.bindings import driver

    source, target = (checked(*driver.cuMemAlloc(size))[0] for _ in range(2))
    try:
        yield Job(lambda: checked(*driver.cuMemcpyDtoD(target, source, size)), np.asarray)
    finally:
        driver.cuMemFree(source)
        driver.cuMemFree(target)
