"""The cost of a warm call on 32 samples, beside what each library's own operation costs.

Run with `python -m benchmarks.calls cpu` or `cuda`. A time is that of one call among many in a row,
and ends when the device has finished the last of them.
"""

import statistics
import sys
import tempfile
import time

import numpy as np
import torch

import shoal

SAMPLES, ELEMENTS = 32, 10_000
TABLE = np.linspace(0, 1, 100)
CALLS, ROUNDS = 300, 9


@shoal.kernel
def line(x, a):
    return a * x + 1


@shoal.kernel
def power(x, n: shoal.Static):
    return x**n


@shoal.kernel
def jitter(x, rng: shoal.Rng):
    return x + rng.random()


@shoal.kernel
def looked_up(x):
    return x * TABLE[shoal.sample_index() % 100]


@shoal.kernel
def checked(x):
    assert x > 0
    return x


def decay(t, y, rate):
    return -rate * y


def microseconds(call, finish) -> float:
    times = []
    for _ in range(1 + ROUNDS):
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        finish()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times[1:]) / CALLS


def calls_on(x, out, plugin) -> dict:
    generator, scalar, y0 = shoal.rng(0), np.float32(2), x[:, None]
    calls = {
        "plain": lambda: line(x, 2.0),
        "`out=`": lambda: line(x, 2.0, out=out),
        "a keyword": lambda: line(x, a=2.0),
        "`.run`": lambda: line.run(x, 2.0),
        "a `Static`": lambda: power(x, 3),
        "a generator": lambda: jitter(x, generator),
        "a NumPy scalar": lambda: line(x, scalar),
        "a global table": lambda: looked_up(x),
        "a kernel that can fail": lambda: checked(x),
        "a plugin": lambda: plugin(x, 2.0),
        "`solve_ivp`": lambda: shoal.ode.solve_ivp(decay, (0, 1e-6), y0, args=(2.0,)),
    }
    return calls | ({"`a + 1`": lambda: x + 1} if isinstance(x, shoal.Array) else {})


def table(heading: list[str], rows: dict[str, list[float | None]]) -> None:
    print(f"\n| {' | '.join(heading)} |\n|---{'|--:' * (len(heading) - 1)}|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join('' if x is None else f'{x:.1f}' for x in cells)} |")


def main(device: str) -> None:
    is_gpu = device != "cpu"
    xp = __import__("cupy") if is_gpu else np
    finish = torch.cuda.synchronize if is_gpu else lambda: None
    makers = {
        "`shoal.Array`": lambda x: shoal.asarray(x, device),
        "CuPy" if is_gpu else "NumPy": xp.asarray,
        "PyTorch": lambda x: torch.from_numpy(x).to(device),
    }
    if is_gpu:
        stream = shoal.Stream(device)
        makers["`Array` on a stream"] = lambda x: shoal.asarray(x, stream=stream)
    capability = shoal.Device(device).properties.compute_capability
    with tempfile.TemporaryDirectory() as folder:
        target = "sm_{}{}".format(*capability) if is_gpu else "cpu"
        shoal.plugins.export(folder, {"line": (line, (np.ones(1), 2.0))}, target)
        plugin = shoal.plugins.Registry.load(folder)["line"]
    columns = []
    for make in makers.values():
        calls = calls_on(make(np.ones(SAMPLES)), make(np.ones(SAMPLES)), plugin)
        columns.append({name: microseconds(call, finish) for name, call in calls.items()})
    print(shoal.Device(device).properties.name)
    table(["µs", *makers], {name: [each.get(name) for each in columns] for name in columns[0]})

    x, out, tensor = xp.ones(SAMPLES), xp.ones(SAMPLES), makers["PyTorch"](np.ones(SAMPLES))
    peers = {"PyTorch's `t + 1`": lambda: tensor + 1}
    if is_gpu:
        theirs = xp.ElementwiseKernel("T x, T a", "T y", "y = a * x + 1", "line")
        peers["CuPy's `ElementwiseKernel`"] = lambda: theirs(x, 2.0)
        peers["the same, with `out`"] = lambda: theirs(x, 2.0, out)
        peers["the same, with a wait for each"] = lambda: (
            theirs(x, 2.0),
            xp.cuda.runtime.deviceSynchronize(),
        )
    table(["peer", "µs"], {name: [microseconds(call, finish)] for name, call in peers.items()})

    rows: dict[str, list[float | None]] = {"sum": [], "cumsum": [], "compact": []}
    values = np.random.default_rng(0).random(ELEMENTS)
    heading = [f"µs, {ELEMENTS:,} elements"]
    for name, make in list(makers.items())[1:3]:
        x, masks = make(values), [make(values < 0.5 + at / 1000) for at in range(CALLS // 10)]

        def masked(keep, masks=masks):
            masks.append(masks.pop(0))  # so that the count changes
            return keep(masks[0])

        heading += [f"shoal on {name}", name]
        for row, *arms in (
            ("sum", lambda x=x: shoal.sum(x), x.sum),
            ("cumsum", lambda x=x: shoal.cumsum(x), lambda x=x: x.cumsum(0)),
            (
                "compact",
                lambda x=x, f=masked: f(lambda m: shoal.compact(x, m)),
                lambda x=x, f=masked: f(x.__getitem__),
            ),
        ):
            rows[row] += [microseconds(arm, finish) for arm in arms]
    table(heading, rows)


if __name__ == "__main__":
    main(sys.argv[1])
