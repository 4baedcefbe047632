"""What graphs cost to record, change and replay: `python -m benchmarks.graphs cpu` or `cuda`."""

import sys
import time

import numpy as np

import shoal
from benchmarks.timing import seconds

SAMPLES, CHAIN, PASSES = 1000, 100, 1000
LAUNCHES = 20
RELAXED, RATE, TOLERANCE = 10_000, 0.01, 0.99**999.5


@shoal.kernel
def increment(x):
    return x + 1.0


@shoal.kernel
def relax(x, target):
    x += RATE * (target - x)
    return x, abs(target - x)


def finished(run):
    return lambda: (run.launch(), run.synchronize())


def chain(device, nodes, samples=SAMPLES):
    x = shoal.zeros(samples, device=device)
    with shoal.Graph(batched=x) as graph:
        for _ in range(nodes):
            increment(x, out=x)
    return graph.launcher(), x


def growth(device, nodes):
    """Microseconds for each node."""
    marks = [time.perf_counter()]
    run, x = chain(device, nodes, 32)
    marks.append(time.perf_counter())
    finished(run)()
    marks.append(time.perf_counter())
    assert x[0].item() == nodes
    replay = seconds(finished(run))
    sizes = iter(range(1, 32))
    resized = seconds(lambda: (run.resize(next(sizes)), finished(run)()), repeats=3) - replay
    record, lower = 1e6 * np.diff(marks) / nodes
    replay, resized = 1e6 * replay / nodes, 1e6 * resized / nodes
    return f"| {nodes:,} | {record:.0f} | {lower - replay:.0f} | {resized:.1f} | {replay:.2f} |"


def launch_cost(nodes):
    run, _ = chain("cuda", nodes)
    return seconds(lambda: [run.launch() for _ in range(LAUNCHES)], run.synchronize) / LAUNCHES


def against_the_driver():
    from benchmarks import graphs_by_hand

    run, x = chain("cuda", CHAIN)
    with shoal.Graph("cuda") as graph, shoal.loop(max_iterations=PASSES):
        increment(x, out=x)
    for name, ours, theirs in (
        (f"chain of {CHAIN}", run, graphs_by_hand.chain(SAMPLES, CHAIN)),
        (f"loop of {PASSES:,}", graph.launcher(), graphs_by_hand.loop(SAMPLES, PASSES)),
    ):
        a, b = seconds(finished(ours), repeats=31), seconds(theirs, repeats=31)
        print(f"- {name}: {1e6 * a:,.0f} µs, by hand {1e6 * b:,.0f} µs ({a / b:.2f}x)")


def against_cupy():
    import cupy

    targets = np.linspace(0, 1, RELAXED)
    target, x, error = (shoal.asarray(each, "cuda") for each in (targets, 0 * targets, targets))
    with shoal.Graph("cuda") as graph:
        x[...], error[...] = 0, 1
        with shoal.loop(lambda: shoal.max(error) > TOLERANCE, max_iterations=10**6) as passes:
            relax(x, target, out=(x, error))
    step = cupy.ElementwiseKernel("T t", "T x, T e", f"x += {RATE} * (t - x); e = abs(t - x)")
    t = cupy.asarray(targets)

    def in_cupy():
        x, error, count = cupy.zeros_like(t), cupy.ones_like(t), 0
        while error.max().item() > TOLERANCE:
            step(t, x, error)
            count += 1
        assert count == passes.count.item() == PASSES

    a, b = seconds(finished(graph.launcher())), seconds(in_cupy)
    print(f"- relaxation: {1e3 * a:.1f} ms, a fused CuPy loop {1e3 * b:.1f} ms ({b / a:.1f}x)")


def main(device):
    print(shoal.Device(device).properties.name)
    finished(chain(device, 2, 32)[0])()
    print("\n| nodes | record | lower | resize | replay |\n" + "|---" * 5 + "|")
    for nodes in (1000, 10_000):
        print(growth(device, nodes), flush=True)
    if device != "cpu":
        print()
        for nodes in (1, 100, 1000):
            print(f"- launch() of {nodes:,} nodes: {1e6 * launch_cost(nodes):.1f} µs of the host")
        against_the_driver()
        against_cupy()


if __name__ == "__main__":
    main(sys.argv[1])
