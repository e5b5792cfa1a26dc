"""The timings that llama.cpp's programs print after a generation, in each of their wordings."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.formats.log_runs import COUNT, NUMBER, RunReader, value

_PREFIX = r"(?:llama_perf_context_print|llama_print_timings|common_perf_print):\s*"
_LOAD, _PREFILL = metrics.MODEL_LOAD_TIME.stem, metrics.PREFILL_TOKENS_PER_S.name
_DECODE = metrics.TOKENS_PER_S.name
_DEFAULTS = {"n_ubatch": "512", "flash_attn": "auto", "type_k": "f16", "type_v": "f16", "n_gpu_layers": "0"}


class LogReader(RunReader):
    runner = "llama.cpp"
    OPENERS = ("eval time ", "system_info: n_threads", "llama_model_loader: ")
    MARKERS = (
        "load time ",
        "build: ", "build      : ", "file type ", "using device ", "layers to GPU", "n_predict = ",
        "n_ubatch ", "flash_attn ", ", V (", "t/s |", '"avg_ts"', "Interrupted by user",
    )  # fmt: skip

    _device: str | None = None
    _prompt = _generated = 0
    _in_bench = False

    def rules(self) -> Sequence[tuple[str, Callable[..., object]]]:
        rate = rf"time\s*=\s*{NUMBER} ms /\s*{COUNT} (tokens|runs)"
        return (
            (rf"{_PREFIX}load time\s*=\s*{NUMBER} ms", self._loaded),
            (rf"prompt eval {rate}", self._prefilled),
            (rf"\beval {rate}", self._decoded),
            (rf"{_PREFIX}(?:load|prompt eval|eval) time|prompt eval time\s*=", self.cut),
            (r'\|\s*test \|\s*t/s \||"avg_ts"', self._bench),
            (r"\bbuild(?:: [0-9]+ \(|\s+: b[0-9]+-)(\w+)", self._built),
            (r"loaded meta data with .* tensors from (.+?) \(version", self._model),
            (r"print_info: file type\s*= (.+)", self._quantized),
            (r"using device ([A-Za-z]+)", self._uses),
            (rf"offloaded {COUNT}/[0-9]+ layers to GPU", self._offloaded),
            (r"llama_\w+: (n_ubatch|flash_attn)\s*= (\w+)", self._set),
            (r", K \((\w+)\):.*, V \((\w+)\):", self._cached),
            (rf"system_info: n_threads = {COUNT}(?: \(n_threads_batch = {COUNT}\))?", self._threads),
            (rf"generate: .*n_predict = {COUNT}", self._limited),
            (r"Interrupted by user\s*$", self._interrupted),
        )

    def _bench(self) -> None:
        """With -v, llama-bench prints these lines too, without timing them."""
        self._in_bench, self.begun = True, False

    def _built(self, commit: str) -> None:
        self.next_process()
        self.setup.provenance["runtime_version"] = commit

    def _model(self, path: str) -> None:
        self.setting().name_model(path)
        self.begun = not self._in_bench

    def _quantized(self, name: str) -> None:
        self.setting().quantization = name.strip().removeprefix("all ")

    def _uses(self, device: str) -> None:
        self._device = device

    def _offloaded(self, layers: str) -> None:
        self._set("n_gpu_layers", layers)
        self.setup.backend = self._device if int(layers) else None

    def _set(self, name: str, chosen: str) -> None:
        if chosen != _DEFAULTS[name]:
            self.setting().work[name] = chosen

    def _cached(self, keys: str, values: str) -> None:
        self._set("type_k", keys)
        self._set("type_v", values)

    def _threads(self, threads: str, for_prompts: str | None) -> None:
        if self.begun and "threads" in self.setup.work:
            self.next_process()
        self.setting().work["threads"] = int(threads)
        if for_prompts and for_prompts != threads:
            self.setup.work["prefill_threads"] = int(for_prompts)
        self.begun, self._in_bench = True, False

    def _limited(self, tokens: str) -> None:
        self.setting().work["max_new_tokens"] = int(tokens)

    def _interrupted(self) -> None:
        """After Ctrl-C it prints the timings of what it had done, and then this line."""
        if self.begun or self.figures:
            self._crash = self.number
            self.fail("was interrupted, so its timings are of a part of the run. Run it to its end.")
            self.figures, self.begun = {}, False
            self.next_process()

    def unfinished(self) -> None:
        if "max_new_tokens" in self.setup.work:
            self.fail()
        else:
            super().unfinished()

    def _loaded(self, ms: str) -> None:
        self.next_run()
        self.figure(_LOAD, value(ms), "ms")

    def _prefilled(self, ms: str, tokens: str, _: str) -> None:
        self.figure(_PREFILL, _rate(int(tokens), value(ms)))
        self._prompt = int(tokens)

    def _decoded(self, ms: str, steps: str, counted: str) -> None:
        self.figure(_DECODE, _rate(int(steps), value(ms)))
        # The server counts the first token, which prefill produces, so its rate is another quantity.
        self.runner = "llama-server" if counted == "tokens" else "llama.cpp"
        self._generated = int(steps) + (counted == "runs")

    def report(self) -> None:
        if self._in_bench:
            return
        if _DECODE not in self.figures:
            self.fail()
            return
        if _PREFILL in self.figures and not self.figures[_PREFILL].value and self._prompt <= 1:
            del self.figures[_PREFILL]  # A prompt of one token, or a cached one, is not timed.
        prompt = self._prompt if _PREFILL in self.figures else 0
        labels = self.labels({"generated_tokens": self._generated}, prompt_tokens=prompt)
        self.add(labels, _LOAD, _PREFILL, _DECODE)


def _rate(tokens: int, ms: float) -> float:
    return parse.per_second(tokens, ms) if ms > 1e-9 else 0.0
