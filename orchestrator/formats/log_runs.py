"""What the readers of benchmark programs' logs share: a run is settings, then figures, or else a failure."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from orchestrator.base import metrics
from orchestrator.formats.collector import CaseLabels, RowCollector, folder_of, model_name
from orchestrator.formats.logs import holds

NUMBER = r"(-?(?:[0-9]{1,30}(?:[.,][0-9]{1,30})?(?:[eE][-+]?[0-9]{1,3})?|inf|nan))"
"""As C prints one: never in groups of thousands, and with a decimal comma in some locales."""
COUNT = r"([0-9]{1,9})"
LINE_CHARS = 4096
"""These programs print short lines, so the rest of a long one is not searched."""

_SHELLS = ("Aborted", "Abort trap", "Killed", "Segmentation fault", "Illegal instruction", "Bus error")
_RUNTIMES = (
    "terminating due to", "terminating with", "terminate called", "GGML_ASSERT", "ggml_abort", "Fatal signal",
    "Check failed", "assert failed", "error: failed to", "Run failed", "(core dumped)",
)  # fmt: skip
CRASH_MARKERS = (*_SHELLS, *_RUNTIMES, "zsh: ", "^C")
CRASH = re.compile(
    rf"(?:^|[0-9:+\]] )\s*(?:{'|'.join(_SHELLS)})\b|{'|'.join(map(re.escape, _RUNTIMES))}"
    r"|zsh: (?:abort|killed|segmentation|illegal|bus)|\^C"
)
STOPPED = "stopped before it had printed all its results. The lines up to this one have the cause."


def value(text: str) -> float:
    return float(text.replace(",", "."))


class Figure(NamedTuple):
    value: float
    unit: str | None
    line: int
    statistic: str | None


@dataclass
class Setup:
    """What the log says of a process before it measures."""

    model: str | None = None
    backend: str | None = None
    quantization: str | None = None
    work: dict[str, Any] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)
    provenance: dict[str, str] = field(default_factory=dict)

    def name_model(self, path: str) -> None:
        self.model = model_name(path)
        self.details |= folder_of(path)

    def note_model(self, path: str) -> None:
        """For a program whose series name no model, unless one log holds several."""
        self.details |= {"model": model_name(path.strip()), **folder_of(path)}


Rule = tuple[re.Pattern[str], Callable[..., object]]


class RunReader:
    """A subclass lists its lines in `rules`, and makes rows of a run in `report`."""

    runner: str
    OPENERS: ClassVar[tuple[str, ...]]
    """Each run has one near its start, and one near its figures. Elsewhere no marker is searched for."""
    MARKERS: ClassVar[tuple[str, ...]]
    DETAILS: ClassVar[tuple[str, ...]] = ()
    """The details that the program prints only when they are not at their default."""

    def __init__(self, collector: RowCollector) -> None:
        self.collector = collector
        self.setup = Setup()
        self.figures: dict[str, Figure] = {}
        self.number = self._last = 0
        """The line in hand, and the last before it that was the program's."""
        self.begun = False
        self.measured = False
        """Whether this process has printed a figure, so that a further setting belongs to the next."""
        self._opened = False
        self._crash: int | None = None
        self._load: float | None = None
        self._rules: list[Rule] = []
        self._processes = 0

    def rules(self) -> Sequence[tuple[str, Callable[..., object]]]:
        """Patterns, each with what takes its groups. The first that matches a line has it."""
        raise NotImplementedError

    def report(self) -> None:
        """Called at the end of each run that was given a `figure`."""
        raise NotImplementedError

    def markers(self, block: str) -> tuple[str, ...]:
        follows, self._opened = self._opened, holds(block, *self.OPENERS)
        if not (self._opened or follows or (self.begun and not self.measured)):
            return ()
        self._rules = self._rules or [(re.compile(pattern), action) for pattern, action in self.rules()]
        return (*self.OPENERS, *self.MARKERS, *CRASH_MARKERS)

    def line(self, text: str, number: int) -> None:
        text = text[-LINE_CHARS:]  # Generated text may come before a marker, on its line.
        for pattern, action in self._rules:
            if found := pattern.search(text):
                self.number = number
                action(*found.groups())
                self._last = number
                return
        if (self.begun or self.figures) and not self._crash and CRASH.search(text):
            self._crash = number  # It may be another process's, so it counts only if no figure follows.

    def setting(self) -> Setup:
        """Where to put what a line says of the process."""
        if self.measured:
            self.next_process()
        return self.setup

    def figure(self, name: str, amount: float, unit: str | None = None, statistic: str | None = None) -> None:
        """One that the run already has begins the next run, of the same process."""
        if name in self.figures:
            self.next_run()
        self.figures[name] = Figure(amount, unit, self.number, statistic)
        self.measured, self._crash = True, None

    def labels(self, settings: dict[str, Any] | None = None, **work: Any) -> CaseLabels:
        setup = self.setup
        # Where only the figures were pasted, another load time is all that shows another process.
        load = self.figures.get(metrics.MODEL_LOAD_TIME.stem)
        named = setup.model or "model" in setup.details
        return CaseLabels(
            runner=self.runner,
            model=setup.model,
            backend=setup.backend,
            quantization=setup.quantization,
            workload=setup.work | {name: amount for name, amount in work.items() if amount},
            details=dict.fromkeys(self.DETAILS, "") | setup.details,
            unnamed_run=None if named else (self._processes, load and load.value),
            settings=settings or {},
            provenance=setup.provenance,
        )

    def add(self, labels: CaseLabels, *names: str) -> None:
        """Rows for those of these figures that the run has."""
        for name in filter(self.figures.__contains__, names):
            amount, unit, line, statistic = self.figures[name]
            if name == metrics.MODEL_LOAD_TIME.stem:
                # A process that generates several times prints its one load each time.
                if self._load == amount:
                    continue
                self._load = amount
            label = f"{name}({unit})" if unit else name
            self.collector.add(labels, label, amount, line, statistic=statistic)

    def fail(self, what: str = STOPPED) -> None:
        place = self._crash or self._last
        self.collector.fail(self.labels(), "measurement-failed", place, f"{self.runner} {what}")
        self._crash = None

    def cut(self, *_: str) -> None:
        """For a line that begins like one of the program's results, and does not end like it."""
        self.collector.damaged(self.number, f"a line of {self.runner}'s results")
        self.begun = False

    def unfinished(self) -> None:
        """Called for a process that began and printed no figure, which not every program is asked to."""
        if self._crash:
            self.fail()

    def next_run(self) -> None:
        if self.figures:
            self.report()
        self.figures = {}

    def next_process(self) -> None:
        if self.begun and not self.measured:
            self.unfinished()
        self.next_run()
        self._processes += 1
        self.setup, self.begun, self.measured, self._crash, self._load = Setup(), False, False, None, None

    def end(self) -> None:
        self.next_process()
