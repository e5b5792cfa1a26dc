"""--runner minibench: ExecuTorch's own Android benchmark app, started afresh for each round."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from orchestrator.base import digests, downloads, metrics
from orchestrator.base.errors import DeviceError, TransientError, UnsupportedError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Environment
from orchestrator.devices import Device
from orchestrator.export.model import Model
from orchestrator.formats import detect
from orchestrator.options import Options
from orchestrator.platforms.android.device import AndroidDevice
from orchestrator.platforms.android.minibench import PACKAGE, Minibench
from orchestrator.runners import outputs, refusals, third_party
from orchestrator.runners.base import (
    IN_AN_APP,
    Counts,
    Findings,
    Outcome,
    Runner,
    drop_cache,
    model_findings,
    note_npu,
    pushing,
)
from orchestrator.runners.llm_work import prompt_hash

DEFAULT_CALLS, DEFAULT_WARMUP = 50, 10
FEWEST_CALLS = 2
"""Of one call the app's trimmed mean is NaN, which crashes it as it writes its results."""

_OF_LLMS, _OF_TENSOR_MODELS = ("tokenizer", "prompt", "prompt_file"), ("iter", "warmup", "cold")
_LLM_METRICS = (metrics.MODEL_LOAD_TIME.name, metrics.GENERATE_TIME.name, metrics.TOKENS_PER_S.name)


class MinibenchRunner(Runner):
    name = "minibench"
    takes = third_party.EVERY_RUNNER | third_party.OF_THE_EXPORT | {"apk", *_OF_LLMS, *_OF_TENSOR_MODELS}
    definitions: ClassVar[Mapping[str, str]] = {
        "process": IN_AN_APP,
        "sampling": "greedy, and timed",
        "inputs": "all ones",
        "latency": "the mean call of a round",
    }
    takes_counts = False

    def __init__(self, options: Options, device: Device, model: Model | None) -> None:
        assert model is not None
        if not isinstance(device, AndroidDevice):
            raise UnsupportedError(
                "option-unsupported",
                f"--runner minibench drives an Android app, so it cannot run on {device.info.name}. Name a "
                "phone with -d, or use --runner app.",
            )
        self.generates = model.program.llm is not None
        # Before an LLM's own pass the app loads it as a plain model, so that load is never a cold one.
        honoured = _OF_LLMS if self.generates else _OF_TENSOR_MODELS
        third_party.refuse_others(options, ("apk", *third_party.OF_THE_EXPORT, *honoured))
        refusals.check_settings(options, device)
        if model.weights or model.path.suffix != ".pte" or "forward" not in model.program.methods:
            raise UnsupportedError(
                "option-unsupported",
                "--runner minibench takes one file, named *.pte, that has a `forward`. Use --runner app.",
            )
        if options.iter is not None and options.iter < FEWEST_CALLS:
            raise UnsupportedError(
                "option-unsupported",
                f"--runner minibench crashes with --iter 1. Give {FEWEST_CALLS} or more.",
            )
        self._options, self._device, self._model = options, device, model
        self._prompt = third_party.prompt(options, model) if self.generates else ""
        self._app = Minibench(device)
        self._extras: dict[str, str | int | float] = {}
        self._pushed = ""

    def prepare(self, progress: Progress) -> Findings:
        options, model = self._options, self._model
        apk = downloads.local_path(options.apk, progress) if options.apk else None
        version = self._app.get_ready(apk, progress)
        with pushing(model.files, model, self._device):
            self._pushed = self._device.put(model.path, progress)
            findings = model_findings(model.files, model)
        note_npu(findings, model, self._options, self._device)
        findings.problems += outputs.failed_export(self._model)
        findings.provenance["app_build"] = digests.combined([apk]) if apk else version
        findings.provenance["application_id"] = PACKAGE
        findings.refused = sorted(self._device.settings_lacked())
        # The app takes the first .pte of a folder. Pushed files have a folder for each content.
        self._extras = {"model_dir": posixpath.dirname(self._pushed)}
        if self.generates:
            assert model.tokenizer is not None
            self._extras |= {
                "num_iter": FEWEST_CALLS,
                "num_warm_up_iter": 0,
                "tokenizer_path": self._device.put(model.tokenizer, progress),
                "prompt": self._prompt,
                "temperature": 0.0,  # So that every round generates the same tokens.
            }
            findings.settings["prompt_hash"] = prompt_hash(self._prompt)
        else:
            calls = options.iter or DEFAULT_CALLS
            warmup = DEFAULT_WARMUP if options.warmup is None else options.warmup
            self._extras |= {"num_iter": calls, "num_warm_up_iter": warmup}
            findings.settings |= {"iter": calls, "warmup": warmup}
        return findings

    def round(self, counts: Counts) -> Outcome:
        drop_cache(self._options, self._device, [self._pushed])
        finished = self._app.run(self._extras, counts.timeout_s)
        try:
            results = detect.read_text(finished.results, "minibench's result")
        except UsageError as error:
            raise TransientError("output-unreadable", error.message) from None
        samples = third_party.samples(third_party.measured(results, "minibench"))
        if self.generates:
            if metrics.TOKENS_PER_S.name not in samples:
                raise DeviceError(
                    "output-unreadable",
                    "minibench did not generate. A build from before May 2025 has another activity for LLMs: "
                    "install a newer one with --apk.",
                )
            samples = {metric: samples[metric] for metric in _LLM_METRICS if metric in samples}
        problems = []
        if Environment(cpuset=finished.cpuset or None).behind(self._device.info.emulated):
            message = (
                "minibench ran in the background, on fewer and slower cores. Unlock the phone and run again."
            )
            problems.append(Problem("app-not-in-front", "warning", message))
        # Without their values, the warnings of all rounds are one.
        doubt = "A figure of minibench's is implausible for its unit. Check which build is installed."
        problems += [replace(problem, message=doubt, file=None) for problem in results.problems]
        return Outcome(samples=samples, problems=tuple(problems))
