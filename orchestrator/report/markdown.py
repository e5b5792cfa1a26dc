"""Rows and problems as Markdown, for a pull request or a job summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from orchestrator.base.problems import Problem
from orchestrator.report import series_wording, wording
from orchestrator.results.rows import Results

_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$!#@]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)")


def escape(text: object) -> str:
    """Text that stays text in a table's cell or a list's item."""
    return _SPECIAL.sub(r"\\\g<0>", wording.printable(str(text)))


def table(headers: Sequence[str], lines: Iterable[Sequence[object]], numbers: Sequence[str] = ()) -> str:
    rule = ["--:" if header in numbers else "---" for header in headers]
    cells = [[escape("" if cell is None else cell) for cell in line] for line in (headers, *lines)]
    return "".join(f"| {' | '.join(line)} |\n" for line in (cells[0], rule, *cells[1:]))


def problems(found: Iterable[Problem]) -> str:
    items = []
    for problem in found:
        subject = wording.about(problem, problem.file)
        about = f" ({escape(subject)})" if subject else ""
        items.append(f"- **{problem.severity}** {escape(problem.id)}{about}: {escape(problem.message)}\n")
    return "\n" + "".join(dict.fromkeys(items)) if items else ""


def results(found: Results, details: str = "") -> str:
    """`details` is Markdown to put between the table and the problems."""
    headers = ("model", "device", "settings", "metric", "value", "95% interval", "rounds")
    lines = [
        (
            wording.model(row),
            wording.device(row),
            description,
            series_wording.metric(row),
            wording.marked_value(row),
            wording.interval(row),
            row.rounds,
        )
        for row, description in zip(found.rows, wording.descriptions(found.rows), strict=True)
    ]
    return table(headers, lines, numbers=headers[4:]) + details + problems(found.problems)
