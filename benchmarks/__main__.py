"""The command line."""

import argparse
import sys

from benchmarks import machine, report, workloads
from benchmarks.runner import Runner


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Check and time shoal and its peers. Tables go to stdout, progress to stderr.",
    )
    parser.add_argument(
        "filters",
        nargs="*",
        metavar="FILTER",
        help="run only the rows whose name contains one of these, such as kepler or 'first call'",
    )
    parser.add_argument("--device", choices=("cpu", "cuda", "all"), default="all")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, as a smoke test")
    parser.add_argument("--without", metavar="FILTER", help="leave out the rows that contain this")
    parser.add_argument("--details", action="store_true", help="list every setting that was timed")
    args = parser.parse_args()

    devices = ["cuda", "cpu"] if args.device == "all" else [args.device]
    if "cuda" in devices and (reason := machine.why_no_gpu()):
        if args.device == "cuda":
            parser.error(reason)
        print(f"Skipping the GPU: {reason}", file=sys.stderr, flush=True)
        devices.remove("cuda")

    cases = [
        case
        for device in devices
        for case in workloads.cases(device, args.quick)
        if not args.filters or any(text in case.name for text in args.filters)
        if not args.without or args.without not in case.name
    ]
    if not cases:
        parser.error(f"no row matches; the workloads are {', '.join(workloads.names())}")

    with Runner(args.quick) as runner:
        outcomes = [runner.run(case, arm) for case in cases for arm in case.arms]
    print(report.render(machine.describe(devices), outcomes, args.details), flush=True)
    return int(any(outcome.failure for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
