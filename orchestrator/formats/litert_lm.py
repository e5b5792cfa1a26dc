"""The `BenchmarkInfo` that LiteRT-LM's programs log, and its shorter form for a log file."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.formats.collector import RowCollector
from orchestrator.formats.log_runs import COUNT, NUMBER, RunReader, value

_LOAD, _FIRST = metrics.MODEL_LOAD_TIME.stem, metrics.TIME_TO_FIRST_TOKEN.stem
_PEAK = metrics.PEAK_MEMORY.stem
_RATES = {"Prefill": metrics.PREFILL_TOKENS_PER_S.name, "Decode": metrics.TOKENS_PER_S.name}
_MS = {"h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1, "us": 1e-3, "ns": 1e-6}
_PART = r"([0-9]{1,9}(?:\.[0-9]+)?)(h|ms|m|s|us|ns)"


class LogReader(RunReader):
    runner = "litert-lm"
    OPENERS = (
        "Benchmark",
        "Prefill Turn",
        " backend: ",
    )
    MARKERS = (
        "Init Total", "Total init time", "Time to first token", "Decode Turn", "Speed: ", " speed turn ",
        "Peak system ram", "Aggregated metrics", "odel path: ", "model_path: ", "number_of_threads: ",
        "num_decode_tokens: ", "executor_settings: ",
    )  # fmt: skip

    def __init__(self, collector: RowCollector) -> None:
        super().__init__(collector)
        self._tokens: dict[str, int] = {}
        """For each of the run's turns, such as `Decode 1`."""
        self._turn = ""
        self._inside = self._repeats = False

    def rules(self) -> Sequence[tuple[str, Callable[..., object]]]:
        return (
            (r"Aggregated (?:BenchmarkInfo|metrics)", self._aggregated),
            (r"BenchmarkInfo:", self._begin),
            (
                rf"Benchmark flags: \w+={COUNT},\w+={COUNT},backend=(\w+)(?:,model_name=([^,\s]+))?",
                self._flags,
            ),
            (rf"(Init Total|Total init time): {NUMBER} ms", self._loaded),
            (rf"Time to first token: {NUMBER} s\b", lambda time: self._item(_FIRST, value(time), "s")),
            (rf"(Prefill|Decode) Turn {COUNT}: Processed {COUNT} tokens in (\S+) duration", self._processed),
            (rf"(Prefill|Decode) Speed: {NUMBER} tokens/sec", self._speed),
            (rf"(Prefill|Decode) speed turn {COUNT}: {NUMBER} tk/s", self._numbered_speed),
            (rf"Peak system ram usage: {NUMBER} ?MB", lambda size: self._item(_PEAK, value(size), "mb")),
            (r"(?:Prefill|Decode) Turn [0-9]+: Pro|Init Total: ", self.cut),
            (r"(?:Model path|\bmodel_path): (\S.*\.(?:litertlm|task|tflite))", self._named),
            (r"(?:Choose|MainExecutorSettings:|executor_settings:) backend: (\w+)", self._backend),
            (rf"\b(number_of_threads|num_decode_tokens): {COUNT}", self._set),
        )

    def _named(self, path: str) -> None:
        setup = self.setting()
        if not setup.model:
            setup.name_model(path.removesuffix(".task"))

    def _backend(self, name: str) -> None:
        if self.setup.backend not in (None, name.lower()):
            self.next_process()
        self.setting().backend = name.lower()
        self.begun = True

    def _set(self, name: str, count: str) -> None:
        """The main executor's settings come before those for images and sound."""
        if int(count):
            self.setting().work.setdefault("threads" if "threads" in name else "max_new_tokens", int(count))

    def _begin(self) -> None:
        self.next_run()
        self._inside, self._repeats = True, False

    def _aggregated(self) -> None:
        """The medians of the runs above it, which must not count as one more."""
        repeats = self.measured
        self._begin()
        self._repeats = repeats

    def _flags(self, prompt: str, generated: str, backend: str, model: str | None) -> None:
        self._begin()
        self.setup.backend, self.setup.model = backend.lower(), model or self.setup.model
        counts = {"prompt_tokens": int(prompt), "max_new_tokens": int(generated)}
        self.setup.work |= {name: count for name, count in counts.items() if count}

    def _item(self, name: str, amount: float, unit: str | None = None) -> None:
        """Other programs print a time to the first token too."""
        if self._inside and not self._repeats:
            self.figure(name, amount, unit)

    def _loaded(self, label: str, ms: str) -> None:
        if label == "Init Total" or _LOAD not in self.figures:  # The other adds up phases that overlap.
            self._item(_LOAD, value(ms), "ms")

    def _processed(self, phase: str, turn: str, tokens: str, duration: str) -> None:
        parts = re.findall(_PART, duration) if re.fullmatch(f"(?:{_PART})+", duration) else []
        ms = sum(float(amount) * _MS[unit] for amount, unit in parts)
        self._inside, self._turn = True, phase
        self._item(f"{phase} {int(turn)}", parse.per_second(int(tokens), ms) if ms else 0.0)
        self._tokens[f"{phase} {int(turn)}"] = int(tokens)

    def _speed(self, phase: str, rate: str) -> None:
        """It is rounded, so it counts only where the turn's own line is missing."""
        if self._turn != phase:
            self._item(f"{phase} {1 + sum(name.startswith(phase) for name in self.figures)}", value(rate))
        self._turn = ""

    def _numbered_speed(self, phase: str, turn: str, rate: str) -> None:
        self._item(f"{phase} {int(turn) + 1}", value(rate))

    def report(self) -> None:
        tokens, self._tokens, figures = self._tokens, {}, self.figures
        if "Decode 1" not in figures:
            self.fail()
            return
        prompts = [name for name in figures if name.startswith("Prefill")]
        whole = all(tokens.get(name) and figures[name].value > 0 for name in prompts)
        if prompts[1:] and whole and "Decode 2" not in figures:  # A chat prefills one prompt in parts.
            seconds = sum(tokens[name] / figures[name].value for name in prompts)
            tokens[prompts[0]] = sum(tokens[name] for name in prompts)
            figures[prompts[0]] = figures[prompts[0]]._replace(value=tokens[prompts[0]] / seconds)
            for name in prompts[1:]:
                del figures[name]
        for turn in sorted({int(name.split()[1]) for name in figures if name.startswith(tuple(_RATES))}):
            generated = tokens.get(f"Decode {turn}")
            labels = self.labels(
                {"generated_tokens": generated} if generated else {},
                prompt_tokens=tokens.get(f"Prefill {turn}"),
                turn=turn if turn > 1 else None,
            )
            if turn == 1:
                self.add(labels, _LOAD, _FIRST, _PEAK)
            for phase, metric in _RATES.items():
                if rate := figures.get(f"{phase} {turn}"):
                    self.collector.add(labels, metric, rate.value, rate.line)
