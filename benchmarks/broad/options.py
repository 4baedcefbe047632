"""The options that the broad benchmark and the bandwidth benchmark share."""

import argparse
from pathlib import Path


def shared(repeats: int) -> argparse.ArgumentParser:
    """A parent parser, with a default number of runs."""
    parser = argparse.ArgumentParser(add_help=False)
    add = parser.add_argument
    add("--device", choices=("cpu", "cuda"), required=True)
    add("--scale", type=float, default=1.0, help="a factor on the numbers of samples")
    add("--repeats", type=int, default=repeats, help="the best of how many runs")
    add("--processes", type=int, help="how many compile at once; by default, one for each core")
    add("--json", type=Path, metavar="FILE", help="store the figures there")
    return parser
