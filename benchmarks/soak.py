"""Many calls and many graphs, which must leave memory flat.

Run with `python -m benchmarks.soak [cpu | cuda]`.
"""

import gc
import sys

import numpy as np

import shoal
from benchmarks import machine, report

CALLS, GRAPHS, READINGS = 10**5, 10**3, 4


@shoal.kernel
def halve(x, floor):
    assert x > 0
    while x > floor:
        x /= 2
    return x


def call(x: shoal.Array, stream: shoal.Stream, at: int) -> None:
    result = halve.options(stream=stream if at % 50 == 0 else None)(x[: 1 + at % 64], 1 + at / 1e6)
    if at % 1000 == 0 and not shoal.max(result) <= 1 + at / 1e6:
        raise RuntimeError("a call gave a wrong result")


def graph(x: shoal.Array, stream: shoal.Stream, at: int) -> None:
    y = x.copy()
    with shoal.Graph(device=x.device) as recorded:
        with shoal.loop(lambda: shoal.max(y) > 1, max_iterations=20 + at):
            y[...] = halve(y, 1e9) / 2
        total = shoal.sum(y)
    with recorded.launcher(stream=stream) as launcher:
        launcher.launch()
    if total.item() != 64 * 65 / 2 / 64:
        raise RuntimeError("a graph gave a wrong result")


def main(device: str = "cpu") -> None:
    x, stream, rows = shoal.asarray(np.arange(1.0, 65), device), shoal.Stream(device), []
    for name, work, count in (("calls", call, CALLS), ("graphs", graph, GRAPHS)):
        readings = []
        for part in shoal.Partition.split(count, READINGS):
            for at in range(part.offset, part.offset + part.count):
                work(x, stream, at)
            stream.synchronize()
            gc.collect()
            places = dict.fromkeys(("cpu", device))
            readings.append(" + ".join(f"{machine.memory(each) / 1e6:,.1f}" for each in places))
        rows.append([f"{count:,} {name}", *readings])
    title = "MB of the host" + (" + of the GPU" if device != "cpu" else "")
    print(report.table([title, *(f"after {at + 1}/{READINGS}" for at in range(READINGS))], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
