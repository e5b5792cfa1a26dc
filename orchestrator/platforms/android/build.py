"""Which build of the app a run needs, and where its APK comes from: `--apk`, the cache, or a build."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator.base import downloads, installation, interrupts, storage
from orchestrator.base.digests import digest
from orchestrator.base.errors import UsageError
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.platforms.android import apk, project
from orchestrator.platforms.android.apk import AppId
from orchestrator.platforms.android.toolchain import gradle, java, maven, signing, standalone, workshop


def expected(options: Options, progress: Progress) -> AppId:
    """The build that `options` selects, as far as it is known without building."""
    if options.apk:
        return apk.read(downloads.local_path(options.apk, progress))
    if options.aar:
        aar = apk.read_aar(options.aar)
        flavour, provenance = project.flavour_like(aar.backends), {"aar_sha256": digest(options.aar)}
        suffix = ".r" + provenance["aar_sha256"][:8]
        if options.runtime_commit:
            provenance["runtime_commit"] = options.runtime_commit
    else:
        flavour, version = project.flavour_for(options.backend), installation.executorch_version()
        aar = apk.Aar(backends=frozenset(flavour.backends), abis=apk.ABIS, alignments={})
        provenance = {"runtime": f"{flavour.runtime}:{version}", "runtime_version": version}
        # Each flavour has an id of its own, so that a sweep over backends does not install at every turn.
        suffix = "" if flavour.name == project.STOCK else f".{flavour.name}"
    tools = gradle.GRADLE if options.gradle else workshop.TOOLS
    return AppId(
        application_id=apk.APPLICATION_ID + suffix,
        build_id=_hash(project.sources(), tools, provenance),
        backends=aar.backends,
        provenance=provenance,
        flavour=flavour.name,
        abis=aar.abis,
        alignments=aar.alignments,
    )


def known(options: Options) -> AppId:
    """As `expected`, with what the build found out if the cache has it."""
    app = expected(options, Progress())
    return app if options.apk else _in_cache(app) or app


def is_at_hand(options: Options) -> bool:
    return bool(options.apk or _in_cache(expected(options, Progress())))


def require_tools(options: Options) -> None:
    """Raise if this machine lacks something that a build needs. Downloads nothing."""
    java.program("java")
    maven.mirror()
    if options.gradle:
        gradle.require_tools()


def probe(options: Options) -> None:
    """As `require_tools`, and also raise if something that the build must download cannot be had."""
    require_tools(options)
    if options.gradle:
        return
    app, settings = expected(options, Progress()), project.settings()
    needed = {**workshop.TOOLS, **settings.libraries, **settings.flavours[app.flavour].libraries}
    if absent := [name for name, sha256 in needed.items() if not maven.is_cached(name, sha256)]:
        maven.published_checksum(absent[0])
    if not (options.aar or maven.runtime_path(app.provenance["runtime"]).is_file()):
        maven.published_checksum(f"{app.provenance['runtime']}@aar", is_runtime=True)


def obtain(options: Options, progress: Progress) -> Path:
    """The APK of the build that `options` selects."""
    app = expected(options, progress)
    if options.apk:
        return downloads.local_path(options.apk, progress)
    if not _in_cache(app):
        require_tools(options)
        signing.key()
        path = _cache_path(app)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Several phones may ask at once.
        lock = FileLock(path.with_suffix(".lock"))
        while not _acquire(lock):
            interrupts.check()
        try:
            if not _in_cache(app):
                _build(app, options, path, progress)
        finally:
            lock.release()
    return _cache_path(app)


def obtain_for_any_phone(options: Options, progress: Progress) -> Path:
    """As `obtain`, for an APK that goes to phones whose page size is not known."""
    phones, source = "many phones since Android 15", options.apk or options.aar or "the runtime"
    apk.refuse_misaligned(known(options), downloads.public(str(source)), apk.LARGEST_PAGE_BYTES, phones)
    return obtain(options, progress)


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _cache_path(app: AppId) -> Path:
    """An APK is stale once the user has another key, or takes the runtime from another repository."""
    key = signing.key_path()
    mirror = downloads.public(maven.mirror() or "") if "runtime" in app.provenance else ""
    origin = _hash(key.read_bytes() if key.is_file() else None, mirror)
    return storage.cache() / "apps" / f"pocketbench-{app.build_id}-{origin[:8]}.apk"


def _in_cache(app: AppId) -> AppId | None:
    path = _cache_path(app)
    with suppress(UsageError):
        if (found := apk.read(path)) == app:
            return found
    return None


def _acquire(lock: FileLock) -> bool:
    try:
        lock.acquire(timeout=0.2)
    except Timeout:
        return False
    return True


def _build(app: AppId, options: Options, path: Path, progress: Progress) -> None:
    assemble = gradle.assemble if options.gradle else standalone.assemble
    with tempfile.TemporaryDirectory(prefix="pocketbench-", ignore_cleanup_errors=True) as folder:
        built = assemble(
            app, options.aar, workshop.Workshop(Path(folder), path.with_suffix(".log"), progress)
        )
        with storage.replacing(path) as part:
            shutil.copyfile(built, part)
