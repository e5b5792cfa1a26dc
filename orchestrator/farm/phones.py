"""Which project a run goes to, and on which of the farm's phones."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.errors import UsageError
from orchestrator.farm.service import Json, Service, is_arn

TEST_TYPE = "APPIUM_PYTHON"
"""Only because it takes a custom spec and a zip of any files. Appium is never started."""


@dataclass(frozen=True)
class Target:
    project: str
    selection: Json
    """The parameters of ScheduleRun that choose the phones."""
    most_phones: int
    description: str


def choose(
    farm: Service, platform: str, project: str | None, pool: str | None, phones: Sequence[str]
) -> Target:
    """Each of `project`, `pool` and `phones` may be given by name or by ARN."""
    if bool(pool) == bool(phones):
        raise UsageError(
            "bad-option",
            'Say where to run, with either --phone MODEL (such as "Google Pixel 8") or --pool NAME.',
        )
    if not project:
        raise UsageError("bad-option", "Name a Device Farm project: --project, or POCKETBENCH_FARM_PROJECT.")
    if not is_arn(project, "project"):
        project = _one(farm.listing("list_projects", "projects"), project, "project")["arn"]
    if pool:
        return _pool(farm, platform, project, pool)
    only = [{"attribute": "PLATFORM", "operator": "EQUALS", "values": [platform.upper()]}]
    offered = farm.listing("list_devices", "devices", arn=project, filters=only)
    # A model may come in several OS versions. Choosing by availability would change the OS nightly.
    chosen = {
        phone["arn"]: phone
        for phone in (max(_named(offered, name, f"{platform} phone"), key=_newest) for name in phones)
    }
    filters = [{"attribute": "ARN", "operator": "IN", "values": list(chosen)}]
    selection = {"deviceSelectionConfiguration": {"filters": filters, "maxDevices": len(chosen)}}
    return Target(project, selection, len(chosen), ", ".join(map(label, chosen.values())))


def label(phone: Json) -> str:
    return f"{phone.get('name') or 'an unnamed phone'}" + (f" (OS {phone['os']})" if phone.get("os") else "")


def _pool(farm: Service, platform: str, project: str, name: str) -> Target:
    pool = _one(farm.listing("list_device_pools", "devicePools", arn=project), name, "device pool")
    fit = farm.call("get_device_pool_compatibility", devicePoolArn=pool["arn"], testType=TEST_TYPE)
    count = sum(
        entry.get("device", {}).get("platform") in (None, platform.upper())
        for entry in fit.get("compatibleDevices", [])
    )
    if not count:
        raise UsageError("farm-not-found", f"The pool '{name}' has no {platform} phone. Choose another pool.")
    # Rules are applied when the run is scheduled, and may match more by then: only `maxDevices` binds them.
    most = pool.get("maxDevices") or count
    return Target(project, {"devicePoolArn": pool["arn"]}, most, f"the pool '{pool.get('name', name)}'")


def _named(items: Sequence[Json], wanted: str, kind: str) -> list[Json]:
    for key in ("arn", "name", "model"):
        if found := [item for item in items if item.get(key, "").casefold() == wanted.casefold()]:
            return found
    names = sorted({item["name"] for item in items if item.get("name")})
    near = [name for name in names if wanted.casefold() in name.casefold()]
    near = near or difflib.get_close_matches(wanted, names, 5, 0)
    advice = f"The nearest: {', '.join(near[:5])}." if near else "Check the account, or create one."
    raise UsageError("farm-not-found", f"The farm has no {kind} named '{wanted}'. {advice}")


def _one(items: Sequence[Json], wanted: str, kind: str) -> Json:
    found = _named(items, wanted, kind)
    if len(found) > 1:
        arns = ", ".join(item["arn"] for item in found)
        raise UsageError("bad-option", f"More than one {kind} is named '{wanted}'. Give its ARN: {arns}")
    return found[0]


def _newest(phone: Json) -> tuple[bool, list[int], str]:
    version = [int(part) for part in re.findall(r"\d+", phone.get("os", ""))]
    return phone.get("type") != "VIRTUAL", version, phone["arn"]
