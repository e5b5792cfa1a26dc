"""What ONNX Runtime's `onnxruntime_perf_test` prints."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from orchestrator.base import metrics
from orchestrator.formats.log_runs import COUNT, NUMBER, RunReader, value

_LOAD, _FIRST = metrics.MODEL_LOAD_TIME.stem, metrics.FIRST_INFERENCE_LATENCY.stem
_LATENCY, _PEAK = metrics.INFERENCE_LATENCY.stem, metrics.PEAK_MEMORY.stem
_SUMMED, _ELAPSED = "Total inference time cost", "Total inference run time"
_NAMES = {
    "Session creation time cost": _LOAD,
    "First inference time cost": _FIRST,
    "Average inference time cost": _LATENCY,
    "Peak working set size": _PEAK,
    _SUMMED: _SUMMED,
    _ELAPSED: _ELAPSED,
    "P90 Latency": "p90",
    "P99 Latency": "p99",
}
_NO_WORK = re.compile(r" -(?:[emrtxyS] +\S+|[Isv](?!\S))")
"""The flags that say only how long to measure and what to print, or that the series has in another form."""


class LogReader(RunReader):
    runner = "onnxruntime"
    OPENERS = (" time cost", "_op_num_threads to ")
    MARKERS = (_ELAPSED, "Peak working set size", " Latency:", "onnxruntime_perf_test")
    DETAILS = ("provider",)

    def rules(self) -> Sequence[tuple[str, Callable[..., object]]]:
        return (
            (rf"({'|'.join(_NAMES)})(?: total)?: ?{NUMBER} (s|ms|bytes)\b", self._item),
            # The size comes once more without its unit.
            (r"(?:Session creation|First inference|Average inference) time cost|set size: ", self.cut),
            (rf"Setting (intra|inter)_op_num_threads to {COUNT}", self._threads),
            (r"onnxruntime_perf_test(?:\.exe)?((?: .*)?) (\S+)\.(?:onnx|ort)\b(.*)", self._command),
        )

    def _item(self, label: str, amount: str, unit: str) -> None:
        name = _NAMES[label]
        if name == _LOAD and self.measured:
            self.next_process()  # It was given no thread count, or that would have begun it.
        if name != _FIRST or value(amount):  # It is in whole milliseconds, so a quick one is 0.
            self.figure(name, value(amount), unit, "mean" if name == _LATENCY else None)

    def _command(self, before: str, model: str, after: str) -> None:
        """A paste may show it. It says what was asked for, and not what ran, so it gives no label."""
        self.next_process()
        provider = re.search(r" -e (?!cpu)(\w+)", before + after)
        self.setup.note_model(model)
        # After the model come a file for its results, perhaps more flags, and what is meant for the shell.
        later = re.search(r" -.*", re.split(r" (?:[0-9]?>|[|&;])", after)[0])
        flags = _NO_WORK.sub("", before + (later[0] if later else ""))
        self.setup.details |= {
            "provider": provider[1] if provider else "",
            "arguments": " ".join(flags.split()),
        }

    def _threads(self, kind: str, count: str) -> None:
        name = "threads" if kind == "intra" else "inter_op_threads"
        if name in self.setup.work:
            self.next_process()
        self.setting().work[name] = int(count)
        self.begun = True

    def unfinished(self) -> None:
        self.fail()

    def report(self) -> None:
        figures = self.figures
        if _LATENCY not in figures:
            if figures.keys() & {_LOAD, _FIRST, _SUMMED}:
                self.fail()
            return
        # Calls that overlap (-c) take longer in sum than the whole run does.
        timed = _SUMMED in figures and _ELAPSED in figures
        labels = self.labels(concurrent=timed and figures[_SUMMED].value > 1.05 * figures[_ELAPSED].value)
        self.add(labels, _LOAD, _FIRST, _LATENCY, _PEAK)
        for statistic in filter(figures.__contains__, ("p90", "p99")):
            amount, unit, line, _ = figures[statistic]
            self.collector.add(labels, _LATENCY, amount, line, unit, statistic)
