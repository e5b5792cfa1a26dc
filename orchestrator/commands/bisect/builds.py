"""What is measured of a commit: its files, made in our worktree once, and kept in the cache."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator import export
from orchestrator.base import digests, installation, programs, storage
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.progress import Progress
from orchestrator.commands.bisect.repository import Repository
from orchestrator.export import calibration, chat, load, pretrained, preview, recipes, sources, tokenizer
from orchestrator.export.file_checks import LFS_POINTER
from orchestrator.measure import planning
from orchestrator.options import ExportOptions, Options, only
from orchestrator.results import arguments

OF_A_COMMIT = ("model", "weights", "tokenizer", "aar", "apk", "binary", "library")
"""The options whose files a commit may bring. The prompt and the inputs are the work, and stay the same."""
RECORD = "build.json"
SHOWN_LINES = 5
# `programs.run` signals only the shell. This passes the signal on to its session, which holds the compilers.
_WITH_ITS_CHILDREN = """trap 'trap - TERM; kill 0' TERM; sh -c "$1" & wait $!"""

Files = dict[str, Path]
"""For each argument that a commit has a file for, the copy of that file."""


class Builder:
    def __init__(
        self, repository: Repository, options: Options, command: str | None, progress: Progress
    ) -> None:
        self._repository, self._options, self._command, self._progress = (
            repository,
            options,
            command,
            progress,
        )
        self._worktree = repository.worktree
        given = [text for name in OF_A_COMMIT for text in arguments.listed(options, name)]
        self.arguments = [text for text in dict.fromkeys(given) if text not in export.BUILT_IN]

    def files(self, commit: str) -> Files:
        """Raises `PocketbenchError` if the commit does not build. A failure is not kept: it may pass."""
        folder = storage.cache() / "bisect" / self._key(commit)
        if (found := _kept(folder)) is not None:
            return found
        draft = folder.with_name(f".{folder.name}.part")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            draft.mkdir(parents=True)
            made = self._make(commit, draft, folder.with_suffix(".log"))
            record = {
                "files": {text: str(path.relative_to(draft)) for text, path in made.items()},
                "sha256": {str(file.relative_to(draft)): digests.digest(file) for file in files_in(draft)},
            }
            storage.write_text(draft / RECORD, json.dumps(record))
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return {text: folder / path.relative_to(draft) for text, path in made.items()}

    def same_files(self, *commits: str) -> bool:
        contents = (
            {text: list(map(digests.digest, files_in(path))) for text, path in self.files(commit).items()}
            for commit in commits
        )
        return len(set(map(json.dumps, contents))) == 1

    def is_in_checkout(self, text: str) -> bool:
        path = Path(os.path.realpath(_path(text)))
        return path.is_relative_to(self._repository.top) and os.path.exists(path)  # noqa: PTH110

    def forget(self, commit: str) -> None:
        """For a build that ended well but lacks a file, which is a failure too."""
        shutil.rmtree(storage.cache() / "bisect" / self._key(commit), ignore_errors=True)

    def _key(self, commit: str) -> str:
        exporter = (
            only(ExportOptions, self._options),
            self._options.calibration and calibration.given(self._options.calibration).digest,
            calibration.default().digest,
            recipes.VERSION,
            pretrained.VERSION,
            installation.version(),
            installation.executorch_version(),
        )
        parts = (commit, self._command, self._worktree.folder, self.arguments, self._options.runner, exporter)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]

    def _make(self, commit: str, draft: Path, log: Path) -> Files:
        outside = {text: _stamp(_path(text)) for text in self.arguments}
        with self._progress.task(f"Checking out {commit[:10]}"):
            self._repository.check_out(commit)
        if self._command:
            self._build(self._command, commit, log)
        made = {}
        for number, text in enumerate(self.arguments):
            source = self._in_worktree(text)
            if source is None and self._command and _stamp(_path(text)) not in (None, outside[text]):
                source = _path(text)  # The command writes to a fixed place, such as /tmp/model.pte.
            if source:
                (draft / str(number)).mkdir()
                with self._progress.task(f"Getting {source.name} of {commit[:10]}"):
                    made[text] = self._keep(text, source, draft / str(number) / source.name)
        return made

    def _build(self, command: str, commit: str, log: Path) -> None:
        environment = self._repository.environment()
        if imports := self._worktree.import_path():
            inherited = filter(None, [environment.get("PYTHONPATH")])
            environment["PYTHONPATH"] = os.pathsep.join([*imports, *inherited])
        argv = ["sh", "-c", _WITH_ITS_CHILDREN, "sh", command]
        if sys.platform == "win32":  # Through a variable, since cmd reads quotes unlike other programs.
            argv, environment["POCKETBENCH_BUILD"] = ["cmd", "/c", "%POCKETBENCH_BUILD%"], command
        with self._progress.task(f"Building {commit[:10]}"):
            folder, show = self._worktree.folder, self._progress.detail
            ended = programs.run(argv, folder=folder, environment=environment, on_line=show)
        if ended.exit_code:
            storage.write_text(log, ended.output)
            last = "".join(f"\n  {line[:200]}" for line in ended.output.splitlines()[-SHOWN_LINES:])
            raise PocketbenchError(
                "build-command-failed", f"--build ended with status {ended.exit_code}. Its log is {log}{last}"
            )

    def _in_worktree(self, text: str) -> Path | None:
        path, top = _path(text), self._repository.top
        for spelling in (path, Path(os.path.realpath(path.parent), path.name)):
            if spelling.is_relative_to(top):
                own = self._worktree.top / spelling.relative_to(top)
                return own if os.path.exists(own) else None  # noqa: PTH110  Never raises.
        return None

    def _keep(self, text: str, source: Path, target: Path) -> Path:
        if source.is_file():
            with source.open("rb") as file:
                if file.read(len(LFS_POINTER)) == LFS_POINTER:
                    message = f"{text} is only a Git LFS pointer. Install Git LFS, and run `git lfs install`."
                    raise PocketbenchError("checkout-failed", message)
        if text == self._options.model:
            options = replace(self._options, model=f"{source}{arguments.split_function(text)[1]}")
            if not planning.is_foreign(options) and not sources.parse(options.model).exported:
                # Now, while its imports are this commit's. The tokenizer is checked when the case is planned.
                model = export.obtain(
                    replace(options, tokenizer=None), self._progress, worktree=self._worktree
                )
                saved = export.save(model, target.with_name(model.path.name))
                return preview.keep_template(replace(options, tokenizer=None), saved).path
            for ending in (load.INPUTS, load.OUTPUTS, chat.CONFIG, *tokenizer.NAMES):
                if load.companion(source, ending).is_file():
                    shutil.copy(load.companion(source, ending), load.companion(target, ending))
        if source.is_dir():
            return Path(shutil.copytree(source, target, ignore=shutil.ignore_patterns(".git")))
        return Path(shutil.copy(source, target))


def with_files(options: Options, files: Files) -> Options:
    """These options, with a commit's own files in place of the arguments."""
    changes = {}
    for name in OF_A_COMMIT:
        if isinstance(value := getattr(options, name), tuple):
            changes[name] = tuple(files.get(str(each), each) for each in value)
        elif value and str(value) in files:
            changes[name] = type(value)(files[str(value)])
    return replace(options, **changes)  # type: ignore[arg-type]


def files_in(path: Path) -> list[Path]:
    return sorted(file for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file())


def _kept(folder: Path) -> Files | None:
    """None too if a file has since gone or changed."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        record = json.loads((folder / RECORD).read_bytes())
        if all(digests.digest(folder / name) == value for name, value in record["sha256"].items()):
            return {text: folder / name for text, name in record["files"].items()}
    return None


def _path(text: str) -> Path:
    # os.path, unlike pathlib, does not raise on an unknown ~user, and takes `..` out without following links.
    return Path(os.path.abspath(os.path.expanduser(arguments.split_function(text)[0])))  # noqa: PTH100, PTH111


def _stamp(path: Path) -> object:
    """Changes when the file, or any file of the folder, is written. None if there is none."""
    with suppress(OSError, ValueError):
        return [digests.version(file) for file in files_in(path)] or None
    return None
