"""A run's summary, as an account for the terminal, Markdown and the page, or as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain
from typing import Any

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.report import (
    drawing,
    energy,
    figures,
    filtering,
    profile,
    quality,
    repeating,
    requirements,
    run_pictures,
    wording,
)
from orchestrator.report.account import (
    Account,
    Block,
    Cell,
    Line,
    Section,
    Sentence,
    Table,
    sentences,
    together,
)
from orchestrator.results import labels, rounds, sustained
from orchestrator.results.rows import Row, SeriesKey
from orchestrator.results.summary import CaseSummary, Summary
from orchestrator.results.sweeps import Sweep

FORMATS = ("table", "json", "markdown")
"""The other formats have a place only for rows."""
TEXT_SHOWN = 150
BAR_WIDTH = 20

RowTable = Callable[[Sequence[Row]], list[Block]]


def render(summary: Summary, format: str, plain: bool = False, table: RowTable | None = None) -> str:
    """`table` replaces the usual tables of figures."""
    if format == "json":
        return wording.as_json(_to_json(summary), summary.problems)
    return drawing.render(account(summary, table), format, plain)


def account(summary: Summary, table: RowTable | None = None, ranked: bool = True) -> Account:
    """With `ranked`, the page also ranks the cases of each model."""
    conclusion = together(*sentences([verdict(sweep) for sweep in summary.sweeps], "strong"))
    conclusion += [*_shortfall(summary), *requirements.blocks(summary)]
    if table:
        parts = table(summary.rows)
    else:
        conclusion += _headlines(summary)
        parts = [run_pictures.rankings([summary])] if ranked else []
        parts += _case_tables(summary)
    conclusion += together(*sentences(list(_findings(summary))))
    parts += together(*sentences([*quality.lines(summary.cases), *energy.lines(summary.cases)]))
    parts += together(*(Sentence(text, lead=lead) for lead, text in _generations(summary)))
    parts += [*_details(summary), *repeating.blocks(summary)]
    return Account("Benchmark run", conclusion, parts, summary.problems, run_pictures.origin(summary.run))


def _shortfall(summary: Summary) -> list[Block]:
    """How many cases have no figures, so that the others do not pass for the whole run."""
    states = Counter(case.record.state for case in summary.cases if not case.rows)
    words = {"failed": "failed", "skipped": "skipped", "pending": "not reached", "measured": "withheld"}
    if not states:
        return []
    why = ", ".join(f"{count} {words[state]}" for state, count in states.items())
    if not summary.rows:
        return [Sentence(f"This run has no figures: {why}.", "bad")]
    return [
        Sentence(f"Figures are missing for {states.total()} of {len(summary.cases)} cases: {why}.", "doubt")
    ]


def _headlines(summary: Summary) -> list[Block]:
    found = [(c, c.rows[m]) for c in summary.cases if (m := rounds.headline(c.rows)) in metrics.HEADLINES]
    if len(found) != 1:
        return [_overview([row for _, row in found])] if found else []
    [(case, row)] = found
    notes = (
        f"95% interval {interval}" if (interval := wording.interval(row)) else "no interval",
        wording.marks(row),
        "emulated" if case.record.emulated else "",
    )
    figure = f"{row.metric} {wording.figure(row.metric, row.value)} ({'; '.join(filter(None, notes))})"
    return [Sentence(f"{wording.subject(row)}: {figure}.", "strong")]


def _findings(summary: Summary) -> Iterator[str]:
    """What each sustained round and each profile comes to."""
    for case in summary.cases:
        lead = f"{_where(case)}: " if len(summary.cases) > 1 else ""
        if ending := case.rows.get(metrics.SUSTAINED_SPEED.name):
            hot = case.rows.get(metrics.TIME_TO_THROTTLE.name)
            throttled = f" It throttled after {parse.from_milli(hot.value):.0f} s." if hot else ""
            yield f"{lead}Under sustained load, it ended at {ending.value:.0%} of its peak speed.{throttled}"
        if case.record.profile:
            yield from (lead + sentence for sentence in profile.conclusions(case.record.profile))


def _where(case: CaseSummary) -> str:
    record = case.record
    return f"{case.label} on {record.device_name or record.device}"


def _case_tables(summary: Summary) -> list[Block]:
    measured = [case for case in summary.cases if case.rows]
    tables = figures.case_tables([list(case.rows.values()) for case in measured])
    return [
        replace(section, blocks=[*section.blocks, run_pictures.of_case(case)])
        for case, section in zip(measured, tables, strict=True)
    ]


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


def _details(summary: Summary) -> Iterator[Block]:
    """The timelines and the profiles, each with its title."""
    for case in summary.cases:
        where, shown_by = _where(case), filtering.of_case(case.record.key)
        if points := case.timeline:
            blocks = [*_timeline(case, points), run_pictures.sustained(points)]
            yield Section(f"{where}, sustained", blocks, labels=shown_by)
        if case.record.profile:
            yield Section(f"{where}, by operator", profile.table(case.record.profile), labels=shown_by)


def _overview(headlines: Sequence[Row]) -> Table:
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
    lines = []
    described = wording.descriptions(headlines, lambda row: differing[row.model])
    for row, description in zip(headlines, described, strict=True):
        cells = (
            ", ".join(filter(None, (wording.model(row), description))),
            wording.device(row),
            f"{wording.number(row.value)} {row.unit}"
            + (f" ({marks})" if (marks := wording.marks(row)) else ""),
            wording.half_width(row),
        )
        lines.append(Line(cells, labels=filtering.of_series(row.series)))
    return Table(("model", "device", "value", "±"), lines, numbers=("value", "±"))


def _timeline(case: CaseSummary, points: list[sustained.Point]) -> list[Block]:
    headers = ("seconds", points[0]["metric"], "°C", "status", "speed")
    speeds, lines = sustained.speeds(points), []
    for point, speed in zip(points, speeds, strict=True):
        cells = (
            f"{point['time_s']:.0f}",
            wording.number(point["value"]),
            "" if point["temperature"] is None else f"{point['temperature']:.1f}",
            "" if point["thermal_status"] is None else str(point["thermal_status"]),
            Cell("#" * round(BAR_WIDTH * speed / max(speeds)), bar=speed / max(speeds)),
        )
        lines.append(Line(cells))
    table = Table(headers, lines, numbers=headers[:4])
    if metrics.TIME_TO_THROTTLE.name in sustained.values(case.record) or sustained.began_hot(case.record):
        return [table]
    sensed = any(point["thermal_status"] is not None for point in points)
    return [Sentence("It did not throttle." if sensed else "This device gave no thermal status."), table]


def verdict(sweep: Sweep) -> str:
    option = sweep.option.replace("_", " ")
    shared = f" ({wording.settings(sweep.others, sweep.others)})" if sweep.others else ""
    *others, last = map(str, sweep.best)
    best = f"{', '.join(others)} and {last}" if others else last
    finding = {
        "best": f"{option} {best} is best",
        "tie": f"{option} {best} tie for the best",
        "inconclusive": f"the rounds cannot tell which of {option} {best} is best",
        "too-few-rounds": f"too few rounds to tell which of {option} {best} is best",
    }[sweep.finding]
    return f"{sweep.model} on {sweep.device}{shared}: {finding}, by {sweep.metric}."
