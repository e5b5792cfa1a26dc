"""Turns a suite into one that needs no torch and no file of this machine, and gives the same series."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from orchestrator import export, platforms, runners
from orchestrator.base import digests, downloads, storage
from orchestrator.base.errors import PocketbenchError, UnsupportedError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.devices import ModelKind
from orchestrator.export import chat, load, preview, sources, tokenizer
from orchestrator.export.hub_program import HubProgram
from orchestrator.export.model import Model
from orchestrator.measure import case_options, planning
from orchestrator.measure.foresight import Foresight
from orchestrator.measure.references import References
from orchestrator.options import (
    OUR_RUNNERS,
    ExportOptions,
    Options,
    QualityOptions,
    RunOptions,
    declared,
    given,
    only,
    quality,
)
from orchestrator.options import suite as suites
from orchestrator.options.suite import Suite
from orchestrator.platforms.android import apk
from orchestrator.runners import inputs, outputs

T = TypeVar("T")

RESULTS_LINK = "results"
"""The spec links this, in the package, to the folder that the farm returns."""
FOREIGN_BACKENDS = {"android": {"coreml"}, "ios": {"vulkan", "qnn"}}
LEFT_HERE = (
    "device",
    "device_label",
    "output_folder",
    "aar",
    "runtime_commit",
    "gradle",
    "team",
    "bundle_id",
    "increased_memory",
    "ipa",
    "calibration",
)


@dataclass(frozen=True)
class Staged:
    cases: int
    app: Path
    """The one that the farm installs itself."""
    application_id: str | None
    problems: list[Problem]


def stage(suite: Suite, platform: str, folder: Path, progress: Progress) -> Staged:
    """Write suite.toml and its files. A case that fails here is left out with its problem, unless all do."""
    stager = _Stager(platform, folder, progress)
    ours = [o for o in suite.requests if o.device not in platforms.PHONES or o.device == platform]
    asked = {case_options.anywhere(options) for options in ours}
    other = UnsupportedError(
        "option-unsupported", f"The suite asks for it on another platform than {platform}."
    )
    errors: list[tuple[str, PocketbenchError]] = [
        (name, other)
        for _, name in _named(
            [replace(o, require=()) for o in suite.requests if case_options.anywhere(o) not in asked]
        )
    ]
    tables = []
    with export.one_process():
        for options, name in _named(ours):
            try:
                tables.append(stager.table(options, name))
            except PocketbenchError as error:
                errors.append((name, error))
    if not tables:
        raise _hopeless([error for _, error in errors])
    storage.write_text(folder / "suite.toml", _toml(tables, suite.whole))
    suites.load(folder / "suite.toml", {})  # What the job would refuse is refused before it is paid for.
    problems = [*(error.problem(model=name) for name, error in errors), *stager.warnings]
    application_id = apk.read(stager.apps[0]).application_id if platform == "android" else None
    return Staged(len(tables), stager.apps[0], application_id, list(dict.fromkeys(problems)))


def _named(requests: list[Options]) -> list[tuple[Options, str]]:
    """Each case with the name that a rack would give it. Planning for the host asks for no phone."""
    planned = planning.plan(
        [replace(options, device=platforms.HOST, device_label=None) for options in requests], RunOptions()
    )
    own = [case for case in planned.cases if "baseline_name" not in case.record.settings]
    return [(case.options, case.record.model) for case in own]


def _hopeless(errors: list[PocketbenchError]) -> PocketbenchError:
    kind = UsageError if all(isinstance(error, UsageError) for error in errors) else PocketbenchError
    return kind(errors[0].id, "\n".join(dict.fromkeys(error.message for error in errors)))


class _Stager:
    def __init__(self, platform: str, folder: Path, progress: Progress) -> None:
        self._platform, self._folder, self._progress = platform, folder, progress
        self._done: dict[object, Any] = {}
        self._foresight, self._references = Foresight(), References(progress)
        self.apps: list[Path] = []
        self.warnings: list[Problem] = []

    def table(self, options: Options, name: str) -> dict[str, Any]:
        left_here = (*LEFT_HERE, *declared(QualityOptions))
        values = {key: value for key, value in given(options).items() if key not in left_here}
        for key, value in values.items():
            if key == "trace":
                values[key] = f"{RESULTS_LINK}/{value.name}"
            elif isinstance(value, Path):
                values[key] = self._file(value)
            elif isinstance(value, tuple) and key not in ("require", "env"):
                values[key] = [self._files(p, "*.so*") if p.is_dir() else self._file(p) for p in value]
        values["name"] = name
        values["model"], model = self._model(options)
        if options.tokenizer and not downloads.is_url(options.tokenizer):
            values["tokenizer"] = self._given_tokenizer(Path(options.tokenizer).expanduser(), options.chat)
        elif options.tokenizer:
            downloads.checksum(options.tokenizer)
        elif model and model.tokenizer and isinstance(sources.parse(options.model), HubProgram):
            values["tokenizer"] = self._file(model.tokenizer)
        if model and model.weights and not options.weights:  # They came with it from Hugging Face.
            values["weights"] = [self._file(file) for file in model.weights]
        if options.baseline:
            baseline = case_options.baseline_of(options)
            values["baseline"], _ = self._model(baseline)
            values["baseline_name"] = options.baseline_name or _default_name(baseline)
        if reference := self._reference(options, model):
            values["reference"] = reference
        if options.runner in OUR_RUNNERS and quality.wanted(
            options
        ):  # The job has no torch, so the original answers here.
            ready = self._references.given_to(options, model or export.obtain(options, self._progress))
            assert ready and ready.answers
            values["quality_reference"] = self._file(ready.answers)
        return values | self._app(options, model)

    def _once(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._done:
            try:
                self._done[key] = make()
            except PocketbenchError as error:
                self._done[key] = error
        found: T | PocketbenchError = self._done[key]
        if isinstance(found, PocketbenchError):
            raise found
        return found

    def _model(self, options: Options) -> tuple[str, Model | None]:
        """Its place in the job's suite, and the model unless the job is to download it or not to read it."""
        remote = downloads.is_url(options.model)
        if planning.is_foreign(options):
            runners.kind(options.runner).check_options(options)
            if remote:
                downloads.checksum(options.model)
            return options.model if remote else self._file(Path(options.model)), None
        export.check(options)
        if foreign := FOREIGN_BACKENDS[self._platform] & {*export.describe(options).backend.split("+")}:
            raise UnsupportedError("backend-unsupported", f"{min(foreign)} does not run on {self._platform}.")
        self._foresight.check(options, export.describe(options))
        if remote and sources.parse(options.model).exported:
            return options.model, None
        model = self._once(only(ExportOptions, options), lambda: export.obtain(options, self._progress))
        path = self._place(model.path)
        # The case names a user's own weights and tokenizer itself.
        bare = replace(model, weights=(), tokenizer=None if options.tokenizer else model.tokenizer)
        self._once((path, bare.tokenizer), lambda: export.save(bare, path))
        if options.chat:
            preview.keep_template(replace(options, tokenizer=None), replace(model, path=path))
        # The job sees only a ready file, so it cannot repeat what the export warned of.
        if not sources.parse(options.model).exported:
            self.warnings += [problem for problem in model.problems if not problem.id.startswith("tokenizer")]
        return path.relative_to(self._folder).as_posix(), model

    def _given_tokenizer(self, given_path: Path, with_template: bool) -> str:
        source = _existing(_tokenizer(given_path))
        if not (with_template and (template := chat.of_tokenizer(given_path))):
            return self._file(source)
        # Two models may share a tokenizer and differ in their templates.
        identity = case_options.fingerprint(digests.digest(source), template.text, template.named_tokens)
        path = self._folder / "files" / identity / load.tokenizer_ending(source)
        chat.save(template, path.with_name(chat.CONFIG))
        shutil.copyfile(source, path)
        return path.relative_to(self._folder).as_posix()

    def _reference(self, options: Options, model: Model | None) -> str | None:
        """Saved outputs, wherever checking them would take PyTorch."""
        if options.reference and (saved := Path(options.reference)).suffix in (".npy", ".npz"):
            return self._file(saved)
        if options.reference and outputs.saved(saved) is not None:
            return self._files(saved, "output*.npy")
        if not outputs.to_be_checked(options) or (model and model.program.llm):
            return None
        model = model or export.obtain(options, self._progress)
        tensors = inputs.make(options, model, model.program.methods[options.method or "forward"])
        if not options.reference and tensors.from_export and model.example_outputs:
            return None
        source = replace(options, model=options.reference, weights=()) if options.reference else options
        with tempfile.TemporaryDirectory() as scratch:
            return self._file(
                export.eager_outputs(source, tensors.save(Path(scratch, "inputs.npz")), self._progress)
            )

    def _app(self, options: Options, model: Model | None) -> dict[str, str]:
        if self._platform == "ios":
            self.apps += [_existing(options.ipa)] if options.ipa else []
            return {}
        wanted = Options(
            apk=options.apk if options.runner in OUR_RUNNERS else None,
            aar=options.aar,
            gradle=options.gradle,
            qnn_version=options.qnn_version,
            runtime_commit=options.runtime_commit,
        )
        kind = ModelKind(frozenset(model.program.backends if model else filter(None, [options.backend])))
        android = platforms.load("android")
        self.apps.append(self._once((wanted, kind), lambda: android.build_app(wanted, self._progress, kind)))
        if options.runner in OUR_RUNNERS:
            return {"apk": self._file(self.apps[-1])}
        # The farm demands an app of every run, so ours goes up even where another does the work.
        return {"apk": self._file(downloads.local_path(options.apk, self._progress))} if options.apk else {}

    def _file(self, source: Path) -> str:
        path = self._place(source := _existing(source))
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, path)
        return path.relative_to(self._folder).as_posix()

    def _files(self, source: Path, pattern: str) -> str:
        """A folder with those of its files that match."""
        files = sorted(file for file in source.glob(pattern) if file.is_file())
        place = f"files/{case_options.fingerprint([(file.name, digests.digest(file)) for file in files])}"
        (self._folder / place).mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, self._folder / place / file.name)
        return place

    def _place(self, source: Path) -> Path:
        name = re.sub(r'[\x00-\x1f\\:*?"<>|\ud800-\udfff]', "_", source.name)
        return self._folder / "files" / digests.digest(source)[:16] / name


def _default_name(options: Options) -> str:
    if planning.is_foreign(options):
        return Path(downloads.public(options.model)).stem
    return export.describe(options).name


def _tokenizer(path: Path) -> Path:
    return tokenizer.locate(path) if path.is_dir() else path


def _existing(path: Path) -> Path:
    if not path.expanduser().is_file():
        raise UsageError("file-missing", f"{path} is not a file. Check the path.")
    return path.expanduser()


def _toml(tables: list[dict[str, Any]], whole: RunOptions) -> str:
    """What all cases share is written once, which keeps a long prompt within a suite's size."""
    shared = {key: value for key, value in tables[0].items() if all(t.get(key) == value for t in tables)}
    waits = {"wait_for_device": whole.wait_for_device}
    own = ({key: value for key, value in table.items() if key not in shared} for table in tables)
    return "\n".join(
        [_table("[defaults]", shared | waits), *(_table("[[benchmark]]", table) for table in own)]
    )


def _table(header: str, values: Mapping[str, Any]) -> str:
    # JSON's numbers, strings and lists are TOML's too, but for DEL.
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
    return "\n".join([header, *lines, ""]).replace("\x7f", "\\u007f")
