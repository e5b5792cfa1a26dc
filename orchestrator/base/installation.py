"""Facts about this installation: its version, its runtime pin, its bundled files, and what it can add."""

from __future__ import annotations

import json
import re
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.base.redaction import redact

if TYPE_CHECKING:
    import jinja2

DISTRIBUTION = "pocketbench"
PACKAGE = Path(__file__).parents[1]
# The tags of the wheels that the pinned ExecuTorch has. Check both lists when the pin moves.
EXPORT_PYTHONS = {"cp311": "3.11", "cp312": "3.12", "cp313": "3.13", "cp314": "3.14"}
EXPORT_PLATFORMS = {"macosx_14_0_arm64", "win_amd64", "manylinux_2_28_x86_64", "manylinux_2_28_aarch64"}


@cache
def version() -> str:
    return metadata.version(DISTRIBUTION)


@cache
def executorch_version() -> str:
    """The ExecuTorch release that the exporter and both apps use, as pinned in pyproject.toml."""
    pin = next(r for r in metadata.requires(DISTRIBUTION) or () if r.startswith("executorch=="))
    return pin.removeprefix("executorch==").partition(";")[0].strip()


def executorch_file(name: str) -> Path | None:
    """A file of the installed ExecuTorch, whose wheels differ by platform. Nothing is imported to find it."""
    spec = find_spec("executorch")
    folders = (spec.submodule_search_locations if spec else None) or []
    return next((path for folder in folders if (path := Path(folder, name)).is_file()), None)


def resource(name: str) -> Path:
    """The folder `templates`, `android_app` or `ios_app`, from the wheel or from a checkout."""
    bundled = PACKAGE / "_resources" / name
    return bundled if bundled.is_dir() else PACKAGE.parent / name


def templates(folder: str, **settings: Any) -> jinja2.Environment:
    """The templates in a folder such as `templates/report`. `settings` are those of Jinja's environment."""
    import jinja2

    usual: dict[str, Any] = {"trim_blocks": True, "keep_trailing_newline": True}
    loader = jinja2.FileSystemLoader(resource(folder))
    return jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, **usual | settings)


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
        return f'pip install -e "{PACKAGE.parent}[{extra}]"'
    url = redact(source["url"])
    if "vcs_info" in source:  # Older releases of pip refuse such a URL unless it has a host.
        url = f"{source['vcs_info']['vcs']}+{url.replace('file:///', 'file://localhost/', 1)}"
    return f'pip install "{requirement} @ {url}"'


def obstacle(extra: str) -> tuple[str, str] | None:
    """Why `extra` cannot be installed with this Python, and what to do instead. None if it can."""
    if extra != "export":
        return None
    from packaging import tags

    accepted = list(tags.sys_tags())
    ready_file = "run a ready .pte on a phone, which needs no extra"
    if not any(tag.platform in EXPORT_PLATFORMS for tag in accepted):
        return (
            f"ExecuTorch {executorch_version()} has no build for this platform ({accepted[0].platform})",
            "Use macOS 14 or later with an arm64 Python, Windows with an x86-64 Python, or x86-64 or arm64 "
            f"Linux with glibc 2.28 or later. Or {ready_file}.",
        )
    if not any(tag.abi in EXPORT_PYTHONS for tag in accepted):
        oldest, *_, newest = EXPORT_PYTHONS.values()
        python = _python_name(accepted[0].abi)
        return (
            f"ExecuTorch {executorch_version()} has no build for this Python ({python})",
            f"Install pocketbench again under Python {oldest} to {newest}, or {ready_file}.",
        )
    return None


def _python_name(abi: str) -> str:
    """`3.15` for the wheel tag `cp315`. The tag of another implementation stays as it is."""
    found = re.fullmatch(r"cp3(\d+)(t?)", abi)
    if not found:
        return abi
    return f"3.{found[1]}, free-threaded" if found[2] else f"3.{found[1]}"
