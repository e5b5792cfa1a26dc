"""The logs of ExecuTorch's `executor_runner`, and of the chip makers' runners that follow it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from orchestrator.base import metrics
from orchestrator.formats.log_runs import COUNT, NUMBER, RunReader, value

_LOAD, _LATENCY = metrics.MODEL_LOAD_TIME.stem, metrics.INFERENCE_LATENCY.stem


class LogReader(RunReader):
    runner = "executor_runner"
    OPENERS = ("Model file ", "Model executed successfully", " inference took ", " inferences took ")
    MARKERS = ("Resetting threadpool", "Using method ", "Model loaded in ", "Execution of method")

    def rules(self) -> Sequence[tuple[str, Callable[..., object]]]:
        return (
            (rf"Model executed successfully {COUNT} time\(s\) in {NUMBER} ms", self._executed),
            (
                rf"(?:\b(\w+_runner)\.cpp:\S* )?(Total )?\b{COUNT} inferences? took {NUMBER} ms",
                self._took,
            ),
            (r"Model executed successfully [0-9]+ time\(s\) in|[0-9] inferences? took ", self.cut),
            (r"Model executed successfully", self._untimed),
            (r"Execution of method \S+ failed", self._failed),
            (r"Model file (.+) is loaded\.", self._model),
            (rf"executor_runner.*Resetting threadpool with num threads = {COUNT}", self._threads),
            (r"Using method (\S+)", self._method),
            (rf"Model loaded in {NUMBER} ms\.", self._loaded),
        )

    def _threads(self, count: str) -> None:
        if self.begun or self.measured:
            self.next_process()
        if int(count):
            self.setup.work["threads"] = int(count)

    def _model(self, path: str) -> None:
        if self.begun or self.measured:
            self.next_process()
        self.setup.name_model(path)
        self.begun, self.runner = True, "executor_runner"

    def _method(self, name: str) -> None:
        if self.begun and name != "forward":
            self.setup.work["method"] = name

    def _loaded(self, ms: str) -> None:
        if self.begun:
            self.figure(_LOAD, value(ms), "ms")

    def _failed(self) -> None:
        """Qualcomm's runner prints its time first, and only then checks that the model ran."""
        self.figures, self.begun, self.measured = {}, True, False
        self.next_process()

    def _untimed(self) -> None:
        self.begun = False

    def _executed(self, count: str, ms: str) -> None:
        self.figure(_LATENCY, value(ms) / int(count) if int(count) else 0.0, "ms", "mean")

    def _took(self, program: str | None, total: str | None, count: str, ms: str) -> None:
        """Given a list of inputs, Qualcomm's runner prints a line for each, and then one for them all."""
        if total and _LATENCY in self.figures:
            return  # It divides the time of all the iterations by the number of inputs alone.
        self._executed(count, ms)
        self.runner = program or self.runner

    def unfinished(self) -> None:
        self.fail()

    def report(self) -> None:
        if _LATENCY in self.figures:
            self.add(self.labels(), _LOAD, _LATENCY)
        else:
            self.fail()
