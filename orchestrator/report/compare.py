"""Comparisons in each format of `compare`."""

from __future__ import annotations

from dataclasses import fields

from rich.console import Group, RenderableType

from orchestrator.base import metrics
from orchestrator.formats import own_csv
from orchestrator.report import markdown, profile_changes, quality, requirements, terminal, wording
from orchestrator.results import ratios
from orchestrator.results.comparison import Comparison
from orchestrator.results.summary import Summary

STYLES = {"better": "green", "worse": "bold red", "same": "", "inconclusive": "dim"}


def render(summary: Summary, format: str, plain: bool = False) -> str:
    if format == "json":
        comparisons = [one.to_json() for one in summary.comparisons]
        found = {"comparisons": comparisons, **profile_changes.to_json(summary), **summary.to_json()}
        return wording.as_json(found, summary.problems)
    if format == "markdown":
        allowance = [
            f"{markdown.escape(line)}\n" for line in (*_allowance(summary), *quality.lines(summary.cases))
        ]
        tables = [*map(_as_markdown, summary.pairs), *allowance, *profile_changes.as_markdown(summary)]
        tables += requirements.as_markdown(summary)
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
        parts += [terminal.text(line, "bold") for line in _conclusions(pair)]
    for line in (*_allowance(summary), *quality.lines(summary.cases)):
        parts += ["", terminal.text(line, "dim")]
    return Group(*parts, *profile_changes.for_terminal(summary), *requirements.for_terminal(summary))


def _as_markdown(pair: list[Comparison]) -> str:
    headers = _headers(pair[0])
    below = [*_notes(pair), *_conclusions(pair)]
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


def _conclusions(pair: list[Comparison]) -> list[str]:
    speed = [sentence(one) for one in pair if one.headline]
    return speed + [_quality_sentence(one) for one in pair if one.metric in metrics.QUALITY_HEADLINES]


def _quality_sentence(one: Comparison) -> str:
    difference, interval = _difference(one)
    change = f"{one.metric} {difference} ({interval or 'no interval'})"
    return {
        "better": f"{one.side} keeps closer to its original: {change}.",
        "worse": f"{one.side} loses more quality: {change}.",
        "same": f"{one.side} keeps as much quality as A: {change}.",
        "inconclusive": f"The samples cannot tell the quality apart: {change}. More of them narrow that.",
    }[one.verdict]


def _difference(one: Comparison) -> tuple[str, str]:
    """The difference and its interval, each figure with its sign."""
    figures = (one.difference, one.difference_low, one.difference_high)
    value, *bounds = (
        ("-" if x < 0 else "+") + wording.figure(one.metric, abs(x)) for x in figures if x is not None
    )
    return value, " to ".join(bounds)


def sentence(one: Comparison) -> str:
    assert one.ratio is not None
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
    change = _difference(one) if one.ratio is None else (f"{one.ratio:.3f}", interval)
    values = (wording.figure(one.metric, one.value_a), wording.figure(one.metric, one.value_b))
    marks = [str(number) for number, aspect in enumerate(_unlike(pair), 1) if aspect in one.definitions]
    verdict = f"{one.verdict} ({','.join(marks)})" if marks else one.verdict
    return (one.metric, *values, *change, verdict)


def _unlike(pair: list[Comparison]) -> dict[str, tuple[str, str]]:
    return {aspect: both for one in pair for aspect, both in one.definitions.items()}


def _notes(pair: list[Comparison]) -> list[str]:
    signed = [f"A figure with a sign is {one.side} less A." for one in pair if one.ratio is None]
    return signed[:1] + [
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
