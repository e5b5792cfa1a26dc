"""What our runner does for an LLM: its prompt, its token counts, and the bounds of its context."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path

from orchestrator.base.errors import DeviceError, UnsupportedError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job, LlmJob, Reply
from orchestrator.devices import Support
from orchestrator.export import preview
from orchestrator.export.chat import Prompt
from orchestrator.export.model import Model
from orchestrator.options import Options, TensorOptions, declared, flag, given
from orchestrator.runners import outputs, prompts
from orchestrator.runners.base import Findings
from orchestrator.runners.llm_request import LlmRequest

TENSOR_OPTIONS = (*declared(TensorOptions), "quality_inputs")
UNCHECKED = Problem(
    "output-unchecked",
    "warning",
    "This is an LLM, so its outputs were not checked: the check is for tensor models. Read the text that it "
    "generated.",
)


def check_options(options: Options) -> None:
    if stray := [name for name in TENSOR_OPTIONS if name in given(options)]:
        raise UnsupportedError(
            "option-unsupported", f"{flag(stray[0])} is for tensor models, and this is an LLM. Leave it out."
        )


class LlmWork:
    def __init__(self, options: Options, model: Model, support: Support) -> None:
        assert model.tokenizer is not None
        check_options(options)
        self._options, self._tokenizer = options, model.tokenizer
        self._export_problems = outputs.failed_export(model)
        template = preview.required_template(options) if options.chat else None
        self._request = LlmRequest(options, preview.of_model(model), template)

    def get_ready(self, progress: Progress) -> None:
        """An LLM needs nothing more from the host."""

    def push(self, job: Job, put: Callable[[Path], str]) -> Job:
        request = self._request
        llm = LlmJob(
            tokenizer=put(self._tokenizer),
            prompt=request.prompt.text,
            max_new_tokens=request.new_tokens,
            num_bos=request.prompt.num_bos,
            context_length=request.context,
        )
        return job.model_copy(update={"kind": "llm", "llm": llm})

    def calibrate(self, job: Job, execute: Callable[[Job], Reply], findings: Findings) -> Job:
        """Let the device count the prompt's tokens, so that the host needs no tokenizer."""
        llm, request = job.llm, self._request
        assert llm is not None

        def count(prompt: Prompt) -> int | None:
            probe = llm.model_copy(update={"prompt": prompt.text, "max_new_tokens": 1})
            generations = execute(job.model_copy(update={"llm": probe})).generations
            return generations[0].prompt_tokens if generations else None

        def must_count(prompt: Prompt) -> int:
            if not (tokens := count(prompt)):
                raise UnsupportedError(
                    "option-unsupported",
                    "--prompt-tokens needs a runtime that counts prompt tokens, and this one does not. "
                    "Give a --prompt.",
                )
            return tokens

        tokens: int | None
        if self._options.prompt_tokens:
            prompt, tokens = request.of_length(must_count)
        else:
            prompt, tokens = request.prompt, self._counted(count)
        request.check_fits(tokens or 0)
        findings.problems += self._export_problems
        findings.settings |= {
            "max_new_tokens": request.new_tokens,
            "prompt_tokens": tokens,
            "depth": tokens,
            "prompt_hash": prompt_hash(prompt.text),
            "context_length": request.context,
        }
        final = llm.model_copy(update={"prompt": prompt.text, "prompt_tokens": tokens or None})
        return job.model_copy(update={"llm": final})

    def loaded_files(self, job: Job) -> list[str]:
        return [job.model, *job.data_files, *([job.llm.tokenizer] if job.llm else [])]

    def check_round(self, reply: Reply) -> None:
        """A reply holds no logits to check."""

    def check_outputs(self, execute: Callable[..., Reply]) -> Findings | None:
        """Only the export could be checked, and `calibrate` has reported that."""
        return None

    def finish(
        self, execute: Callable[..., Reply], folder: Path, findings: Findings, progress: Progress
    ) -> None:
        """Its text is already in every reply."""

    def _counted(self, count: Callable[[Prompt], int | None]) -> int | None:
        request = self._request
        try:
            return count(request.prompt)
        except DeviceError as error:
            # The runtime rejects a prompt that fills the context, with no count. But it counts its pieces.
            room = request.context - request.prompt.num_bos - 2
            if error.id == "run-failed" and len(request.prompt.text.encode()) > room > 0:
                tokens = prompts.estimate(request.prompt.text, room, lambda piece: count(Prompt(piece)) or 0)
                request.check_fits(tokens, about=True)
            raise


def prompt_hash(prompt: str) -> str:
    return hashlib.sha256(prompt.encode(errors="replace")).hexdigest()[:12]
