"""The bandwidth benchmark's figures as Markdown."""

from collections.abc import Mapping
from typing import Any

from benchmarks.broad.report import Row, cell, notes, times
from benchmarks.report import duration, listed, table

SCHEDULES = ("auto", "static", "refill")
YARDSTICKS = ("numba", "solve", "copy")  # a row has Numba, a copy, or a solve and a copy


def render(figures: Mapping[str, Any]) -> str:
    is_gpu = figures["section"].startswith("cuda")
    header = ["kernel", "n", "GB", "copy" if is_gpu else "Numba", *SCHEDULES]
    lines = [_line(row, is_gpu) for row in figures["rows"]]
    body = table(header if is_gpu else [*header, "all cores"], lines)
    return "\n\n".join(filter(None, [listed(figures["facts"]), body, notes(figures["rows"])]))


def _line(row: Row, is_gpu: bool) -> list[str]:
    cells = row["cells"]
    parts = {arm: cells[arm]["seconds"] for arm in YARDSTICKS if arm in cells}
    yardstick = sum(parts.values())
    labelled = [f"{arm} {duration(seconds)}" for arm, seconds in parts.items()]
    line = [row["name"], f"{row['n']:,}", f"{row['bytes'] / 1e9:.2f}"]
    line.append(duration(yardstick) if len(parts) == 1 else " + ".join(labelled))
    for schedule in SCHEDULES:
        outcome = cells.get(schedule, {})
        ratio = yardstick and outcome.get("seconds", 0) / yardstick
        line.append(cell(outcome, ratio if is_gpu else ratio and 1 / ratio) if outcome else "")
    return line if is_gpu else [*line, _scaling(cells)]


def _scaling(cells: Mapping[str, Any]) -> str:
    """The first schedule's time on every core, and its gain over one thread."""
    if "threads" not in cells:
        return ""
    one = next(cells[name]["seconds"] for name in SCHEDULES if "seconds" in cells.get(name, {}))
    many = cells["threads"]["seconds"]
    return f"{duration(many)} ({times(one / many)} one thread)"
