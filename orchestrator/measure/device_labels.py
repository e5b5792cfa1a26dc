"""What a case's series calls its device, and the guard that one label never stands for two devices."""

from __future__ import annotations

from collections.abc import Sequence

from orchestrator.base.errors import UsageError
from orchestrator.devices import Device, DeviceInfo
from orchestrator.measure.cases import Group
from orchestrator.options import Options


def series_device(options: Options, pool: Sequence[Device], shard: bool) -> str | None:
    """`pool` is the devices that may take the case. It is empty if none was found."""
    return options.device_label or (_own_name(pool[0].info, shard) if pool else options.device)


def refuse_shared(groups: Sequence[Group], shard: bool) -> None:
    """With `shard`, phones of one model share their series anyway, and so may share a label."""
    labels = {case.options.device_label for group in groups for case in group.cases} - {None}
    named: dict[str | None, dict[str, str]] = {}
    for group in groups:
        for name in labels & {case.record.device for case in group.cases}:
            named.setdefault(name, {}).update({_own_name(d.info, shard): d.info.id for d in group.devices})
    for label, devices in named.items():
        if len(devices) > 1:
            raise UsageError(
                "device-label-shared",
                f"The label {label!r} would name {' and '.join(devices.values())}, whose figures would then "
                "mix in one series. Choose one with -d, or give each `device` of a suite its own "
                "`device_label`. With --shard, phones of one model may share a label.",
            )


def _own_name(info: DeviceInfo, shard: bool) -> str:
    return info.name if shard and info.id != "host" else info.identity
