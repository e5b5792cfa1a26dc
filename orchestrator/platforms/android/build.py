"""Which build of the app a run needs, and where its APK comes from: `--apk`, the cache, or a build."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

from orchestrator.base import downloads, installation, storage
from orchestrator.base.digests import digest
from orchestrator.base.errors import UsageError
from orchestrator.base.progress import Progress
from orchestrator.base.provenance import QNN_RUNTIME
from orchestrator.options import AppOptions, Backend
from orchestrator.platforms.android import apk, project, qualcomm
from orchestrator.platforms.android.apk import AppId
from orchestrator.platforms.android.toolchain import gradle, java, maven, signing, standalone, workshop


class Build:
    """The build of the app that these options select, for a model with these backends."""

    def __init__(self, options: AppOptions, progress: Progress, backends: Collection[str] = ()) -> None:
        self.options, self._progress = options, progress
        self._given = downloads.local_path(options.apk, progress) if options.apk else None
        self.expected = apk.read(self._given) if self._given else _describe(options, backends)
        """As far as it is known without building."""
        self.source = downloads.public(str(options.apk or options.aar or "the runtime"))
        if self._given:
            qualcomm.check_given_app(options, self.expected)

    def delegates(self, wanted: Collection[str]) -> frozenset[str]:
        """The backends of its runtime. A user's own may have any, so it is searched for the wanted ones."""
        known, own = self.expected.backends, self._given or self.options.aar
        folder = "lib" if self._given else "jni"
        ids = set(wanted) - known - set(get_args(Backend))
        return known | {name for name in ids if own and apk.has_delegate(own, folder, name)}

    def known(self) -> AppId:
        """As `expected`, with what the build found out if the cache has it."""
        return self.expected if self._given else _in_cache(self.expected) or self.expected

    def is_at_hand(self) -> bool:
        return bool(self._given or _in_cache(self.expected))

    def require_tools(self) -> None:
        """Raise if this machine lacks something that a build needs. Downloads nothing."""
        java.program("java")
        maven.mirror()
        if self.options.gradle:
            gradle.require_tools()

    def probe(self) -> None:
        """As `require_tools`, and also raise if something that the build must download cannot be had."""
        self.require_tools()
        if self.options.gradle:
            return
        app, settings = self.expected, project.settings()
        needed = {**workshop.TOOLS, **settings.libraries, **settings.flavours[app.flavour].libraries}
        if absent := [name for name, sha256 in needed.items() if not maven.is_cached(name, sha256)]:
            maven.published_checksum(absent[0])
        if not (self.options.aar or maven.runtime_path(app.provenance["runtime"]).is_file()):
            maven.published_checksum(f"{app.provenance['runtime']}@aar", maven.NO_RUNTIME)
        if (libraries := app.provenance.get(QNN_RUNTIME)) and not maven.runtime_path(libraries).is_file():
            maven.published_checksum(f"{libraries}@aar", maven.NO_QNN_RUNTIME)

    def obtain(self) -> Path:
        """The APK, which is built unless it was given or is in the cache."""
        if not self.is_at_hand():
            self.require_tools()
            signing.key()
            path = _cache_path(self.expected)
            with storage.locked(path.with_suffix(".lock")):  # Several phones may ask at once.
                if not self.is_at_hand():
                    self._build(path)
        return self._given or _cache_path(self.expected)

    def obtain_for_any_phone(self) -> Path:
        """As `obtain`, for an APK that goes to phones whose page size is not known."""
        app = self.known()
        # Nobody can build Qualcomm's libraries again, so those are judged on each phone.
        own = {name: size for name, size in app.alignments.items() if apk.QUALCOMM_PREFIX not in name}
        apk.refuse_misaligned(
            replace(app, alignments=own), self.source, apk.LARGEST_PAGE_BYTES, "many phones since Android 15"
        )
        return self.obtain()

    def _build(self, path: Path) -> None:
        qualcomm.name_licence(self.expected, self._progress)
        assemble = gradle.assemble if self.options.gradle else standalone.assemble
        with tempfile.TemporaryDirectory(prefix="pocketbench-", ignore_cleanup_errors=True) as folder:
            shop = workshop.Workshop(Path(folder), path.with_suffix(".log"), self._progress)
            built = assemble(self.expected, self.options.aar, shop)
            with storage.replacing(path) as part:
                shutil.copyfile(built, part)


def _describe(options: AppOptions, backends: Collection[str]) -> AppId:
    if options.aar:
        aar = apk.read_aar(options.aar)
        flavour, provenance = project.flavour_like(aar.backends), {"aar_sha256": digest(options.aar)}
        suffix = ".r" + provenance["aar_sha256"][:8]
        if options.runtime_commit:
            provenance["runtime_commit"] = options.runtime_commit
    else:
        flavour, version = project.flavour_for(backends), installation.executorch_version()
        aar = apk.Aar(backends=frozenset(flavour.backends), abis=tuple(flavour.abis), alignments={})
        provenance = {"runtime": f"{flavour.runtime}:{version}", "runtime_version": version}
        # Each flavour has an id of its own, so that a sweep over backends does not install at every turn.
        suffix = "" if flavour.name == project.STOCK else f".{flavour.name}"
    if libraries := qualcomm.needed(options, aar):
        provenance[QNN_RUNTIME] = libraries
    tools = gradle.GRADLE if options.gradle else workshop.TOOLS
    return AppId(
        application_id=apk.APPLICATION_ID + suffix + qualcomm.id_suffix(libraries),
        build_id=_hash(project.sources(), tools, provenance),
        backends=aar.backends,
        provenance=provenance,
        flavour=flavour.name,
        abis=aar.abis,
        alignments=aar.alignments,
    )


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _cache_path(app: AppId) -> Path:
    """An APK is stale once the user has another key, or takes the runtime from another repository."""
    key = signing.key_path()
    unpinned = app.provenance.keys() & {"runtime", QNN_RUNTIME}
    mirror = downloads.public(maven.mirror() or "") if unpinned else ""
    origin = _hash(key.read_bytes() if key.is_file() else None, mirror)
    return storage.cache() / "apps" / f"pocketbench-{app.build_id}-{origin[:8]}.apk"


def _in_cache(app: AppId) -> AppId | None:
    path = _cache_path(app)
    with suppress(UsageError):
        if (found := apk.read(path)) == app:
            return found
    return None
