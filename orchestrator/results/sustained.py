"""One long round without pauses: conditions read while it runs, and speed over time."""

from __future__ import annotations

from statistics import median
from typing import TypedDict

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.base.conditions import Conditions, is_throttled
from orchestrator.results import rounds
from orchestrator.results.record import CaseRecord, RoundRecord

WINDOWS = 20
MIN_WINDOW_S = 1.0


class Point(TypedDict):
    time_s: float
    metric: str
    value: float
    temperature: float | None
    thermal_status: int | None


def timeline(case: CaseRecord) -> list[Point]:
    """The headline metric, temperature and thermal status in each window of a sustained round."""
    entry = _sustained_round(case)
    if entry is None or entry.reply is None:
        return []
    samples = rounds.samples(entry)
    metric = rounds.headline(samples)
    durations = [taken * entry.reply.batch for taken in rounds.times(entry)]
    if metric is None or len(samples[metric]) != len(durations):
        return []
    total = sum(durations)
    count = max(1, min(WINDOWS, int(total / MIN_WINDOW_S)))
    windows: dict[int, list[tuple[float, float]]] = {}
    elapsed = 0.0
    for duration, value in zip(durations, samples[metric], strict=True):
        middle, elapsed = elapsed + duration / 2, elapsed + duration
        windows.setdefault(int(middle / total * count), []).append((elapsed, value))
    readings = _readings(entry)
    points: list[Point] = []
    for window in windows.values():
        end = window[-1][0]
        reading = min(readings, key=lambda item: abs(item[0] - end))[1]
        points.append(
            {
                "time_s": end,
                "metric": metric,
                "value": median(value for _, value in window),
                "temperature": reading.temperature,
                "thermal_status": reading.thermal_status,
            }
        )
    return points


def speeds(points: list[Point]) -> list[float]:
    """The points' values as rates, so that higher is always faster."""
    return [p["value"] if metrics.direction(p["metric"]) == "higher" else 1 / p["value"] for p in points]


def values(case: CaseRecord) -> dict[str, float]:
    """The ratio of final to peak speed and, if the phone throttled, the time until it did."""
    entry, points = _sustained_round(case), timeline(case)
    if entry is None or not points:
        return {}
    rates = speeds(points)
    found = {metrics.SUSTAINED_SPEED.name: rates[-1] / max(rates)} if len(rates) > 1 else {}
    status, caps = case.options.get("cool_status", 0), entry.normal_caps or entry.before.clock_caps
    hot = (moment for moment, reading in _readings(entry) if is_throttled(reading, status, caps))
    if (first := next(hot, None)) and not entry.began_hot:
        found[metrics.TIME_TO_THROTTLE.name] = parse.ms(parse.ns(first))
    return found


def began_hot(case: CaseRecord) -> bool:
    entry = _sustained_round(case)
    return entry is not None and entry.began_hot


def _sustained_round(case: CaseRecord) -> RoundRecord | None:
    return next(reversed(rounds.timed(case)), None) if case.options.get("sustained") else None


def _readings(entry: RoundRecord) -> list[tuple[float, Conditions]]:
    """On the clock of the timed calls, which fill the end of the round."""
    timed_s = sum(rounds.times(entry)) * (entry.reply.batch if entry.reply else 1)
    lead = max(0.0, entry.duration_s - timed_s)
    during = [(moment - lead, reading) for moment, reading in entry.during if moment > lead]
    return [(0.0, entry.before), *during, (timed_s, entry.after)]
