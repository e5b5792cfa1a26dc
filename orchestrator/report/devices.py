"""Devices, doctor's checks and CPU clusters, for a terminal of 80 columns."""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from orchestrator.base.problems import Problem
from orchestrator.devices import READY, Check, DeviceInfo
from orchestrator.platforms.cores import Layout
from orchestrator.platforms.cores.layout import cpu_ranges
from orchestrator.report import terminal, wording

STATUS_STYLES = {"ok": "green", **terminal.SEVERITY_STYLES}


def device_json(info: DeviceInfo) -> dict[str, Any]:
    names = ("id", "platform", "name", "state", "remedy", "os", "identity", "emulated", "only_when_named")
    return {**{name: getattr(info, name) for name in names}, "chip": info.chip, "aliases": list(info.aliases)}


def device_problems(infos: Iterable[DeviceInfo], of_platforms: Iterable[Problem]) -> list[Problem]:
    # Only a Mac can have Xcode, so elsewhere its absence is no news.
    problems = [p for p in of_platforms if p.id != "xcode-missing" or sys.platform == "darwin"]
    for info in infos:
        problems += info.problems
        if info.state != READY and info.remedy and not info.only_when_named:
            problems.append(Problem("device-not-ready", "warning", info.remedy, device=info.id))
    return problems


def devices(infos: Sequence[DeviceInfo]) -> RenderableType:
    grid = terminal.table("id", "platform", "name", "state")
    grid.columns[0].no_wrap = max(len(info.id) for info in infos) <= 44 if infos else False
    for info in infos:
        name, ids = terminal.text(info.name), terminal.text(info.id, "bold")
        if details := ", ".join(filter(None, (info.chip, info.os, "emulated" if info.emulated else ""))):
            name.append(Text("\n") + terminal.text(details, "dim"))
        for alias in info.aliases:
            ids.append(Text("\n") + terminal.text(f"or {alias}", "not bold dim"))
        state = terminal.text(info.state, "green" if info.state == READY else "yellow")
        grid.add_row(ids, terminal.text(info.platform), name, state)
    return grid


def checks(sections: Iterable[tuple[str, Sequence[Check]]]) -> Text:
    """Details are wrapped here. A remedy is left for the terminal to wrap, so its command can be copied."""
    result, columns = Text(), shutil.get_terminal_size().columns
    for title, found in sections:
        result.append(Text("\n" if result else "") + terminal.text(title, "bold") + "\n")
        width = min(max((len(check.name) for check in found), default=0), 24)
        indent = " " * (width + 13)
        for check in found:
            result.append(f"  {check.status:9}", STATUS_STYLES[check.status])
            result.append(terminal.text(f"{check.name:{width}}  "))
            lines = [
                part
                for line in terminal.text(check.detail, multiline=True).plain.split("\n")
                for part in textwrap.wrap(
                    line, max(columns - len(indent), 30), break_long_words=False, break_on_hyphens=False
                )
            ]
            result.append(f"\n{indent}" * (len(check.name) > width) + f"\n{indent}".join(lines) + "\n")
            if check.remedy and check.status != "ok":
                result.append(Text(" " * 11) + terminal.text(f"-> {check.remedy}", "cyan", True) + "\n")
    return result


def removed(by_place: Mapping[str, Sequence[str]]) -> str:
    lines = [
        f"{place}: {what}"
        for place, each in by_place.items()
        for what in [f"removed {one}" for one in each] or ["nothing to remove"]
    ]
    return "".join(wording.printable(line) + "\n" for line in lines)


def clusters(layout: Layout) -> RenderableType:
    grid = terminal.table("CPUs", "design", "max MHz", "capacity", "kind", numbers=("max MHz", "capacity"))
    for cluster in layout.clusters:
        cells = (
            cpu_ranges(cluster.cpus),
            cluster.name or "unknown",
            round(cluster.max_frequency_khz / 1000) if cluster.max_frequency_khz else "",
            cluster.capacity or "",
            cluster.kind + " (guess)" * cluster.guessed + ", offline" * (not cluster.online),
        )
        grid.add_row(*map(terminal.text, cells))
    only_small = layout.clusters and all(cluster.kind == "efficiency" for cluster in layout.clusters)
    note = " (a guess)" if not layout.certain else " (it has no faster ones)" if only_small else ""
    summary = terminal.text(
        f"Performant cores: {layout.performant_cores} of {layout.cores or '?'}{note}", "bold"
    )
    return Group(grid, "", summary) if layout.clusters else summary
