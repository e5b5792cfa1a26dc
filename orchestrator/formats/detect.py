"""One file's bytes to results: JSON, a table or a log, told by how it begins."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, TextIO

from orchestrator.base.errors import UsageError
from orchestrator.base.text import encoding_of
from orchestrator.formats import json_stream, json_text, limits, logs, own_rows, registry, tables
from orchestrator.formats.collector import RowCollector
from orchestrator.formats.hints import Hints
from orchestrator.formats.log_runs import STOPPED
from orchestrator.results.rows import Results

HEAD_BYTES = 65_536

_JSON_START = re.compile(r'^[ \t\ufeff]*(?:\[\s*[\[\]{]|\{\s*["}]|[\[{]\s*\Z)', re.MULTILINE)
_HOLE = re.compile("\x00{64,}")
"""What a crash leaves in a log, in place of the part that was not yet on the disk."""
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1a\ufffd]")


def unknown(name: str, what: str, remedy: str = registry.KNOWN) -> UsageError:
    return UsageError("format-unknown", f"{name} {what}. {remedy}")


def opening(head: bytes, name: str, hints: Hints) -> tuple[str, str]:
    """A file's encoding, and its first bytes as text. Refuses what is not text."""
    encoding = encoding_of(head)
    if hints.encoding and encoding == "utf-8":  # One flag serves a folder, whose UTF-16 files stay UTF-16.
        encoding = hints.encoding
    text = head.decode(encoding, "replace")
    if head.startswith(b"\x1f\x8b"):
        raise unknown(
            name, "is compressed with gzip", "Unpack it, or pipe `gunzip -c` into `pocketbench parse -`."
        )
    written = _HOLE.sub("", text)
    if len(_NOT_TEXT.findall(written)) > len(written) * 0.3:
        raise unknown(name, "is not text")
    return encoding, text


def read_text(text: str, name: str) -> Results:
    """What a program printed."""
    return read(io.BytesIO(text.encode("utf-8", "replace")), name, Hints())


def read(stream: IO[bytes], name: str, hints: Hints, path: Path | None = None, size: int = 0) -> Results:
    """Read a seekable stream of `size` bytes, if that is known. Raises `UsageError` for a bad file."""
    encoding, head = opening(stream.read(HEAD_BYTES), name, hints)
    if not head.strip() and not stream.read(1):
        raise unknown(name, "is empty", "Check that the program which writes it ran to its end.")
    collector = RowCollector(name, hints, path)
    start = _JSON_START.search(head)
    json_first = start is not None and not head[: start.start()].strip()
    try:
        if size > limits.STREAMED_JSON_BYTES and _is_export(head):
            if _holds_more(stream, encoding, '"metric"', limits.FIGURES):
                raise limits.exceeded(f"{name} has more than {limits.FIGURES:,} figures")
            with _text(stream, encoding) as text:
                own_rows.read_items(collector, json_stream.items(text))
        elif json_first:
            _read_json(collector, stream, encoding, size)
        elif not _read_table(collector, stream, encoding, head):
            _read_log(collector, stream, encoding)
            if start and not collector.results.rows and size <= limits.MIB:
                collector = _json_under_title(RowCollector(name, hints), stream, encoding) or collector
            if collector.empty:
                raise unknown(name, "holds no results in a known format")
    except (json_text.TooDeepError, RecursionError):
        raise limits.too_deep(name) from None
    except UnicodeError as error:
        near = f" near {_around(error)}" if isinstance(error, UnicodeDecodeError) else ""
        raise UsageError(
            "bad-encoding",
            f"{name} is not valid {encoding}{near}. Name its encoding, as in --encoding cp1252, or "
            "save it as UTF-8.",
        ) from None
    if learned := collector.cells.corrections(collector.locate):
        del collector  # Its rows were read on a guess, and may be millions.
        stream.seek(0)
        return read(stream, name, replace(hints, **learned), path, size)
    collector.tell_apart()
    if collector.empty:
        collector.note("no-measurements", None, "it holds no figures. Check the run that wrote it.")
    return collector.results


def _is_export(head: str) -> bool:
    """Whether it opens as `--format json` does, with a row."""
    if not (start := json_stream.START.match(head)):
        return False
    try:
        first = next(json_text.values(head, start.end()), None)
    except ValueError:
        return False
    return isinstance(first, dict) and own_rows.is_row(first)


def _around(error: UnicodeDecodeError) -> str:
    return repr(bytes(error.object[max(0, error.start - 20) : error.end + 20])).removeprefix("b")


@contextmanager
def _text(
    stream: IO[bytes], encoding: str, errors: str = "strict", newline: str | None = None
) -> Iterator[TextIO]:
    stream.seek(0)
    text = io.TextIOWrapper(stream, encoding, errors, newline)
    try:
        yield text
    finally:
        text.detach()


def _read_log(collector: RowCollector, stream: IO[bytes], encoding: str) -> None:
    # Logs hold stray bytes, such as a token cut in the middle of a character.
    with _text(stream, encoding, "replace") as text:
        logs.read(collector, text, [reader(collector) for reader in registry.LOGS])


def _read_table(collector: RowCollector, stream: IO[bytes], encoding: str, head: str) -> bool:
    for accepts, reader in registry.TABLES.items():
        if header := tables.find_header(head, accepts):
            _check_table(collector, stream, encoding, head, header)
            with _text(stream, encoding, newline="") as text:
                collector.cells.delimiter = header.delimiter
                reader(collector, text, header)
            return True
    return False


def _check_table(
    collector: RowCollector, stream: IO[bytes], encoding: str, head: str, header: tables.Header
) -> None:
    """Refuse a table that is too wide or too long, before its rows take any memory."""
    stream.seek(HEAD_BYTES)
    if not tables.is_whole(header, head) and stream.read(1):
        raise limits.exceeded(
            f"{collector.name} has a header that runs past its first {HEAD_BYTES:,} bytes",
            "Remove the columns that are not needed.",
        )
    if _holds_more(stream, encoding, "\n", limits.FIGURES + header.line):
        raise limits.exceeded(f"{collector.name} has more than {limits.FIGURES:,} lines")


def _holds_more(stream: IO[bytes], encoding: str, mark: str, most: int) -> bool:
    """Whether `mark` occurs more than `most` times. Counting takes a fraction of the time of parsing."""
    count = 0
    with _text(stream, encoding, "replace") as text:
        while count <= most and (block := text.read(limits.MIB)):
            count += block.count(mark)
    return count > most


def _read_json(collector: RowCollector, stream: IO[bytes], encoding: str, size: int) -> None:
    if size > limits.JSON_BYTES:
        raise limits.exceeded(
            f"{collector.name} is JSON of more than {limits.JSON_BYTES // limits.MIB} MB",
            "Split it, or use CSV.",
        )
    try:
        with _text(stream, encoding) as text:
            whole = text.read()
        if sum(map(whole.count, ",[{")) > limits.JSON_VALUES:
            raise limits.exceeded(f"{collector.name} holds more than {limits.JSON_VALUES:,} values")
        values = list(json_text.values(whole))
    except json_text.TooDeepError:
        raise
    except ValueError as error:
        _read_log(collector, stream, encoding)  # A program's JSON may have its other output mixed in.
        if collector.results.rows:
            unclosed = isinstance(error, json.JSONDecodeError) and not error.doc[error.pos :].strip()
            if unclosed and not collector.results.failed:
                collector.note("measurement-failed", None, f"the program that wrote it {STOPPED}", "error")
            return
        if isinstance(error, UnicodeError):
            raise
        if isinstance(error, json.JSONDecodeError):
            what = f"the JSON is cut short or malformed ({error.msg.removesuffix(' at').lower()})"
            raise collector.bad(f"line {error.lineno}, column {error.colno}", what) from None
        raise collector.bad(None, "a number has thousands of digits") from None
    if values != [[]] and not registry.read_json(collector, values):
        _read_log(collector, stream, encoding)
        if not collector.results.rows:
            raise unknown(collector.name, "is JSON, but of no known format")


def _json_under_title(collector: RowCollector, stream: IO[bytes], encoding: str) -> RowCollector | None:
    """As when the command that printed it was copied along with it. None if there is no such JSON."""
    with _text(stream, encoding, "replace") as opened:
        text = opened.read()
    start = _JSON_START.search(text)
    try:
        end = max(map(text.rfind, "]}")) + 1
        values = list(json_text.values(text[start.start() if start else 0 : end]))
    except ValueError:
        return None
    return collector if registry.read_json(collector, values) else None
