"""Joins a series to the rows of the same file that were stored without its backend or its NPU's chip.

Release a78a353 gave the backend `unknown` to a .pte that it had yet to download, as a farm has in every run.
It named an NPU's file by the delegate's id alone, such as `QnnBackend`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from orchestrator.base import chips
from orchestrator.results.rows import Row, SeriesKey

Named = tuple[str, list[Row]]


def carried_on(names: Iterable[str], series: Iterable[Named]) -> Iterator[Named]:
    """`series` has those names. Rows that a series took over still have their earlier name."""
    families = {_family(name) for name in names if _is_unlabelled(name)}
    held: dict[SeriesKey, dict[str, list[Row]]] = {}
    for name, rows in series:
        if families and (family := _family(name)) in families:
            held.setdefault(family, {})[name] = rows
        else:
            yield name, rows
    for members in held.values():
        for former in list(filter(_is_unlabelled, members)):
            files = model_hashes(members[former])
            heirs = [n for n, rows in members.items() if not _is_unlabelled(n) and files & model_hashes(rows)]
            if len(heirs) == 1:
                rows = [*members.pop(former), *members[heirs[0]]]
                members[heirs[0]] = sorted(rows, key=lambda row: row.time or "")
        yield from members.items()


def model_hashes(rows: Iterable[Row]) -> set[str]:
    return {row.provenance["model_hash"] for row in rows if "model_hash" in row.provenance}


def _is_unlabelled(series: str) -> bool:
    key = SeriesKey.parse(series)
    has_chip = any(map(_is_of_an_npu, key.workload))
    return key.backend == "unknown" or ("Backend" in (key.backend or "") and not has_chip)


def _is_of_an_npu(part: str) -> bool:
    return part.partition("=")[0] in chips.SERIES


def _family(series: str) -> SeriesKey:
    key = SeriesKey.parse(series)
    work = tuple(part for part in key.workload if not _is_of_an_npu(part))
    return replace(key, backend=None, quantization=None, workload=work)
