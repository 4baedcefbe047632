"""The timer of the benchmarks that are single scripts."""

import statistics
import time

REPEATS = 7


def seconds(function, before=lambda: None, repeats=REPEATS, clock=time.perf_counter) -> float:
    """The median time of `function`, after one run to warm up. `before` is not timed."""
    times = []
    for _ in range(1 + repeats):
        before()
        start = clock()
        function()
        times.append(clock() - start)
    return statistics.median(times[1:])


def checked(status, *results):
    """What a call of the CUDA driver gave."""
    if status:
        raise RuntimeError(status)
    return results
