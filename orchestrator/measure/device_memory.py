"""Warns, before the export and the push, of an LLM that its device may not be able to hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache

from rich.filesize import decimal

from orchestrator.base.errors import DeviceError
from orchestrator.base.problems import Problem
from orchestrator.devices import Device
from orchestrator.export.model import Planned
from orchestrator.measure.cases import Case, Group

ALWAYS_FITS = 500_000_000
"""For a model under this many bytes, the device is not asked."""


def warn(groups: Iterable[Group], exports: Mapping[Case, Planned]) -> None:
    free_on = cache(_free_bytes)
    for group in groups:
        for case in group.pending:
            source = exports.get(case)
            needed = (source.memory_bytes or source.size_bytes or 0) if source and source.llm else 0
            for device in group.devices if needed > ALWAYS_FITS else ():
                if (free := free_on(device)) is not None and needed > free:
                    message = (
                        f"The model takes about {decimal(needed)} of memory, and {device.info.name} has "
                        f"{decimal(free)} free. It may be killed, or be slowed by paging. Close other "
                        "apps, or use a smaller --quant, --context-length or model."
                    )
                    case.report(Problem("model-may-not-fit", "warning", message))


def _free_bytes(device: Device) -> int | None:
    with suppress(DeviceError):  # The run waits for a phone that does not answer.
        return device.conditions().available_memory_bytes
    return None
