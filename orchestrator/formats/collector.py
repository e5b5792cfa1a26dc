"""Where a format's reader puts what it finds. Labels, units, series and doubts are settled here, once."""

from __future__ import annotations

import math
import posixpath
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, TypeAdapter, ValidationError

from orchestrator import parse
from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem, Severity
from orchestrator.formats import limits
from orchestrator.formats.cells import CellParser, Place, quoted
from orchestrator.options.reading import SpellingOptions
from orchestrator.results.rows import LABELS, Labels, Results, Row, case_key, series_key

Shape = TypeVar("Shape")
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)

CENTRAL = (None, "mean", "median")
"""The statistics that stand for a metric. Any other is a series of its own."""
DETAILS = "other_settings"
"""The key in provenance for what a file says of a test, beyond what names its series."""
_MOST_ALIKE = 20


def text(value: str) -> str:
    """Refuse what is too long for a name, and spell out what no encoding can hold."""
    if len(value) > limits.TEXT_CHARS:
        raise ValueError(f"a text is longer than {limits.TEXT_CHARS:,} characters")
    return value if value.isascii() else value.encode("utf-8", "backslashreplace").decode()


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a number is expected")
    return value


Text = Annotated[str, AfterValidator(text)]
Number = Annotated[float, BeforeValidator(_no_flag)]


@dataclass(frozen=True, kw_only=True)
class CaseLabels(Labels):
    """What a figure was measured on. An empty text is as unknown as None."""

    device_name: str | None = None
    time: str | None = None
    run_id: str | None = None
    commit: str | None = None
    branch: str | None = None
    workload: dict[str, Any] = field(default_factory=dict)
    """The settings that change the work, and so belong to the series."""
    details: dict[str, str] | None = None
    """Settings that join the series only where they differ within the file. One at its default is empty."""
    unnamed_run: Hashable = None
    """Where a log does not name the model's file, this tells one run of a program from the next."""
    settings: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, str] = field(default_factory=dict)

    @property
    def case(self) -> str:
        return case_key(self.model, self.backend, self.quantization, self.device, self.runner, self.workload)


@dataclass(slots=True)
class SeriesTemplate:
    """What the rows of one series share, worked out once for a table of a million."""

    label: str
    case: str
    conversion: parse.Conversion
    least: float
    """A value below this stands for a failure."""
    plausible: tuple[float, float]
    fields: dict[str, Any]


class RowCollector:
    """One file's rows and problems. `path` is None for a pipe, or a file in a zip."""

    def __init__(self, name: str, spelling: SpellingOptions, path: Path | None = None) -> None:
        self.name = name
        self.path = path
        self.cells = CellParser(spelling)
        self.results = Results()
        self.unended_line = 0
        """The number of a log's last line, if no newline shows that it is whole."""
        self._spelling = spelling
        self._seen: set[Hashable] = set()
        self._counts: Counter[str] = Counter()
        self._doubted: set[str] = set()
        self._detailed: dict[str, list[tuple[CaseLabels, list[Any], int]]] = {}
        self._unnamed: list[tuple[int, Hashable, Place]] = []

    @property
    def empty(self) -> bool:
        return not self.results.rows and not self.results.problems

    def given(self, label: str) -> bool:
        """Whether a flag fills in this label where the file lacks it."""
        return bool(getattr(self._spelling, label, None))

    def is_new(self, key: Hashable) -> bool:
        """For what a file may report twice, and must count once."""
        new = key not in self._seen
        self._seen.add(key)
        return new

    def restart(self) -> None:
        """Forget what was read, so that the file can be read again."""
        self.results = Results()
        self._counts.clear()
        self._doubted.clear()

    def locate(self, place: Place | None) -> str:
        return self.name + (f", line {place}" if isinstance(place, int) else f", {place}" if place else "")

    def bad(self, place: Place | None, what: object, remedy: str = "") -> UsageError:
        """The error that refuses this file."""
        remedy = remedy or "Correct it, or copy the file again."
        return UsageError("bad-file", f"{self.locate(place)}: {what}. {remedy}")

    def checked(self, shape: type[Shape], data: object, place: Place | None) -> Shape:
        try:
            valid: Shape = _adapter(shape).validate_python(data)
            return valid
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            key = ".".join(map(str, first["loc"]))
            what = first["msg"].removeprefix("Value error, ").partition(" or instance of")[0]
            what = what[:1].lower() + what[1:]
            raise self.bad(place, f"at {quoted(key)}, {what}" if key else what) from None

    def template(
        self,
        labels: CaseLabels,
        label: str,
        place: Place,
        unit: str | None = None,
        statistic: str | None = None,
    ) -> SeriesTemplate:
        try:
            conversion = parse.normalize(label, unit or None)
        except ValueError as error:
            raise self.bad(place, error, "Make the two agree.") from None
        statistic = conversion.statistic or statistic
        case = labels.case
        tail = conversion.metric if statistic in CENTRAL else f"{conversion.metric}:{statistic}"
        details = ", ".join(f"{name}={value}" for name, value in (labels.details or {}).items() if value)
        provenance = labels.provenance | {DETAILS: details} if details else labels.provenance
        fields = {name: getattr(labels, name) or None for name in (*LABELS, "device_name", "branch")} | {
            "series": series_key(case, tail),
            "metric": conversion.metric,
            "unit": conversion.unit,
            "statistic": statistic,
            "settings": labels.workload | labels.settings,
            "provenance": {key: value for key, value in provenance.items() if value},
        }
        least, plausible = parse.least_value(conversion), parse.plausible_range(conversion)
        return SeriesTemplate(label, case, conversion, least, plausible, fields)

    def add(
        self,
        labels: CaseLabels,
        label: str,
        value: float,
        place: Place,
        unit: str | None = None,
        statistic: str | None = None,
    ) -> None:
        series = self.template(labels, label, place, unit, statistic)
        rows = len(self.results.rows)
        self.put(series, value, place, labels.time, labels.run_id, labels.commit or None)
        if labels.unnamed_run is not None and len(self.results.rows) > rows:
            self._unnamed.append((rows, labels.unnamed_run, place))
        self._remember(labels, self.results.rows if len(self.results.rows) > rows else self.results.problems)

    def _remember(self, labels: CaseLabels, found: list[Any]) -> None:
        if labels.details:
            self._detailed.setdefault(labels.case, []).append((labels, found, len(found) - 1))

    def tell_apart(self) -> None:
        """At the file's end, put in the series each detail in which the tests of one case differ."""
        for alike in self._detailed.values():
            measured = (labels.details or {} for labels, found, _ in alike if found is self.results.rows)
            values = Counter(name for name, _ in {pair for details in measured for pair in details.items()})
            differing = {name for name, count in values.items() if count > 1}
            for labels, found, index in alike if differing else ():
                own = {name: given for name in differing if (given := (labels.details or {}).get(name))}
                case, item = replace(labels, workload=labels.workload | own).case, found[index]
                if isinstance(item, Row):
                    series = case + item.series.removeprefix(labels.case)
                    found[index] = replace(item, series=series, settings=item.settings | own)
                else:
                    found[index] = replace(item, case=case)
        self._doubt_repeats()

    def _doubt_repeats(self) -> None:
        """Figures of one process, or of one named file, are repeats. Nothing shows that of any others."""
        first: dict[tuple[str, str | None], tuple[float, Hashable, Place]] = {}
        for index, run, place in self._unnamed:
            row = self.results.rows[index]
            build = row.provenance.get("runtime_version")  # A series follows one build to the next.
            value, other, earlier = first.setdefault((row.series, build), (row.value, run, place))
            if other != run and value != row.value:
                self.note(
                    "series-shared",
                    place,
                    f"this run and that at {self.locate(earlier)} give {row.metric} for one series, and the "
                    "log does not name their models' files. They count as repeats of one test. If they are "
                    "not, save each by itself, and name it with --model.",
                )
                return

    def put(
        self,
        series: SeriesTemplate,
        written: float | None,
        place: Place,
        time: str | None,
        run_id: str | None = None,
        commit: str | None = None,
        low: float | None = None,
        high: float | None = None,
        rounds: int | None = None,
    ) -> None:
        """A row, unless the value stands for a failure."""
        self.make_room()
        value = math.nan if written is None else series.conversion(written)
        if not math.isfinite(value) or value < series.least:
            absent = written is None
            what = "has no value" if absent else f"is {written:g}, which means that the run failed"
            self.results.problems.append(
                Problem(
                    "value-missing" if absent else "measurement-failed",
                    "warning" if absent else "error",
                    f"{self.locate(place)}: {series.label} {what}, so it is left out. See that run's log.",
                    series.fields["model"], series.fields["device"], self.name, time, run_id, series.case,
                )
            )  # fmt: skip
            return
        if not series.plausible[0] <= value <= series.plausible[1] and series.label not in self._doubted:
            self._doubted.add(series.label)
            size = "large" if value > series.plausible[1] else "small"
            self.note(
                "implausible-value",
                place,
                f"{series.label} is {written:g}, which is too {size}"
                " to be likely. It is kept as labelled; if it is in another unit (such as ns under a name in "
                "ms), correct the label.",
            )
        if low is not None or high is not None:
            low, high = (_bound(series, bound) for bound in (low, high))
        self.results.rows.append(
            Row(
                time=time, run_id=run_id, commit=commit, value=value, low=low, high=high, rounds=rounds,
                **series.fields,
            )
        )  # fmt: skip

    def fail(self, labels: CaseLabels, id: str, place: Place, what: str) -> None:
        """A run that the file reports as failed."""
        self.make_room()
        message = f"{self.locate(place)}: {what}"
        model, device = labels.model or None, labels.device or None
        self.results.problems.append(
            Problem(id, "error", message, model, device, self.name, labels.time, labels.run_id, labels.case)
        )
        self._remember(labels, self.results.problems)

    def fail_series(
        self, series: SeriesTemplate, place: Place, what: str, time: str | None, run_id: str | None
    ) -> None:
        """The same, for one row of a table."""
        self.make_room()
        message, model, device = (
            f"{self.locate(place)}: {what}",
            series.fields["model"],
            series.fields["device"],
        )
        self.results.problems.append(
            Problem(
                "measurement-failed", "error", message, model, device, self.name, time, run_id, series.case
            )
        )

    def note(self, id: str, place: Place | None, what: str, severity: Severity = "warning") -> None:
        """A problem of the file itself, which does not stop the reading."""
        self._counts[id] += 1
        if self._counts[id] <= _MOST_ALIKE:
            more = " Any more like this are not listed." if self._counts[id] == _MOST_ALIKE else ""
            message = f"{self.locate(place)}: {what}{more}"
            self.results.problems.append(Problem(id, severity, message, file=self.name))

    def damaged(self, line: int, what: str) -> None:
        """In a log, whose other lines still count."""
        self.note(
            "bad-line",
            line,
            f"{what} is cut short or malformed, so it is left out. Capture the log again to have it.",
            "error",
        )

    def make_room(self) -> None:
        if len(self.results.rows) + len(self.results.problems) >= limits.FIGURES:
            raise limits.exceeded(f"{self.name} has more than {limits.FIGURES:,} figures")


def _bound(series: SeriesTemplate, written: float | None) -> float | None:
    value = math.nan if written is None else series.conversion(written)
    return value if math.isfinite(value) else None


def mean(values: list[float]) -> float:
    """Never raises: a sum that overflows is infinite, and so no measurement."""
    return sum(values) / len(values)


def folder_of(path: str) -> dict[str, str]:
    """The detail that tells `fp32/model.pte` from `int8/model.pte`."""
    folder = posixpath.dirname(posixpath.normpath(path.strip().replace("\\", "/")))
    return {"folder": folder[: limits.TEXT_CHARS]}


def model_name(path: str) -> str:
    """The name of a model's file, on whichever system the path was written."""
    name = path.replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] if name.endswith((".gguf", ".tflite", ".pte", ".litertlm")) else name
