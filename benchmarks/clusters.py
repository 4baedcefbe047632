"""Two one-thread Dask workers against one, and what a task and a byte cost.

Run with `python -m benchmarks.clusters`. It prints the figures of docs/clusters.md.
"""

import contextlib
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from distributed import Client, LocalCluster

import shoal
from benchmarks import machine

SECONDS = 10.0
REPEATS = 3
BILLION = 10**9
TASK_BYTES = 2**23


@shoal.kernel
def shot(speed, angle, drag=0.002, dt=1e-3):
    x = y = 0.0
    vx, vy = speed * math.cos(angle), speed * math.sin(angle)
    while y >= 0.0:
        k = drag * math.hypot(vx, vy)
        vx -= dt * k * vx
        vy -= dt * (9.81 + k * vy)
        x += dt * vx
        y += dt * vy
    return x


@shoal.kernel
def add(x, y):
    return x + y


@contextlib.contextmanager
def cluster(workers: int):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=workers, **settings) as local, Client(local) as client:
        yield client


def shots(n: int) -> tuple[np.ndarray, np.ndarray]:
    return np.linspace(50, 90, n), np.random.default_rng(0).uniform(0.2, 1.2, n)


def best(kernel, args, expected, repeats=REPEATS) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        found = kernel(*args)
        times.append(time.perf_counter() - started)
        if not np.array_equal(found, expected):
            raise RuntimeError("the cluster's results differ from the local ones")
    return min(times)


def tasks_of(client: Client, call) -> int:
    def executed() -> int:
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = executed()
    call()
    return executed() - before


def main() -> None:
    os.environ["SHOAL_NUM_THREADS"] = "1"
    trial = shots(20_000)
    n = round(20_000 * SECONDS / best(shot, trial, shot(*trial)), -3)
    args = shots(n := int(n))
    started = time.perf_counter()
    expected = shot(*args)
    local = time.perf_counter() - started
    # What the machine gives two threads with no traffic at all, which no cluster on it can beat.
    with ThreadPoolExecutor(2) as threads:
        ceiling = best(shot.options(executor=threads), args, expected, repeats=1)

    seconds = {}
    for workers in (1, 2):
        with cluster(workers) as client:
            (spread := shot.options(executor=client))(*trial)
            seconds[workers] = best(spread, args, expected)
    with cluster(2) as client:
        spread = add.options(executor=client)
        few, many = np.ones(2**13), np.random.default_rng(0).random(2**24)
        tasks = tasks_of(client, lambda: spread(few, few))
        per_task = best(spread, (few, few), 2 * few, repeats=10) / tasks
        per_call = best(spread, (1.0, 1.0), 2.0, repeats=10)
        rate = 3 * many.nbytes / best(spread, (many, many[::-1].copy()), many + many[::-1])

    print(machine.describe(["cpu"])["CPU"], end="\n\n")
    print("| figure | |\n|---|---|")
    print(f"| {n:,} shots, one local thread | {local:.2f} s |")
    print(f"| on one worker | {seconds[1]:.2f} s, so {1e6 * seconds[1] / n:.1f} µs a sample |")
    print(f"| on two workers | {seconds[2]:.2f} s, {seconds[1] / seconds[2]:.2f}x one worker |")
    print(f"| on two local threads | {ceiling:.2f} s |")
    print(f"| a call with one sample | {1e3 * per_call:.0f} ms |")
    print(f"| each of many small tasks | {1e3 * per_task:.1f} ms |")
    print(f"| traffic in full tasks, their overhead included | {rate / 1e6:.0f} MB/s |")

    traffic, work = 24 * BILLION, seconds[1] / n * BILLION
    print(f"\nA billion shots: {traffic / 1e9:.0f} GB in {traffic / TASK_BYTES:,.0f} tasks.")
    print(f"Traffic takes {traffic / rate:.0f} s, and computing {work:,.0f} s on one worker.")
    print(f"The two are equal at {work / (traffic / rate):,.0f} workers.")


if __name__ == "__main__":
    main()
