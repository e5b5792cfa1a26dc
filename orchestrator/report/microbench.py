"""The tables of `overhead` and `op`. Rows stay in ms; only what is drawn here is in smaller units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.base import metrics
from orchestrator.report import figures, wording
from orchestrator.report.account import Block, Cell, Line, Sentence, Table, sentences, together
from orchestrator.results.rows import Row

NS_PER_MS = 1e6
FRAMEWORKS = {"eager": "PyTorch eager", "traced": "PyTorch traced", "export": "torch.export"}


def overhead(rows: Sequence[Row]) -> list[Block]:
    if not rows:
        return []
    headers = ("framework", "device", "cost of", "ns", "95% interval", "±")
    lines = []
    for row in rows:
        low, high = (bound and bound * NS_PER_MS for bound in (row.low, row.high))
        shown = replace(row, value=row.value * NS_PER_MS, low=low, high=high)
        per = "an operator" if row.metric == metrics.OPERATOR_TIME.name else "a call"
        names = (FRAMEWORKS.get(row.backend or "", "ExecuTorch"), _where(row, rows), per)
        value = Cell(wording.number(shown.value), "strong")
        lines.append(Line((*names, value, wording.interval(shown), wording.half_width(shown))))
    notes = []
    if any(row.settings.get("throughput_benchmark") for row in rows):
        notes.append("The PyTorch rows were timed by torch.utils.ThroughputBenchmark.")
    if any(row.runner == "app" for row in rows):
        notes.append("A call is a program with no operator. ExecuTorch's operator row leaves it out.")
    return [Table(headers, lines, headers[3:]), *together(*sentences(notes, "quiet"))]


def _where(row: Row, rows: Sequence[Row]) -> str:
    twins = any(other.device_name == row.device_name and other.device != row.device for other in rows)
    return (wording.device(row) if twins else row.device_name or "") + (
        ", throttled" if row.throttled else ""
    )


def operator(rows: Sequence[Row]) -> list[Block]:
    """The usual tables, under the sizes, and how a rival on the same device compares."""
    if not rows:
        return []
    sizes = str(rows[0].settings.get("arguments") or "").replace(",", ", ")
    parts: list[Block] = [Sentence(sizes, "quiet")] if sizes else []
    parts += figures.of_rows(rows)
    times = [row for row in rows if row.metric == metrics.INFERENCE_LATENCY.name]
    for rival in (row for row in times if row.runner != "app"):
        for ours in (row for row in times if row.runner == "app" and row.device == rival.device):
            ratio = f"ExecuTorch takes {ours.value / rival.value:.2f} times as long as {rival.backend}."
            parts.append(Sentence(ratio))
    return parts
