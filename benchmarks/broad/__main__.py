"""The command line."""

import argparse
import functools
import itertools
import sys

from benchmarks import machine, parallel
from benchmarks.broad import options, report, trial


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.broad",
        description="Check and time many small kernels under shoal, Numba and Dr.Jit.",
        parents=[options.shared(repeats=5)],
    )
    add = parser.add_argument
    add("names", nargs="*", help="the kernels to run; by default, all")
    add("--arms", type=lambda text: text.split(","), help=f"some of {','.join(trial.ARMS)}")
    add("--schedules", action="store_true", help="add shoal with each fixed schedule")
    add("--approximate", action="store_true", help="the float32 kernels, with approximate math")
    add("--set-aside", action="store_true", help="add the kernels that must not be tuned on")
    add("--arrays", action="store_true", help="instead, the kernels whose samples have arrays")
    return parser


def chosen_arms(args: argparse.Namespace) -> list[str]:
    arms = ["shoal", "numba", "drjit"]
    if args.approximate:
        arms = ["approximate", "shoal", *(["fastmath"] if args.device == "cuda" else []), "drjit"]
    if args.arrays:
        arms = ["shoal", "cuda"] if args.device == "cuda" else ["shoal", "numba", "loops"]
    schedules = ["static", "refill"] if args.schedules else []
    return list(dict.fromkeys([*(args.arms or arms), *schedules]))


def measure(rows: list[dict], arms: list[str], args: argparse.Namespace) -> list[dict]:
    """Fills in the rows' cells, and gives the rows whose process was lost."""
    prepare = functools.partial(trial.prepare, device=args.device, arms=arms, repeats=args.repeats)
    tasks = {r["name"]: functools.partial(prepare, r["group"], r["name"], r["n"]) for r in rows}
    results, lost = parallel.run(tasks, args.processes), []
    for row in rows:
        if isinstance(cells := results[row["name"]], parallel.Lost):
            cells = {arm: {"failed": str(cells)} for arm in arms}
            lost.append(row)
        row.setdefault("cells", {}).update(cells)
    return lost


def main() -> int:
    args = parser().parse_args()
    arms, device = chosen_arms(args), args.device
    if args.arrays and (args.set_aside or args.approximate):
        raise SystemExit("--arrays runs alone. Leave out --set-aside and --approximate.")
    groups = ["arrays"] if args.arrays else ["tuning", *(["set_aside"] if args.set_aside else [])]
    rows = {
        name: {
            "name": name,
            "group": group,
            "n": max(1, round(problem.sizes[device] * args.scale)),
            "has_rows_or_accumulators": problem.has_rows_or_accumulators,
        }
        for group in groups
        for name, problem in trial.problems(group).items()
        if problem.is_float32 or not args.approximate
    }
    for kind, wanted, known in (("kernel", args.names, rows), ("arm", arms, trial.ARMS)):
        if unknown := set(wanted) - set(known):
            raise SystemExit(f"There is no {kind} {min(unknown)}. Choose from {', '.join(known)}.")
    if device == "cuda" and (reason := machine.why_no_gpu()):
        raise SystemExit(reason)

    measured = [row for name, row in rows.items() if not args.names or name in args.names]
    # One group at a time, since all of its data stays on the device until it has been timed.
    for _, group in itertools.groupby(measured, lambda row: row["group"]):
        lost = measure(list(group), arms, args)
        if lost and "drjit" in arms[1:]:  # Dr.Jit ends the process on an error
            measure(lost, [arm for arm in arms if arm != "drjit"], args)
    section = "arrays" if args.arrays else "approximate" if args.approximate else "broad"
    figures = {"section": f"{device}-{section}", "facts": machine.describe([device]), "arms": arms}
    return report.finish({**figures, "rows": measured}, report.render, args.json)


if __name__ == "__main__":
    sys.exit(main())
