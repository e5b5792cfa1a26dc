"""What AndroidX Macrobenchmark prints in Android Studio, Gradle and `am instrument`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from orchestrator.formats import androidx
from orchestrator.formats.collector import CaseLabels
from orchestrator.formats.log_runs import RunReader

_NUMBER = r"\s+(-?[0-9]{1,12}(?:[,. \u202f'][0-9]{3}){0,4}[.,][0-9])"
"""It always has one decimal, so its last mark is the decimal one, in any locale."""
_NAME = r"(?<![\w#.-])([\w#.-]{1,200})\s+"
_LINK = re.compile(r"\[((?:min|median|max) [^\[\]]*)\]\([^()]*\)")


class LogReader(RunReader):
    runner = androidx.RUNNER
    OPENERS = ("median ", " P50 ")
    MARKERS = ("_", " min ")

    _title: str | None = None
    _title_ends = 0

    def rules(self) -> Sequence[tuple[str, Callable[..., object]]]:
        return (
            (rf"{_NAME}min{_NUMBER},\s+median{_NUMBER},\s+max", self._single),
            (rf"{_NAME}P50{_NUMBER},?\s+P90{_NUMBER},?\s+P95{_NUMBER},?\s+P99{_NUMBER}", self._sampled),
            (rf"[a-z](?:Ms|Count|Kb)\s+(?:min|P50){_NUMBER}", self.cut),
            (r"(?:^|[\s=])([A-Z]\w{0,200}_\w{1,200}(?:\[.*\])?)\s*$", self._named),
        )

    def line(self, text: str, number: int) -> None:
        super().line(_LINK.sub(r"\1", text), number)

    def _named(self, title: str) -> None:
        self._title, self._title_ends = title, self.number

    def _single(self, name: str, least: str, median: str) -> None:
        self._add(name, least, median=median)

    def _sampled(self, name: str, median: str, p90: str, p95: str, p99: str) -> None:
        self._add(name, "", median=median, p90=p90, p95=p95, p99=p99)

    def _add(self, name: str, least: str, **figures: str) -> None:
        # A test's name stands right above its lines, though a paste may have put empty lines between them.
        if self.number > self._title_ends + 2:
            self._title = None
        self._title_ends = self.number
        # `am instrument` prints each result twice, once with links.
        if self.collector.is_new((self._title, name, least, *figures.values())):
            labels = CaseLabels(runner=self.runner, model=self._title)
            for statistic, written in figures.items():
                tenths = int(re.sub(r"[^-0-9]", "", written))
                androidx.add(self.collector, labels, name, tenths / 10, self.number, statistic)
