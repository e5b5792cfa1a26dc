"""The options of the commands that read result files or the history."""

from dataclasses import dataclass
from typing import Annotated, Literal

from orchestrator.options import Opt

LACKING, WRITTEN = "What a file lacks", "How a file is written"
FILTERS, JUDGING = "Filters (each may repeat; * matches any text)", "Judging"

Texts = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """Labels for the rows of a file that has none of its own."""

    model: Annotated[str | None, Opt("The model.", LACKING, "NAME")] = None
    backend: Annotated[str | None, Opt("The backend.", LACKING, "NAME")] = None
    quant: Annotated[str | None, Opt("The quantization.", LACKING, "NAME")] = None
    device: Annotated[str | None, Opt("The device.", LACKING, "NAME", ("-d",))] = None
    time: Annotated[str | None, Opt("When it was measured, such as 2026-03-04T21:30Z.", LACKING, "TIME")] = (
        None
    )
    commit: Annotated[str | None, Opt("The commit.", LACKING, "SHA")] = None
    branch: Annotated[str | None, Opt("The branch.", LACKING, "NAME")] = None
    tag: Annotated[Texts, Opt("A label to filter the history by.", LACKING, "TEXT")] = ()


@dataclass(frozen=True, kw_only=True)
class SpellingOptions:
    """How a file is written, where it could be read in more than one way."""

    date_order: Annotated[
        Literal["day-first", "month-first"] | None,
        Opt("day-first or month-first, for dates like 03/04/2026.", WRITTEN, "ORDER"),
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, Opt("point or comma, for numbers like 1.234.", WRITTEN, "MARK")
    ] = None
    encoding: Annotated[str | None, Opt("Such as cp1252, if it is not UTF-8 or UTF-16.", WRITTEN, "NAME")] = (
        None
    )


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    """Each kind that is given must match; within a kind, any pattern may. `*` stands for any text."""

    model: Annotated[Texts, Opt("The model.", FILTERS, "NAME")] = ()
    device: Annotated[Texts, Opt("The device's id or name.", FILTERS, "NAME", ("-d",))] = ()
    metric: Annotated[Texts, Opt("The metric, with or without its unit.", FILTERS, "NAME")] = ()
    backend: Annotated[Texts, Opt("The backend.", FILTERS, "NAME")] = ()
    quant: Annotated[Texts, Opt("The quantization.", FILTERS, "NAME")] = ()
    series: Annotated[Texts, Opt("The series' whole name, as JSON and CSV give it.", FILTERS, "NAME")] = ()
    run: Annotated[Texts, Opt("The run.", FILTERS, "ID")] = ()
    commit: Annotated[Texts, Opt("The commit, or its start.", FILTERS, "SHA")] = ()
    branch: Annotated[Texts, Opt("The branch.", FILTERS, "NAME")] = ()
    tag: Annotated[Texts, Opt("One of the run's tags.", FILTERS, "TEXT")] = ()
    since: Annotated[
        str | None, Opt("From this date or time (UTC) on, or such as 30d ago.", FILTERS, "TIME")
    ] = None
    until: Annotated[str | None, Opt("Up to and including this date or time.", FILTERS, "TIME")] = None


@dataclass(frozen=True)
class RuleOptions:
    """What counts as a change, and which way is worse."""

    min_change: Annotated[
        float, Opt("Ignore steps smaller than this percentage.", JUDGING, "PCT", minimum=0)
    ] = 1.0
    lower_is_better: Annotated[Texts, Opt("Judge this metric as a cost.", JUDGING, "METRIC")] = ()
    higher_is_better: Annotated[
        Texts, Opt("Judge this metric as a speed or a score.", JUDGING, "METRIC")
    ] = ()
