"""What a farm run uploads: the app, a test spec, and a zip of this tool, the suite and its files."""

from __future__ import annotations

import math
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from orchestrator.base import installation, interrupts, revision, storage
from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands import run, wheel
from orchestrator.commands.farm import manifest, staging
from orchestrator.commands.farm.manifest import LONGEST_JOB_MINUTES, SHORTEST_JOB_MINUTES, Manifest
from orchestrator.options import energy
from orchestrator.options.suite import Suite

MAX_UPLOAD_BYTES = 4_000_000_000
DEFAULT_JOB_MINUTES = 60
INSTALL_MINUTES = 5
TEST_HOSTS = {"android": "amazon_linux_2023", "ios": "default"}
"""Each iOS host serves a range of versions, and with `default` the farm takes one that fits the phone."""
APPS = {"android": "app.apk", "ios": "app.ipa"}
EXPERIMENTAL = Problem(
    "farm-experimental", "warning", "iOS on the farm is experimental. If a job fails, its log says where."
)
PLUGGED_IN = Problem(
    "farm-energy",
    "warning",
    "The farm's phones are plugged in, so only those with power rails give an energy figure. Choose a "
    "Pixel 6 or later.",
)
# The farm accepts a Python test package only with these, though the spec never runs them.
# It looks for a version of pytest that is at least 2.8.
REQUIRED_FILES = {
    "requirements.txt": "pytest==7.4.4\n",
    "tests/test_package.py": "def test_nothing():\n    pass\n",
}


@dataclass(frozen=True)
class Order:
    """What is to be packaged, checked as far as that is free."""

    suite: Suite
    platform: Literal["android", "ios"]
    timeout_minutes: int
    test_host: str


@dataclass(frozen=True)
class Package:
    folder: Path
    manifest: Manifest

    @property
    def tests(self) -> Path:
        return self.folder / "tests.zip"

    @property
    def spec(self) -> Path:
        return self.folder / "testspec.yml"

    @property
    def app(self) -> Path:
        return self.folder / APPS[self.manifest.platform]

    @property
    def test_host(self) -> str | None:
        """Read from the spec, which the user may have edited."""
        pattern = rf"""^{self.manifest.platform}_test_host:\s*["']?(\w+)"""
        found = re.search(pattern, self.spec.read_text("utf-8", "replace"), re.MULTILINE)
        return found[1] if found else None


def order(
    path: Path | None,
    values: Mapping[str, Any],
    timeout_minutes: int | None = None,
    test_host: str | None = None,
) -> Order:
    """From a suite's file and flags, or from flags alone."""
    suite = Suite(*run.requested(values, path))
    if timeout_minutes is None:
        timeout_minutes = _minutes_for(suite.whole.deadline)
    if not SHORTEST_JOB_MINUTES <= timeout_minutes <= LONGEST_JOB_MINUTES:
        raise UsageError(
            "bad-option",
            f"--job-timeout cannot be {timeout_minutes}: the farm allows {SHORTEST_JOB_MINUTES} to "
            f"{LONGEST_JOB_MINUTES} minutes.",
        )
    if test_host is not None and not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", test_host):
        raise UsageError(
            "bad-option", f"--test-host cannot be {test_host!r}. Give a name such as macos_tahoe."
        )
    apps = {options.ipa for options in suite.requests if options.ipa}
    if len(apps) > 1 or (not apps and all(options.device == "ios" for options in suite.requests)):
        raise UsageError(
            "bad-option", "A run on the farm's iPhones takes one signed app. Give it with --ipa."
        )
    platform: Literal["android", "ios"] = "ios" if apps else "android"
    return Order(suite, platform, timeout_minutes, test_host or TEST_HOSTS[platform])


@storage.using_cache()
def build(wanted: Order, folder: Path, progress: Progress) -> Package:
    """A benchmark that cannot be packaged is a problem in the manifest, unless none can."""
    whole, models = wanted.suite.whole, {options.model for options in wanted.suite.requests}
    found = revision.detect(whole.commit, whole.branch, whole.tag, models)
    folder.mkdir(mode=storage.PRIVATE_FOLDER, parents=True, exist_ok=True)
    (folder / manifest.NAME).unlink(missing_ok=True)  # Written last, so that it vouches for the rest.
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=folder) as scratch:
        stage = Path(scratch)
        staged = staging.stage(wanted.suite, wanted.platform, stage, progress)
        about = Manifest(
            platform=wanted.platform,
            timeout_minutes=wanted.timeout_minutes,
            cases=staged.cases,
            revision=replace(found, problems=()),
            problems=[
                *staged.problems,
                *found.problems,
                *([EXPERIMENTAL] if wanted.platform == "ios" else []),
                *([PLUGGED_IN] if any(map(energy.wanted, wanted.suite.requests)) else []),
            ],
        )
        package = Package(folder, about)
        wheel.write(stage / "tool")
        templates = installation.resource("templates") / "farm"
        scripts = {name: (templates / name).read_text("utf-8") for name in ("install.sh", "bounded.py")}
        described = about.model_dump_json(indent=2)
        for name, text in (REQUIRED_FILES | scripts | {manifest.NAME: described}).items():
            storage.write_text(stage / name, text)
        _check_size(staged.app.name, staged.app.stat().st_size)
        _zip(stage, package.tests, progress)
        with _private(package.app) as part:
            shutil.copyfile(staged.app, part)
    for path, text in (
        (package.spec, _spec(wanted, staged.application_id)),
        (folder / manifest.NAME, described),
    ):
        with _private(path) as part:
            part.write_bytes(text.encode())
    return package


@contextmanager
def _private(path: Path) -> Iterator[Path]:
    """Write a file that only the user can read: a package holds prompts, inputs and signed URLs."""
    with storage.replacing(path) as part:
        part.touch(mode=storage.PRIVATE_FILE)
        yield part


def load(folder: Path) -> Package:
    package = Package(folder, manifest.read(folder / manifest.NAME))
    for path in (package.tests, package.spec, package.app):
        if not path.is_file():
            raise UsageError("bad-file", f"{path} is missing. Run `farm package` again.")
        _check_size(path.name, path.stat().st_size)
    return package


def margin_s(timeout_minutes: int) -> int:
    """The farm's own set-up and the last round count against the job's timeout too."""
    return max(120, timeout_minutes * 6)


def _minutes_for(deadline_s: float | None) -> int:
    if deadline_s is None:
        return DEFAULT_JOB_MINUTES
    enough = (
        minutes
        for minutes in range(SHORTEST_JOB_MINUTES, LONGEST_JOB_MINUTES)
        if (minutes - INSTALL_MINUTES) * 60 - margin_s(minutes) >= deadline_s
    )
    return next(enough, LONGEST_JOB_MINUTES)


def _check_size(name: str, size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise UsageError(
            "farm-too-large",
            f"{name} takes {size / 1e9:.1f} GB, over the farm's {MAX_UPLOAD_BYTES / 1e9:g} GB. Give large "
            "models as URL#sha256=HEX, which the farm's host downloads.",
        )


def _zip(stage: Path, path: Path, progress: Progress) -> None:
    # Folders get entries of their own, as with `zip -r`, since the farm looks for `tests/`.
    sizes = {entry: entry.stat().st_size if entry.is_file() else 0 for entry in sorted(stage.rglob("*"))}
    size = sum(sizes.values())
    _check_size("The test package", size)
    # Stored, since weights hardly compress.
    with (
        _private(path) as part,
        zipfile.ZipFile(part, "w", strict_timestamps=False) as archive,
        progress.task("Writing the test package", size) as task,
    ):
        for entry, entry_size in sizes.items():
            interrupts.check()
            archive.write(entry, entry.relative_to(stage).as_posix())
            task.advance(entry_size)


def _spec(wanted: Order, application_id: str | None) -> str:
    template = installation.templates("templates/farm").get_template("testspec.yml.j2")
    deadline = wanted.suite.whole.deadline
    return template.render(
        version=installation.version(),
        platform=wanted.platform,
        test_host=wanted.test_host,
        timeout_minutes=wanted.timeout_minutes,
        margin_s=margin_s(wanted.timeout_minutes),
        deadline_s=deadline and math.ceil(min(deadline, LONGEST_JOB_MINUTES * 60)),
        application_id=application_id,
        manifest=manifest.NAME,
        results_folder=manifest.RESULTS_FOLDER,
        results_link=staging.RESULTS_LINK,
    )
