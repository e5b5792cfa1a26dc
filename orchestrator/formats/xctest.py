"""XCTest's `measured [...]` lines in xcodebuild's log, with the test names of ExecuTorch's Apple app."""

from __future__ import annotations

import re

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.formats import limits
from orchestrator.formats.collector import CaseLabels, RowCollector, mean

RUNNER = "xctest"

_TEST = re.compile(
    r"Test [Cc]ase '(?:-\[[^\s']+ )?([^']{1,1000}?)\]?' (measured|failed|started|passed|skipped)"
)
_FIGURE = re.compile(r" \[([^\]]{1,200}), ([^\],]{1,50})\] average: .*?values: \[([^\[\]]*)\]")
_METHOD = re.compile(r"test_(load|forward|generate)_(.+)")
_NAMES = (
    re.compile(r"(?P<model>.+?)(?:_pte.*?)?_?iOS_(?P<os>[\d_.]+)_(?P<device>i[A-Za-z]+\d+[_,]\d+)"),
    re.compile(r"(?P<model>.+?)_(?:iPhone|iPad)_(?P<device>[A-Za-z]+\d+[_,]\d+)_i(?:Pad)?OS_(?P<os>[\d_.]+)"),
)
_TIMES = {
    "load": metrics.MODEL_LOAD_TIME,
    "forward": metrics.INFERENCE_LATENCY,
    "generate": metrics.GENERATE_TIME,
}
_STAGES = {"load": "load", "forward": "inference", "generate": "generate"}


def _labels(test: str) -> tuple[CaseLabels, str | None]:
    if not (method := _METHOD.fullmatch(test)):
        return CaseLabels(runner=RUNNER, model=test), None
    parts = next(filter(None, (shape.fullmatch(method[2]) for shape in _NAMES)), None)
    if not parts:
        return CaseLabels(runner=RUNNER, model=method[2]), method[1]
    model, backend, quantization = parts["model"], None, None
    if "_pte" in test and model.count("_") >= 2:
        model, backend, quantization = model.split("_", 2)
    device = parts["device"].replace("_", ",")
    labels = CaseLabels(
        runner=RUNNER,
        model=model,
        backend=backend,
        quantization=quantization,
        device=device,
        device_name=device,
        provenance={"os": "iOS " + parts["os"].replace("_", ".")},
    )
    return labels, method[1]


def _figure(method: str | None, name: str, unit: str, value: float) -> tuple[str, str | None, float]:
    if method and name in ("Clock Monotonic Time", "Time"):
        return _TIMES[method].stem, unit, value
    if method and name == "Tokens Per Second":
        # Counted over the whole generation, prefill and the echoed prompt included: not our decode rate.
        return metrics.OVERALL_TOKENS_PER_S.name, None, value
    if method and unit == "kB" and name in ("Memory Peak Physical", "Memory Physical"):
        stem = f"peak_{_STAGES[method]}_mem_usage" if "Peak" in name else f"{_STAGES[method]}_mem_change"
        return f"{stem}(mb)", None, parse.mb_from_decimal_kb(value)
    return (f"{method} {name}" if method else name), unit, value


class LogReader:
    def __init__(self, collector: RowCollector) -> None:
        self._collector = collector
        # XCTest prints a test's figures even when the test goes on to fail, so they wait for its end.
        self._waiting: dict[str, list[tuple[int, str, str, float]]] = {}
        self._running: dict[str, int] = {}

    def markers(self, block: str) -> tuple[str, ...]:
        return ("Test Case '", "Test case '")

    def line(self, text: str, number: int) -> None:
        if not (found := _TEST.search(text[: limits.TEXT_CHARS])):
            return
        test, event = found.groups()
        self._running.pop(test, None)
        if event in ("started", "passed", "skipped"):
            self._keep(test)
            if event == "started" and _METHOD.fullmatch(test):
                self._running[test] = number
        elif event == "failed":
            if self._waiting.pop(test, None) or _METHOD.fullmatch(test):
                what = f"{test} failed, so its figures are left out. The lines before it have the cause."
                self._collector.fail(_labels(test)[0], "measurement-failed", number, what)
        else:
            figure = _FIGURE.match(text[: limits.MIB], found.end())
            try:
                # `average` is rounded to three decimals, which for seconds is a whole millisecond.
                values = [float(value) for value in (figure[3] if figure else "").split(",")]
            except ValueError:
                values = []
            if figure and values:
                self._waiting.setdefault(test, []).append((number, figure[1], figure[2], mean(values)))
            else:
                self._collector.damaged(number, "an XCTest measurement")

    def _keep(self, test: str) -> None:
        for number, name, written_unit, written in self._waiting.pop(test, []):
            labels, method = _labels(test)
            label, unit, value = _figure(method, name, written_unit, written)
            self._collector.add(labels, label, value, number, unit, "mean")

    def end(self) -> None:
        for test in list(self._waiting):
            self._keep(test)
        for test, number in self._running.items():
            what = f"{test} began and never ended. The lines after this one have the cause."
            self._collector.fail(_labels(test)[0], "measurement-failed", number, what)
