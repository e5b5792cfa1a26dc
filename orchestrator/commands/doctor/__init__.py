"""`doctor`: the tools, the devices and the extras, each gap with the command that mends it."""

from __future__ import annotations

import platform
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from orchestrator import platforms
from orchestrator.base import installation, storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.devices import READY, Check, Device
from orchestrator.export import core_ml
from orchestrator.options import Options
from orchestrator.platforms import locks, selection

EXTRAS = {
    "export": (
        ("torch", "executorch", "torchao", "torchvision", "huggingface_hub", "safetensors"),
        "exporting models, and running them on this machine",
    ),
    "aws": (("boto3",), "AWS Device Farm"),
    "postgres": (("psycopg",), "a history in PostgreSQL"),
}
LOW_SPACE_BYTES = 2_000_000_000


@dataclass(frozen=True)
class Section:
    subject: str
    """`pocketbench`, a platform's name, or a device's id."""
    title: str
    checks: list[Check]


@dataclass
class Diagnosis:
    sections: list[Section] = field(default_factory=list)
    bundle: Path | None = None

    @property
    def problems(self) -> list[Problem]:
        """The checks that failed."""
        return [
            Problem("check-failed", "error", f"{check.name}: {check.detail}", device=section.subject)
            for section in self.sections
            for check in section.checks
            if check.status == "error"
        ]

    def to_json(self) -> dict[str, Any]:
        checks = [{"subject": s.subject, **asdict(check)} for s in self.sections for check in s.checks]
        return {"checks": checks, "bundle": str(self.bundle) if self.bundle else None}


def examine(named: Sequence[str], options: Options, progress: Progress) -> Diagnosis:
    """Everything, or only what these `-d` values need. Changes nothing on any device."""
    finder = selection.Finder()
    devices: list[Device] = []
    wanted: list[str] = []
    for name in named or [selection.ALL, platforms.HOST]:
        if name in (selection.ALL, platforms.HOST, *platforms.PHONES):
            kinds = platforms.PHONES if name == selection.ALL else (name,)
            devices += [device for device in finder.of(kinds) if not device.info.only_when_named]
            wanted += kinds
        else:
            devices.append(_by_id(finder, name))
            wanted.append(devices[-1].info.platform)
    sections = [_installation(needs_export=platforms.HOST in named)]
    for kind in dict.fromkeys(wanted):
        present = [device for device in dict.fromkeys(devices) if device.info.platform == kind]
        with progress.task(f"Checking {kind}"):
            checks = platforms.load(kind).checks(options)
            # Advice on attaching a phone is for those who have the tools to see one, or who asked.
            if not present and (kind in named or all(check.status == "ok" for check in checks[:1])):
                checks = [*checks, _no_phone(kind, required=kind in named)]
            sections += [Section(kind, kind, checks)] if checks else []
            sections += [_device(device, options) for device in present]
    return Diagnosis(sections)


def self_test(
    named: Sequence[str], options: Options, bundle: Path | None, progress: Progress, model: str | None = None
) -> Diagnosis:
    """Examine one device, run the conformance suite and its platform's assumptions, and write the bundle.

    `model` is a .pte of the user's, which gets one round too.
    """
    from orchestrator.commands.doctor import own_model, selftest

    devices = selection.select(named, progress)
    if len(devices) > 1:
        raise UsageError("several-devices", "The self-test takes one device at a time. Name one with -d.")
    device, bundle = devices[0], bundle or Path("pocketbench-self-test.zip")
    if bundle.is_dir() or not _writable(bundle.absolute().parent):
        raise UsageError("bad-option", f"Cannot write the bundle to {bundle}. Name another file with -o.")
    own = own_model.OwnModel(model, options, device, progress) if model else None
    with locks.hold(device, progress):
        results = Section(device.info.id, "self-test", selftest.run(device, options, progress, own))
        sections = [_device(device, options), results]
        selftest.write_bundle(bundle, device, [check for section in sections for check in section.checks])
    return Diagnosis(sections, bundle)


def _by_id(finder: selection.Finder, name: str) -> Device:
    """Unlike `run`, this takes a device that is not ready: that is when it is needed."""
    for kind in platforms.PHONES:
        for device in finder.of([kind]):
            if name in (device.info.id, device.info.identity, *device.info.aliases):
                return device
    return finder.choose(name)[0]


def _installation(needs_export: bool) -> Section:
    checks = [_folder("home", storage.home()), _folder("cache", storage.cache())]
    extras = {extra: _extra(extra, needed=needs_export and extra == "export") for extra in EXTRAS}
    checks += extras.values()
    if extras["export"].status == "ok" and (obstacle := core_ml.obstacle()):
        cause, remedy = obstacle
        detail = f"{cause}, so --backend coreml cannot export"
        checks.append(Check("Core ML export", "warning", detail, remedy))
    title = f"pocketbench {installation.version()}, Python {platform.python_version()}, {platform.system()}"
    return Section("pocketbench", title, checks)


def _extra(extra: str, needed: bool) -> Check:
    name, (modules, purpose) = f"extra: {extra}", EXTRAS[extra]
    if all(map(find_spec, modules)):
        return Check(name, "ok", "installed")
    if obstacle := installation.obstacle(extra):
        cause, remedy = obstacle
        return Check(name, "error", f"cannot be installed, since {cause}", remedy)
    detail = f"not installed; needed only for {purpose}"
    return Check(name, "error" if needed else "warning", detail, installation.install_command(extra))


def _folder(name: str, path: Path) -> Check:
    remedy = f"Set POCKETBENCH_{name.upper()} to another folder."
    if not _writable(path):
        return Check(name, "error", f"cannot write to {path}", remedy)
    free = shutil.disk_usage(_existing(path)).free
    if free < LOW_SPACE_BYTES:
        remedy = f"Free some space: `pocketbench clean -d host` empties the cache. Or: {remedy}"
        return Check(name, "warning", f"{path}; only {decimal(free)} free", remedy)
    return Check(name, "ok", f"{path}; {decimal(free)} free")


def _existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())


def _writable(folder: Path) -> bool:
    try:
        tempfile.TemporaryFile(dir=_existing(folder)).close()
    except OSError:
        return False
    return True


def _no_phone(kind: str, required: bool) -> Check:
    remedy = platforms.load(kind).how_to_attach
    return Check("phone", "error" if required else "warning", "none is attached", remedy)


def _device(device: Device, options: Options) -> Section:
    info = device.info
    checks = [Check(problem.id, "warning", problem.message) for problem in info.problems]
    if info.state != READY:
        checks.append(Check("state", "error", info.state, info.remedy))
    else:
        try:
            checks += device.checks(options)
        except UsageError:
            raise
        except PocketbenchError as error:
            checks.append(Check(error.id, "error", error.message))
    return Section(info.id, info.id if info.name == info.id else f"{info.name} ({info.id})", checks)
