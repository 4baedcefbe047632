"""Two-body orbits by an adaptive 7(8) pair: a dear step, about 500 times a sample."""

from benchmarks import rows
from benchmarks.model import Arm, Case, Problem, largest_difference

T_END = 64.0
TOL = 1e-10

# "eagle" has the same expressions as shoal's kernel. Here its powers are rewritten by hand.
EAGLE_TUNED = Arm("eagle tuned", "eagle", options={"tuned": True})


def problem(n: int) -> Problem:
    # Imported here so that listing the rows loads no library.
    from shoal._demo.kepler import exact_states, initial_states

    start = initial_states(n)
    inputs = {"y": start, "t_end": T_END, "tol": TOL}
    return Problem(inputs, largest_difference(exact_states(start, T_END)), tolerance=1e-6)


def cases(device: str) -> list[Case]:
    n = 10**4 if device == "cpu" else 10**6
    found = [
        rows.throughput("kepler", "", device, n, eagle=(rows.EAGLE, EAGLE_TUNED)),
        rows.first_call("kepler", device, 1000),
    ]
    if device == "cpu":
        found.append(rows.scaling("kepler", "", 50_000))
    return found
