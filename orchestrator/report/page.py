"""Fills the templates of a page. Its styles, scripts and data are all inline, so it works offline."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.base import installation
from orchestrator.base.problems import Problem
from orchestrator.report import filtering, series_wording, wording
from orchestrator.report.account import Account, Block, Labels, PageOnly, Table
from orchestrator.results.rows import timestamp

SEVERITIES = ("error", "skipped", "warning")


def of_accounts(accounts: Sequence[Account], title: str | None = None, **more: Any) -> Iterator[str]:
    """The first account is the page's own, and any others follow it under their titles."""
    return fill("account.html.j2", title=title or accounts[0].title, accounts=accounts, **more)


def fill(template: str, devices: Mapping[str, str] | None = None, **context: Any) -> Iterator[str]:
    """`devices` gives the filter a name for each device's id."""
    environment = installation.templates(
        "templates/report",
        autoescape=True,
        lstrip_blocks=True,
        keep_trailing_newline=False,
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals |= {"words": series_wording, "wording": wording, "filtering": filtering}
    environment.globals |= {"unfolded": _unfolded, "scale_of": Scale.of, "grouped": _grouped}
    return environment.get_template(template).generate(
        made=timestamp(), version=installation.version(), devices=devices or {}, **context
    )


def _unfolded(blocks: Iterable[Block]) -> list[Block]:
    return [
        one for each in blocks for one in (_unfolded(each.blocks()) if isinstance(each, PageOnly) else [each])
    ]


def _grouped(problems: Iterable[Problem], dated: bool = False) -> list[tuple[Problem, dict[str, Labels]]]:
    """Each distinct message once, the gravest first, with all that it concerns. `dated` parts the days."""
    found: dict[object, tuple[Problem, dict[str, Labels]]] = {}
    for problem in problems:
        key = (problem.severity, problem.id, problem.message, dated and (problem.time or "")[:10])
        subjects = found.setdefault(key, (problem, {}))[1]
        if subject := wording.about(problem, problem.file):
            subjects.setdefault(subject, filtering.of_problem(problem))
    return sorted(found.values(), key=lambda group: SEVERITIES.index(group[0].severity))


@dataclass(frozen=True)
class Scale:
    """The axis that the spans of a table share."""

    low: float
    high: float
    step: float
    as_change: bool

    @classmethod
    def of(cls, table: Table) -> Scale | None:
        spans = [line.span for line in table.lines if line.span]
        if not (table.axis and spans):
            return None
        origin = table.axis.origin
        values = [origin, *(span.value for span in spans)]
        # One very wide interval must not flatten the others, so it is cut at the edge.
        reach = max(max(values) - min(values), origin / 10) / 2
        bounds = [bound for span in spans for bound in (span.low, span.high) if bound is not None]
        low = max(min(values + bounds), min(values) - reach, min(0, *values))
        high = min(max(values + bounds), max(values) + reach)
        rough = max(high - low, origin / 25) / 3
        if not 1e-300 < rough < 1e300:
            return None
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        return cls(first * step, max(math.ceil(high / step), first + 1) * step, step, table.axis.as_change)

    @property
    def ticks(self) -> dict[float, str]:
        """Each place on the axis that has a label."""
        places = [self.low + self.step * n for n in range(round((self.high - self.low) / self.step) + 1)]
        return {at: f"{round(100 * at - 100, 6):+g}%" if self.as_change else f"{at:g}" for at in places}

    @property
    def least_width(self) -> int:
        """In characters. On a narrower axis the labels would run into each other."""
        return (len(self.ticks) - 1) * (max(map(len, self.ticks.values())) + 2)

    def percent(self, value: float) -> float:
        return round(min(max(100 * (value - self.low) / (self.high - self.low), 0), 100), 2)
