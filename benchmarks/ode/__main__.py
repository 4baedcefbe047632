"""Run with `python -m benchmarks.ode cpu` or `cuda`. The CPU uses one thread.

Each peer runs with the fastest of its settings that reach a goal, and shoal with the fastest of its
methods whose error is no larger than the peer's. Every attempt is listed on the standard error.
"""

import argparse
import dataclasses
import json
import multiprocessing
import os
from pathlib import Path

import numpy as np

import shoal
from benchmarks.ode import arms, with_shoal
from benchmarks.ode.arms import Entry, Figure
from benchmarks.ode.contests import CONTESTS, FIRST_CALLS, SMALLEST_KEPLER_ERROR

ALONE = "first-call", "smallest-error"


def references(contests):
    with multiprocessing.get_context("spawn").Pool() as pool:
        return {
            name: np.array(pool.starmap(contest.problem.reference, contest.checked_samples()))
            for name, contest in contests.items()
        }


def measure_peers(contests):
    """For each contest whose peer is installed: its version, its figure and the reference."""
    modules = {}
    for name, contest in contests.items():
        try:
            modules[name] = arms.module_of(contest.peer)
        except ImportError as error:
            arms.log(f"{contest.peer} is skipped: {error}")
    groups, exact = {}, references({name: contests[name] for name in modules}) if modules else {}
    for name, module in modules.items():
        contest = contests[name]
        groups[name] = [
            Entry(contest.peer, setting, contest, exact[name], contest.goal)
            for setting in module.settings(contest)
        ]
    return {
        name: {"version": modules[name].VERSION, "figure": best, "reference": exact[name].tolist()}
        for name, best in arms.best_figures(groups).items()
    }


def kept_peers(contests, path):
    kept = json.loads(path.read_text()) if path and path.exists() else {}
    measured = measure_peers({name: each for name, each in contests.items() if name not in kept})
    if path and measured:
        path.write_text(json.dumps(kept | measured))
    return kept | measured


def measure_shoal(contests, peers, is_wanted):
    groups = {}
    for name in contests.keys() & peers.keys():
        reference, error = np.array(peers[name]["reference"]), Figure(*peers[name]["figure"]).error
        groups[name] = [
            Entry("shoal", setting, contests[name], reference, error)
            for setting in filter(is_wanted, with_shoal.settings(contests[name]))
        ]
    return arms.best_figures(dict(sorted(groups.items())))


def verdict(target, is_met):
    return target if is_met else f"{target}, **missed**"


def contest_row(contest, peer, ours):
    def cells(figure):
        return f"{1e3 * figure.seconds:,.2f}", f"{figure.error:.1e}"

    start = contest.title, f"{contest.count:,}"
    if not peer:
        return *start, f"{contest.peer} did not run", *[""] * 7
    theirs = Figure(*peer["figure"])
    is_accurate = ours and ours.error <= theirs.error
    ratio = theirs.seconds / ours.seconds if is_accurate else 0
    shown = f"{ratio:,.{2 if ratio < 10 else 0}f}x" if is_accurate else "error not reached"
    return (
        *start,
        f"{contest.peer} {peer['version']}, {theirs.setting}",
        *cells(theirs),
        *((ours.setting, *cells(ours)) if ours else ("did not run", "", "")),
        shown if ours else "",
        verdict(f"{contest.target}x", ratio >= contest.target) if contest.target else "",
    )


def rows_alone(device, names, is_wanted):
    """What is measured without a peer, with the largest figure that meets its target."""
    jobs = []
    if "first-call" in names:
        jobs += [
            (f"first call of {title}, s", method, most, ".1f", with_shoal.first_call, each, device)
            for title, (each, most) in FIRST_CALLS.items()
            for method in filter(is_wanted, with_shoal.STIFF)
        ]
    if "smallest-error" in names:
        orbits = dataclasses.replace(CONTESTS["cpu"]["kepler"], device=device)
        title, measure = "smallest error of Kepler", with_shoal.smallest_error
        jobs += [
            (title, method, SMALLEST_KEPLER_ERROR, ".1e", measure, orbits)
            for method in filter(is_wanted, with_shoal.EXPLICIT[1:])
        ]

    def row(job):
        title, method, most, style, *call = job
        found = arms.in_fresh_process(*call, method)
        shown = "did not finish" if found is None else format(found, style)
        return title, method, shown, verdict(f"{most:g}", found is not None and found <= most)

    return arms.side_by_side(row, jobs)


def print_table(heading, alignment, rows):
    if rows:
        rule = ["--:" if side == ">" else "---" for side in alignment]
        print("", *("| " + " | ".join(row) + " |" for row in (heading, rule, *rows)), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=CONTESTS)
    parser.add_argument("names", nargs="*", help="what to measure; by default, everything")
    parser.add_argument("--peers", type=Path, help="a file that keeps peers' figures between runs")
    parser.add_argument("--methods", nargs="*", help="the only methods of shoal's to try")
    given = parser.parse_args()
    choices = [*CONTESTS[given.device], *ALONE]
    if unknown := set(given.names) - set(choices):
        parser.error(f"There is no {min(unknown)}. Choose from {', '.join(choices)}.")
    for variable in ("SHOAL", "OMP", "OPENBLAS"):
        os.environ[f"{variable}_NUM_THREADS"] = "1"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

    def is_wanted(setting):
        return given.methods is None or setting.split(",")[0] in given.methods

    names = given.names or choices
    contests = {name: each for name, each in CONTESTS[given.device].items() if name in names}
    peers = kept_peers(contests, given.peers)
    ours = measure_shoal(contests, peers, is_wanted)
    print(shoal.Device(given.device).properties.name)
    print_table(
        ["", "samples", "peer", "ms", "error", "shoal", "ms", "error", "ratio", "target"],
        "<><>><>>>>",
        [contest_row(each, peers.get(name), ours.get(name)) for name, each in contests.items()],
    )
    rows = rows_alone(given.device, names, is_wanted)
    print_table(["", "method", "found", "target"], "<<>>", rows)


if __name__ == "__main__":
    main()
