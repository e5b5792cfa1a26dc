"""Finds a tokenizer's file and checks it, since the runtime aborts on a wrong one."""

from __future__ import annotations

import json
import re
import struct
from pathlib import Path

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.export import file_checks

NAMES = ("tokenizer.json", "tekken.json", "tokenizer.model", "tokenizer.bin")
"""What a folder may hold, best first."""
MAX_BYTES = 128 << 20
MAX_TOKENS = 2_000_000
MAX_JSON_CONTAINERS = 3 * MAX_TOKENS
MIN_COVERAGE = 0.9
"""Models pad their vocabulary and add special tokens, but by a few percent at most."""
TIKTOKEN_LINE = re.compile(rb"[A-Za-z0-9+/]+={0,2} \d{1,9}(?:\r?\n|\Z)")


def locate(path: Path) -> Path:
    if not path.is_dir():
        return path
    for name in NAMES:
        if (path / name).is_file():
            return path / name
    raise UsageError(
        "tokenizer-missing", f"{path} holds none of {', '.join(NAMES)}. Name the file with --tokenizer."
    )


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
    """The number of ordinary tokens: those that plain text can produce."""
    start = file_checks.head(path, "bad-tokenizer").lstrip(b"\xef\xbb\xbf \t\r\n")
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(
            "bad-tokenizer", f"{path} is over {MAX_BYTES >> 20} MB. Check that it is the tokenizer."
        )
    data = path.read_bytes()
    tokens = (
        (start.startswith(b"{") and _json(data, path)) or _tiktoken(data) or _pieces(data) or _llama2c(data)
    )
    if not tokens:
        raise UsageError(
            "bad-tokenizer",
            f"{path} is cut short, or is not a tokenizer that ExecuTorch reads. Give Hugging Face's "
            "tokenizer.json, or a tiktoken or SentencePiece tokenizer.model.",
        )
    return tokens


def _json(data: bytes, path: Path) -> int:
    if data.count(b"[") + data.count(b"{") > MAX_JSON_CONTAINERS:
        return 0
    try:
        document = json.loads(data.decode("utf-8-sig"))
        if path.name.endswith("tekken.json"):
            return int(document["config"]["default_vocab_size"])
        kind, vocabulary = document["model"].get("type") or "BPE", document["model"]["vocab"]
        if kind != "BPE":
            raise UsageError(
                "bad-tokenizer",
                f"{path} is a {str(kind)[:40]} tokenizer, and ExecuTorch reads only BPE from JSON. "
                "Give the model's SentencePiece tokenizer.model, if it has one.",
            )
        return int(max(vocabulary.values())) + 1
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return 0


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
