"""Builds the APK from what pip and Maven Central supply, with no Android SDK, system JDK or Gradle.

ECJ compiles the app against `declarations/`. ProGuard replaces the bytecode that Android cannot run, dx makes
the dex files, and `tools/Links.java` checks that each member that the app calls exists. ARSCLib writes the
binary manifest, and apksig signs the APK with scheme v2. An AAR with bytecode above Java 11, or with nested
classes that use each other's private members, needs --gradle.
"""

from __future__ import annotations

import shutil
import struct
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

from orchestrator.base import interrupts
from orchestrator.base.errors import UsageError
from orchestrator.base.provenance import QNN_RUNTIME
from orchestrator.platforms.android import apk, project, runtime_api
from orchestrator.platforms.android.apk import AppId
from orchestrator.platforms.android.toolchain import dex, maven, signing
from orchestrator.platforms.android.toolchain.workshop import Workshop

_LOCAL_HEADER_BYTES = 30
_PADDING_HEADER = struct.Struct("<HHH")
_PADDING_ID = 0xD935
"""The extra field in which Android's tools record an entry's alignment, followed by the padding."""


def assemble(app: AppId, own_aar: Path | None, shop: Workshop) -> Path:
    """Build the signed APK inside the workshop's folder."""
    settings = project.settings()
    flavour = settings.flavours[app.flavour]
    runtime = own_aar or _stock_aar(app, shop)
    common = [maven.pinned(*library, shop.progress) for library in settings.libraries.items()]
    own = [runtime, *(maven.pinned(*library, shop.progress) for library in flavour.libraries.items())]
    aars = [runtime, *(path for path in (*own[1:], *common) if path.suffix == ".aar")]
    # Qualcomm's AAR has only native libraries for us.
    native = [_qualcomm_aar(name, shop)] if (name := app.provenance.get(QNN_RUNTIME)) else []

    def jars(paths: list[Path]) -> list[bytes]:
        return [jar for path in paths for jar in (apk.jars(path) if path in aars else [path.read_bytes()])]

    code = dex.make(shop, jars(own), jars(common))
    runtime_api.refuse_if_useless(code.missing, runtime)

    glue = dex.glue_classpath(shop)
    (shop.folder / "manifest.xml").write_bytes(manifest(app))
    target = str(settings.target_sdk)
    shop.run("writing the manifest", dex.REINSTALL, glue, "Manifest", "manifest.xml", "manifest.bin", target)
    files = {
        "AndroidManifest.xml": (shop.folder / "manifest.bin").read_bytes(),
        **code.dex_files,
        apk.STAMP: replace(app, missing=tuple(code.missing)).stamp().encode(),
    }
    with (
        shop.progress.task("Building the Android app: packing"),
        (shop.folder / "raw.apk").open("wb") as file,
    ):
        _pack(file, files, [*aars, *native], apk.read_aar(runtime).abis)

    key = signing.key()
    remedy = f"{key} may be damaged. Restore it, or delete it and uninstall the app from your phones."
    arguments = ("raw.apk", "signed.apk", shop.take(key), signing.KEY_NAME, str(settings.min_sdk))
    shop.run("signing", remedy, glue, "Sign", *arguments)
    return shop.folder / "signed.apk"


def manifest(app: AppId) -> bytes:
    """The source manifest, with what Gradle would add to it from `build.gradle`."""
    settings, android = project.settings(), f"{{{project.ANDROID}}}"
    flavour = settings.flavours[app.flavour]
    root = project.manifest(flavour, app.backends)
    root.attrib |= {"package": app.application_id, f"{android}versionCode": "1"}
    root.set(f"{android}versionName", app.build_id)
    levels = {"minSdkVersion": settings.min_sdk, "targetSdkVersion": settings.target_sdk}
    root.insert(0, ElementTree.Element("uses-sdk", {android + name: str(n) for name, n in levels.items()}))
    next(root.iter("application")).set(f"{android}extractNativeLibs", str(flavour.extract_libraries).lower())
    text: bytes = ElementTree.tostring(root, "utf-8")
    return text.replace(b"${applicationId}", app.application_id.encode())


def _stock_aar(app: AppId, shop: Workshop) -> Path:
    coordinates = app.provenance["runtime"]
    path = maven.runtime(coordinates, shop.progress)
    try:
        apk.read_aar(path)
    except UsageError as error:
        path.unlink()
        raise UsageError(
            error.id,
            f"The download of {coordinates} is damaged, and was removed. Run again; if it recurs, check "
            f"{maven.MIRROR}, or pass --aar.",
        ) from None
    return path


def _qualcomm_aar(coordinates: str, shop: Workshop) -> Path:
    path = maven.runtime(coordinates, shop.progress, maven.NO_QNN_RUNTIME)
    try:
        apk.require_library(path, apk.QNN_LIBRARY)
    except UsageError as error:
        path.unlink()
        raise UsageError(
            error.id,
            f"The download of {coordinates} is damaged or has no {apk.QNN_LIBRARY}, and was removed. Run "
            f"again; if it recurs, check {maven.MIRROR}, or pass another --qnn-version.",
        ) from None
    return path


def _pack(file: BinaryIO, files: Mapping[str, bytes], aars: list[Path], abis: tuple[str, ...]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        for aar in aars:
            with zipfile.ZipFile(aar) as source:
                # Only the runtime's ABIs: with fbjni's others, the app would install where it cannot load.
                for library in (each for abi in abis for each in apk.libraries(source, "jni", abi)):
                    interrupts.check()
                    name = "lib" + library.filename.removeprefix("jni")
                    if name not in archive.namelist():  # Several AARs may bring libc++_shared.so.
                        with source.open(library) as data, archive.open(_aligned(name, file), "w") as entry:
                            shutil.copyfileobj(data, entry)


def _aligned(name: str, file: BinaryIO) -> zipfile.ZipInfo:
    """An uncompressed entry whose data starts on a page, so that Android can map it from the APK."""
    entry = zipfile.ZipInfo(name)
    start = file.tell() + _LOCAL_HEADER_BYTES + len(name.encode()) + _PADDING_HEADER.size
    padding = -start % apk.LARGEST_PAGE_BYTES
    entry.extra = _PADDING_HEADER.pack(_PADDING_ID, 2 + padding, apk.LARGEST_PAGE_BYTES) + bytes(padding)
    return entry
