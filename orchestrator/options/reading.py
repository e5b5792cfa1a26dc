"""The options of the commands that read result files or the history."""

from dataclasses import dataclass
from typing import Annotated, Literal

from orchestrator.options import Opt

LACKING, WRITTEN = "Labels for a file that lacks them", "How a file is written"
FILTERS, JUDGING = "Filters", "Judging"

Texts = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """Labels for the rows of a file that has none of its own."""

    model: Annotated[str | None, Opt("Use this name for the model.", LACKING, "NAME")] = None
    backend: Annotated[str | None, Opt("Use this name for the backend.", LACKING, "NAME")] = None
    quant: Annotated[str | None, Opt("Use this name for the quantization.", LACKING, "NAME")] = None
    device: Annotated[str | None, Opt("Use this name for the device.", LACKING, "NAME", aliases=("-d",))] = (
        None
    )
    time: Annotated[
        str | None, Opt("Say when the rows were measured, as in 2026-03-04T21:30Z.", LACKING, "TIME")
    ] = None
    commit: Annotated[str | None, Opt("Record the rows under this commit.", LACKING, "SHA")] = None
    branch: Annotated[str | None, Opt("Record the rows under this branch.", LACKING, "NAME")] = None
    tag: Annotated[
        Texts, Opt("Give the rows a tag that the history can be filtered by.", LACKING, "TEXT")
    ] = ()


@dataclass(frozen=True, kw_only=True)
class SpellingOptions:
    """How a file is written, where it could be read in more than one way."""

    date_order: Annotated[
        Literal["day-first", "month-first"] | None,
        Opt("Read dates like 03/04/2026 as day-first or month-first.", WRITTEN, "ORDER"),
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Opt("Say whether the decimal mark of numbers like 1.234 is a point or a comma.", WRITTEN, "MARK"),
    ] = None
    encoding: Annotated[
        str | None,
        Opt("Read the file in this encoding, such as cp1252, if it is not UTF-8 or UTF-16.", WRITTEN, "NAME"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    """Each kind that is given must match; within a kind, any pattern may. `*` stands for any text."""

    model: Annotated[
        Texts,
        Opt(
            "Take only this model. In the filters, * matches any text, and each name may be given again.",
            FILTERS,
            "NAME",
        ),
    ] = ()
    device: Annotated[
        Texts, Opt("Take only the device with this id or name.", FILTERS, "NAME", aliases=("-d",))
    ] = ()
    metric: Annotated[
        Texts, Opt("Take only this metric, named with or without its unit.", FILTERS, "METRIC")
    ] = ()
    backend: Annotated[Texts, Opt("Take only this backend.", FILTERS, "NAME")] = ()
    quant: Annotated[Texts, Opt("Take only this quantization.", FILTERS, "NAME")] = ()
    series: Annotated[
        Texts, Opt("Take only the series with this whole name, as JSON and CSV give it.", FILTERS, "NAME")
    ] = ()
    run: Annotated[Texts, Opt("Take only this run.", FILTERS, "ID")] = ()
    commit: Annotated[
        Texts, Opt("Take only this commit. The start of its hash is enough.", FILTERS, "SHA")
    ] = ()
    branch: Annotated[Texts, Opt("Take only this branch.", FILTERS, "NAME")] = ()
    tag: Annotated[Texts, Opt("Take only the runs with this tag.", FILTERS, "TEXT")] = ()
    since: Annotated[
        str | None,
        Opt(
            "Start at this date or time in UTC, such as 2026-01-31, or 30d for 30 days ago.", FILTERS, "TIME"
        ),
    ] = None
    until: Annotated[str | None, Opt("End with this date or time, which is included.", FILTERS, "TIME")] = (
        None
    )


@dataclass(frozen=True)
class RuleOptions:
    """What counts as a change, and which way is worse."""

    min_change: Annotated[
        float, Opt("Ignore steps smaller than this percentage.", JUDGING, "PCT", minimum=0)
    ] = 1.0
    lower_is_better: Annotated[
        Texts, Opt("Judge this metric as a cost, where lower is better.", JUDGING, "METRIC")
    ] = ()
    higher_is_better: Annotated[
        Texts, Opt("Judge this metric as a speed or a score, where higher is better.", JUDGING, "METRIC")
    ] = ()
