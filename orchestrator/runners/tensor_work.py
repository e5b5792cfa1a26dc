"""What our runner does for a tensor model: its inputs, and the rounds for outputs and the profile."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from orchestrator import export, parse
from orchestrator.base import metrics
from orchestrator.base.errors import UnsupportedError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Input, Job, Reply
from orchestrator.devices import Support
from orchestrator.export.model import Model
from orchestrator.options import LlmOptions, Options, declared, flag, given
from orchestrator.runners import arrays, inputs, outputs
from orchestrator.runners.base import Findings

LLM_OPTIONS = tuple(declared(LlmOptions))
PROFILE_CALLS = 10
PROFILE_S = 2.0


class TensorWork:
    def __init__(self, options: Options, model: Model, support: Support) -> None:
        self._options, self._model = options, model
        if stray := [name for name in LLM_OPTIONS if name in given(options)]:
            raise UnsupportedError(
                "option-unsupported",
                f"{flag(stray[0])} is for LLMs, and this is a tensor model. Leave it out.",
            )
        self._method = model.program.methods[options.method or "forward"]
        for spec in (*self._method.inputs, *self._method.outputs):
            if spec.kind == "tensor" and spec.dtype not in support.dtypes:
                raise UnsupportedError(
                    "dtype-unsupported",
                    f"{model.name} takes or returns {spec.dtype}, which this device's runtime cannot pass. "
                    "Export it with other inputs and outputs (float32 always works), and convert inside.",
                )
        self._inputs = inputs.make(options, model, self._method)
        self._chosen = outputs.chosen(options.output, self._method) if options.output else []
        self._checks = outputs.to_be_checked(options)
        self._expected: dict[int, arrays.Array] = {}

    def get_ready(self, progress: Progress) -> None:
        """Find the reference now, so that a check that cannot be made is refused before any push."""
        options, model = self._options, self._model
        if not self._checks:
            return
        if options.reference and (saved := outputs.saved(Path(options.reference))) is not None:
            self._expected = saved
            return
        if not options.reference and self._inputs.from_export and model.example_outputs:
            file = model.example_outputs
        else:
            source = replace(options, model=options.reference, weights=()) if options.reference else options
            with tempfile.TemporaryDirectory() as folder:
                file = export.eager_outputs(source, self._inputs.save(Path(folder) / "inputs.npz"), progress)
        self._expected = outputs.saved(file) or {}

    def push(self, job: Job, put: Callable[[Path], str]) -> Job:
        tensors = zip(self._inputs.tensors, self._inputs.raw_files(), strict=True)
        described = []
        for spec in self._method.inputs:
            if spec.kind == "tensor":
                tensor, file = next(tensors)
                described.append(Input(dtype=spec.dtype, shape=list(tensor.shape), file=put(file)))
            else:
                described.append(Input.model_validate({"kind": spec.kind, "value": spec.value}))
        return job.model_copy(update={"inputs": described})

    def calibrate(self, job: Job, execute: Callable[[Job], Reply], findings: Findings) -> Job:
        findings.settings["input_dims"] = inputs.dims_text([tensor.shape for tensor in self._inputs.tensors])
        findings.stateless = not self._method.stateful
        return job

    def loaded_files(self, job: Job) -> list[str]:
        return [job.model, *job.data_files]

    def finish(
        self, execute: Callable[..., Reply], folder: Path, findings: Findings, progress: Progress
    ) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            if self._chosen or self._checks:
                reply = execute(Path(scratch), save_outputs=True)
                pulled = [outputs.read(output, Path(scratch)) for output in reply.last_outputs]
                self._save(pulled, self._options.output_folder or folder, progress)
                self._check(pulled, [output.dtype for output in reply.last_outputs], findings)
            if self._options.run_individual or self._options.trace:
                self._profile(execute, Path(scratch), findings)

    def _save(self, pulled: list[arrays.Array], folder: Path, progress: Progress) -> None:
        for index in self._chosen:
            outputs.save(pulled[index], index, folder, self._options.text_output)
        if self._chosen:
            progress.note(f"Outputs of {self._model.name} are in {folder}")

    def _check(self, pulled: list[arrays.Array], dtypes: list[str], findings: Findings) -> None:
        if not self._checks:
            return
        tolerance = self._options.tolerance
        if tolerance is None:
            tolerance = outputs.default_tolerance(self._model, dtypes)
        difference = outputs.compare(pulled, self._expected, dtypes)
        if difference.fault is None:
            findings.values[metrics.OUTPUT_ERROR.name] = difference.error
        if difference.error > tolerance:
            fact = (
                difference.fault
                or f"the relative error is {difference.error:.3g}, and {tolerance:g} is allowed"
            )
            state = (
                " The model has state, and the outputs are its second call's."
                if self._method.stateful
                else ""
            )
            if self._options.reference and not (self._options.input_file or self._inputs.from_export):
                state += " The inputs were made up: if the reference is for others, give --input-file."
            message = (
                f"The outputs do not match {self._options.reference or 'eager PyTorch'}: {fact}. "
                f"The times are withheld.{state} Check the export and the backend, or the tolerance."
            )
            findings.problems.append(Problem("output-mismatch", "error", message))

    def _profile(self, execute: Callable[..., Reply], scratch: Path, findings: Findings) -> None:
        from orchestrator.runners import profiles

        options = self._options
        reply = execute(
            scratch,
            options.sleep_between_net_and_operator,
            timed=True,
            profile=True,
            warmup=3,
            warmup_budget_ns=parse.ns(PROFILE_S),
            iterations=options.iter or PROFILE_CALLS,
            budget_ns=parse.ns(PROFILE_S),
            sleep_before_profile_ns=parse.ns(options.sleep_between_net_and_operator),
        )
        if reply.profile_file is None:
            message = (
                "This runtime was built without profiling, as the stock AAR is. Build ExecuTorch with "
                "`EXECUTORCH_ANDROID_PROFILING=ON scripts/build_android_library.sh`, and pass that AAR with "
                "--aar. With -d host you get the host's profile, which is not the phone's."
            )
            findings.problems.append(Problem("profile-unavailable", "skipped", message))
            return
        findings.profile = profiles.read(scratch / reply.profile_file, self._model.path, reply.samples_ns)
        if options.trace:
            profiles.write_trace(findings.profile, options.trace)
