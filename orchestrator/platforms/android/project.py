"""The app's sources in `android_app/`, and what its `app.json` says. Both ways to build start from these."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from orchestrator.base import installation

MANIFEST = "src/main/AndroidManifest.xml"
ANDROID = "http://schemas.android.com/apk/res/android"
STOCK = "stock"

_FILES = ("app.json", "settings.gradle", "build.gradle", "gradle.properties", MANIFEST)
_JAVA_FOLDERS = ("src", "declarations", "tools")


@dataclass(frozen=True, kw_only=True)
class Flavour:
    """One of ExecuTorch's published AARs, and what the app needs in order to use it."""

    name: str
    runtime: str
    """Its Maven coordinates, without the version."""
    backends: Sequence[str]
    abis: Sequence[str] = ("arm64-v8a", "x86_64")
    libraries: Mapping[str, str] = field(default_factory=dict)
    """Further jars and AARs: the SHA-256 of each, by its Maven coordinates."""
    manifest: Sequence[str] = ()
    """XML elements to add inside the manifest's `<application>`."""
    extract_libraries: bool = False
    """Whether Android must unpack the native libraries, because a backend opens them by path."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    min_sdk: int
    target_sdk: int
    libraries: Mapping[str, str]
    """What every flavour needs, as in `Flavour.libraries`."""
    flavours: Mapping[str, Flavour]
    phone_libraries: Mapping[str, Sequence[str]]
    """For a delegate that only a user's AAR has: the phone's own libraries that it opens, by its id."""


@cache
def sources() -> Mapping[str, bytes]:
    """The project's files by their paths, with the same bytes in every checkout and wheel."""
    root = installation.resource("android_app")
    code = (path for folder in _JAVA_FOLDERS for path in (root / folder).rglob("[!.]*.java"))
    paths = {path.relative_to(root).as_posix(): path for path in (*(root / name for name in _FILES), *code)}
    return {name: paths[name].read_bytes().replace(b"\r\n", b"\n") for name in sorted(paths)}


def settings() -> Settings:
    values = json.loads(sources()["app.json"])
    flavours = {name: Flavour(name=name, **each) for name, each in values["flavours"].items()}
    return Settings(**values | {"flavours": flavours})


def flavour_for(backends: Collection[str]) -> Flavour:
    """The first flavour that has all of these backends, or else the stock one."""
    flavours, needed = settings().flavours, set(backends) - {"portable"}
    return next((each for each in flavours.values() if needed <= set(each.backends)), flavours[STOCK])


def flavour_like(backends: Collection[str]) -> Flavour:
    """For a user's own AAR: the last flavour whose own backends it has. XNNPACK is no flavour's own."""
    flavours = settings().flavours
    present = {*backends, *flavours[STOCK].backends}
    return next(each for each in reversed([*flavours.values()]) if set(each.backends) <= present)


def manifest(flavour: Flavour, backends: Collection[str] = ()) -> ElementTree.Element:
    """The source manifest with the entries of the flavour and of these backends, as Gradle takes it."""
    ElementTree.register_namespace("android", ANDROID)
    root = ElementTree.fromstring(sources()[MANIFEST])
    entries = ElementTree.fromstring(f'<all xmlns:android="{ANDROID}">{"".join(flavour.manifest)}</all>')
    # From Android 12, an app can open only those of the maker's libraries that it lists.
    for name in (
        name for backend in sorted(backends) for name in settings().phone_libraries.get(backend, ())
    ):
        attributes = {f"{{{ANDROID}}}name": name, f"{{{ANDROID}}}required": "false"}
        ElementTree.SubElement(entries, "uses-native-library", attributes)
    next(root.iter("application")).extend(entries)
    return root


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Builds work on a copy, since an installed package's folder may be read-only."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
