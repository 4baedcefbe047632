"""The broad benchmark's figures as Markdown."""

import json
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.report import duration, listed, table

TITLES = {
    "numba": "Numba",
    "fastmath": "Numba fastmath",
    "loops": "Numba with loops",
    "drjit": "Dr.Jit",
    "cuda": "plain CUDA",
}
GROUPS = {"tuning": "tuning set", "set_aside": "set aside", "arrays": "those with arrays"}
TIMES = "\N{MULTIPLICATION SIGN}"
Row = Mapping[str, Any]


def render(figures: Mapping[str, Any]) -> str:
    """Ratios are each arm's time over the first arm's."""
    rows, (base, *others) = figures["rows"], figures["arms"]
    has_schedules = {"shoal", "static", "refill"} <= {base, *others}
    header = ["kernel", "n", *(TITLES.get(arm, arm) for arm in (base, *others))]
    lines = [
        [
            row["name"] + (" (set aside)" if row["group"] == "set_aside" else ""),
            f"{row['n']:,}",
            *(cell(row["cells"][arm], ratio_of(row, arm, base)) for arm in (base, *others)),
            *([times(_auto_over_better(row))] if has_schedules else []),
        ]
        for row in rows
    ]
    measures = {
        f"{TITLES.get(arm, arm)} over {base}": (lambda row, arm=arm: ratio_of(row, arm, base), min)
        for arm in others
        if arm not in ("static", "refill", "loops")
    }
    if {"numba", "loops"} <= set(others):
        measures[f"the better Numba over {base}"] = (lambda row: _better_numba(row, base), min)
    if has_schedules:
        header.append("auto over the better")
        measures[header[-1]] = (_auto_over_better, max)
    means = [
        [title, name, *_summary(members, ratio, worst)]
        for title, (ratio, worst) in measures.items()
        for name, members in _subsets(rows).items()
    ]
    parts = [
        listed(figures["facts"]),
        table(header, lines),
        means and table(["ratio", "of", "kernels", "geometric mean", "worst"], means),
        notes(rows),
    ]
    return "\n\n".join(filter(None, parts))


def cell(outcome: Mapping[str, Any], ratio: float | None = None) -> str:
    if "seconds" not in outcome:
        return "n/a" if "absent" in outcome else "**failed**"
    remark = " **wrong**" if "wrong" in outcome else f" ({times(ratio)})" if ratio else ""
    return duration(outcome["seconds"]) + remark


def notes(rows: list[Row]) -> str:
    """The reasons for the cells that have no good time, each with its rows."""
    reasons = {}
    for row in rows:
        for arm, outcome in row["cells"].items():
            for kind in outcome.keys() - {"seconds"}:
                reasons.setdefault((TITLES.get(arm, arm), outcome[kind]), []).append(row["name"])
    return "\n".join(f"- {arm} on {', '.join(on)}: {why}" for (arm, why), on in reasons.items())


def finish(figures: Mapping[str, Any], renderer: Callable, path: Path | None) -> int:
    """Stores and prints the figures, and gives the exit status."""
    if path:
        path.write_text(json.dumps(figures, indent=1))
    print(renderer(figures))
    cells = [outcome for row in figures["rows"] for outcome in row["cells"].values()]
    return int(any({"wrong", "failed"} & outcome.keys() for outcome in cells))


def ratio_of(row: Row, arm: str, base: str) -> float | None:
    top, bottom = row["cells"][arm], row["cells"][base]
    is_sound = arm != base and top.keys() == bottom.keys() == {"seconds"}
    return top["seconds"] / bottom["seconds"] if is_sound else None


def _better_numba(row: Row, base: str) -> float | None:
    return min(filter(None, (ratio_of(row, arm, base) for arm in ("numba", "loops"))), default=None)


def _auto_over_better(row: Row) -> float | None:
    ratios = [ratio_of(row, "shoal", schedule) for schedule in ("static", "refill")]
    return max(ratios) if all(ratios) else None


def _subsets(rows: list[Row]) -> dict[str, list[Row]]:
    subsets = {title: [r for r in rows if r["group"] == group] for group, title in GROUPS.items()}
    if sum(map(bool, subsets.values())) > 1:
        subsets["all"] = rows
    # A privatised sum can win a hundredfold, which would hide how the others do.
    if len(plain := [row for row in rows if not row["has_rows_or_accumulators"]]) < len(rows):
        subsets["those without rows or accumulators"] = plain
    return {title: members for title, members in subsets.items() if members}


def _summary(rows: list[Row], ratio: Callable[[Row], float | None], worst: Callable) -> list[str]:
    ratios = {row["name"]: value for row in rows if (value := ratio(row))}
    count = f"{len(ratios)} of {len(rows)}"
    if not ratios:
        return [count, "", ""]
    name, mean = worst(ratios, key=ratios.get), statistics.geometric_mean(ratios.values())
    return [count, times(mean), f"{times(ratios[name])} ({name})"]


def times(ratio: float | None) -> str:
    return f"{ratio:.2f}{TIMES}" if ratio else ""
