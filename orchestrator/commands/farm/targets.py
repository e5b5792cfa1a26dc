"""Which project a run goes to, and on which of the farm's phones."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.commands.farm import versions
from orchestrator.commands.farm.service import Json, Service, is_arn

TEST_TYPE = "APPIUM_PYTHON"
"""Only because it takes a custom spec and a zip of any files. Appium is never started."""


@dataclass(frozen=True)
class Target:
    project: str
    selection: Json
    """The parameters of ScheduleRun that choose the phones."""
    most_phones: int
    description: str
    left_out: tuple[Problem, ...] = ()
    """The phones of a pool that the run cannot use."""


def choose(
    farm: Service,
    platform: str,
    test_host: str | None,
    project: str | None,
    pool: str | None,
    phones: Sequence[str],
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
        return _pool(farm, platform, test_host, project, pool)
    only = [{"attribute": "PLATFORM", "operator": "EQUALS", "values": [platform.upper()]}]
    offered = farm.listing("list_devices", "devices", arn=project, filters=only)
    chosen: dict[str, Json] = {}
    for name in phones:
        # A model may come in several OS versions. Choosing by availability would change the OS nightly.
        usable, _ = _usable(_named(offered, name, f"{platform} phone"), platform, test_host)
        newest = max(usable, key=_newest)
        chosen[newest["arn"]] = newest
    selection = _selection(list(chosen.values()), len(chosen))
    return Target(project, selection, len(chosen), ", ".join(map(label, chosen.values())))


def label(phone: Json) -> str:
    return f"{phone.get('name') or 'an unnamed phone'}" + (f" (OS {phone['os']})" if phone.get("os") else "")


def _pool(farm: Service, platform: str, test_host: str | None, project: str, name: str) -> Target:
    pool = _one(farm.listing("list_device_pools", "devicePools", arn=project), name, "device pool")
    fit = farm.call("get_device_pool_compatibility", devicePoolArn=pool["arn"], testType=TEST_TYPE)
    # Nothing is uploaded yet, so the farm judges without our spec, and may call sound phones incompatible.
    entries = [*fit.get("compatibleDevices", []), *fit.get("incompatibleDevices", [])]
    members = [entry.get("device", {}) for entry in entries]
    members = [phone for phone in members if phone.get("platform") in (None, platform.upper())]
    if not members:
        raise UsageError("farm-not-found", f"The pool '{name}' has no {platform} phone. Choose another pool.")
    usable, left_out = _usable(members, platform, test_host)
    description = f"the pool '{pool.get('name', name)}'"
    # Rules are applied when the run is scheduled, and may match more by then: only `maxDevices` binds them.
    most = pool.get("maxDevices") or len(usable)
    if not left_out:
        return Target(project, {"devicePoolArn": pool["arn"]}, most, description)
    # The farm would bill a job on each phone of the pool, so the usable ones are named in its place.
    most = min(most, len(usable))
    return Target(project, _selection(usable, most), most, description, tuple(left_out))


def _usable(phones: Sequence[Json], platform: str, test_host: str | None) -> tuple[list[Json], list[Problem]]:
    """The phones that the run can use, of which there must be one, and a problem for each of the others."""
    usable, left_out = [], []
    for phone in sorted(phones, key=_newest, reverse=True):
        if cause := versions.obstacle(phone, platform, test_host):
            message = f"{label(phone)} cannot be used: {cause}."
            left_out.append(Problem("farm-phone-unsupported", "skipped", message, device=label(phone)))
        else:
            usable.append(phone)
    if not usable:
        raise UsageError("farm-phone-unsupported", f"{left_out[0].message} Choose another phone or pool.")
    return usable, left_out


def _selection(phones: Sequence[Json], most: int) -> Json:
    filters = [{"attribute": "ARN", "operator": "IN", "values": [phone["arn"] for phone in phones]}]
    return {"deviceSelectionConfiguration": {"filters": filters, "maxDevices": most}}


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
    return phone.get("type") != "VIRTUAL", versions.of(phone), phone.get("arn", "")
