"""The Xcode project, written from `ios_app/`."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path

from orchestrator.base import installation, storage
from orchestrator.platforms.ios.bundles import APP_NAME
from orchestrator.platforms.ios.failures import OLDEST_IOS
from orchestrator.platforms.ios.signing import Settings

REPOSITORY = "https://github.com/pytorch/executorch.git"
BRANCH_PREFIX = "swiftpm-"
FOLDERS = ("App", "Core", "Engine", "Project")


def build_id(increased_memory: bool) -> str:
    """A hash of what shapes the app's behaviour, as the three numbers that `CFBundleVersion` must be."""
    digest = hashlib.sha256(repr((installation.executorch_version(), increased_memory)).encode())
    for name, path in _files().items():
        digest.update(b"\0".join((name.encode(), path.read_bytes().replace(b"\r\n", b"\n"), b"")))
    value = digest.digest()
    return ".".join(str(1 + int.from_bytes(value[start : start + 2])) for start in (0, 2, 4))


def write(folder: Path, settings: Settings, runtime_version: str) -> Path:
    """Put the sources and their project in `folder`, and return the project."""
    files = _files()
    for name, path in files.items():
        if path.suffix != ".j2":
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
    templates = installation.templates("ios_app/Project")
    values = {
        "id": lambda name: hashlib.sha256(name.encode()).hexdigest()[:24].upper(),
        "name": APP_NAME,
        "sources": [name for name in files if name.endswith(".swift")],
        "repository": REPOSITORY,
        "branch": BRANCH_PREFIX + runtime_version,
        "runtime_version": runtime_version,
        "oldest_ios": OLDEST_IOS,
        "build_id": build_id(settings.increased_memory),
        "settings": settings,
    }
    project = folder / f"{APP_NAME}.xcodeproj"
    for path in (project / "project.pbxproj", project / "xcshareddata/xcschemes" / f"{APP_NAME}.xcscheme"):
        storage.write_text(path, templates.get_template(f"{path.name}.j2").render(values))
    return project


def _files() -> dict[str, Path]:
    root = installation.resource("ios_app")
    paths = (path for folder in FOLDERS for path in (root / folder).glob("[!.]*"))
    return dict(sorted((path.relative_to(root).as_posix(), path) for path in paths))
