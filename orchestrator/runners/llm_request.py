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
from orchestrator.runners.media import shaping

DEFAULT_NEW_TOKENS = 64
COUNT_TIMEOUT_S = 20
MAX_COUNTED_CHARACTERS = 500_000
"""Counting these takes half a second. The start of a longer prompt stands for the whole."""
SHORTEST_MESSAGE = "a"
"""One token in every vocabulary."""

_PLACE = "\ufdd0"
"""Unicode keeps this code for programs' own use, so no text has it."""

Count = Callable[[Prompt], int]


class LlmRequest:
    def __init__(self, options: Options, llm: Preview, template: chat.Template | None) -> None:
        """`template` is set under --chat."""
        self._options, self._llm, self._template = options, llm, template
        self.context = llm.context
        self.media = shaping.of(options, llm.program)
        self._media_tokens = self.media.tokens if self.media else 0
        self.new_tokens = options.max_new_tokens or min(DEFAULT_NEW_TOKENS, self.context // 2)
        # A model's own default prompt may be in its chat format already, so --chat never takes it.
        default = prompts.DEFAULT_MESSAGE if options.chat else llm.default_prompt or prompts.DEFAULT
        self.check_fits(options.prompt_tokens or 0)
        self.prompt = self._finished(
            prompts.given(options) or (prompts.DEFAULT_ABOUT_MEDIA if self.media else default)
        )
        """Unless --prompt-tokens is given: `of_length` then makes the prompt."""
        if not options.prompt_tokens:
            self._check_text_fits()
        elif options.chat or self.media:
            self._check_room(self._count_here(self._finished(SHORTEST_MESSAGE)) or 0)

    def of_length(self, count: Count) -> tuple[Prompt, int]:
        """The prompt that is nearest to --prompt-tokens, and its count, with a template and media."""
        assert self._options.prompt_tokens
        own = 0
        if self._options.chat or self.media:
            self._check_room(fewest := count(self._finished(SHORTEST_MESSAGE)))
            own = fewest - 1
        message, tokens = prompts.of_length(
            self._options.prompt_tokens - own, lambda text: count(self._finished(text)) - own
        )
        return self._finished(message), tokens + own

    def parts(self, prompt: Prompt) -> tuple[str, str]:
        """The text before the image or sound, and the text after it. With neither, all is after."""
        before, _, after = prompt.text.partition(self.media.marker) if self.media else ("", "", prompt.text)
        return before, after

    def check_fits(self, prompt_tokens: int, about: bool = False) -> None:
        """`prompt_tokens` is 0 while it is unknown."""
        if max(prompt_tokens, self._media_tokens + 1) + self.new_tokens <= self.context:
            if self._options.prompt_tokens and not self._template:  # All of its text goes in one call.
                self._check_one_call(prompt_tokens - self._media_tokens)
            return
        asked = f"{self.new_tokens:,} new tokens"
        if self.media and prompt_tokens <= self._media_tokens:
            asked = f"The {self._media_tokens:,} tokens of --{self.media.kind}, a prompt and {asked}"
        elif prompt_tokens:
            whose = ", the chat template's included," if self._options.chat else ""
            whose = f", those of --{self.media.kind} included," if self.media else whose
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
        for part in self.parts(self.prompt):
            if self.media and self.media.longest_text <= len(part.encode()) < MAX_COUNTED_CHARACTERS:
                self._check_one_call(self._count_text(Prompt(part)) or 0)
        if len(text.encode()) + num_bos + 1 + self._media_tokens + self.new_tokens <= self.context:
            return
        tokens = self._count_here(Prompt(text[:MAX_COUNTED_CHARACTERS], num_bos)) or 0
        if len(text) <= MAX_COUNTED_CHARACTERS:
            self.check_fits(tokens)
        elif tokens > self.context:
            self.check_fits(tokens * len(text) // MAX_COUNTED_CHARACTERS, about=True)

    def _check_one_call(self, text_tokens: int) -> None:
        if self.media and text_tokens > self.media.longest_text:
            raise UsageError(
                "context-exceeded",
                f"The prompt has {text_tokens:,} tokens of text in a row. The multimodal runner reads them "
                f"in one call, and this program takes {self.media.longest_text:,} at once. Shorten it.",
            )

    def _check_room(self, fewest: int) -> None:
        asked = self._options.prompt_tokens or 0
        if self.media and fewest > asked:
            raise UsageError(
                "bad-prompt",
                f"--prompt-tokens {asked} counts the tokens of --{self.media.kind} too, and the shortest "
                f"prompt with them has {fewest}. Ask for at least that many.",
            )
        if fewest > asked:
            raise UsageError(
                "bad-prompt",
                f"--prompt-tokens {asked} counts the chat template's tokens too, and the shortest prompt in "
                f"this model's template has {fewest}. Ask for at least that many, or leave out --chat.",
            )

    def _finished(self, message: str) -> Prompt:
        """The prompt holds the marker of an image or a sound, which comes first unless the user placed it."""
        marker = self.media.marker if self.media else ""
        # A tokenizer may have the marker as a special token, which `chat` takes for a sign of its format.
        placed = (message if marker in message else marker + message).replace(marker, _PLACE * bool(marker))
        if self._template:
            prompt = chat.apply(self._template, placed, self._llm.tokenizer)
        else:
            prompt = Prompt(placed, self._options.num_bos or 0)
        if marker:
            prompt = Prompt(prompt.text.replace(_PLACE, marker), prompt.num_bos)
            self._check_place(prompt, marker)
        return prompt

    def _check_place(self, prompt: Prompt, marker: str) -> None:
        before, after = self.parts(prompt)
        if (count := prompt.text.count(marker)) != 1:
            fault = f"The prompt has {marker} {count} times, and there is one file. Leave one."
        elif not after:
            fault = f"The prompt ends in {marker}, and the runner needs text after it. Add some."
        elif prompt.num_bos and not before:
            fault = (
                f"Only some runtimes put a BOS token right before {marker}. Begin the prompt with some text "
                f"and then {marker}, or leave out --num-bos."
            )
        else:
            return
        raise UsageError("bad-prompt", fault)

    def _count_here(self, prompt: Prompt) -> int | None:
        """None where only the device can count, as on a computer without the `export` extra."""
        before, after = self.parts(prompt)
        parts = [Prompt(before, prompt.num_bos), Prompt(after)] if before else [Prompt(after, prompt.num_bos)]
        counts = [self._count_text(part) for part in parts]
        return None if None in counts else self._media_tokens + sum(filter(None, counts))

    def _count_text(self, prompt: Prompt) -> int | None:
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
