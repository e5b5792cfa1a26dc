"""What an LLM is asked to do: its prompt and its new tokens, which must fit its context.

Planning makes one before the export, to refuse early, and the runner makes the same one to run it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from orchestrator.base import digests
from orchestrator.base.errors import UsageError
from orchestrator.export import chat, confined, tokenizer
from orchestrator.export.chat import Prompt
from orchestrator.export.preview import Preview
from orchestrator.options import Options
from orchestrator.runners import prompts

DEFAULT_NEW_TOKENS = 64
COUNT_TIMEOUT_S = 20
MAX_COUNTED_CHARACTERS = 500_000
"""Counting these takes half a second. The start of a longer prompt stands for the whole."""
SHORTEST_MESSAGE = "a"
"""One token in every vocabulary."""

Count = Callable[[Prompt], int]


class LlmRequest:
    def __init__(self, options: Options, llm: Preview, template: chat.Template | None) -> None:
        """`template` is set under --chat."""
        self._options, self._llm, self._template = options, llm, template
        self.context = llm.context
        self.new_tokens = options.max_new_tokens or min(DEFAULT_NEW_TOKENS, self.context // 2)
        # A model's own default prompt may be in its chat format already, so --chat never takes it.
        default = prompts.DEFAULT_MESSAGE if options.chat else llm.default_prompt or prompts.DEFAULT
        self.check_fits(options.prompt_tokens or 0)
        self.prompt = self._finished(prompts.given(options) or default)
        """Unless --prompt-tokens is given: `of_length` then makes the prompt."""
        if not options.prompt_tokens:
            self._check_text_fits()
        elif options.chat:
            self._check_room(self._count_here(self._finished(SHORTEST_MESSAGE)) or 0)

    def of_length(self, count: Count) -> tuple[Prompt, int]:
        """The prompt that is nearest to --prompt-tokens, the chat template's included, and its count."""
        assert self._options.prompt_tokens
        own = 0
        if self._options.chat:
            self._check_room(fewest := count(self._finished(SHORTEST_MESSAGE)))
            own = fewest - 1
        message, tokens = prompts.of_length(
            self._options.prompt_tokens - own, lambda text: count(self._finished(text)) - own
        )
        return self._finished(message), tokens + own

    def check_fits(self, prompt_tokens: int, about: bool = False) -> None:
        """`prompt_tokens` is 0 while it is unknown."""
        if max(prompt_tokens, 1) + self.new_tokens <= self.context:
            return
        asked = f"{self.new_tokens:,} new tokens"
        if prompt_tokens:
            whose = ", the chat template's included," if self._options.chat else ""
            asked = f"The prompt's {'about ' * about}{prompt_tokens:,} tokens{whose} and {asked}"
        else:
            asked = f"A prompt and {asked}"
        fewer = "Shorten the prompt" if prompt_tokens >= self.context else "Lower --max-new-tokens"
        raise UsageError(
            "context-exceeded",
            f"{asked} do not fit the model's context of {self.context:,} tokens. {fewer}, or export with a "
            "larger --context-length.",
        )

    def _check_text_fits(self) -> None:
        text, num_bos = self.prompt.text, self.prompt.num_bos
        # No token is under a byte, so most prompts need no counting. One more may stand for a space.
        if len(text.encode()) + num_bos + 1 + self.new_tokens <= self.context:
            return
        tokens = self._count_here(Prompt(text[:MAX_COUNTED_CHARACTERS], num_bos)) or 0
        if len(text) <= MAX_COUNTED_CHARACTERS:
            self.check_fits(tokens)
        elif tokens > self.context:
            self.check_fits(tokens * len(text) // MAX_COUNTED_CHARACTERS, about=True)

    def _check_room(self, fewest: int) -> None:
        if fewest > (asked := self._options.prompt_tokens or 0):
            raise UsageError(
                "bad-prompt",
                f"--prompt-tokens {asked} counts the chat template's tokens too, and the shortest prompt in "
                f"this model's template has {fewest}. Ask for at least that many, or leave out --chat.",
            )

    def _finished(self, message: str) -> Prompt:
        if self._template:
            return chat.apply(self._template, message, self._llm.tokenizer)
        return Prompt(message, self._options.num_bos or 0)

    def _count_here(self, prompt: Prompt) -> int | None:
        """None where only the device can count, as on a computer without the `export` extra."""
        file = self._llm.tokenizer
        return _count(file.absolute(), digests.digest(file), prompt) if file else None


@lru_cache(maxsize=32)  # The cases of a sweep share their prompt. The digest tells of a changed file.
def _count(file: Path, digest: str, prompt: Prompt) -> int | None:
    answer = confined.ask(
        "token_ids",
        COUNT_TIMEOUT_S,
        path=str(file),
        format=tokenizer.read(file).format,
        text=prompt.text,
        num_bos=prompt.num_bos,
    )
    return len(answer["tokens"]) if answer else None
