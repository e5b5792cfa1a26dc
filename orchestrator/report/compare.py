"""Comparisons in each format of `compare`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from functools import partial

from orchestrator.base import metrics
from orchestrator.formats import csv_writer
from orchestrator.options import OUR_RUNNERS
from orchestrator.report import (
    drawing,
    energy,
    npu,
    profile_changes,
    quality,
    repeating,
    requirements,
    run_pictures,
    wording,
)
from orchestrator.report.account import (
    Account,
    Axis,
    Block,
    Cell,
    Line,
    Section,
    Sentence,
    Span,
    Table,
    Tone,
    sentences,
    together,
)
from orchestrator.results import ratios
from orchestrator.results.comparison import Comparison
from orchestrator.results.summary import Summary

TONES: dict[str, Tone] = {"better": "good", "worse": "bad", "same": "plain", "inconclusive": "quiet"}
NO_VERDICT = "There is no verdict, since no side could be set against A."


def render(summary: Summary, format: str, plain: bool = False) -> str:
    if format == "json":
        comparisons = [one.to_json() for one in summary.comparisons]
        found = {"comparisons": comparisons, **profile_changes.to_json(summary), **summary.to_json()}
        return wording.as_json(found, summary.problems)
    if format == "csv":
        return _as_csv(summary.comparisons)
    return drawing.render(account(summary), format, plain)


def account(summary: Summary) -> Account:
    conclusion = [*together(*_verdicts(summary.pairs)), *requirements.blocks(summary)]
    details: list[Block] = [*map(_section, summary.pairs), *together(*sentences(_remarks(summary), "quiet"))]
    details += [*profile_changes.blocks(summary), *(repeating.blocks(summary) if summary.pairs else ())]
    details += [run_pictures.of_cases(summary.cases, lettered=True)]
    origin = run_pictures.origin(summary.run) if summary.cases else ""
    return Account("Comparison", conclusion, details, summary.problems, origin)


def _verdicts(pairs: list[list[Comparison]]) -> list[Block]:
    """Where one letter stands for several cases, each verdict names its own."""
    named = len({pair[0].side for pair in pairs}) < len(pairs)
    found: list[Block] = []
    for pair in pairs:
        found += [Sentence(f"{_heading(pair[0])}:", "quiet")] if named else []
        found += sentences(_conclusions(pair), "strong")
    return found or [Sentence(NO_VERDICT, "strong")]


def _section(pair: list[Comparison]) -> Section:
    blocks = [*sentences(_what_ran(pair[0]), "quiet"), _table(pair), *sentences(_notes(pair))]
    return Section(_heading(pair[0]), blocks, indented=False)


def _table(pair: list[Comparison]) -> Table:
    lines, headers = [], _headers(pair[0])
    for one in pair:
        *cells, verdict = _cells(one, pair)
        span = Span(one.ratio, one.low, one.high, one.verdict == "inconclusive") if one.ratio else None
        lines.append(Line((*cells, Cell(verdict, TONES[one.verdict])), span=span))
    return Table(headers, lines, headers[1:5], layout="tight", axis=Axis(after=4, origin=1))


def _remarks(summary: Summary) -> list[str]:
    return [
        *_allowance(summary),
        *quality.lines(summary.cases),
        *energy.lines(summary.cases),
        *npu.lines(summary.cases),
    ]


def _as_csv(comparisons: list[Comparison]) -> str:
    names = [field.name for field in fields(Comparison)]
    lines = [names, *([csv_writer.cell(getattr(one, name)) for name in names] for one in comparisons)]
    return "".join(",".join(line) + "\n" for line in lines)


def _conclusions(pair: list[Comparison]) -> list[str]:
    speed = [sentence(one) for one in pair if one.headline]
    answers = [_quality_sentence(one) for one in pair if one.metric in metrics.QUALITY_HEADLINES]
    return speed + answers + [_energy_sentence(one) for one in pair if one.metric in metrics.ENERGY_HEADLINES]


def _energy_sentence(one: Comparison) -> str:
    difference, interval = _difference(one)
    change = f"{one.metric} {difference} ({interval or 'no interval'})"
    return {
        "better": f"{one.side} takes less energy: {change}.",
        "worse": f"{one.side} takes more energy: {change}.",
        "same": f"{one.side} takes as much energy as A: {change}.",
        "inconclusive": f"The rounds cannot tell the energy apart: {change}. More rounds narrow that.",
    }[one.verdict]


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
    write: Callable[[float], str] = partial(wording.figure, one.metric)
    if one.metric in metrics.ENERGY_HEADLINES:
        write = partial(wording.number, like=one.value_a)
    value, *bounds = (("-" if x < 0 else "+") + write(abs(x)) for x in figures if x is not None)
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
    if one.differences:
        how = f"{one.differences}; {how}"
    if one.threads:
        how = f"threads {one.threads}; {how}"
    return f"A: {one.model_a}, {one.side}: {one.model_b}, on {one.device} ({how})"


def _what_ran(one: Comparison) -> list[str]:
    """Each side's runner, backend, size and quantization.

    Sides that agree in them all need no line, unless their program may have chosen a GPU by itself.
    """
    a = _described(one.runner_a, one.backend_a, one.size_mb_a, one.quantization_a)
    b = _described(one.runner_b, one.backend_b, one.size_mb_b, one.quantization_b)
    if a != b:
        return [f"A: {a}", f"{one.side}: {b}"]
    return [f"Both: {a}"] if one.backend_a and one.runner_a not in OUR_RUNNERS else []


def _described(runner: str | None, backend: str | None, size_mb: float | None, quant: str | None) -> str:
    size = f"{wording.number(size_mb)} MB" if size_mb else "size not known"
    runner, backend, quant = (name or "not known" for name in (runner, backend, quant))
    return f"runner {runner}, backend {backend}, {size}, quantization {quant}"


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
    signed = [f"A figure with a sign is {one.side} minus A." for one in pair if one.ratio is None]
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
