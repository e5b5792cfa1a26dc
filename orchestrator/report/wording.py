"""How numbers and cases are written, in every kind of report."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from orchestrator.results.rows import Row, case_of

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

SHOWN_SETTINGS = (
    "threads", "calling_threads", "prompt_tokens", "generated_tokens", "compute_units", "load_mode", "cold",
)  # fmt: skip


def printable(text: str) -> str:
    """With control characters spelled out, so that text cannot move a cursor or break a table's row."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def number(value: float | None, like: float | None = None) -> str:
    """To four significant digits, or with the decimals that `like` would get."""
    if value is None:
        return ""
    size = abs(value if like is None else like)
    if size and not 1e-6 <= size < 1e12:
        return f"{value:.3g}"
    return f"{value:.{max(0, 3 - math.floor(math.log10(size))) if size else 0}f}"


def interval(row: Row) -> str:
    if row.low is None or row.high is None:
        return ""
    # A bound far from the value gets its own precision.
    bounds = (
        number(b, row.value if 0.5 < abs(b / (row.value or 1)) < 2 else None) for b in (row.low, row.high)
    )
    return " to ".join(bounds)


def half_width(row: Row) -> str:
    if row.low is None or row.high is None or not row.value:
        return ""
    share = abs((row.high - row.low) / 2 / row.value)
    return f"±{share:.1%}" if share < 0.9995 else ">100%"


def settings(values: dict[str, Any], names: Iterable[str] = SHOWN_SETTINGS) -> str:
    shown = [(name.replace("_", " "), values[name]) for name in names if values.get(name) is not None]
    return ", ".join(name if value is True else f"{name} {value}" for name, value in shown)


def model(row: Row) -> str:
    how = ", ".join(part for part in (row.backend, row.quantization) if part and part != "none")
    return f"{row.model or 'unnamed model'}{f' ({how})' if how else ''}"


def device(row: Row) -> str:
    names = list(dict.fromkeys(name for name in (row.device_name, row.device) if name))
    return f"{names[0]} ({names[1]})" if len(names) > 1 else "".join(names)


def by_case(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each case of each run, in the order in which they first appear."""
    cases: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        cases.setdefault((row.time, row.run_id, row.model, row.device, case_of(row.series)), []).append(row)
    return list(cases.values())
