"""What a worker's log says of a failure."""

from __future__ import annotations

import os
import re
from typing import IO

from orchestrator.base import runtime_log

TAIL_BYTES = 1 << 14
LINES, LINE_LENGTH = 3, 300
# Printed by rounds that succeed too. The first is how an LLM is made to load.
NOISE = re.compile(r"Empty prompt requires|^I tokenizers:|cpuinfo_utils\.cpp|threadpool\.cpp.*Resetting")


def last_lines(log: str) -> str:
    lines = [
        line.strip()[:LINE_LENGTH] for line in log.splitlines() if line.strip() and not NOISE.search(line)
    ]
    return runtime_log.reason(log) or "; ".join(lines[-LINES:])


def tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
    return last_lines(file.read().decode("utf-8", "replace"))
