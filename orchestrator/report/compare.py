"""Comparisons in each format of `compare`."""

from __future__ import annotations

from dataclasses import fields

from rich.console import Group, RenderableType

from orchestrator.formats import own_csv
from orchestrator.report import markdown, requirements, terminal, wording
from orchestrator.results.comparison import Comparison
from orchestrator.results.summary import Summary

HEADERS = ("metric", "A", "B", "B/A", "95% interval", "B is")
STYLES = {"better": "green", "worse": "bold red", "same": "", "inconclusive": "dim"}


def render(summary: Summary, format: str, plain: bool = False) -> str:
    if format == "json":
        comparisons = [one.to_json() for one in summary.comparisons]
        return wording.as_json({"comparisons": comparisons, **summary.to_json()}, summary.problems)
    if format == "markdown":
        tables = [*map(_as_markdown, summary.pairs), *requirements.as_markdown(summary)]
        return "\n".join(tables) + markdown.problems(summary.problems)
    return _as_csv(summary.comparisons) if format == "csv" else terminal.render(_tables(summary), plain)


def _tables(summary: Summary) -> RenderableType:
    parts: list[RenderableType] = []
    for pair in summary.pairs:
        table = terminal.table(*HEADERS, numbers=HEADERS[1:5])
        table.columns[0].no_wrap = table.columns[-1].no_wrap = True
        for one in pair:
            *cells, verdict = _cells(one)
            table.add_row(*map(terminal.text, cells), terminal.text(verdict, STYLES[verdict]))
        heading = terminal.text(_heading(pair[0]), "bold")
        parts += [*([""] if parts else []), heading, table]
        parts += [terminal.text(sentence(one), "bold") for one in pair if one.headline]
    return Group(*parts, *requirements.for_terminal(summary))


def _as_markdown(pair: list[Comparison]) -> str:
    return (
        f"**{markdown.escape(_heading(pair[0]))}**\n\n"
        + markdown.table(HEADERS, map(_cells, pair), numbers=HEADERS[1:5])
        + "".join(f"\n{markdown.escape(sentence(one))}\n" for one in pair if one.headline)
    )


def _as_csv(comparisons: list[Comparison]) -> str:
    names = [field.name for field in fields(Comparison)]
    lines = [names, *([own_csv.cell(getattr(one, name)) for name in names] for one in comparisons)]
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


def _heading(one: Comparison) -> str:
    how = "1 pair" if one.pairs == 1 else f"{one.pairs} pairs"
    if not one.interleaved:
        how = "saved runs"
    if one.model_a == one.model_b and one.differences:
        how = f"{one.differences}; {how}"
    if one.threads:
        how = f"threads {one.threads}; {how}"
    return f"A: {one.model_a}, B: {one.model_b}, on {one.device} ({how})"


def _cells(one: Comparison) -> tuple[str, ...]:
    interval = "" if one.low is None or one.high is None else f"{one.low:.3f} to {one.high:.3f}"
    values = (wording.number(one.value_a), wording.number(one.value_b))
    return (one.metric, *values, f"{one.ratio:.3f}", interval, one.verdict)
