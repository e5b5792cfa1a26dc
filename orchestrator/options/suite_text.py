"""A suite's file as text: its encoding, its limits, its TOML, and the line that each key is on."""

from __future__ import annotations

import codecs
import re
import tomllib
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

from orchestrator.base.errors import UsageError

MAX_BYTES = 1 << 20
MAX_NESTING = 8

Lines = dict[tuple[str, int], dict[str, int]]
"""By a table's name and its index among its namesakes: the line of each key, and under "" the header's."""

# Each kind of string may also end with its line or the file, so that a broken one is scanned only once.
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:\\.?|[^\\])*?(?:"{3,5}|\Z)|\'\'\'.*?(?:'{3,5}|\Z)|"(?:\\.?|[^\\"\n])*"?|'[^'\n]*'?|#[^\n]*''',
    re.DOTALL,
)
_HEADER = re.compile(r"""\[\[?\s*["']?([\w-]+)["']?\s*\]""")
_KEY = re.compile(r"""["']?([\w-]+)["']?\s*[=.]""")


def read(path: Path) -> tuple[dict[str, Any], Lines]:
    text = _decode(path)
    lines = _scan(path, text)
    try:
        return tomllib.loads(text), lines
    except ValueError as error:
        advice = _advice(text, str(error))
        raise UsageError("bad-suite", f"{path} is not valid TOML: {error!s:.200}. {advice}") from None


def _advice(text: str, complaint: str) -> str:
    """For what is hard to see. The line itself is not quoted, since it may hold a password."""
    place = re.search(r"at line (\d+), column (\d+)", complaint)
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    character = line[int(place[2]) - 1 :][:1] if place else ""
    if line.startswith("```"):
        return "Take out the Markdown fences."
    if not character.isascii():
        return f"That character is a {unicodedata.name(character, 'control').lower()}. Type a plain one."
    return "Put Windows paths in 'single quotes'." if "\\" in line else "Correct it; text needs quotes."


def _decode(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(
            "bad-suite",
            f"Cannot read the suite {path}: {error.strerror}. Check the path; `pocketbench init` writes one.",
        ) from None
    if len(data) > MAX_BYTES:
        raise UsageError("bad-suite", f"{path} is over {MAX_BYTES >> 20} MB. Check that it is a suite.")
    try:
        return re.sub(r"\r\n?", "\n", data.decode(_encoding(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError("bad-suite", f"{path} is not UTF-8 text at line {line}. Save it as UTF-8.") from None


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # TOML starts with an ASCII character, so a NUL beside it shows UTF-16 without its mark.
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data[:2].find(b"\0"), "utf-8-sig")


def _scan(path: Path, text: str) -> Lines:
    """Also refuses deep nesting, on which tomllib recurses (brackets) or takes quadratic time (dots)."""
    bare = _STRING_OR_COMMENT.sub(lambda found: "\n_".join("_" * (found[0].count("\n") + 1)), text)
    keys: dict[str, int] = {}
    lines: Lines = {("", 0): keys}
    seen: Counter[str] = Counter()
    depth = 0
    for number, (line, code) in enumerate(zip(text.split("\n"), bare.split("\n"), strict=True), 1):
        if depth == 0 and code.lstrip().startswith("[") and (header := _HEADER.match(line.lstrip())):
            keys = lines[header[1], seen[header[1]]] = {"": number}
            seen[header[1]] += 1
        elif depth == 0 and "=" in code and (key := _KEY.match(line.lstrip())):
            keys.setdefault(key[1], number)
        deepest = max(part.count(".") for part in code.split(","))
        for bracket in re.findall(r"[][{}]", code):
            depth += 1 if bracket in "[{" else -1
            deepest = max(deepest, depth)
        if deepest > MAX_NESTING:
            raise UsageError(
                "bad-suite",
                f"{path}: line {number} nests over {MAX_NESTING} deep. A suite holds only values and lists.",
            )
    return lines
