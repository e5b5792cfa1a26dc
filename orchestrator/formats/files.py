"""Read files, folders, zips and standard input. A bad file becomes a problem, and the others are read."""

from __future__ import annotations

import os
import posixpath
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress, Task
from orchestrator.formats import archives, detect, limits
from orchestrator.formats.collector import DETAILS
from orchestrator.formats.hints import Hints
from orchestrator.results.rows import Results

UNREADABLE = frozenset(
    {
        "ambiguous-date", "ambiguous-number", "bad-encoding", "bad-file", "bad-line", "file-unreadable",
        "format-too-new", "format-unknown", "input-too-large",
    }
)  # fmt: skip
"""The problems of a file that could not be read. Any other error is a failure that a file reports."""

RESULT_FILE = "result.json"
_NULS = bytes(4)
_NO_HINTS, _SILENT = Hints(), Progress()

Found = Iterator[tuple[str, Results]]


def read(sources: Sequence[str | Path], hints: Hints = _NO_HINTS, progress: Progress = _SILENT) -> Results:
    return merge(read_each(sources, hints, progress), hints)


def read_each(
    sources: Sequence[str | Path], hints: Hints = _NO_HINTS, progress: Progress = _SILENT
) -> list[tuple[str, Results]]:
    """Each file's name and its results. `-` is standard input."""
    with progress.task("Reading") as task:
        reader = _Reader(hints, task)
        return [
            (name, hints.fill(found))
            for source in dict.fromkeys(sources)
            for name, found in reader.source(source)
        ]


def merge(files: Sequence[tuple[str, Results]], hints: Hints = _NO_HINTS) -> Results:
    merged = Results()
    for _, results in files:
        merged.extend(results)
    merged.problems += hints.unused(merged.rows) + (_unlike(files) if len(files) > 1 else [])
    return merged


def _unlike(files: Sequence[tuple[str, Results]]) -> list[Problem]:
    """Within one file such settings split a series. Between files they may be a change that is tracked."""
    first: dict[str, tuple[str, str]] = {}
    for name, results in files:
        for row in results.rows:
            details = row.provenance.get(DETAILS, "")
            other, expected = first.setdefault(row.series, (name, details))
            if details != expected and other != name:
                message = (
                    f"{name} ({details or 'no settings'}) and {other} ({expected or 'no settings'}) share "
                    f"the series {row.series}. If they are different tests, join them into one file."
                )
                return [Problem("series-shared", "warning", message, file=name)]
    return []


def exit_code(results: Results) -> int:
    """2 if nothing could be read, 1 if something could not or reports a failure, and 0 otherwise."""
    errors = [problem for problem in results.problems if problem.severity == "error"]
    if errors and not results.rows and all(problem.id in UNREADABLE for problem in errors):
        return 2
    return 1 if errors else 0


def _refused(name: str, error: UsageError | OSError) -> tuple[str, Results]:
    if isinstance(error, OSError):
        error = UsageError(
            "file-unreadable", f"{name}: {error.strerror or error}. Check the path and its permissions."
        )
    return name, Results(problems=[error.problem(file=name)])


def _hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _shown(name: str | Path) -> str:
    return str(name).encode("utf-8", "backslashreplace").decode()


class _Reader:
    def __init__(self, hints: Hints, task: Task) -> None:
        self._hints = hints
        self._task = task

    def source(self, source: str | Path) -> Found:
        name = "standard input" if source == "-" else _shown(source)
        try:
            if source == "-":
                with self._spooled(sys.stdin.buffer, name) as stream:
                    yield from self._stream(stream, name, stream.tell())
            elif not source or "\0" in name:
                raise FileNotFoundError(f"{name!r} is not a path")
            elif Path(source).is_dir():
                yield from _results_only(self._folder(Path(source)), name)
            else:
                yield from self._file(Path(source))
        except (UsageError, OSError) as error:
            yield _refused(name, error)

    def _file(self, path: Path) -> Found:
        name = _shown(path)
        try:
            with path.open("rb") as opened:
                if path.is_file():
                    yield from self._stream(opened, name, path.stat().st_size, path)
                else:
                    with self._spooled(opened, name) as stream:
                        yield from self._stream(stream, name, stream.tell())
        except (UsageError, OSError) as error:
            yield _refused(name, error)

    def _folder(self, root: Path) -> Found:
        paths: list[Path] = []
        failures: list[OSError] = []
        for folder, subfolders, names in os.walk(root, onerror=failures.append):
            subfolders[:] = sorted(name for name in subfolders if not _hidden(name))
            result = Path(folder, RESULT_FILE)
            if RESULT_FILE in names and result.is_file() and _is_run(result):
                names, subfolders[:] = [RESULT_FILE], []
            paths += [Path(folder, name) for name in sorted(names) if not _hidden(name)]
            if len(paths) > limits.FILES:
                raise limits.exceeded(
                    f"{_shown(root)} holds more than {limits.FILES:,} files", "Name a subfolder."
                )
        for failure in failures:
            yield _refused(_shown(failure.filename), failure)
        for path in paths:
            if path.is_file():  # Opening a pipe would wait for ever.
                yield from self._file(path)

    def _stream(
        self,
        stream: IO[bytes],
        name: str,
        size: int,
        path: Path | None = None,
        budget: archives.Budget | None = None,
        depth: int = 0,
    ) -> Found:
        self._task.describe(f"Reading {name}")
        stream.seek(0)
        start = stream.read(4)
        stream.seek(0)
        if start == _NULS:
            with self._spooled(stream, name) as copy:
                yield from self._stream(copy, name, copy.tell(), path, budget, depth)
        elif start not in archives.MAGIC:
            yield name, detect.read(stream, name, self._hints, path, size)
        elif depth >= limits.ZIP_DEPTH:
            raise limits.exceeded(
                f"{name} lies inside {limits.ZIP_DEPTH} other zips", "Unpack the outer one."
            )
        elif budget is None:
            yield from _results_only(self._zip(stream, name, archives.Budget(), depth), name)
        else:
            with self._spooled(stream, name) as copy:  # Seeking in a member would unpack it again each time.
                yield from self._zip(copy, name, budget, depth)

    def _zip(self, stream: IO[bytes], name: str, budget: archives.Budget, depth: int) -> Found:
        with archives.guarded(name), zipfile.ZipFile(stream) as archive:
            members = archives.members(archive, name, budget)
            if any(member.filename in ("xl/workbook.xml", "content.xml") for member in members):
                raise detect.unknown(name, "is a spreadsheet", "Save the sheet as CSV.")
            runs = _run_folders(archive, members, name)
            for member in members:
                parts = member.filename.split("/")
                in_run = any("/".join(parts[:end]) in runs for end in range(len(parts)))
                if any(_hidden(part) for part in parts if part.strip(".")) or (
                    in_run and parts[-1] != RESULT_FILE
                ):
                    continue
                inner = f"{name}:{member.filename}"
                try:
                    with archives.guarded(inner), archives.open_member(archive, member, inner) as opened:
                        yield from self._stream(opened, inner, member.file_size, None, budget, depth + 1)
                except (UsageError, OSError) as error:
                    yield _refused(inner, error)

    @contextmanager
    def _spooled(self, source: IO[bytes], name: str) -> Iterator[IO[bytes]]:
        """A copy that can be read twice, positioned at its end."""
        with tempfile.SpooledTemporaryFile(limits.MIB) as copy:
            block = _past_nuls(source, name)
            if not block.startswith(archives.MAGIC):
                detect.opening(block, name, self._hints)
            while block:
                copy.write(block)
                if copy.tell() > limits.SPOOLED_BYTES:
                    raise limits.exceeded(
                        f"{name} is over {limits.SPOOLED_BYTES >> 30} GB", "Save it to a file."
                    )
                block = source.read(limits.MIB)
            yield copy


def _past_nuls(source: IO[bytes], name: str) -> bytes:
    """The first block. Fewer than four NULs at its start are part of a character in UTF-16 or UTF-32."""
    block = source.read(detect.HEAD_BYTES)
    if not block.startswith(_NULS):
        return block
    for _ in range(limits.LEADING_NULS // detect.HEAD_BYTES):
        if block.count(0) < len(block):
            return block.lstrip(b"\0") + source.read(detect.HEAD_BYTES)
        if not (block := source.read(detect.HEAD_BYTES)):
            break
    raise detect.unknown(name, "is not text")


def _begins_a_run(stream: IO[bytes]) -> bool:
    """Beside our result.json lie a run's outputs, logs and journal, which are not results of their own."""
    return b'"format_version"' in stream.read(256)


def _is_run(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return _begins_a_run(stream)
    except OSError:
        return False  # Reported when the file's own turn comes.


def _run_folders(archive: zipfile.ZipFile, members: list[zipfile.ZipInfo], name: str) -> set[str]:
    folders = set()
    for member in members:
        folder, file = posixpath.split(member.filename)
        if file == RESULT_FILE:
            try:
                with archives.guarded(name), archives.open_member(archive, member, name) as stream:
                    if _begins_a_run(stream):
                        folders.add(folder)
            except UsageError:
                continue  # Likewise.
    return folders


def _results_only(files: Found, name: str) -> Found:
    """Files that are not results are usual in a folder or a zip: they are counted, and are no error."""
    others = []
    any_result = False
    for file, results in files:
        if any(p.id == "format-unknown" and p.file == file for p in results.problems):
            others.append(file)
        else:
            any_result = True
            yield file, results
    if not any_result:
        raise detect.unknown(name, "holds no file with results in a known format")
    if others:
        listed = ", ".join(other.removeprefix(name).lstrip("/\\:") for other in others[:5])
        more = f" and {len(others) - 5} more" if len(others) > 5 else ""
        message = f"{name}: no results in {listed}{more}. Name such a file by itself to see why."
        yield name, Results(problems=[Problem("files-skipped", "skipped", message, file=name)])
