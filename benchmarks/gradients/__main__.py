"""Run with `python -m benchmarks.gradients cpu` or `cuda`. The CPU uses one thread.

Every slope is checked: against differences for a few samples, and each peer's against shoal's.
"""

import importlib
import os
import sys

import numpy as np

import shoal
from benchmarks.gradients.workloads import FORWARD, REVERSE
from benchmarks.timing import seconds

SAMPLES = {"cpu": 20_000, "cuda": 10**6}
CHECKED, REPEATS = 16, 5
PEERS = {"JAX or diffrax": "with_jax", "eagle's reverse": "with_eagle"}


def placed(arguments, device):
    return [shoal.asarray(x, device) if hasattr(x, "shape") else x for x in arguments]


def by_differences(kernel, arguments, directions):
    def moved(step):
        pairs = zip(arguments, directions, strict=True)
        return kernel(*(x if way is None else x + step * way for x, way in pairs))

    return (moved(1e-6) - moved(-1e-6)) / 2e-6


def require_close(found, expected, share):
    """Within a share of the largest, in most samples: a few straddle a change of step."""
    found, expected = np.asarray(found), np.asarray(expected)
    errors = np.abs(found - expected).reshape(len(expected), -1).max(axis=1)
    assert np.median(errors) <= share * np.median(np.abs(expected).reshape(len(errors), -1).max(1))


def peer_ratio(module, name, arguments, argnums, ours, time):
    try:
        run = importlib.import_module(f"benchmarks.gradients.{module}").jacobian(
            name, arguments, argnums
        )
    except ImportError:
        return "not installed"
    if run is None:
        return ""
    for theirs, own in zip(run(), ours, strict=True):
        require_close(theirs.get() if hasattr(theirs, "get") else theirs, own, 1e-4)
    return f"{seconds(run, repeats=2) / time:,.0f}x"


def forward_row(name, workload, device, peers):
    kernel, make, argnums = workload
    arguments, jacobian = make(SAMPLES[device]), shoal.jacfwd(kernel, argnums)
    there, count = placed(arguments, device), sum(arguments[at][0].size for at in argnums)
    ways = [
        np.ones(x.shape[1:]) if at == argnums[0] else None
        for at, x in enumerate(map(np.asarray, arguments))
    ]
    few = [x[:CHECKED] if hasattr(x, "shape") else x for x in arguments]
    found = [x.numpy() for x in jacobian(*there)]
    along = found[0].reshape(*found[0].shape[: found[0].ndim - ways[argnums[0]].ndim], -1).sum(-1)
    require_close(along[:CHECKED], by_differences(kernel, few, ways), 1e-2)
    tangents = [None if way is None else shoal.asarray(way, device) for way in ways]
    require_close(shoal.jvp(kernel, there, tangents)[1].numpy(), along, 1e-4)
    value, one, whole = (
        seconds(run, repeats=REPEATS)
        for run in (
            lambda: kernel(*there),
            lambda: shoal.jvp(kernel, there, tangents),
            lambda: jacobian(*there),
        )
    )
    ratios = [peer_ratio(module, name, arguments, argnums, found, whole) for module in peers]
    return name, f"{1e3 * value:,.2f}", f"{one / value:.2f}", count, f"{whole / value:.2f}", *ratios


def reverse_row(name, workload, device):
    kernel, make, (at,) = workload
    arguments = make(SAMPLES[device])
    there = placed(arguments, device)

    def gradient():
        return shoal.vjp(kernel, *there)[1](1.0)[at].numpy()

    ways = [np.cos(x) if place == at else None for place, x in enumerate(arguments)]
    along = shoal.jvp(kernel.options(device=device), arguments, ways)[1]
    require_close(along, by_differences(kernel.options(device=device), arguments, ways), 1e-4)
    assert np.isclose(np.vdot(gradient(), ways[at]), along.sum(), rtol=1e-6)
    value, both = (seconds(run, repeats=REPEATS) for run in (lambda: kernel(*there), gradient))
    return name, f"{1e3 * value:,.2f}", f"{both / value:.2f}"


def print_table(heading, rows):
    print(
        "", "| " + " | ".join(heading) + " |", "|---" + "|--:" * (len(heading) - 1) + "|", sep="\n"
    )
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def main(device, *options):
    os.environ["SHOAL_NUM_THREADS"], os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "1", "false"
    peers = PEERS if device == "cuda" and "--alone" not in options else {}
    print(f"{shoal.Device(device).properties.name}, {SAMPLES[device]:,} samples")
    print_table(
        ["forward", "value, ms", "`jvp`, in values", "k", "`jacfwd`, in values", *peers],
        (forward_row(*each, device, peers.values()) for each in FORWARD.items()),
    )
    print_table(
        ["reverse", "value, ms", "`vjp` and its pullback, in values"],
        (reverse_row(*each, device) for each in REVERSE.items()),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
