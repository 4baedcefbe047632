"""Tunes and times solvers, each in a process of its own.

An arm is a module `with_<name>`. Its `settings(contest)` names what is worth trying, and its
`prepare(contest, setting, rtol)` gives a `Run`. Arms compile side by side, and are timed in turn.
"""

import contextlib
import functools
import importlib
import math
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from benchmarks.ode.contests import Contest
from benchmarks.timing import seconds

REPEATS, ATTEMPTS = 5, 12
TIGHTEST, LOOSEST = 2.3e-16, 1e-2
# The seconds after which a search tries no further tolerance, and a process is given up.
SEARCH, PATIENCE = 25, 50


class Run(NamedTuple):
    """A solver that is ready. `ends` gives final states, and `seconds` the whole batch's time."""

    ends: Callable[[], np.ndarray]
    seconds: Callable[[], float]


def on_one_thread(solve):
    return Run(solve, lambda: seconds(solve, repeats=3, clock=time.process_time))


class Entry(NamedTuple):
    """An arm with one setting, which must keep its error within `allowed`."""

    arm: str
    setting: str
    contest: Contest
    reference: np.ndarray
    allowed: float

    def __str__(self):
        return f"{self.contest.title} to {self.allowed:.1e}, {self.arm}, {self.setting}"


class Figure(NamedTuple):
    """What an entry achieved."""

    setting: str
    rtol: float
    error: float
    seconds: float


def module_of(arm):
    return importlib.import_module(f"benchmarks.ode.with_{arm.lower()}")


@functools.cache
def prepared(arm, contest, setting, rtol):
    return module_of(arm).prepare(contest, setting, rtol)


def loosest_tolerance(error_at, allowed, slack):
    """The loosest tolerance tried whose error is allowed, or else the best, with that error.

    The search ends at an error within a factor `slack` of what is allowed.
    """
    rtol, errors, deadline = allowed, {}, time.monotonic() + SEARCH
    while len(errors) < ATTEMPTS and rtol not in errors:
        error = errors[rtol] = error_at(rtol)
        if allowed / slack <= error <= allowed or time.monotonic() > deadline:
            break
        passed = max((each for each in errors if errors[each] <= allowed), default=0)
        failed = min((each for each in errors if each > passed), default=math.inf)
        rtol *= np.clip(allowed / math.sqrt(slack) / max(error, 1e-300), 1e-3, 100)
        if not passed < rtol < failed:
            rtol = math.sqrt(passed * failed) if passed else failed / 2
        rtol = float(np.clip(rtol, TIGHTEST, LOOSEST))
    passed = [each for each in errors if errors[each] <= allowed]
    rtol = max(passed) if passed else min(errors, key=errors.get)
    return rtol, errors[rtol]


def tune(entry):
    def error_at(rtol):
        run = prepared(entry.arm, entry.contest, entry.setting, rtol)
        return entry.contest.error(run.ends(), entry.reference)

    # A peer compiles for each tolerance. It loses nothing by slack, since shoal matches its error.
    slack = 1.1 if entry.arm == "shoal" else 2
    start = time.monotonic()
    found = loosest_tolerance(error_at, entry.allowed, slack)
    log(f"{entry}: tuned in {time.monotonic() - start:.0f} s")
    return found


def time_of(entry, rtol):
    return prepared(entry.arm, entry.contest, entry.setting, rtol).seconds()


class Worker:
    """A fresh process, which starts at its first call."""

    def __init__(self, label):
        self.label, self.pool = label, None

    def call(self, function, *args):
        """The function's result, or None after saying why there is none."""
        self.pool = self.pool or multiprocessing.get_context("spawn").Pool(1)
        try:
            return self.pool.apply_async(function, args).get(PATIENCE)
        except Exception as error:
            log(f"{self.label}: {error!r:.300}")
            self.close()

    def close(self):
        if self.pool:
            self.pool.terminate()


def log(line):
    print(line, file=sys.stderr, flush=True)


def side_by_side(function, *columns):
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(function, *columns))


def in_fresh_process(function, *args):
    with contextlib.closing(Worker(function.__name__)) as worker:
        return worker.call(function, *args)


def best_figures(groups):
    """For each named list of entries, the fastest that is accurate enough, or else the nearest."""
    entries = [(name, entry) for name, group in groups.items() for entry in group]
    figures = {}
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(contextlib.closing(Worker(each))) for _, each in entries]
        tuned = side_by_side(lambda worker, each: worker.call(tune, each[1]), workers, entries)
        for (name, entry), worker, found in zip(entries, workers, tuned, strict=True):
            if found and (taken := worker.call(time_of, entry, found[0])):
                log(f"{entry}: {1e3 * taken:,.2f} ms, error {found[1]:.1e} at {found[0]:.1e}")
                rank = max(found[1], entry.allowed), taken
                figures.setdefault(name, []).append((rank, Figure(entry.setting, *found, taken)))
    return {name: min(ranked)[1] for name, ranked in figures.items()}
