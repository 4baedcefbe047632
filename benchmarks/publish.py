"""Runs the benchmarks that this machine can, and writes their tables and the chart into the docs.

Run with `python -m benchmarks.publish`, or name some sections, as in `cuda-growth`, or a device.
A file that `benchmarks.broad` or `benchmarks.bandwidth` wrote with `--json` is published as it is.
"""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks import chart, machine
from benchmarks.bandwidth import report as bandwidth_report
from benchmarks.broad import report as broad_report

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
# The page has a pair of comments, <!-- name --> and <!-- end -->, around each one's output.
SECTIONS = {
    **{
        f"{device}-{name}": command.format(device).split()
        for device in ("cuda", "cpu")
        for name, command in {
            "broad": "benchmarks.broad --device {} --set-aside --schedules",
            "approximate": "benchmarks.broad --device {} --set-aside --approximate",
            "arrays": "benchmarks.broad --device {} --arrays --schedules",
            "bandwidth": "benchmarks.bandwidth --device {}",
            "peers": "benchmarks --device {} --without threads",
            "calls": "benchmarks.calls {}",
            "growth": "benchmarks.growth {}",
            "ode": "benchmarks.ode {}",
            "gradients": "benchmarks.gradients {}",
            "scipy": "benchmarks.scientific {}",
            "graphs": "benchmarks.graphs {}",
            "plugins": "benchmarks.plugins {}",
            "soak": "benchmarks.soak {}",
        }.items()
    },
    "cuda-tensors": ["benchmarks.tensors"],
    "cuda-transfers": ["benchmarks.transfers"],
    "cuda-host-data": ["benchmarks.host_data"],
    "cpu-threads": ["benchmarks", "--device", "cpu", "threads"],
}


def with_section(page: str, name: str, figures: str) -> str:
    before, opening, rest = page.partition(f"<!-- {name} -->")
    _, closing, after = rest.partition("<!-- end -->")
    if not closing:
        raise SystemExit(f"{PAGE.name} has no place for {name}.")
    return f"{before}{opening}\n\n{figures.strip()}\n\n{closing}{after}"


def publish(name: str) -> bool:
    """A section that fails keeps its old figures."""
    run = subprocess.run([sys.executable, "-m", *SECTIONS[name]], stdout=subprocess.PIPE, text=True)
    print(f"{name}:\n{run.stdout}", flush=True)
    if not run.returncode:
        PAGE.write_text(with_section(PAGE.read_text(), name, run.stdout))
    return not run.returncode


def publish_stored(path: Path) -> None:
    figures = json.loads(path.read_text())
    report = bandwidth_report if figures["section"].endswith("bandwidth") else broad_report
    PAGE.write_text(with_section(PAGE.read_text(), figures["section"], report.render(figures)))


def main(wanted: list[str]) -> int:
    wanted = wanted or (["cpu"] if machine.why_no_gpu() else ["cuda", "cpu"])
    stored = [each for each in wanted if each.endswith(".json")]
    names = [name for each in wanted for name in SECTIONS if each in (name, name.split("-")[0])]
    if unknown := set(wanted) - {*SECTIONS, *stored, "cpu", "cuda", "chart"}:
        raise SystemExit(f"There is no section {min(unknown)}. Choose from {', '.join(SECTIONS)}.")
    for path in stored:
        publish_stored(Path(path))
    succeeded = [publish(name) for name in names]
    chart.draw(PAGE.read_text(), PAGE.parent / "images" / "speed.png")
    return int(not all(succeeded))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
