"""A plugin beside the kernel that it was exported from.

Run with `python -m benchmarks.plugins [cpu | cuda]`.
"""

import functools
import os
import sys
import tempfile

import numpy as np

import shoal
from benchmarks.report import duration
from benchmarks.timing import seconds
from benchmarks.workloads import kepler, oscillator
from benchmarks.workloads.oscillator.with_shoal import oscillator as oscillate
from shoal._demo.kepler import orbit


def compare(name: str, kernel: shoal.Kernel, inputs: dict, device: str) -> str:
    capability = shoal.Device(device).properties.compute_capability
    with tempfile.TemporaryDirectory() as folder:
        target = "sm_{}{}".format(*capability) if capability else "cpu"
        shoal.plugins.export(folder, {name: (kernel, inputs)}, target)
        plugin = shoal.plugins.Registry.load(folder)[name]
    there = {k: shoal.asarray(x, device) if np.ndim(x) else x for k, x in inputs.items()}
    calls = [functools.partial(each, **there) for each in (kernel, plugin)]
    if not np.array_equal(*(call()[0].numpy() for call in calls)):
        raise RuntimeError("the plugin and the kernel disagree")
    own, exported = map(seconds, calls)
    return f"| {name} | {duration(own)} | {duration(exported)} | {exported / own:.2f}x |"


def main(device: str = "cpu") -> None:
    os.environ["SHOAL_NUM_THREADS"] = "1"
    n = 10**4 if device == "cpu" else 10**6
    print(shoal.Device(device).properties.name, end="\n\n")
    print("| | kernel | plugin | time |\n" + "|---" * 4 + "|")
    print(compare("kepler", orbit, kepler.problem(n).inputs, device))
    spread = oscillator.problem(max(n, 200_000), "spread", "float64")
    print(compare("oscillator spread", oscillate, spread.inputs, device))


if __name__ == "__main__":
    main(*sys.argv[1:])
