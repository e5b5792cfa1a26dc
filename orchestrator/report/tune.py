"""The plan and the result of `tune` in each format: the choice, the trade-off, and the reasons."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from orchestrator.base import chips
from orchestrator.report import drawing, wording
from orchestrator.report.account import (
    Account,
    Axis,
    Block,
    Cell,
    Command,
    Line,
    Section,
    Sentence,
    Span,
    Table,
    Tone,
    sentences,
    together,
)
from orchestrator.results.tuning import Candidate, Choice, Decision, Figure, Forecast, Tuning

Entry = TypeVar("Entry", bound=Candidate)

MARKS = {"measured": "", "race": "~", "host": "*", "estimate": "?"}
LEGEND = {
    "race": "~ is from a few rounds of the race: placed by its ratio to the best, or as a limit judged it.",
    "host": "* was measured on this computer, and not on the device.",
    "estimate": "? is an estimate from the model's configuration.",
}
EXPLAINED_TIES = 3
TONES: dict[str, Tone] = {"best": "good", "tied": "good", "over-limit": "doubt", "failed": "bad"}
ACTIONS = {
    "ready": "measure",
    "cached": "measure (export cached)",
    "export": "export, measure",
    "download": "download, measure",
}


def render(result: Tuning, format: str, plain: bool = False) -> str:
    if format == "json":
        return wording.as_json(result.to_json(), result.problems)
    return drawing.render(account(result), format, plain)


def account(result: Tuning) -> Account:
    conclusions = map(_conclusion, result.decisions)
    several = len(result.decisions) > 1
    details = [(decision.subject if several else "", _details(decision)) for decision in result.decisions]
    return Account(
        "Tuning",
        [Section(headline, sentences(rest)) for headline, *rest in conclusions],
        [Section(heading, blocks, indented=False) for heading, blocks in details if blocks],
        result.problems,
    )


def _details(decision: Decision) -> list[Block]:
    headers, lines = _headers(decision), []
    for choice, (*cells, last) in _lines(decision):
        figure = choice.figures.get(decision.optimized)
        span = Span(figure.value, figure.low, figure.high, figure.source != "measured") if figure else None
        lines.append(Line((*cells, Cell(last, TONES.get(choice.status, "plain"))), span=span))
    table = Table(headers, lines, headers[1:-1], layout="narrow-headers", axis=Axis(after=1))
    blocks = [table, *sentences(_legend(decision), "quiet")] if lines else []
    blocks += together(*sentences(list(_reasons(decision))))
    for title, command in _commands(decision):
        blocks += together(Sentence(title), Command(command))
    return blocks


def _conclusion(decision: Decision) -> list[str]:
    within = [f"Limits: {', '.join(decision.limits)}"] if decision.limits else []
    if not (best := decision.best):
        return [f"No choice for {decision.subject}", *within]
    name = _namer([*decision.choices, *decision.untried])
    lines = [f"Best for {decision.subject}: {name([best])}"]
    for metric in decision.shown[:2]:
        if figure := best.figures.get(metric):
            lines.append(f"{metric}: {_number(figure)}{_interval(figure)}")
    if tied := [choice for choice in decision.choices if choice.status == "tied"]:
        lines.append(
            f"Not told apart from it: {'; '.join(name(each) for each in _alike(tied, lambda c: ''))}"
        )
    failed = sum(choice.status == "failed" for choice in decision.choices)
    counts = ((failed, "failed"), (len(decision.untried), "not tried"))
    if missing := [f"{count} {what}" for count, what in counts if count]:
        lines.append(f"Candidates that are missing from the choice: {', '.join(missing)}")
    return lines + within


def _headers(decision: Decision) -> list[str]:
    return ["candidate", *decision.shown, "result"]


def _lines(decision: Decision) -> Iterator[tuple[Choice, list[str]]]:
    def cells(choice: Choice) -> tuple[str, ...]:
        return *(_number(choice.figures.get(metric)) for metric in decision.shown), _result(choice)

    name = _namer([*decision.choices, *decision.untried])
    for alike in _alike(decision.choices, cells):
        yield alike[0], [name(alike), *cells(alike[0])]


def _result(choice: Choice) -> str:
    gap = choice.against_best
    word = "lost" if choice.status == "slower" else choice.status.replace("-", " ")
    return f"{word} {gap.text(gap.value)}" if gap else word


def _legend(decision: Decision) -> list[str]:
    used = {
        c.figures[metric].source for c in decision.choices for metric in decision.shown if metric in c.figures
    }
    legend = [line for source, line in LEGEND.items() if source in used]
    if "race" in used and not decision.best:
        legend[0] = "~ is from a few rounds of the race."
    return [*legend, *decision.notes]


def _reasons(decision: Decision) -> Iterator[str]:
    """For each candidate whose line in the table does not say it all."""
    name = _namer([*decision.choices, *decision.untried])
    plain = [c for c in decision.choices if c.status == "slower" and c.against_best]
    plain = [c for c in plain if c.against_best and c.against_best.metric == decision.optimized]
    plain += [choice for choice in decision.choices if choice.status == "tied"][EXPLAINED_TIES:]
    told = [choice for choice in decision.choices if choice.status != "best" and choice not in plain]
    for alike in _alike(told, lambda choice: choice.reason):
        yield f"{name(alike)}: {alike[0].reason.partition(chr(10))[0]}"
    for untried in _alike(decision.untried, lambda each: each.reason):
        yield f"{name(untried)}: Not tried. {untried[0].reason}"


def _commands(decision: Decision) -> Iterator[tuple[str, str]]:
    if best := decision.best:
        if best.export_command:
            yield "To export the best:", best.export_command
        yield "To measure it:", best.command


def _number(figure: Figure | None) -> str:
    return MARKS[figure.source] + wording.number(figure.value) if figure else ""


def _interval(figure: Figure) -> str:
    if figure.low is None or figure.high is None or figure.low == figure.high:
        return ""
    return f" (95% interval {wording.number(figure.low)} to {wording.number(figure.high)})"


def _alike(entries: Iterable[Entry], content: Callable[[Entry], object]) -> list[list[Entry]]:
    """Thread counts of one file share a line if it would say the same of each."""
    lines: dict[object, list[Entry]] = {}
    for each in entries:
        file = (each.model, each.backend, each.quantization, wording.settings(each.settings, chips.SERIES))
        lines.setdefault((each.device, file, content(each)), []).append(each)
    return list(lines.values())


def _namer(field: Sequence[Candidate]) -> Callable[[Sequence[Candidate]], str]:
    """Names one file with its thread counts. It leaves out the model if all the candidates share it."""
    several = len({each.model for each in field}) > 1
    backends = len({each.backend for each in field}) > 1 or not several
    built_for = [n for n in chips.SERIES if len({each.settings.get(n) for each in field} - {None}) > 1]

    def name(alike: Sequence[Candidate]) -> str:
        first = alike[0]
        parts = [first.model if several else None, first.backend if backends else None, first.quantization]
        counts = sorted({each.settings["threads"] for each in alike if each.settings.get("threads")})
        threads = counts and f"{'/'.join(map(str, counts))} thread{'s' * (counts != [1])}"
        words = (" ".join(filter(None, parts)), wording.settings(first.settings, built_for), threads)
        return ", ".join(part for part in words if part) or first.model

    return name


def plan_in_brief(plan: Forecast) -> list[str]:
    """What is said before the wait."""
    name = _namer(plan.steps)
    files = _alike(plan.steps, lambda step: (step.action, step.reason))
    tried = "; ".join(dict.fromkeys(name(each) for each in files if not each[0].reason))
    left_out = dict.fromkeys(f"Left out: {name(each)}. {each[0].reason}" for each in files if each[0].reason)
    return [*plan.goals, *([f"To try: {tried}.", *left_out, _likely_time(plan)] if tried else left_out)]


def render_plan(plan: Forecast, format: str, plain: bool = False) -> str:
    if format == "json":
        return wording.as_json(plan.to_json(), plan.problems)
    name, headers = _namer(plan.steps), ("device", "candidate", "would")
    lines = [
        (each[0].device or "", name(each), ACTIONS.get(each[0].action) or f"leave out. {each[0].reason}")
        for each in _alike(plan.steps, lambda step: (step.action, step.reason))
    ]
    details: list[Block] = [Table(headers, [Line(cells) for cells in lines]), Sentence(_likely_time(plan))]
    goals = together(*sentences(plan.goals, "strong"))
    return drawing.render(Account("The plan of tune", goals, details, plan.problems), format, plain)


def _likely_time(plan: Forecast) -> str:
    exports = f"{plan.exports} export{'s' * (plan.exports != 1)}"
    stages = ((plan.export_s, exports), (plan.quality_s, "the quality"), (plan.rounds_s, "the rounds"))
    if not (total_s := sum(seconds for seconds, _ in stages)):
        return "Nothing is left to measure."
    parts = ", ".join(f"{_rough(seconds)} for {what}" for seconds, what in stages if seconds)
    ending = "Limits that rule candidates out shorten that, and --deadline bounds it."
    if plan.deadline_s is not None:
        ending = f"The deadline is in {_rough(plan.deadline_s)}."
    return f"A rough guess at the time is {_rough(total_s)}: {parts}. {ending}"


def _rough(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds >= 100 else f"{math.ceil(seconds)} s"
