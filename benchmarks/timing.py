"""The timer of the benchmarks that are single scripts."""

import statistics
import time

REPEATS = 7


def seconds(function, before=lambda: None, repeats: int = REPEATS) -> float:
    """The median time of `function`, after one run to warm up. `before` is not timed."""
    times = []
    for _ in range(1 + repeats):
        before()
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def checked(status, *results):
    """What a call of the CUDA driver gave."""
    if status:
        raise RuntimeError(status)
    return results
