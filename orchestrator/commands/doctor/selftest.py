"""`doctor --self-test`: the conformance suite and a platform's assumptions, tried on one device."""

from __future__ import annotations

import json
import platform
import traceback
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from orchestrator.base import installation, storage
from orchestrator.base.errors import DeviceLostError, PocketbenchError
from orchestrator.base.progress import Progress
from orchestrator.commands.doctor import energy, own_model
from orchestrator.commands.doctor.own_model import OwnModel
from orchestrator.commands.doctor.redaction import Redactor
from orchestrator.devices import Check, Device
from orchestrator.options import Options
from orchestrator.runners import conformance, launch_hold
from orchestrator.runners.conformance import boost

BUNDLE_VERSION = 1
REPORT = "Attach the self-test's bundle to a bug report, and do not rely on this device's figures until then."
MOST_FAILURES_IN_A_ROW = 3
"""Rounds that keep failing outright share one cause, and each may take minutes to time out."""


def run(device: Device, options: Options, progress: Progress, own: OwnModel | None = None) -> list[Check]:
    """The caller holds the device's lock. A device that is broken gives failed checks, not an exception."""
    checks: list[Check] = []
    try:
        with conformance.open_bench(device, options, progress) as bench:
            checks.extend(_conform(bench, progress))
            if device.info.platform == "android" and all(check.status != "error" for check in checks):
                checks.append(_launch_boost(bench, progress))
            if all(check.status != "error" for check in checks):
                with progress.task("Self-test: the source of energy"):
                    checks.append(energy.check(bench))
    except Exception as error:  # noqa: BLE001
        checks.append(_failed("conformance", error))
    try:
        checks += device.assumptions(options, progress)
    except Exception as error:  # noqa: BLE001
        checks.append(_failed("assumptions", error))
    try:
        checks += own.checks(progress) if own else ()
    except Exception as error:  # noqa: BLE001
        checks.append(_failed(own_model.NAME, error))
    return checks


def _conform(bench: conformance.Bench, progress: Progress) -> Iterator[Check]:
    failures, total = 0, len(conformance.CHECKS)
    with progress.task("Self-test") as task:
        for number, (name, check) in enumerate(conformance.CHECKS.items(), 1):
            task.describe(f"Self-test {number} of {total}: {name}")
            try:
                yield Check(name, "ok", check(bench))
            except conformance.NotApplicable as reason:
                yield Check(name, "skipped", str(reason))
            except conformance.Nonconforming as breach:
                yield Check(name, "error", str(breach), REPORT)
            except Exception as error:  # noqa: BLE001
                yield _failed(name, error)
                failures += 1
                if number < total and (
                    isinstance(error, DeviceLostError) or failures == MOST_FAILURES_IN_A_ROW
                ):
                    left = f"{total - number} checks were not run"
                    yield Check("conformance", "error", left, "Mend the failure above, and run it again.")
                    return
                continue
            failures = 0


def _launch_boost(bench: conformance.Bench, progress: Progress) -> Check:
    with progress.task("Self-test: how long a launch boosts the clocks"):
        try:
            return boost.check(bench, launch_hold.seconds(bench.options, bench.device.info))
        except (conformance.Nonconforming, PocketbenchError) as error:
            return _failed(boost.NAME, error)


def _failed(name: str, error: Exception) -> Check:
    if isinstance(error, PocketbenchError):
        return Check(name, "error", f"[{error.id}] {error.message}")
    # A device answered in a way that our code did not foresee, which is just what the bundle must record.
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Check(name, "error", f"{error!r} in {Path(place.filename).name}:{place.lineno}", REPORT)


def write_bundle(path: Path, device: Device, checks: Sequence[Check]) -> None:
    """A zip for a bug report, without serials, addresses, host or user names, or this machine's paths."""
    info = device.info
    report = {
        "format_version": BUNDLE_VERSION,
        "pocketbench": installation.version(),
        "executorch": installation.executorch_version(),
        "host": {
            "system": platform.system(),
            "machine": platform.machine(),
            "python": platform.python_version(),
        },
        "device": {
            name: getattr(info, name) for name in ("platform", "name", "os", "chip", "state", "emulated")
        },
        "conditions": _if_it_answers(lambda: asdict(device.conditions())),
        "checks": [asdict(check) for check in checks],
    }
    files = {"selftest.json": report, "cpu.json": _if_it_answers(device.cpu_snapshot)}
    redactor = Redactor({info.id, info.identity, *info.aliases} - {info.platform})
    with (
        storage.replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as bundle,
    ):
        for name, content in files.items():
            if content is not None:
                bundle.writestr(name, json.dumps(redactor.data(content), indent=2) + "\n")


def _if_it_answers(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except Exception as error:  # noqa: BLE001
        return {"error": _failed("", error).detail}
