"""The file of --calibration: real inputs for a tensor model's int8, or a text for an LLM's GPTQ."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base import digests, text
from orchestrator.base.errors import UsageError

PASSAGES, PASSAGE_TOKENS = 16, 256
"""An LLM is run on this much of the text, all at once."""
MAX_TEXT_BYTES = 8 << 20
MIN_CHARACTERS = 4000
"""About a thousand tokens. On fewer, the rounding suits that text and little else."""
DEFAULT_TEXT = Path(__file__).with_name("calibration_text.txt")
"""A model wrote it for this project. It shares no phrase and no topic with the default text of --quality."""
DEFAULT_LABEL = "default text"


@dataclass(frozen=True)
class Calibration:
    path: Path
    digest: str
    """Stands for the content, in the export's key."""

    @property
    def label(self) -> str:
        """For a series and for the provenance."""
        return DEFAULT_LABEL if self.path == DEFAULT_TEXT else self.digest[:12]

    def check_unchanged(self) -> None:
        """The export must not be kept under the hash of other content than it has read."""
        if self.path != DEFAULT_TEXT and given(self.path) != self:
            raise digests.changed(self.path)


def default() -> Calibration:
    return Calibration(DEFAULT_TEXT, hashlib.sha256(read_text(DEFAULT_TEXT).encode()).hexdigest())


def given(path: Path) -> Calibration:
    from orchestrator.export import arrays, samples  # They import NumPy, which a cached export does without.

    try:
        if path.is_dir():
            return Calibration(path, samples.digest(path))
        if not path.is_file():
            raise refusal(path, "there is no such file", "Check the path")
        if path.stat().st_size > arrays.MAX_BYTES:
            raise refusal(path, "it is over 2 GB", "Give less")
        return Calibration(path, digests.digest(path))
    except OSError as error:
        raise refusal(path, str(error.strerror), "Check the path") from None


def check_apart(path: Path | None, scored: Path | None) -> None:
    """A model does better on what it was calibrated on than on anything that its users will give it."""
    if path and scored and scored.exists() and given(path).digest == given(scored).digest:
        raise _flattering(path)


def check_texts_apart(path: Path, scored: str) -> None:
    """The same for an LLM. Neither text may hold the other, however their lines are broken."""
    mine, theirs = (" ".join(content.split()) for content in (read_text(path), scored))
    if mine in theirs or theirs in mine:
        raise _flattering(path)


def _flattering(path: Path) -> UsageError:
    fact = "its quality is to be measured on the same data, which would flatter it"
    return refusal(path, fact, "Split the data in two")


def read_text(path: Path) -> str:
    try:
        content = text.read(path, MAX_TEXT_BYTES).replace("\r\n", "\n").strip()
        if "\0" in content:
            raise ValueError("it is not text")
        if len(content) < MIN_CHARACTERS:
            raise ValueError(f"it has {len(content):,} characters, and {MIN_CHARACTERS:,} are needed")
    except ValueError as cause:
        raise refusal(path, str(cause), "For an LLM, give a UTF-8 text of about 3,000 words") from None
    return content


def passages(start: list[int], tokens: list[int], longest: int) -> list[list[int]]:
    """Of equal length, and spread evenly over the text. Each begins with `start`, such as a BOS token."""
    length = min(min(PASSAGE_TOKENS, longest) - len(start), len(tokens))
    count = min(PASSAGES, -(-len(tokens) // length))
    firsts = [index * (len(tokens) - length) // max(1, count - 1) for index in range(count)]
    return [[*start, *tokens[first : first + length]] for first in firsts]


def refusal(path: Path, fact: str, advice: str) -> UsageError:
    return UsageError("bad-calibration", f"Cannot calibrate on {path}: {fact}. {advice}.")
