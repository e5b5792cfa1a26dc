"""Which build of the app a run needs, and where its APK comes from: `--apk`, the cache, or Gradle."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator import downloads, installation, interrupts, storage
from orchestrator.devices import Check
from orchestrator.digests import digest
from orchestrator.errors import PocketbenchError, UsageError
from orchestrator.options import Options
from orchestrator.platforms.android import apk, toolchain
from orchestrator.platforms.android.apk import AppId
from orchestrator.progress import Progress

PROJECT_FILES = ("settings.gradle", "build.gradle", "gradle.properties")


def expected(options: Options, progress: Progress) -> AppId:
    """The build that `options` selects. Needs no SDK, and builds nothing."""
    if options.apk:
        return apk.read(downloads.local_path(options.apk, progress))
    application_id, abis = apk.APPLICATION_ID, tuple[str, ...](apk.ABIS)
    if options.aar:
        backends, abis = _read_aar(options.aar)
        provenance = {"aar_sha256": digest(options.aar)}
        application_id += ".r" + provenance["aar_sha256"][:8]
        if options.runtime_commit:
            provenance["runtime_commit"] = options.runtime_commit
    else:
        version, artifact = installation.executorch_version(), "org.pytorch:executorch-android"
        backends = frozenset({"xnnpack"})
        if options.backend == "vulkan":
            # An id of its own, so that a sweep over backends does not install at every turn.
            application_id, artifact = f"{application_id}.vulkan", f"{artifact}-vulkan"
            backends |= {"vulkan"}
        provenance = {"runtime": f"{artifact}:{version}", "runtime_version": version}
    return AppId(
        application_id=application_id,
        build_id=hashlib.sha256(repr((sources(), provenance)).encode()).hexdigest()[:16],
        backends=backends,
        abis=abis,
        provenance=provenance,
    )


def obtain(options: Options, progress: Progress) -> Path:
    """The APK of the build that `options` selects."""
    app = expected(options, progress)
    if options.apk:
        return downloads.local_path(options.apk, progress)
    path = _cached(app)
    if not _holds(path, app):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Several phones may ask at once.
        lock = FileLock(path.with_suffix(".lock"))
        while not _acquire(lock):
            interrupts.check()
        try:
            if not _holds(path, app):
                _build(app, options.aar, path, progress)
        finally:
            lock.release()
    return path


def checks() -> list[Check]:
    """What `doctor` says of the ways to an APK."""
    app = expected(Options(), Progress())
    built = _holds(_cached(app), app)
    cached = [Check("Android app", "ok", f"build {app.build_id} is in the cache")] if built else []
    return [*cached, *toolchain.checks()]


@cache
def sources() -> tuple[tuple[str, bytes], ...]:
    """The project's files, with the same bytes in every checkout and wheel."""
    project = installation.resource("android_app")
    code = (path for path in (project / "src").rglob("*") if path.suffix in (".java", ".xml"))
    paths = [*(project / name for name in PROJECT_FILES), *(p for p in code if not p.name.startswith("."))]
    files = {p.relative_to(project).as_posix(): p.read_bytes().replace(b"\r\n", b"\n") for p in paths}
    return tuple(sorted(files.items()))


_aars: dict[str, tuple[frozenset[str], tuple[str, ...]]] = {}


def _read_aar(path: Path) -> tuple[frozenset[str], tuple[str, ...]]:
    """Remembered, since it means unpacking the whole library."""
    if not path.is_file():
        return apk.read_aar(path)
    key = digest(path)
    if key not in _aars:
        _aars[key] = apk.read_aar(path)
    return _aars[key]


def _cached(app: AppId) -> Path:
    return storage.cache() / "apps" / f"pocketbench-{app.build_id}.apk"


def _holds(path: Path, app: AppId) -> bool:
    try:
        return apk.read(path).build_id == app.build_id
    except UsageError:
        return False


def _acquire(lock: FileLock) -> bool:
    try:
        lock.acquire(timeout=0.2)
    except Timeout:
        return False
    return True


def _build(app: AppId, aar: Path | None, path: Path, progress: Progress) -> None:
    tools = toolchain.find(progress)
    log = path.with_suffix(".log")
    # In a copy, since an installed package's folder may be read-only.
    with tempfile.TemporaryDirectory(prefix="pocketbench-", ignore_cleanup_errors=True) as folder:
        project = Path(folder)
        for name, content in (*sources(), ("stamp.json", app.stamp().encode())):
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_bytes(content)
        if aar:
            shutil.copyfile(aar, project / "runtime.aar")
        tools.assemble(project, log, progress)
        built = next(project.glob("build/outputs/apk/release/*.apk"), None)
        if built is None or not _holds(built, app):
            raise PocketbenchError("app-build-failed", f"Gradle made no APK of this build. Read {log}.")
        with storage.replacing(path) as part:
            shutil.copyfile(built, part)
