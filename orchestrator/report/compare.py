"""Comparisons in plain words, for the terminal and for Markdown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields

from rich.console import Group, RenderableType

from orchestrator.formats import own_csv
from orchestrator.report import markdown, terminal, wording
from orchestrator.results.comparison import Comparison

HEADERS = ("metric", "A", "B", "B/A", "95% interval", "B is")
STYLES = {"better": "green", "worse": "bold red", "same": "", "inconclusive": "dim"}


def renderable(found: Sequence[Comparison]) -> RenderableType:
    parts: list[RenderableType] = []
    for group in _by_pair(found):
        table = terminal.table(*HEADERS, numbers=HEADERS[1:5])
        table.columns[0].no_wrap = table.columns[-1].no_wrap = True
        for one in group:
            *cells, verdict = _cells(one)
            table.add_row(*map(terminal.text, cells), terminal.text(verdict, STYLES[verdict]))
        heading = terminal.text(_heading(group[0]), "bold")
        parts += [*([""] if parts else []), heading, table]
        parts += [terminal.text(sentence(one), "bold") for one in group if one.headline]
    return Group(*parts)


def as_markdown(found: Sequence[Comparison]) -> str:
    return "\n".join(
        f"**{markdown.escape(_heading(group[0]))}**\n\n"
        + markdown.table(HEADERS, map(_cells, group), numbers=HEADERS[1:5])
        + "".join(f"\n{markdown.escape(sentence(one))}\n" for one in group if one.headline)
        for group in _by_pair(found)
    )


def as_csv(found: Sequence[Comparison]) -> str:
    names = [field.name for field in fields(Comparison)]
    lines = [names, *([own_csv.cell(getattr(one, name)) for name in names] for one in found)]
    return "".join(",".join(line) + "\n" for line in lines)


def sentence(one: Comparison) -> str:
    change = f"{one.metric} {one.ratio - 1:+.1%}"
    if one.low is None or one.high is None:
        return f"Too few rounds to tell: {change}, with no interval."
    change += f" ({one.low - 1:+.1%} to {one.high - 1:+.1%})"
    return {
        "better": f"B is faster: {change}.",
        "worse": f"B is slower: {change}.",
        "same": f"B is as fast as A: {change}.",
        "inconclusive": f"The rounds cannot tell: {change}. More rounds narrow that.",
    }[one.verdict]


def _by_pair(found: Sequence[Comparison]) -> list[list[Comparison]]:
    groups: list[list[Comparison]] = []
    for one in found:
        if not groups or any(one.metric == seen.metric for seen in groups[-1]):
            groups.append([])
        groups[-1].append(one)
    return groups


def _heading(one: Comparison) -> str:
    how = f"{one.pairs} pair{'s' * (one.pairs != 1)}" if one.interleaved else "saved runs"
    if one.model_a == one.model_b and one.differences:
        how = f"{one.differences}; {how}"
    if one.threads:
        how = f"threads {one.threads}; {how}"
    return f"A: {one.model_a}, B: {one.model_b}, on {one.device} ({how})"


def _cells(one: Comparison) -> tuple[str, ...]:
    interval = "" if one.low is None or one.high is None else f"{one.low:.3f} to {one.high:.3f}"
    values = (wording.number(one.value_a), wording.number(one.value_b))
    return (one.metric, *values, f"{one.ratio:.3f}", interval, one.verdict)
