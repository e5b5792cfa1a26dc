"""Comparisons in each format of `compare`."""

from __future__ import annotations

from dataclasses import fields

from rich.console import Group, RenderableType

from orchestrator.formats import own_csv
from orchestrator.report import markdown, requirements, terminal, wording
from orchestrator.results import ratios
from orchestrator.results.comparison import Comparison
from orchestrator.results.summary import Summary

STYLES = {"better": "green", "worse": "bold red", "same": "", "inconclusive": "dim"}


def render(summary: Summary, format: str, plain: bool = False) -> str:
    if format == "json":
        comparisons = [one.to_json() for one in summary.comparisons]
        return wording.as_json({"comparisons": comparisons, **summary.to_json()}, summary.problems)
    if format == "markdown":
        allowance = [f"{line}\n" for line in _allowance(summary)]
        tables = [*map(_as_markdown, summary.pairs), *allowance, *requirements.as_markdown(summary)]
        return "\n".join(tables) + markdown.problems(summary.problems)
    return _as_csv(summary.comparisons) if format == "csv" else terminal.render(_tables(summary), plain)


def _tables(summary: Summary) -> RenderableType:
    parts: list[RenderableType] = []
    for pair in summary.pairs:
        headers = _headers(pair[0])
        table = terminal.table(*headers, numbers=headers[1:5])
        table.columns[0].no_wrap = table.columns[-1].no_wrap = True
        for one in pair:
            *cells, verdict = _cells(one, pair)
            table.add_row(*map(terminal.text, cells), terminal.text(verdict, STYLES[one.verdict]))
        parts += [*([""] if parts else []), terminal.text(_heading(pair[0]), "bold")]
        parts += [terminal.indented(terminal.text(line, "dim")) for line in _what_ran(pair[0])]
        parts += [table, *map(terminal.text, _notes(pair))]
        parts += [terminal.text(sentence(one), "bold") for one in pair if one.headline]
    for line in _allowance(summary):
        parts += ["", terminal.text(line, "dim")]
    return Group(*parts, *requirements.for_terminal(summary))


def _as_markdown(pair: list[Comparison]) -> str:
    headers = _headers(pair[0])
    below = [*_notes(pair), *(sentence(one) for one in pair if one.headline)]
    return (
        f"**{markdown.escape(_heading(pair[0]))}**\n\n"
        + "".join(f"{markdown.escape(line)}\n\n" for line in _what_ran(pair[0]))
        + markdown.table(headers, (_cells(one, pair) for one in pair), numbers=headers[1:5])
        + "".join(f"\n{markdown.escape(line)}\n" for line in below)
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
    if one.definitions:
        change += f", which includes what differs in {', '.join(one.definitions)}"
    return {
        "better": f"{one.side} is faster: {change}.",
        "worse": f"{one.side} is slower: {change}.",
        "same": f"{one.side} is as fast as A: {change}.",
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
    return f"A: {one.model_a}, {one.side}: {one.model_b}, on {one.device} ({how})"


def _what_ran(one: Comparison) -> list[str]:
    """Each side's runner, size and quantization, unless the two agree in them all."""
    a = _described(one.runner_a, one.size_mb_a, one.quantization_a)
    b = _described(one.runner_b, one.size_mb_b, one.quantization_b)
    return [] if a == b else [f"A: {a}", f"{one.side}: {b}"]


def _described(runner: str | None, size_mb: float | None, quantization: str | None) -> str:
    size = f"{wording.number(size_mb)} MB" if size_mb else "size not known"
    return f"runner {runner or 'not known'}, {size}, quantization {quantization or 'not known'}"


def _headers(one: Comparison) -> tuple[str, ...]:
    return ("metric", "A", one.side, f"{one.side}/A", f"{_level(one)} interval", f"{one.side} is")


def _level(one: Comparison) -> str:
    return f"{100 * one.confidence:.4g}%"


def _cells(one: Comparison, pair: list[Comparison]) -> tuple[str, ...]:
    interval = "" if one.low is None or one.high is None else f"{one.low:.3f} to {one.high:.3f}"
    values = (wording.number(one.value_a), wording.number(one.value_b))
    marks = [str(number) for number, aspect in enumerate(_unlike(pair), 1) if aspect in one.definitions]
    verdict = f"{one.verdict} ({','.join(marks)})" if marks else one.verdict
    return (one.metric, *values, f"{one.ratio:.3f}", interval, verdict)


def _unlike(pair: list[Comparison]) -> dict[str, tuple[str, str]]:
    return {aspect: both for one in pair for aspect, both in one.definitions.items()}


def _notes(pair: list[Comparison]) -> list[str]:
    return [
        f"({number}) {aspect.capitalize()}. A: {a}. {pair[0].side}: {b}."
        for number, (aspect, (a, b)) in enumerate(_unlike(pair).items(), 1)
    ]


def _allowance(summary: Summary) -> list[str]:
    """One line where there are more than two sides, and else none."""
    return [
        f"Each interval is a {_level(one)} one, so that those of all the sides hold together at 95%."
        for one in summary.comparisons[:1]
        if one.confidence > ratios.confidence(2)
    ]
