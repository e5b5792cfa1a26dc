"""What a run shows beside its rows: the best of a sweep, speed over time, profiles and generated text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Group, RenderableType
from rich.padding import Padding

from orchestrator.base import metrics
from orchestrator.report import terminal, wording
from orchestrator.results import rounds, sustained, sweeps
from orchestrator.results.record import CaseRecord, RunRecord
from orchestrator.results.rows import Row

TEXT_SHOWN = 150
BAR_WIDTH = 20


def to_json(run: RunRecord) -> dict[str, Any]:
    def each(key: str, found: Iterator[tuple[CaseRecord, Any]]) -> list[dict[str, Any]]:
        return [
            {"case": c.key, "model": c.model, "device": c.device, key: value} for c, value in found if value
        ]

    return {
        "run_id": run.run_id,
        "sweeps": [asdict(sweep) for sweep in sweeps.sweeps(run)],
        "timelines": each("points", ((case, sustained.timeline(case)) for case in run.cases)),
        "profiles": each("profile", ((case, case.profile) for case in run.cases)),
        "generations": each("text", ((case, _text(case)) for case in run.cases)),
    }


def renderable(run: RunRecord, rows: Sequence[Row]) -> RenderableType:
    parts: list[RenderableType] = []
    for model, text in dict.fromkeys((case.model, _text(case)) for case in run.cases if _text(case)):
        shown = text[:TEXT_SHOWN] + ("..." if len(text) > TEXT_SHOWN else "")
        parts += ["", terminal.text(f"{model} wrote: ", "bold") + terminal.text(" ".join(shown.split()))]
    for case in run.cases:
        where = f"{case.model} on {case.device_name or case.device}"
        if points := sustained.timeline(case):
            parts += ["", terminal.text(f"{where}, sustained", "bold"), _indented(_timeline(case, points))]
        if case.profile:
            from orchestrator.report import profile

            parts += [
                "",
                terminal.text(f"{where}, by operator", "bold"),
                _indented(profile.table(case.profile)),
            ]
    if len(headlines := _headlines(rows)) > 1:
        parts += ["", _overview(headlines)]
    for sweep in sweeps.sweeps(run):
        parts += ["", terminal.text(_verdict(sweep))]
    return Group(*parts)


def _headlines(rows: Sequence[Row]) -> list[Row]:
    cases = [{row.metric: row for row in case} for case in wording.by_case(rows)]
    return [
        case[metric] for case in cases if (metric := rounds.headline(case)) in metrics.HEADLINES and metric
    ]


def _overview(headlines: Sequence[Row]) -> RenderableType:
    """Every case in one table, with the settings in which they differ."""
    models = {row.model: [other for other in headlines if other.model == row.model] for row in headlines}
    table = terminal.table("model", "device", "value", "±", numbers=("value", "±"))
    for row in headlines:
        differing = [
            n for n in wording.SHOWN_SETTINGS if len({r.settings.get(n) for r in models[row.model]}) > 1
        ]
        cells = (
            ", ".join(filter(None, (wording.model(row), wording.settings(row.settings, differing)))),
            wording.device(row),
            f"{wording.number(row.value)} {row.unit}",
            wording.half_width(row),
        )
        table.add_row(*map(terminal.text, cells))
    return table


def _indented(content: RenderableType) -> RenderableType:
    return Padding(content, (0, 0, 0, 2), expand=False)


def _text(case: CaseRecord) -> str:
    replies = (entry.reply for entry in rounds.counted(case) if entry.reply)
    return next((generation.text for reply in replies for generation in reply.generations), "")


def _timeline(case: CaseRecord, points: list[dict[str, Any]]) -> RenderableType:
    metric = points[0]["metric"]
    headers = ("seconds", metric, "°C", "status", "speed")
    table = terminal.table(*headers, numbers=headers[:4])
    speeds = [p["value"] if metrics.direction(metric) == "higher" else 1 / p["value"] for p in points]
    for point, speed in zip(points, speeds, strict=True):
        cells = (
            f"{point['time_s']:.0f}",
            wording.number(point["value"]),
            "" if point["temperature"] is None else f"{point['temperature']:.1f}",
            "" if point["thermal_status"] is None else point["thermal_status"],
            "#" * round(BAR_WIDTH * speed / max(speeds)),
        )
        table.add_row(*map(terminal.text, cells))
    if metrics.TIME_TO_THROTTLE.name in sustained.values(case) or sustained.began_hot(case):
        return table
    sensed = any(point["thermal_status"] is not None for point in points)
    return Group(table, "It did not throttle." if sensed else "This device gave no thermal status.")


def _verdict(sweep: sweeps.Sweep) -> str:
    option = sweep.option.replace("_", " ")
    shared = f" ({wording.settings(sweep.others, sweep.others)})" if sweep.others else ""
    best = ", ".join(map(str, sweep.best))
    finding = f"{option} {best} is best" if len(sweep.best) == 1 else f"{option} {best} tie for the best"
    return f"{sweep.model} on {sweep.device}{shared}: {finding}, by {sweep.metric}."
