"""The functions of the public API. Each returns a DataFrame whose `attrs["problems"]` lists the problems.

Keyword options are the command line's flags with underscores. Bad input raises `UsageError`. Where `run`,
`compare`, `tune` or `bisect` would exit with 1, it raises `PocketbenchError`, whose `rows` is the frame of
what was measured. Any other problem that means a missing row is issued as a warning, so that it is noticed.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.base import interrupts
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.options import validation
from orchestrator.results.rows import COLUMNS, Results

if TYPE_CHECKING:
    from pandas import DataFrame

Source = str | os.PathLike[str]


class FailedRunError(PocketbenchError):
    """Something failed, so a frame would pass a check that its missing rows might not."""

    rows: DataFrame
    """What was measured, with every problem in its `attrs`."""


def run(*models: Source, suite: Source | None = None, progress: bool = False, **options: Any) -> DataFrame:
    """Benchmark models, or a suite's cases. One row for each metric of each case."""
    from orchestrator.commands import outcome

    named = [model for each in (*models, options.get("model")) for model in validation.listed("model", each)]
    with _working(progress) as shown:
        summary = outcome.run(options | {"model": named or None}, Path(suite) if suite else None, shown)
    if summary.interrupted:
        raise KeyboardInterrupt
    if outcome.failure_code(summary) == UsageError.exit_code:
        problems = summary.problems
        raise UsageError("no-case-ran", "\n".join(dict.fromkeys(problem.message for problem in problems)))
    records = [row.to_json() for row in summary.rows]
    frame = _frame(records, COLUMNS, summary.problems, warn=not summary.failed)
    frame.attrs["commands"] = summary.to_json()["commands"]
    return _unless_failed(frame, summary)


def compare(
    a: Source,
    b: Source | None = None,
    *more: Source,
    threshold: float = 1.5,
    force: bool = False,
    progress: bool = False,
    **options: Any,
) -> DataFrame:
    """Compare models, saved runs, or one model with an option as a list. One row for each side and metric."""
    from orchestrator.commands import compare as compare_command
    from orchestrator.results.comparison import Comparison

    subjects = [os.fspath(subject) for subject in (a, b, *more) if subject is not None]
    with _working(progress) as shown:
        result = compare_command.compare(subjects, options, shown, threshold=threshold, force=force)
    if result.interrupted:
        raise KeyboardInterrupt
    columns = [field.name for field in fields(Comparison)]
    records = [one.to_json() for one in result.comparisons]
    frame = _frame(records, columns, result.problems, warn=not result.failed)
    frame.attrs["command"] = result.command
    if result.profile_changes is not None:
        frame.attrs["profile_changes"] = [change.to_json() for change in result.profile_changes]
    return _unless_failed(frame, result)


def tune(*models: Source, optimize: str | None = None, progress: bool = False, **options: Any) -> DataFrame:
    """Find the best backend, quantization and thread count, or ready file. One row for each candidate.

    `attrs["rows"]` holds the measured figures, as `run` gives them.
    """
    from orchestrator.commands import tune as tune_command
    from orchestrator.results.tuning import CHOICE_KEYS

    with _working(progress) as shown:
        result = tune_command.tune([os.fspath(model) for model in models], options, optimize, shown)
    if result.interrupted:
        raise KeyboardInterrupt
    answer = result.to_json()
    frame = _frame(answer.pop("choices"), CHOICE_KEYS, result.problems, warn=not result.failed)
    frame.attrs |= answer
    return _unless_failed(frame, result)


def bisect(
    *models: Source,
    good: str | None = None,
    bad: str | None = None,
    build: str | None = None,
    metric: str | None = None,
    threshold: float | None = None,
    force: bool = False,
    progress: bool = False,
    **options: Any,
) -> DataFrame:
    """Find the first slow one of a list, or of the commits from `good` to `bad`. One row for each step.

    `attrs["culprit"]` and `attrs["candidates"]` hold the answer.
    """
    from orchestrator.commands import bisect as bisect_command
    from orchestrator.results.bisection import Step

    question = bisect_command.Question(good, bad, build, metric, threshold, force)
    with _working(progress) as shown:
        result = bisect_command.bisect([os.fspath(model) for model in models], options, question, shown)
    if result.interrupted:
        raise KeyboardInterrupt
    answer = result.to_json()
    columns = [field.name for field in fields(Step)]
    frame = _frame(answer.pop("steps"), columns, result.problems, warn=not result.exit_code)
    frame.attrs |= answer
    return _unless_failed(frame, Results(problems=result.problems))


def read_results(*files: Source, **hints: Any) -> DataFrame:
    """Anyone's result files, in our units. `hints` are `parse`'s flags."""
    from orchestrator.formats import files as reader
    from orchestrator.formats.hints import Hints

    known = [field.name for field in fields(Hints)]
    if unknown := [name for name in hints if name not in known]:
        raise UsageError("bad-option", f"'{unknown[0]}' is not a hint. Use {', '.join(known)}.")
    results = reader.read([Path(file) for file in files], Hints(**hints))
    if reader.exit_code(results) == UsageError.exit_code:
        raise UsageError(results.problems[0].id, results.problems[0].message)
    return _frame([row.to_json() for row in results.rows], COLUMNS, results.problems)


def read_history(db: str | None = None, **filters: Any) -> DataFrame:
    """The recorded rows that match `history`'s filters, oldest first."""
    from orchestrator import history

    results = history.read(db, **filters)
    return _frame([row.to_json() for row in results.rows], COLUMNS, results.problems, warn=False)


def check_history(db: str | None = None, **filters: Any) -> DataFrame:
    """The changes that `check` finds in the history. One row each."""
    from orchestrator import history

    findings = history.check(db, **filters)
    changes = findings.to_json()["changes"]
    columns = ("series", "model", "device", "metric", "time", "before", "after", "verdict")
    return _frame(changes, list(changes[0]) if changes else columns, findings.problems)


def list_devices() -> DataFrame:
    """Every phone, usable or not, and the host."""
    from orchestrator.platforms import selection

    found, problems = selection.discover()
    columns = ("id", "platform", "name", "state", "os", "remedy")
    return _frame([{name: getattr(d.info, name) for name in columns} for d in found], columns, problems)


@contextmanager
def _working(shown: bool) -> Iterator[Progress]:
    from orchestrator.report.live import LiveProgress

    with interrupts.handling(), LiveProgress() if shown else nullcontext(Progress()) as progress:
        yield progress


def _unless_failed(frame: DataFrame, results: Results) -> DataFrame:
    errors = [problem for problem in results.problems if problem.severity == "error"]
    if not errors:
        return frame
    lines = (
        f"{problem.model}: {problem.message}" if problem.model else problem.message for problem in errors
    )
    failure = FailedRunError(errors[0].id, "\n".join(dict.fromkeys(lines)))
    failure.rows = frame
    raise failure


def _frame(
    records: Sequence[Mapping[str, Any]],
    columns: Iterable[str],
    problems: Sequence[Problem],
    warn: bool = True,
) -> DataFrame:
    import pandas

    frame = pandas.DataFrame(records, columns=list(columns))
    frame.attrs["problems"] = [problem.to_json() for problem in problems]
    for problem in problems:
        if warn and (problem.severity != "warning" or problem.id == "host-fallback"):
            warnings.warn(f"[{problem.id}] {problem.model or ''} {problem.message}", stacklevel=3)
    return frame
