"""Finds a tokenizer's file and checks it, since the runtime aborts on a wrong one."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.export import file_checks, tokenizer_json

NAMES = ("tokenizer.json", "tekken.json", "tokenizer.model", "tokenizer.bin")
"""What a folder may hold, best first."""
MAX_BYTES = 128 << 20
MAX_TOKENS = 2_000_000
MAX_JSON_CONTAINERS = 3 * MAX_TOKENS
MIN_COVERAGE = 0.9
"""Models pad their vocabulary and add special tokens, but by a few percent at most."""
TIKTOKEN_LINE = re.compile(rb"[A-Za-z0-9+/]+={0,2} \d{1,9}(?:\r?\n|\Z)")


@dataclass(frozen=True)
class Contents:
    format: Literal["json", "tekken", "tiktoken", "sentencepiece", "llama2c"]
    tokens: int
    """The number of ordinary tokens: those that plain text can produce."""
    added: frozenset[str] = frozenset()
    """The special tokens of a tokenizer.json, which the runtime finds in a prompt's text."""
    obstacle: str | None = None
    """The part of a tokenizer.json that the runtime cannot use."""


def locate(path: Path) -> Path:
    """The file itself, or a folder's best one that works. If none does, the best, for `check` to refuse."""
    if not path.is_dir():
        return path
    found = [path / name for name in NAMES if (path / name).is_file()]
    if not found:
        raise UsageError(
            "tokenizer-missing", f"{path} holds none of {', '.join(NAMES)}. Name the file with --tokenizer."
        )
    return next(filter(works, found), found[0])


def works(path: Path) -> bool:
    try:
        return count(path) > 0
    except UsageError:
        return False


def check(path: Path, vocab_size: int | None) -> tuple[Problem, ...]:
    """Refuse a file that is no tokenizer, or one whose tokens the model does not have."""
    tokens = count(path)
    if not vocab_size:
        return ()
    message = (
        f"{path} has {tokens:,} tokens, but the model has {vocab_size:,}. Give the model's own tokenizer."
    )
    if tokens > vocab_size:
        raise UsageError("tokenizer-mismatch", message)
    return (Problem("tokenizer-mismatch", "warning", message),) if tokens < MIN_COVERAGE * vocab_size else ()


def count(path: Path) -> int:
    """The number of ordinary tokens, once it is known that the runtime can use the file."""
    contents = read(path)
    if contents.obstacle:
        other = path.with_name("tokenizer.model")
        raise UsageError(
            "tokenizer-unsupported",
            f"{path} has {contents.obstacle}, which ExecuTorch's tokenizer does not support. "
            + (
                f"Give --tokenizer {other}"
                if other != path and other.is_file()
                else "Give the model's tokenizer.model with --tokenizer, if it has one."
            ),
        )
    return contents.tokens


def read(path: Path) -> Contents:
    start = file_checks.head(path, "bad-tokenizer").lstrip(b"\xef\xbb\xbf \t\r\n")
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(
            "bad-tokenizer", f"{path} is over {MAX_BYTES >> 20} MB. Check that it is the tokenizer."
        )
    for contents in _readings(path, start.startswith(b"{")):
        if contents.tokens > 0 or contents.obstacle:
            return contents
    raise UsageError(
        "bad-tokenizer",
        f"{path} is cut short, or is not a tokenizer that ExecuTorch reads. Give Hugging Face's "
        "tokenizer.json in UTF-8, or a tiktoken or SentencePiece tokenizer.model.",
    )


def _readings(path: Path, is_json: bool) -> Iterator[Contents]:
    """The file as each format, in the runtime's order. It has no tokens in a format that is not its own."""
    data = path.read_bytes()
    if is_json:
        yield _json(data, path.name.endswith("tekken.json"))
    yield Contents("tiktoken", _tiktoken(data))
    yield Contents("sentencepiece", _pieces(data))
    yield Contents("llama2c", _llama2c(data))


@lru_cache(maxsize=1)  # A run asks several times, and a large file takes a second.
def _json(data: bytes, is_tekken: bool) -> Contents:
    if data.count(b"[") + data.count(b"{") <= MAX_JSON_CONTAINERS:
        with suppress(ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            document = json.loads(data.decode("utf-8-sig"))
            if is_tekken:
                return Contents("tekken", int(document["config"]["default_vocab_size"]))
            added = frozenset(str(token["content"]) for token in document.get("added_tokens") or ())
            if obstacle := tokenizer_json.obstacle(document):
                return Contents("json", 0, added, obstacle)
            return Contents("json", int(max(document["model"]["vocab"].values())) + 1, added)
    return Contents("json", 0)


def _tiktoken(data: bytes) -> int:
    """Lines of a token in base64 and its rank."""
    at = tokens = 0
    while tokens < MAX_TOKENS and (line := TIKTOKEN_LINE.match(data, at)):
        at, tokens = line.end(), tokens + 1
    return 0 if data[at:].strip() else tokens


def _pieces(data: bytes) -> int:
    """SentencePiece: a protobuf of the pieces (field 1), then the trainer's settings (2) and others."""
    at = pieces = fields = 0
    settings = False
    while at < len(data) and fields < MAX_TOKENS:
        tag, length = data[at], 0
        if tag & 0x87 != 2:
            return 0
        for shift, byte in enumerate(data[at + 1 : at + 6]):
            length |= (byte & 0x7F) << 7 * shift
            if byte < 0x80:
                break
        else:
            return 0
        at += 2 + shift + length
        pieces, fields, settings = pieces + (tag >> 3 == 1), fields + 1, settings or tag >> 3 == 2
    return pieces if at == len(data) and settings else 0


def _llama2c(data: bytes) -> int:
    """tokenizer.bin: four integers, then each token's score, length and bytes."""
    try:
        tokens, at = struct.unpack_from("<I", data)[0], 16
        for _ in range(min(tokens, MAX_TOKENS)):
            at += 8 + struct.unpack_from("<I", data, at + 4)[0]
    except struct.error:
        return 0
    return int(tokens) if at == len(data) else 0
