"""The result of `bisect` in each format: the conclusion first, and then the steps that led to it."""

from __future__ import annotations

from orchestrator.base import metrics
from orchestrator.report import drawing, wording
from orchestrator.report.account import Account, Axis, Line, Section, Span, Table, sentences
from orchestrator.results.bisection import Bisection, Step

HEADERS = ("step", "candidate", "against", "change", "95% interval", "rounds", "verdict")
NUMBERS = HEADERS[3:6]
SHOWN_CANDIDATES = 12


def render(result: Bisection, format: str, plain: bool = False) -> str:
    if format == "json":
        return wording.as_json(result.to_json(), result.problems)
    return drawing.render(account(result), format, plain)


def account(result: Bisection) -> Account:
    headline, *details = _conclusion(result)
    lines = [
        Line(_cells(result, step), span=Span(step.ratio, step.low, step.high) if step.ratio else None)
        for step in result.steps
    ]
    table = Table(HEADERS, lines, NUMBERS, axis=Axis(after=4, origin=1, as_change=True))
    return Account("Bisection", [Section(headline, sentences(details))], [table], result.problems)


def _conclusion(result: Bisection) -> list[str]:
    kind = "commit" if result.subjects else "one"
    ends = [step for step in result.steps[:1] if step.ratio]
    whole = [f"From end to end: {_change(step)}" for step in ends]
    if result.metric:
        whole.append(f"Judged by {result.metric}" + (f", on {result.device}" if result.device else ""))
    if culprit := result.culprit:
        step = next(step for step in reversed(result.steps) if step.kind == "confirm")
        name = _titled(result, culprit.first_bad)
        headline = f"The first bad {kind} is {name}"
        if result.partial:
            headline = f"A part of the change came with {name}"
        return [
            headline,
            f"Against {result.short(culprit.last_good)}, before it: {_change(step)}",
            *whole,
        ]
    if result.outcome == "same":
        identical = ends[0].ratio == 1 and not ends[0].rounds
        return [
            "The ends do not differ.",
            *(["Their files show it, so no round was needed."] if identical else whole),
        ]
    if result.outcome == "better":
        return ["The bad end is the better one.", *whole]
    count = len(result.candidates)
    headline = {
        "hidden": f"The first bad {kind} is one of these {count}:",
        "spread": f"The change is spread over several of these {count}:",
    }.get(result.outcome, f"The search has no answer. {count} {'is' if count == 1 else 'are'} left:")
    names = [_titled(result, name) for name in result.candidates]
    if count > SHOWN_CANDIDATES:
        names[SHOWN_CANDIDATES - 2 : -1] = [f"... and {count - SHOWN_CANDIDATES + 1} more, up to"]
    return [headline, *names, *whole]


def _titled(result: Bisection, name: str) -> str:
    subject = result.subjects.get(name)
    return result.short(name) + (f' "{subject[:100]}"' if subject else "")


def _change(step: Step) -> str:
    interval = _interval(step)
    return _percent(step.ratio) + (f" ({interval})" if interval else "")


def _percent(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio - 1:+.1%}" if ratio == 1 or abs(ratio - 1) >= 0.0005 else f"{100 * (ratio - 1):+.1g}%"


def _interval(step: Step) -> str:
    if not step.rounds or step.low is None or step.high is None:
        return ""
    return f"{step.low - 1:+.1%} to {step.high - 1:+.1%}"


def _cells(result: Bisection, step: Step) -> tuple[str, ...]:
    names = (result.short(step.candidate), result.short(step.good))
    figures = (_percent(step.ratio), _interval(step))
    if not step.rounds and step.verdict in ("good", "bad") and result.metric != metrics.MODEL_SIZE.name:
        figures = ("", "an end's bytes")
    return (step.kind, *names, *figures, str(step.rounds), step.verdict)
