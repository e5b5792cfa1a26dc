"""Accounts, rows and problems as Markdown, for a pull request or a job summary."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import assert_never

from orchestrator.base.problems import Problem
from orchestrator.report import account, series_wording, wording
from orchestrator.results.rows import Results

_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$!#@]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)")


def escape(text: object) -> str:
    """Text that stays text in a table's cell or a list's item."""
    return _SPECIAL.sub(r"\\\g<0>", wording.printable(str(text)))


def table(headers: Sequence[str], lines: Iterable[Sequence[object]], numbers: Sequence[str] = ()) -> str:
    rule = ["--:" if header in numbers else "---" for header in headers]
    cells = [[escape("" if cell is None else cell) for cell in line] for line in (headers, *lines)]
    return "".join(f"| {' | '.join(line)} |\n" for line in (cells[0], rule, *cells[1:]))


def draw(blocks: Sequence[account.Block]) -> str:
    return "\n".join(filter(None, map(_block, account.in_words(blocks))))


def _block(block: account.Sentence | account.Command | account.Table | account.Section) -> str:
    match block:
        case account.Sentence():
            return _paragraph(block.lead + block.text, bold=block.tone in ("strong", "good", "bad"))
        case account.Command():  # Indented code has no fence that a name could close.
            return textwrap.indent("\n".join(map(wording.printable, block.text.split("\n"))), "    ") + "\n"
        case account.Table():
            width = len(block.headers)
            lines = ([cell.text for cell in line.cells] for line in block.lines)
            return table(
                block.headers, (cells + [""] * (width - len(cells)) for cells in lines), block.numbers
            )
        case account.Section():
            marks = "".join(f" ({mark.text})" for mark in block.marks)
            return "\n".join(filter(None, (_paragraph(block.heading + marks, bold=True), draw(block.blocks))))
    assert_never(block)


def _paragraph(text: str, bold: bool) -> str:
    if not (escaped := escape(text).strip()):
        return ""
    # At the start of a line, these would begin a list.
    return f"**{escaped}**\n" if bold else re.sub(r"^(\d*)([-+]|[.)](?= ))", r"\1\\\2", escaped) + "\n"


def problems(found: Iterable[Problem]) -> str:
    items = []
    for problem in found:
        subject = wording.about(problem, problem.file)
        about = f" ({escape(subject)})" if subject else ""
        items.append(f"- **{problem.severity}** {escape(problem.id)}{about}: {escape(problem.message)}\n")
    return "\n" + "".join(dict.fromkeys(items)) if items else ""


def results(found: Results) -> str:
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
    return table(headers, lines, numbers=headers[4:]) + problems(found.problems)
