"""Facts about this installation: its version, its runtime pin, its bundled files, its origin."""

from __future__ import annotations

import json
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

DISTRIBUTION = "pocketbench"


@cache
def version() -> str:
    return metadata.version(DISTRIBUTION)


@cache
def executorch_version() -> str:
    """The ExecuTorch release that the exporter and both apps use, as pinned in pyproject.toml."""
    pin = next(r for r in metadata.requires(DISTRIBUTION) or () if r.startswith("executorch=="))
    return pin.removeprefix("executorch==").partition(";")[0].strip()


def resource(name: str) -> Path:
    """The folder `templates`, `android_app` or `ios_app`, from the wheel or from a checkout."""
    package = Path(__file__).parent
    bundled = package / "_resources" / name
    return bundled if bundled.is_dir() else package.parent / name


def origin() -> dict[str, Any]:
    """Where pip got this copy, as in PEP 610; empty if from an index."""
    return dict(json.loads(metadata.distribution(DISTRIBUTION).read_text("direct_url.json") or "{}"))


def install_command(extra: str) -> str:
    """The pip command that adds `extra`, from wherever this copy was installed."""
    source = origin()
    requirement = f"{DISTRIBUTION}[{extra}]"
    if "url" not in source:
        return f'pip install "{requirement}"'
    if source.get("dir_info", {}).get("editable"):
        return f'pip install -e "{Path(__file__).parent.parent}[{extra}]"'
    url = source["url"]
    if "vcs_info" in source:  # Older releases of pip refuse such a URL unless it has a host.
        url = f"{source['vcs_info']['vcs']}+{url.replace('file:///', 'file://localhost/', 1)}"
    return f'pip install "{requirement} @ {url}"'
