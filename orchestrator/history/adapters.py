"""Joins a series that names its .ptd files to the rows from before it did, so that `check` sees one history.

Those rows do not say which adapter ran. Their `model_hash` covers the .pte and each .ptd, so it is the proof.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.history.sources import Source
from orchestrator.history.unlabelled import model_hashes
from orchestrator.results.rows import Row, SeriesKey

_NAMES_WEIGHTS = re.compile(r"\|weights=|\.ptd\)\|")
_PLAIN_OR_NUMBERED = re.compile(r"[^(]*(\(\d+\))?")
"""The names that the adapters of one run had: `lora`, `lora (2)`."""


def carried_on(source: Source) -> Iterator[tuple[str, list[Row]]]:
    """Each series' name and its rows, oldest first. Rows that it took over still have their earlier name."""
    families = {_family(name) for name in source.names if _NAMES_WEIGHTS.search(name)}
    held: dict[SeriesKey, dict[str, list[Row]]] = {}
    for rows in source.series():
        if families and (family := _family(rows[0].series)) in families:
            held.setdefault(family, {})[rows[0].series] = rows
        else:
            yield rows[0].series, rows
    for members in held.values():
        yield from _joined(members)


def _family(series: str) -> SeriesKey:
    """The series without its weights, and without what told two cases of one name apart."""
    key = SeriesKey.parse(series)
    work = tuple(part for part in key.workload if not part.startswith("weights="))
    return replace(key, model=(key.model or "").partition(" (")[0], workload=work)


def _joined(members: dict[str, list[Row]]) -> Iterator[tuple[str, list[Row]]]:
    unnamed = {name: rows for name, rows in members.items() if not _NAMES_WEIGHTS.search(name)}
    heirs: dict[str, list[str]] = {}
    for name, rows in members.items():
        if name not in unnamed and (former := _former(rows, unnamed)):
            heirs.setdefault(former, []).append(name)
    for former, names in heirs.items():
        for name in names:
            rows, hashes = members[former], model_hashes(members[name])
            same = [row.provenance.get("model_hash") in hashes for row in rows]
            # A series that ends in these files, and never left them, holds earlier versions of them too.
            if len(names) == 1 and same == sorted(same):
                same = [True] * len(rows)
            taken = [row for row, own in zip(rows, same, strict=True) if own]
            members[name] = sorted([*taken, *members[name]], key=lambda row: row.time or "")
            members[former] = [row for row, own in zip(rows, same, strict=True) if not own]
    return ((name, rows) for name, rows in members.items() if rows)


def _former(rows: Sequence[Row], unnamed: dict[str, list[Row]]) -> str | None:
    """The one series that these rows took the place of: it measured the same files, and no longer does."""
    newest, hashes = rows[-1], model_hashes(rows)
    compared_only = all(row.settings.get("paired") for row in rows)
    models = {}
    for name, own in unnamed.items():
        same = [row for row in own if row.provenance.get("model_hash") in hashes]
        # A `compare` names its sides' files, but it does not take the place of a nightly `run`.
        nightly = compared_only and not all(row.settings.get("paired") for row in same)
        if same and (same[-1].time or "") < (newest.time or "") and not nightly:
            models[name] = own[0].model or ""
    found = [name for name, model in models.items() if model == newest.model]
    found = found or [name for name, model in models.items() if _PLAIN_OR_NUMBERED.fullmatch(model)]
    return found[0] if len(found) == 1 else None
