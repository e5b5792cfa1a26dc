"""Bounds on what is read, well above what real tools write. docs/reference/input-limits.md lists them."""

from __future__ import annotations

from orchestrator.base.errors import UsageError

MIB = 1 << 20

JSON_BYTES = 256 * MIB
STREAMED_JSON_BYTES = 16 * MIB
"""Above this, our own rows are read one at a time, and the other two limits on JSON do not apply."""
JSON_VALUES = 20_000_000
SETTINGS_DEPTH = 64
"""A row's settings are the only JSON that is kept, whatever its shape."""
LINE_CHARS = 16 * MIB
TEXT_CHARS = 65_536
"""One name, label or cell."""
FIGURES = 10_000_000
"""Rows and problems from one file."""
SPOOLED_BYTES = 4096 * MIB
"""What a pipe may deliver. It goes to a temporary file, so that it can be read twice."""
LEADING_NULS = 256 * MIB
"""A log that was emptied while its writer had it open begins with as many as it had bytes."""
FILES = 100_000
"""In one folder, or in one zip with the zips inside it."""
ZIP_BYTES = 16_384 * MIB
ZIP_DEPTH = 3


def too_deep(name: str) -> UsageError:
    return exceeded(f"{name} nests more than {SETTINGS_DEPTH} levels deep", "Check that it is a result file.")


def exceeded(what: str, remedy: str = "Split it into smaller files.") -> UsageError:
    return UsageError("input-too-large", f"{what}, which is the limit. {remedy}")
