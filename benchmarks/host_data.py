"""Whole calls from NumPy through the GPU and back, beside the same with the data on the device.

Run with `python -m benchmarks.host_data`. CuBIE's row is left out if it is not installed.
"""

import functools
import importlib.util
import math

import numpy as np
import scipy.integrate

import shoal
from benchmarks.ode.problems import lorenz
from benchmarks.timing import seconds

COUNT, END, TOLERANCE = 10**6, 1.0, 1e-5
START = [1.0, 0.0, 0.0]
CHECKED = np.s_[:: COUNT // 20]


@shoal.kernel
def wave(x, phase):
    return math.sin(x + phase)


@shoal.kernel
def spiral(state: shoal.Vec[4], turns):
    for _ in range(turns):
        state = state + 1e-3 * np.roll(state, 1)
    return state


def sweep(y0, rhos, **options):
    return shoal.ode.solve_ivp(
        lorenz, (0, END), y0, "Tsit5", args=(rhos,), rtol=TOLERANCE, atol=TOLERANCE, **options
    ).y_final


def with_cubie(y0, rhos):
    np.row_stack = np.vstack  # numba-cuda still names it
    import cubie

    system = cubie.create_ODE_system(
        ["dx = 10 * (y - x)", "dy = x * (rho - z) - y", "dz = x * y - 8 / 3 * z"],
        states=dict(zip("xyz", START, strict=True)),
        parameters={"rho": 21.0},
        precision=np.float32,
    )
    solver = cubie.Solver(
        system, algorithm="tsit5", rtol=TOLERANCE, atol=TOLERANCE, output_types=["state"]
    )
    columns, parameters = np.ascontiguousarray(y0.T), rhos[None]
    return lambda: solver.solve(columns, parameters, duration=END).time_domain_array[-1].T


def row(name: str, on_host, on_device=None, error: float | None = None) -> None:
    times = [
        f"{1e3 * seconds(each, repeats=15):.2f}" if each else "" for each in (on_host, on_device)
    ]
    print(
        f"| {name} | {' | '.join(times)} | {'' if error is None else f'{error:.1e}'} |", flush=True
    )


def main() -> None:
    print(shoal.Device("cuda").properties.name)
    print("\n| ms | from NumPy | on the device | error |\n|---|--:|--:|--:|")
    rhos = np.linspace(0, 21, COUNT, dtype=np.float32)
    y0 = np.tile(np.float32(START), (COUNT, 1))
    solve = scipy.integrate.solve_ivp
    runs = (
        solve(lorenz, (0, END), START, args=(rho,), rtol=1e-11, atol=1e-11) for rho in rhos[CHECKED]
    )
    exact = np.array([run.y[:, -1] for run in runs])
    there = [shoal.asarray(each, "cuda") for each in (y0, rhos)]
    error = np.abs(sweep(y0, rhos, device="cuda")[CHECKED] - exact).max()
    row(
        "Lorenz, 10⁶ in float32",
        lambda: sweep(y0, rhos, device="cuda"),
        lambda: sweep(*there),
        error,
    )
    row("the same, with one `y0` for all", lambda: sweep(START, rhos, device="cuda"))
    if importlib.util.find_spec("cubie"):
        theirs = with_cubie(y0, rhos)
        row("CuBIE", theirs, error=np.abs(theirs()[CHECKED] - exact).max())
    for name, kernel, shape, number in (
        ("`sin`, 2¹⁸ in float64", wave, 2**18, 1.0),
        ("`sin`, 2²⁵ in float64", wave, 2**25, 1.0),
        ("1,000 steps of a `Vec[4]`, 2²²", spiral, (2**22, 4), 1000),
    ):
        here = np.random.default_rng(0).random(shape)
        moved, sent = shoal.asarray(here, "cuda"), kernel.options(device="cuda")
        row(name, functools.partial(sent, here, number), functools.partial(kernel, moved, number))


if __name__ == "__main__":
    main()
