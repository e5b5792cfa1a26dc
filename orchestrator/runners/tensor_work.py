"""What our runner does for a tensor model: its inputs, and the rounds for its outputs."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestrator import export
from orchestrator.base.errors import UnsupportedError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Input, Job, Reply
from orchestrator.devices import Support
from orchestrator.export import arrays
from orchestrator.export.model import Model
from orchestrator.options import LlmOptions, Options, declared, flag, given
from orchestrator.runners import inputs, output_check, outputs
from orchestrator.runners.base import Findings
from orchestrator.runners.output_check import OutputCheck, Pulled

LLM_OPTIONS = (*declared(LlmOptions), "quality_text", "quality_tokens")


def check_options(options: Options) -> None:
    if stray := [name for name in LLM_OPTIONS if name in given(options)]:
        why = "--method times the calls of a tensor model" if options.method else "this is a tensor model"
        raise UnsupportedError(
            "option-unsupported", f"{flag(stray[0])} is for LLMs, and {why}. Leave it out."
        )


class TensorWork:
    def __init__(self, options: Options, model: Model, support: Support) -> None:
        self._options, self._model = options, model
        check_options(options)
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
        outputs.spare_inputs(options, self._chosen)
        self._check: OutputCheck | None = None
        self._examples: inputs.Inputs | None = None
        """The export's inputs, where the check needs them and others are timed."""
        self._pushed_examples: list[Input] = []
        self._problems: list[Problem] = []

    def get_ready(self, progress: Progress) -> None:
        """Find the reference now, so that a check that cannot be made is refused before any push."""
        options, model = self._options, self._model
        if outputs.to_be_checked(options):
            self._check = OutputCheck(options, model, self._method, self._asked_reference(progress))
        elif model.example_inputs and model.example_outputs:
            try:
                reference = outputs.saved(model.example_outputs) or {}
                if not self._inputs.from_export:
                    tensors = list(arrays.load(model.example_inputs).values())
                    self._examples = inputs.Inputs(tensors, self._inputs.specs, True)
            except UsageError as error:  # They may be too large, or complex numbers.
                self._problems = [output_check.unchecked(f"The outputs were not checked. {error.message}")]
            else:
                self._check = OutputCheck(options, model, self._method, reference)

    def _asked_reference(self, progress: Progress) -> dict[int, arrays.Array]:
        options, model = self._options, self._model
        if options.reference and (saved := outputs.saved(Path(options.reference))) is not None:
            return saved
        if not options.reference and self._inputs.from_export and model.example_outputs:
            file = model.example_outputs
        else:
            source = replace(options, model=options.reference, weights=()) if options.reference else options
            with tempfile.TemporaryDirectory() as folder:
                file = export.eager_outputs(source, self._inputs.save(Path(folder) / "inputs.npz"), progress)
        return outputs.saved(file) or {}

    def push(self, job: Job, put: Callable[[Path], str]) -> Job:
        if self._examples:
            self._pushed_examples = self._push(self._examples, put)
        return job.model_copy(update={"inputs": self._push(self._inputs, put)})

    def _push(self, made: inputs.Inputs, put: Callable[[Path], str]) -> list[Input]:
        tensors = zip(made.tensors, made.raw_files(), strict=True)
        described = []
        for spec in self._method.inputs:
            if spec.kind == "tensor":
                tensor, file = next(tensors)
                described.append(Input(dtype=spec.dtype, shape=list(tensor.shape), file=put(file)))
            else:
                described.append(Input.model_validate({"kind": spec.kind, "value": spec.value}))
        return described

    def calibrate(self, job: Job, execute: Callable[[Job], Reply], findings: Findings) -> Job:
        findings.settings["input_dims"] = inputs.dims_text([tensor.shape for tensor in self._inputs.tensors])
        findings.stateless = not self._method.stateful
        return job

    def loaded_files(self, job: Job) -> list[str]:
        return [job.model, *job.data_files]

    def check_round(self, reply: Reply) -> None:
        reference = self._check.reference if self._check and not self._examples else {}
        output_check.refuse_nan(reply, self._method, reference, bool(self._options.input_file))

    def check_outputs(self, execute: Callable[..., Reply]) -> Findings | None:
        options, findings = self._options, Findings(problems=list(self._problems))
        if self._check:
            hint = ""
            if options.reference and not (options.input_file or self._inputs.from_export):
                hint = " The inputs were made up: if the reference is for others, give --input-file."
            if self._examples:
                execute = partial(execute, inputs=self._pushed_examples)
            self._check.run(partial(self._pull, execute), findings, hint)
        found = {problem.id for problem in findings.problems}
        # Only the user's own limit, or a check of theirs that saw every output, overrules the export's check.
        overruled = options.tolerance is not None or (outputs.to_be_checked(options) and not found)
        if "output-mismatch" not in found and not overruled:
            findings.problems += outputs.failed_export(self._model)
        return findings if self._check or findings.problems else None

    def finish(
        self, execute: Callable[..., Reply], folder: Path, findings: Findings, progress: Progress
    ) -> None:
        options = self._options
        if self._chosen:
            self._save(self._pull(execute, 2).values, options.output_folder or folder, progress)

    def _pull(self, execute: Callable[..., Reply], last_call: int) -> Pulled:
        own = slice(self._method.changed_inputs, None)
        with tempfile.TemporaryDirectory() as scratch:
            # A job's first call comes before its iterations.
            reply = execute(Path(scratch), save_outputs=True, iterations=last_call - 1)
            values = [outputs.read(output, Path(scratch)) for output in reply.last_outputs[own]]
        return Pulled(reply.first_outputs[own], reply.last_outputs[own], values)

    def _save(self, pulled: list[arrays.Array], folder: Path, progress: Progress) -> None:
        for index in self._chosen:
            outputs.save(pulled[index], index, folder, self._options.text_output)
        progress.note(f"Outputs of {self._model.name} are in {folder}")
