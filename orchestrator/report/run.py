"""A run's summary for the terminal, as JSON and as Markdown. Each shows all of its parts."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

from rich.console import Group, RenderableType

from orchestrator.base import metrics
from orchestrator.report import energy, markdown, profile, quality, repeating, requirements, terminal, wording
from orchestrator.results import labels, rounds, sustained
from orchestrator.results.rows import Row, SeriesKey
from orchestrator.results.summary import CaseSummary, Summary
from orchestrator.results.sweeps import Sweep

FORMATS = ("table", "json", "markdown")
"""The other formats have a place only for rows."""
TEXT_SHOWN = 150
BAR_WIDTH = 20
PAGE_WIDTH = 100
"""The columns that a terminal's table may fill when it is quoted in Markdown or HTML."""

RowTable = Callable[[Sequence[Row]], RenderableType]


def render(summary: Summary, format: str, plain: bool = False, table: RowTable | None = None) -> str:
    """In the terminal, `table` replaces the usual tables of figures."""
    if format == "json":
        return wording.as_json(_to_json(summary), summary.problems)
    if format == "markdown":
        return _as_markdown(summary)
    measured = [list(case.rows.values()) for case in summary.cases if case.rows]
    parts = [table(summary.rows) if table else terminal.case_tables(measured)]
    for line in (*quality.lines(summary.cases), *energy.lines(summary.cases)):
        parts += ["", terminal.text(line)]
    for lead, text in _generations(summary):
        parts += ["", terminal.text(lead, "bold") + terminal.text(text)]
    for title, details in _details(summary):
        parts += ["", terminal.text(title, "bold"), terminal.indented(details)]
    headlines = [c.rows[m] for c in summary.cases if (m := rounds.headline(c.rows)) in metrics.HEADLINES]
    if len(headlines) > 1:
        parts += ["", _overview(headlines)]
    for sweep in summary.sweeps:
        parts += ["", terminal.text(verdict(sweep))]
    parts += [*requirements.for_terminal(summary), *repeating.for_terminal(summary)]
    return terminal.render(Group(*parts), plain)


def _to_json(summary: Summary) -> dict[str, Any]:
    def each(key: str, part: Callable[[CaseSummary], object]) -> list[dict[str, Any]]:
        return [
            {"case": case.record.key, "model": case.record.model, "device": case.record.device, key: value}
            for case in summary.cases
            if (value := part(case))
        ]

    return summary.to_json() | {
        "run_id": summary.run.run_id,
        "sweeps": [asdict(sweep) for sweep in summary.sweeps],
        "timelines": each("points", lambda case: case.timeline),
        "profiles": each("profile", lambda case: case.record.profile),
        "quality": each("quality", quality.to_json),
        "energy": each("energy", energy.to_json),
        "generations": each("text", lambda case: case.generated_text),
    }


def _as_markdown(summary: Summary) -> str:
    parts = requirements.as_markdown(summary)
    parts += [markdown.escape(line) + "\n" for line in quality.lines(summary.cases)]
    parts += [markdown.escape(line) + "\n" for line in energy.lines(summary.cases)]
    parts += [markdown.escape(lead + text) + "\n" for lead, text in _generations(summary)]
    for title, details in _details(summary):
        parts += [f"**{markdown.escape(title)}**\n", textwrap.indent(quoted(details), "    ")]
    parts += [markdown.escape(verdict(sweep)) + "\n" for sweep in summary.sweeps]
    return markdown.results(summary, "".join(f"\n{part}" for part in parts))


def quoted(details: RenderableType) -> str:
    return terminal.render(details, plain=True, width=PAGE_WIDTH)


def _generations(summary: Summary) -> Iterator[tuple[str, str]]:
    writers = [(case, text) for case in summary.cases if (text := case.generated_text)]
    texts: dict[str, set[str]] = {}
    for case, text in writers:
        texts.setdefault(case.record.model, set()).add(text)
    several_devices = len({case.record.device for case, _ in writers}) > 1
    lines = {}
    for case, text in writers:
        record, writer = case.record, case.record.model
        if len(texts[record.model]) > 1:  # Its cases wrote different things.
            writer = wording.case_model(record.model, record.key)
            writer += f" on {record.device}" if several_devices else ""
        shown = text[:TEXT_SHOWN] + ("..." if len(text) > TEXT_SHOWN else "")
        lines[writer] = " ".join(shown.split())
    return ((f"{writer} wrote: ", shown) for writer, shown in lines.items())


def _details(summary: Summary) -> Iterator[tuple[str, RenderableType]]:
    """The timelines and the profiles, each with its title."""
    for case in summary.cases:
        record = case.record
        where = f"{case.label} on {record.device_name or record.device}"
        if points := case.timeline:
            yield f"{where}, sustained", _timeline(case, points)
        if case.record.profile:
            yield f"{where}, by operator", profile.table(case.record.profile)


def _overview(headlines: Sequence[Row]) -> RenderableType:
    """Every case in one table, with the settings in which they differ."""
    models: dict[str | None, list[dict[str, Any]]] = {}
    for row in headlines:
        models.setdefault(row.model, []).append(wording.facts(row))
    in_series = labels.differences(SeriesKey.parse(row.series) for row in headlines)
    differing = {
        model: [
            name
            for name in dict.fromkeys(chain(*facts))
            if name in in_series or any(own.get(name) != facts[0].get(name) for own in facts)
        ]
        for model, facts in models.items()
    }
    table = terminal.table("model", "device", "value", "±", numbers=("value", "±"))
    described = wording.descriptions(headlines, lambda row: differing[row.model])
    for row, description in zip(headlines, described, strict=True):
        cells = (
            ", ".join(filter(None, (wording.model(row), description))),
            wording.device(row),
            f"{wording.number(row.value)} {row.unit}",
            wording.half_width(row),
        )
        table.add_row(*map(terminal.text, cells))
    return table


def _timeline(case: CaseSummary, points: list[sustained.Point]) -> RenderableType:
    headers = ("seconds", points[0]["metric"], "°C", "status", "speed")
    table = terminal.table(*headers, numbers=headers[:4])
    speeds = sustained.speeds(points)
    for point, speed in zip(points, speeds, strict=True):
        cells = (
            f"{point['time_s']:.0f}",
            wording.number(point["value"]),
            "" if point["temperature"] is None else f"{point['temperature']:.1f}",
            "" if point["thermal_status"] is None else point["thermal_status"],
            "#" * round(BAR_WIDTH * speed / max(speeds)),
        )
        table.add_row(*map(terminal.text, cells))
    if metrics.TIME_TO_THROTTLE.name in sustained.values(case.record) or sustained.began_hot(case.record):
        return table
    sensed = any(point["thermal_status"] is not None for point in points)
    return Group(table, "It did not throttle." if sensed else "This device gave no thermal status.")


def verdict(sweep: Sweep) -> str:
    option = sweep.option.replace("_", " ")
    shared = f" ({wording.settings(sweep.others, sweep.others)})" if sweep.others else ""
    best = ", ".join(map(str, sweep.best))
    finding = {
        "best": f"{option} {best} is best",
        "tie": f"{option} {best} tie for the best",
        "inconclusive": f"the rounds cannot tell which of {option} {best} is best",
        "too-few-rounds": f"too few rounds to tell which of {option} {best} is best",
    }[sweep.finding]
    return f"{sweep.model} on {sweep.device}{shared}: {finding}, by {sweep.metric}."
