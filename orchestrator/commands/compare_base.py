"""`compare-base`: each case as the working folder has it, against the same case in a checkout of its base."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator import export
from orchestrator.base import digests, downloads
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands import compare, compare_sides, outcome, overwriting, run
from orchestrator.export import originals, sources
from orchestrator.export.process import Killed
from orchestrator.measure import case_limits, case_options, planning
from orchestrator.options import (
    ExportOptions,
    Options,
    QualityOptions,
    RunOptions,
    compare_options,
    declared,
    given,
    only,
    quality,
)
from orchestrator.options import suite as suites
from orchestrator.platforms.selection import Finder
from orchestrator.report.compare_base import CaseOutcome
from orchestrator.results import requirements

SIDE_FILES = ("weights", "tokenizer", "aar", "apk", "binary", "library", "quality_reference")
"""The files, beside the model, that each side takes from its own checkout and is measured with."""
OF_THIS_MACHINE = ("host-disk-full", "host-io", "download-failed")
"""Failures that say nothing about the base, so they must not let the change pass as a new model."""
NOT_COMPARED = ("device", "reference", "check_outputs")
"""One phone measures every case, and the change's expected outputs need not be the base's."""


@dataclass(frozen=True)
class _Side:
    root: Path
    options: Options


def compare_base(
    base: Path,
    suite: Path | None,
    values: Mapping[str, Any],
    progress: Progress,
    *,
    threshold: float,
    out: Path | None = None,
) -> list[CaseOutcome]:
    """`values` are loose options, laid over the suite. `out` is where the caller will write the result."""
    here, base = Path.cwd(), base.resolve()
    if not base.is_dir() or base == here:
        raise UsageError(
            "bad-option",
            f"{base} is not another checkout. Give one, such as `git worktree add ../base COMMIT` makes.",
        )
    if not (suite or values.get("model")):
        raise UsageError("bad-option", "Nothing was named to compare. Pass --suite FILE, or --model MODEL.")
    overwriting.check([values, *(suites.peek(suites.SuiteFile(suite)) if suite else ())], out, [suite])
    requests, whole = run.requested(values, suite)
    devices = list(dict.fromkeys(options.device for options in requests))
    if values.get("device") and len(devices) > 1:
        raise UsageError("bad-option", "A change is compared with its base on one phone. Give one --device.")
    cases = _cases(requests, here)
    moved = [_moved(options, here, base) for options in cases]
    of_the_base = _cases_of_the_base(base, suite, values)
    dropped = [options for options in of_the_base if options not in moved]
    moved = [options if options in of_the_base else _as_it_was(options, dropped) for options in moved]
    # A phone's case must not pass on the host because the suite happens to name the host first.
    device = next((each for each in devices if each != "host"), "host")
    outcomes = []
    with tempfile.TemporaryDirectory(prefix="pocketbench-") as scratch:
        comparer = _Comparer(Path(scratch), device, whole, threshold, progress)
        for options, earlier in zip(cases, moved, strict=True):
            sides = _Side(base, _calibrated(earlier, options)), _Side(here, options)
            outcomes.append(found := comparer.outcome(*sides))
            if found.summary and found.summary.interrupted:
                break
    return outcomes


def exit_code(outcomes: Sequence[CaseOutcome], fail_on_regression: bool) -> int:
    """The highest of the cases' codes: a signal's, then a regression's, then a failure's."""
    codes = [outcome.exit_code(one.summary, fail_on_regression) for one in outcomes if one.summary]
    failed = any(one.state == "failed" for one in outcomes)
    nothing_ran = all(one.state == "skipped" for one in outcomes)
    return max([*codes, PocketbenchError.exit_code * failed, UsageError.exit_code * nothing_ran])


def _cases(requests: Sequence[Options], root: Path) -> list[Options]:
    """With whole paths, and without what a comparison has no use for. Cases that are then equal are one."""
    unused = [*(declared(Options).keys() - {"model", *compare_options()}), *NOT_COMPARED]
    requests = case_options.calibrated_where_it_applies(case_options.fitted(requests))
    cases = (_moved(case_options.without(options, unused), root, root) for options in requests)
    return list(dict.fromkeys(map(_with_whole_quality_paths, cases)))


def _with_whole_quality_paths(options: Options) -> Options:
    """Both sides are scored on the change's text or inputs, from whichever folder they run in."""
    text, inputs = (path and path.absolute() for path in (options.quality_text, options.quality_inputs))
    return replace(options, quality_text=text, quality_inputs=inputs)


def _cases_of_the_base(base: Path, suite: Path | None, values: Mapping[str, Any]) -> list[Options]:
    with suppress(UsageError):  # The change may be the one that adds the suite, or mends it.
        if suite:
            requests, _ = run.requested(values, Path(_moved_path(suite, Path.cwd(), base)))
            return _cases(requests, base)
    return []


def _as_it_was(options: Options, dropped: Sequence[Options]) -> Options:
    """A change may edit the suite itself, so that a benchmark takes another file or quantization."""
    alike = [old for old in dropped if (old.name or old.model) == (options.name or options.model)]
    alike = [old for old in alike if case_options.work(old) == case_options.work(options)] or alike
    if len(alike) != 1:
        return options
    return replace(
        options, **{name: getattr(alike[0], name) for name in (*declared(ExportOptions), *SIDE_FILES)}
    )


def _calibrated(base: Options, change: Options) -> Options:
    """A calibration file that is not committed lies only in the working folder, and then serves both."""
    lacks_it = base.calibration and not os.path.exists(base.calibration)  # noqa: PTH110  It never raises.
    return replace(base, calibration=change.calibration) if lacks_it else base


def _moved(options: Options, root: Path, other: Path) -> Options:
    """The same case, with its files that are under `root` taken from `other`."""

    def move(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(move, value))
        return type(value)(_moved_path(value, root, other)) if value and is_local(str(value)) else value

    files = ("model", "calibration", *SIDE_FILES)
    return replace(options, **{name: move(getattr(options, name)) for name in files})


def _moved_path(location: str | Path, root: Path, other: Path) -> str:
    path = Path(os.path.normpath(root / os.path.expanduser(location)))  # noqa: PTH111  It never raises.
    return str(other / path.relative_to(root) if path.is_relative_to(root) else path)


def is_local(location: str) -> bool:
    return not (location in sources.BUILT_IN or location.startswith("hf:") or downloads.is_url(location))


def _files(options: Options) -> list[str]:
    """The model, and then its other files."""
    values = (getattr(options, name) for name in ("model", *SIDE_FILES))
    return [
        str(item) for value in values if value for item in (value if isinstance(value, tuple) else [value])
    ]


def _missing(options: Options) -> str | None:
    """The first file of this case that does not exist."""
    files = (file.removesuffix(":encoder").removesuffix(":decoder") for file in _files(options))
    paths = (case_options.file_of(file) for file in files if is_local(file))
    return next((path for path in paths if not os.path.exists(path)), None)  # noqa: PTH110  It never raises.


def _contents(options: Options) -> list[str]:
    """What decides the speed of an exported case, wherever its files lie."""

    def content(path: Path) -> str:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return digests.combined([file for file in files if file.is_file()])

    return [content(Path(file)) if is_local(file) else file for file in _files(options)]


@contextmanager
def _inside(root: Path) -> Iterator[None]:
    """Let a model's code find the files and the packages of its own checkout, and not the other's."""
    before = os.environ.get("PYTHONPATH", "")
    own = [_moved_path(entry, Path.cwd(), root) for entry in before.split(os.pathsep) if entry]
    os.environ["PYTHONPATH"] = os.pathsep.join([*own, str(root), str(root / "src")])
    try:
        with chdir(root):
            yield
    finally:
        os.environ["PYTHONPATH"] = before


class _Comparer:
    def __init__(
        self, scratch: Path, device: str | None, whole: RunOptions, threshold: float, progress: Progress
    ) -> None:
        self._scratch, self._device, self._threshold, self._progress = scratch, device, threshold, progress
        self._waits = {"wait_for_lock": whole.wait_for_lock, "wait_for_device": whole.wait_for_device}
        self._exports: dict[tuple[Path, ExportOptions], str] = {}
        self._phone: str | None = None

    def outcome(self, base: _Side, change: _Side) -> CaseOutcome:
        name = _name(change.options)
        details: dict[str, Any] = {"backend": change.options.backend, "quant": change.options.quant}
        details["runner"] = None if change.options.runner == "app" else change.options.runner
        details = {key: value for key, value in details.items() if value} | case_options.work(change.options)
        title = ", ".join([name, *(f"{key}={value}" for key, value in details.items())])
        try:
            return self._outcome(title, base, change)
        except PocketbenchError as error:
            problems = [error.problem(model=name)]
            return CaseOutcome(title, "skipped" if error.severity == "skipped" else "failed", problems)

    def _outcome(self, title: str, base: _Side, change: _Side) -> CaseOutcome:
        if not planning.is_foreign(change.options):
            export.check(change.options)
        if base.options == change.options:
            return CaseOutcome(title, "unchanged")
        new = self._exported(change)
        try:
            if file := _missing(base.options):
                raise UsageError("no-base", f"It has no {os.path.relpath(file, base.root)}.")
            old = self._exported(base)
        except PocketbenchError as error:  # The change may be the one that adds the model, or mends it.
            if isinstance(error, Killed) or error.id in OF_THIS_MACHINE:
                raise PocketbenchError(
                    error.id, f"The base could not be exported. {error.message}"
                ) from error
            message = f"The base gives no model to compare with. {error.message}"
            if new.require:
                message += " Its limits were not judged, so judge them with `pocketbench run`."
            return CaseOutcome(title, "new", [Problem("no-base", "warning", message, _name(change.options))])
        if _contents(old) == _contents(new):
            return CaseOutcome(title, "unchanged")
        new, unjudged = _with_limits_that_bind(new)
        values = _for_both(old, new, _name(change.options)) | self._waits | {"no_history": True}
        values["device"] = self._one_phone()
        summary = compare.compare(
            [old.model, new.model], values, self._progress, threshold=self._threshold, fallback=False
        )
        summary.problems += unjudged
        # Its commands would name exports that are deleted when this command ends.
        summary.command, summary.cases = None, [replace(case, command=None) for case in summary.cases]
        return CaseOutcome(title, "failed" if summary.failed else "compared", summary.problems, summary)

    def _exported(self, side: _Side) -> Options:
        """Each export has a process of its own, since Python would keep one side's modules for the other."""
        options = side.options
        if planning.is_foreign(options):
            return options
        if sources.parse(options.model).exported:
            return self._with_answers(side, options)
        if (key := (side.root, only(ExportOptions, options))) not in self._exports:
            file = self._scratch / str(len(self._exports)) / "model.pte"
            with _inside(side.root):
                self._exports[key] = str(export.to_file(options, file, self._progress).path)
        return self._with_answers(side, replace(options, model=self._exports[key]))

    def _with_answers(self, side: _Side, exported: Options) -> Options:
        """Each side is held against its own original, which only its own checkout can run."""
        if not (quality.wanted(exported) and quality.wanted(exported, export.describe(exported).llm)):
            return exported
        model = export.obtain(exported, self._progress)
        with _inside(side.root):
            answers = str(originals.obtain(side.options, model, self._progress))
        return replace(case_options.without(exported, declared(QualityOptions)), quality_reference=answers)

    def _one_phone(self) -> str:
        """Of several, as with a suite's `all`, it is the same one each time."""
        if self._phone is None:
            devices = Finder().choose(self._device, fallback=False)
            self._phone = min(devices, key=lambda device: device.info.identity).info.id
        return self._phone


def _name(options: Options) -> str:
    with suppress(UsageError):
        return options.name or sources.parse(options.model).name
    return options.name or Path(case_options.public(options.model)).name


def _with_limits_that_bind(options: Options) -> tuple[Options, list[Problem]]:
    """A suite's limit may be meant for another kind of model, or need an option that `compare` lacks."""
    model = None if planning.is_foreign(options) else export.describe(options)
    unjudged = [
        Problem(requirements.UNJUDGED, "warning", f"The limit {text} was not judged, as it needs {need}.")
        for text, need in case_limits.unmet_needs(options, None).items()
    ]
    unmet = case_limits.unmet_needs(options, model)
    kept = tuple(text for text in options.require if text not in unmet)
    return replace(options, require=kept), unjudged


def _for_both(old: Options, new: Options, name: str) -> dict[str, Any]:
    """The flags of `compare` for these two exported cases."""
    in_the_file = () if planning.is_foreign(new) else case_options.SET_AT_EXPORT
    used_up = [option for option in in_the_file if f"{{{option}}}" not in (new.args or "")]
    values = given(case_options.without(new, ("model", *used_up)))
    values |= {option: [values[option]] for option in compare_sides.SEPARATORS if option in values}
    values["name"] = [f"{name} (base)", f"{name} (change)"]
    for option in SIDE_FILES:
        sides = [getattr(side, option) for side in (old, new)]
        if any(sides):
            values[option] = [side or None for side in sides]
    return values
