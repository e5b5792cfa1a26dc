"""What our runner does for an LLM: its prompt, its token counts, and the bounds of its context."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path

from orchestrator.base.errors import DeviceError, UnsupportedError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job, LlmJob, Reply
from orchestrator.devices import Support
from orchestrator.export.model import Model
from orchestrator.options import Options, TensorOptions, declared, flag, given
from orchestrator.runners import outputs, prompts
from orchestrator.runners.base import Findings

DEFAULT_NEW_TOKENS = 64
TENSOR_OPTIONS = (*declared(TensorOptions), "method")
UNCHECKED = Problem(
    "output-unchecked",
    "warning",
    "This is an LLM, so its outputs were not checked: the check is for tensor models. Read the text that it "
    "generated.",
)


class LlmWork:
    def __init__(self, options: Options, model: Model, support: Support) -> None:
        assert model.program.llm is not None and model.tokenizer is not None
        if stray := [name for name in TENSOR_OPTIONS if name in given(options)]:
            raise UnsupportedError(
                "option-unsupported",
                f"{flag(stray[0])} is for tensor models, and this is an LLM. Leave it out.",
            )
        self._options, self._tokenizer = options, model.tokenizer
        self._export_problems = outputs.failed_export(model)
        self._context = model.program.llm.max_context_len
        self._prompt = prompts.given(options) or model.default_prompt or prompts.DEFAULT
        self._new_tokens = options.max_new_tokens or min(DEFAULT_NEW_TOKENS, self._context // 2)
        self._check_fits(options.prompt_tokens or 1)

    def get_ready(self, progress: Progress) -> None:
        """An LLM needs nothing more from the host."""

    def push(self, job: Job, put: Callable[[Path], str]) -> Job:
        llm = LlmJob(
            tokenizer=put(self._tokenizer),
            prompt=self._prompt,
            max_new_tokens=self._new_tokens,
            num_bos=self._options.num_bos or 0,
            context_length=self._context,
        )
        return job.model_copy(update={"kind": "llm", "llm": llm})

    def calibrate(self, job: Job, execute: Callable[[Job], Reply], findings: Findings) -> Job:
        """Let the device count the prompt's tokens, so that the host needs no tokenizer."""
        llm = job.llm
        assert llm is not None

        def count(prompt: str) -> int | None:
            probe = llm.model_copy(update={"prompt": prompt, "max_new_tokens": 1})
            generations = execute(job.model_copy(update={"llm": probe})).generations
            return generations[0].prompt_tokens if generations else None

        def must_count(prompt: str) -> int:
            if not (tokens := count(prompt)):
                raise UnsupportedError(
                    "option-unsupported",
                    "--prompt-tokens needs a runtime that counts prompt tokens, and this one does not. "
                    "Give a --prompt.",
                )
            return tokens

        tokens: int | None
        if self._options.prompt_tokens:
            prompt, tokens = prompts.of_length(self._options.prompt_tokens, must_count)
        else:
            prompt, tokens = self._prompt, self._counted(count)
        self._check_fits(tokens or 1)
        findings.problems += self._export_problems
        findings.settings |= {
            "max_new_tokens": self._new_tokens,
            "prompt_tokens": tokens,
            "prompt_hash": prompt_hash(prompt),
            "context_length": self._context,
        }
        final = llm.model_copy(update={"prompt": prompt, "prompt_tokens": tokens or None})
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

    def _counted(self, count: Callable[[str], int | None]) -> int | None:
        try:
            return count(self._prompt)
        except DeviceError as error:
            # The runtime rejects a prompt that fills the context, with no count. No token is under a byte.
            if error.id == "run-failed" and len(self._prompt.encode()) >= self._context:
                raise UsageError(
                    "context-exceeded",
                    f"The prompt ({len(self._prompt)} characters) was rejected; it may not fit the model's "
                    f"context of {self._context} tokens. Shorten it, or export with a larger "
                    "--context-length.",
                ) from error
            raise

    def _check_fits(self, prompt_tokens: int) -> None:
        if prompt_tokens + self._new_tokens > self._context:
            raise UsageError(
                "context-exceeded",
                f"{prompt_tokens} prompt and {self._new_tokens} new tokens do not fit the model's context of "
                f"{self._context}. Ask for fewer, or export with a larger --context-length.",
            )


def prompt_hash(prompt: str) -> str:
    return hashlib.sha256(prompt.encode(errors="replace")).hexdigest()[:12]
