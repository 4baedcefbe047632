"""Outcomes as Markdown."""

from collections.abc import Callable, Iterable, Mapping

from benchmarks.model import Outcome


def render(facts: Mapping[str, str], outcomes: list[Outcome], has_details: bool) -> str:
    parts = [listed(facts)]
    for title, members in _group(outcomes, lambda outcome: outcome.case.table).items():
        parts += [f"### {title}", _comparison(members)]
    if has_details:
        parts += ["### Every arm, with its error against the exact answer", _details(outcomes)]
    for outcome in outcomes:
        if outcome.failure:
            title = f"### Failed on {outcome.case.device}: {outcome.case.name}: {outcome.arm.name}"
            parts += [title, f"```\n{outcome.failure.strip()}\n```"]
    return "\n\n".join(parts)


def listed(facts: Mapping[str, str]) -> str:
    return "\n".join(f"- {name}: {fact}" for name, fact in facts.items())


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:  # anything smaller keeps three digits in the next unit
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def _comparison(outcomes: list[Outcome]) -> str:
    columns = list(dict.fromkeys(outcome.arm.column for outcome in outcomes))
    rows = []
    for name, members in _group(outcomes, lambda outcome: outcome.case.name).items():
        settings = _group(members, lambda outcome: outcome.arm.column)
        cells = [_cell(settings.get(column, []), members[0]) for column in columns]
        rows.append([name, *cells, f"{members[0].error:.2g}"])
    return table(["", *columns, "error"], rows)


def _cell(settings: list[Outcome], reference: Outcome) -> str:
    timed = [outcome for outcome in settings if outcome.seconds]
    if not timed:
        return _absence(settings[0]) if settings else ""
    best = min(timed, key=lambda outcome: outcome.median)
    if best is reference or not reference.seconds:
        return duration(best.median)
    ratio = best.median / reference.median
    return f"{duration(best.median)} ({ratio:.2f}\N{MULTIPLICATION SIGN})"


def _details(outcomes: list[Outcome]) -> str:
    rows = []
    for outcome in outcomes:
        if outcome.seconds:
            times = [duration(outcome.median), duration(min(outcome.seconds))]
            figures = [*times, str(len(outcome.seconds)), f"{outcome.error:.1e}"]
        else:
            figures = [_absence(outcome), "", "", ""]
        rows.append([outcome.case.device, outcome.case.name, outcome.arm.name, *figures])
    return table(["device", "row", "arm", "median", "fastest", "runs", "error"], rows)


def _absence(outcome: Outcome) -> str:
    return "skipped" if outcome.skipped else "**failed**"


def _group(outcomes: Iterable[Outcome], key: Callable[[Outcome], str]) -> dict[str, list[Outcome]]:
    groups = {}
    for outcome in outcomes:
        groups.setdefault(key(outcome), []).append(outcome)
    return groups


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
