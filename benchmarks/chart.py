"""The chart of the main comparisons, drawn from their tables."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.rows import PLACES

COLOURS = {"eagle": "#d95f02", "eagle tuned": "#e6ab02", "CUDA": "#1b9e77", "Numba": "#1f78b4"}
OTHER_COLOURS = ("#a6cee3", "#7570b3", "#999999")


def ratios(page: str, title: str) -> dict[str, dict[str, float]]:
    """Each peer's time over shoal's, by row, in the table under a heading."""
    found = re.search(rf"#+ {re.escape(title)}\n\n((?:\|.*\n)+)", page)
    if not found:
        return {}
    header, _, *rows = (
        [c.strip() for c in line.split("|")[1:-1]] for line in found[1].splitlines()
    )
    return {
        row[0]: {
            peer: float(ratio[1])
            for peer, cell in zip(header, row, strict=True)
            if (ratio := re.search(r"\(([\d.]+).\)", cell))
        }
        for row in rows
    }


def draw(page: str, path: Path) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for axes, device in zip(figure.subplots(1, 2), ("cuda", "cpu"), strict=True):
        rows, spare = ratios(page, PLACES[device]), iter(OTHER_COLOURS)
        for peer in dict.fromkeys(peer for row in rows.values() for peer in row):
            points = [(row[peer], at) for at, row in enumerate(rows.values()) if peer in row]
            colour = COLOURS.get(peer) or next(spare)
            axes.scatter(*zip(*points, strict=True), label=peer, color=colour, zorder=3)
        axes.axvline(1, color="black", linewidth=1)
        ticks = [0.5, 1, 2, 4] + ([8, 16, 32] if device == "cpu" else [])
        axes.set(xscale="log", title=PLACES[device], xlabel="a peer's time over shoal's")
        axes.set_xticks(ticks, map(str, ticks))
        axes.set_yticks(range(len(rows)), rows, fontsize=8)
        axes.minorticks_off()
        axes.invert_yaxis()
        axes.grid(color="#eeeeee")
        if rows:
            axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.4, -0.15), ncols=3)
    figure.savefig(path, dpi=90)
