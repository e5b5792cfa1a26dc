"""Our rows as CSV, with cells that are safe in a spreadsheet and a terminal, and the way back from one."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from orchestrator.formats.collector import text as collected_text
from orchestrator.results.rows import COLUMNS, Row

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
"""What a terminal would obey, but for a tab and a line feed."""


def write(rows: Sequence[Row]) -> str:
    lines = [",".join(COLUMNS), *(",".join(cell(getattr(row, name)) for name in COLUMNS) for row in rows)]
    return "\n".join(lines) + "\n"


def cell(value: Any) -> str:
    """One cell, quoted, which no spreadsheet takes for a formula, and no terminal for a command."""
    if value is None or value in ({}, ()):
        return ""
    if not isinstance(value, str):
        text = _as_json(value)
    elif _needs_spelling(value):
        text = "'" + _as_json(value)
    else:
        text = "'" + value if _needs_guard(value) else value
    # Not csv.writer, which would leave `a;=b` bare for a spreadsheet that splits at semicolons.
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _as_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _needs_spelling(text: str) -> bool:
    """It holds a control character, or it could be taken for such a text, spelled out as JSON."""
    return bool(_CONTROLS.search(text)) or text.startswith("'\"")


def _needs_guard(text: str) -> bool:
    """A spreadsheet would run it, or reading would trim it; or it could be taken for such a text, guarded."""
    core = text.lstrip("'")
    return core.startswith(_FORMULA_STARTS) or core != core.strip()


def original(cell: str) -> str | None:
    """The text that a cell was written from."""
    if cell.startswith("'\"") and cell.endswith('"'):
        with suppress(ValueError):
            if _needs_spelling(spelled := json.loads(cell[1:])):
                return collected_text(spelled)
    return cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell.strip() or None
