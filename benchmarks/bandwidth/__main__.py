"""The command line."""

import argparse
import functools
import sys

from benchmarks import machine, parallel
from benchmarks.bandwidth import report, trial
from benchmarks.bandwidth.cases import CASES
from benchmarks.broad import options
from benchmarks.broad.report import finish


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.bandwidth",
        description="Time accumulators, rows and vectors beside a copy (cuda) or Numba (cpu).",
        parents=[options.shared(repeats=3)],
    )
    parser.add_argument(
        "filters", nargs="*", help="run only the rows whose name contains one of these"
    )
    args = parser.parse_args()
    if args.device == "cuda" and (reason := machine.why_no_gpu()):
        parser.error(reason)

    tasks = {
        name: functools.partial(trial.prepare, name, args.device, args.scale, args.repeats)
        for name in (*CASES, *trial.LORENZ)
        if not args.filters or any(text in name for text in args.filters)
    }
    if not tasks:
        parser.error("no row matches")
    rows = []
    for name, row in parallel.run(tasks, args.processes).items():
        if isinstance(row, parallel.Lost):
            row = {"n": 0, "bytes": 0, "cells": {"auto": {"failed": str(row)}}}
        rows.append({"name": name, **row})
    figures = {"section": f"{args.device}-bandwidth", "facts": machine.describe([args.device])}
    return finish({**figures, "rows": rows}, report.render, args.json)


if __name__ == "__main__":
    sys.exit(main())
