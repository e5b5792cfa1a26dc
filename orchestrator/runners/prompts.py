"""An LLM's prompt: the user's, or one made to a length by asking the device how it tokenizes."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import cycle, islice

from orchestrator.base import text
from orchestrator.base.errors import UsageError
from orchestrator.options import LlmOptions

DEFAULT = "Once upon a time, in a small town by the sea,"
DEFAULT_MESSAGE = "Tell me a long story about a lighthouse keeper."
"""The default under --chat."""
DEFAULT_ABOUT_MEDIA = "Describe this at length."
MAX_BYTES = 8 << 20
MAX_TRIES = 6
MAX_PIECES = 8
FILLER = " the old man and his dog ran far for one day but the sun was hot and the sea was too far off"
"""Each word has three letters and is one token in common vocabularies, so that length follows characters."""
WORD = 4


def given(options: LlmOptions) -> str | None:
    if options.prompt_file is None:
        return options.prompt
    try:
        prompt = text.read(options.prompt_file, MAX_BYTES).replace("\r\n", "\n")
        if not prompt.strip() or "\0" in prompt:
            raise ValueError("it holds no text")
    except ValueError as cause:
        raise UsageError(
            "bad-prompt", f"Cannot read the prompt in {options.prompt_file}: {cause}. Give a UTF-8 text file."
        ) from None
    return prompt


def of_length(target: int, count: Callable[[str], int]) -> tuple[str, int]:
    """The prompt whose token count is nearest to `target`, and that count.

    It starts with one character for each token, which no tokenizer can exceed by much, and goes on by the
    secant method.
    """
    tried: dict[int, int] = {}
    length, last = max(2, target - 1), (1, 0)
    while length not in tried and len(tried) < MAX_TRIES:
        tokens = tried[length] = count(_filler(length))
        if tokens == target:
            break
        slope = (length - last[0]) / (tokens - last[1]) if tokens != last[1] else WORD
        step = WORD if slope > WORD / 2 else 1
        last = (length, tokens)
        wanted = length + (target - tokens) * min(max(slope, 1), WORD)
        length = max(2, round(wanted / step) * step)
    best = min(tried, key=lambda n: (abs(tried[n] - target), tried[n]))
    return _filler(best), tried[best]


def estimate(prompt: str, piece_bytes: int, count: Callable[[str], int]) -> int:
    """About how many tokens a prompt has that is too long to be counted whole.

    It is cut into pieces at spaces. A few of them, spread evenly, stand for the rest.
    """
    data, pieces, at = prompt.encode(), list[str](), 0
    while at < len(data):
        space = data.rfind(b" ", at + 1, at + piece_bytes + 1) if at + piece_bytes < len(data) else -1
        end = space if space > 0 else at + piece_bytes
        pieces.append(data[at:end].decode(errors="ignore"))
        at = end
    counted = [piece for piece in pieces[:: math.ceil(len(pieces) / MAX_PIECES)] if piece]
    return round(sum(map(count, counted)) * len(data) / max(1, len("".join(counted).encode())))


def _filler(length: int) -> str:
    """One character short of `length`, as the first word has no space before it."""
    return "".join(islice(cycle(FILLER), 1, length))
