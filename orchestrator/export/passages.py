"""The text on which an LLM's quality is measured, cut into passages of tokens."""

from __future__ import annotations

import hashlib
from functools import lru_cache
from pathlib import Path

from orchestrator.base import digests, text
from orchestrator.base.errors import UsageError, require_extra
from orchestrator.export import confined, tokenizer
from orchestrator.options import QualityOptions

PASSAGE_TOKENS = 256
DEFAULT_TOKENS = 2048
MIN_TOKENS = 64
MIN_PASSAGE_TOKENS = 16
"""A shorter rest is left out. A model has too little to go on there for it to be like the other passages."""
MAX_BYTES = 64 << 20
MAX_CHARACTERS_PER_TOKEN = 16
"""Only as much of a long text is tokenized as could be needed."""
TIMEOUT_S = 60


def default_text() -> str:
    """A model wrote it for this project, so no model has been trained on it by chance."""
    return Path(__file__).with_name("quality_text.txt").read_text(encoding="utf-8").strip()


def read(options: QualityOptions) -> str:
    if options.quality_text is None:
        return default_text()
    try:
        content = "\n".join(text.read(options.quality_text, MAX_BYTES).splitlines()).strip()
        if not content or "\0" in content:
            raise ValueError("it holds no text")
    except ValueError as cause:
        raise UsageError(
            "bad-quality-text", f"Cannot read {options.quality_text}: {cause}. Give a UTF-8 text file."
        ) from None
    return content


def text_hash(options: QualityOptions) -> str:
    return hashlib.sha256(read(options).encode()).hexdigest()[:12]


def cut(options: QualityOptions, tokenizer_file: Path, context: int) -> list[list[int]]:
    """Each passage begins as the tokenizer begins a text: some models are lost without their BOS token."""
    wanted, length = options.quality_tokens or DEFAULT_TOKENS, min(PASSAGE_TOKENS, context)
    content = read(options)[: wanted * MAX_CHARACTERS_PER_TOKEN]
    start, tokens = _tokens(tokenizer_file.absolute(), digests.digest(tokenizer_file), content)
    if len(tokens) < MIN_TOKENS:
        raise UsageError(
            "bad-quality-text",
            f"{options.quality_text} holds {len(tokens)} tokens, and at least {MIN_TOKENS} are needed. "
            f"Give a longer text: {DEFAULT_TOKENS:,} tokens are about 1,500 words.",
        )
    passages, used = [], 0
    while used < len(tokens) and (room := min(length, wanted) - len(start)) > 0:
        passages.append([*start, *tokens[used : used + room]])
        used, wanted = used + room, wanted - len(passages[-1])
    return [passage for passage in passages if len(passage) >= min(MIN_PASSAGE_TOKENS, length)]


@lru_cache(maxsize=8)  # The cases of a sweep share their text. The digest tells of a changed file.
def _tokens(file: Path, digest: str, content: str) -> tuple[list[int], list[int]]:
    require_extra("export", "tokenizers", "--quality")
    answer = confined.ask(
        "token_ids", TIMEOUT_S, path=str(file), format=tokenizer.read(file).format, text=content
    )
    if not answer:
        raise UsageError(
            "bad-quality-text", f"The tokenizer {file} failed on the text for --quality. Check both files."
        )
    return answer["start"], answer["tokens"]
