"""The cost of a warm call on 32 samples, beside what each library's own operation costs.

Run with `python -m benchmarks.calls cpu` or `cuda`. A time is that of one call among many in a row,
and ends when the device has finished the last of them.
"""

import functools
import importlib
import itertools
import statistics
import sys
import tempfile
import time

import numpy as np
import torch

import shoal

SAMPLES, ELEMENTS = 32, 10_000
TABLE = np.linspace(0, 1, 100)
CALLS, ROUNDS = 300, 15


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


def microseconds(arms: dict, finish) -> dict:
    """The arms take turns, so that a busy moment of the machine does not favour one."""
    times = {name: [] for name in arms}
    for _ in range(1 + ROUNDS):
        for name, call in arms.items():
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            finish()
            times[name].append(time.perf_counter() - start)
    return {name: 1e6 * statistics.median(each[1:]) / CALLS for name, each in times.items()}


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


def primitives_on(name: str, make) -> dict:
    values = np.random.default_rng(0).random(ELEMENTS)
    x = make(values)
    masks = itertools.cycle([make(values < 0.5 + at / 1000) for at in range(30)])
    return {
        ("sum", f"shoal on {name}"): lambda: shoal.sum(x),
        ("sum", name): x.sum,
        ("cumsum", f"shoal on {name}"): lambda: shoal.cumsum(x),
        ("cumsum", name): lambda: x.cumsum(0),
        ("compact", f"shoal on {name}"): lambda: shoal.compact(x, next(masks)),
        ("compact", name): lambda: x[next(masks)],
    }


def peers_on(device: str) -> dict:
    tensor = torch.ones(SAMPLES, dtype=torch.float64, device=device)
    if device == "cpu":
        return {("the library's own", "PyTorch"): lambda: tensor + 1}
    import cupy

    x, out, wait = cupy.ones(SAMPLES), cupy.ones(SAMPLES), cupy.cuda.runtime.deviceSynchronize
    theirs = cupy.ElementwiseKernel("T x, T a", "T y", "y = a * x + 1", "line")
    return {
        ("the library's own", "CuPy"): lambda: theirs(x, 2.0),
        ("the library's own", "PyTorch"): lambda: tensor + 1,
        ("the same, with `out`", "CuPy"): lambda: theirs(x, 2.0, out),
        ("the same, with a wait for each", "CuPy"): lambda: (theirs(x, 2.0), wait()),
    }


def table(title: str, cells: dict) -> None:
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    print(f"\n| {title} | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for row in rows:
        shown = (f"{cells[row, each]:.1f}" if (row, each) in cells else "" for each in columns)
        print(f"| {row} | {' | '.join(shown)} |")


def main(device: str) -> None:
    is_gpu = device != "cpu"
    torch.set_num_threads(1)  # its threads only slow work of this size
    finish = torch.cuda.synchronize if is_gpu else lambda: None
    others = {"CuPy": importlib.import_module("cupy").asarray} if is_gpu else {"NumPy": np.asarray}
    others["PyTorch"] = lambda x: torch.from_numpy(x).to(device)
    makers = {**others, "`Array`": lambda x: shoal.asarray(x, device)}
    if is_gpu:
        makers["`Array` on a stream"] = functools.partial(
            shoal.asarray, stream=shoal.Stream(device)
        )
    capability = shoal.Device(device).properties.compute_capability
    with tempfile.TemporaryDirectory() as folder:
        target = "sm_{}{}".format(*capability) if is_gpu else "cpu"
        shoal.plugins.export(folder, {"line": (line, (np.ones(1), 2.0))}, target)
        plugin = shoal.plugins.Registry.load(folder)["line"]
    calls, primitives = {}, {}
    for name, make in makers.items():
        arms = calls_on(make(np.ones(SAMPLES)), make(np.ones(SAMPLES)), plugin)
        calls |= {(row, name): arm for row, arm in arms.items()}
    for name, make in others.items():
        primitives |= primitives_on(name, make)
    print(shoal.Device(device).properties.name)
    table("µs", microseconds(calls | peers_on(device), finish))
    table(f"µs, {ELEMENTS:,} elements", microseconds(primitives, finish))


if __name__ == "__main__":
    main(sys.argv[1])
