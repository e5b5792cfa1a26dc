"""Work on a stranger's files that may hang, abort or eat the memory, each piece in a process of its own.

The scripts of this folder import nothing of ours, so that they start quickly. Each gets the path of a JSON
request, and replaces the file's content with its answer.
"""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from orchestrator.base import programs


def ask(script: str, timeout_s: float, **request: Any) -> dict[str, Any] | None:
    """The script's answer, or None if it crashed or ran out of time."""
    with tempfile.TemporaryDirectory(prefix="pocketbench-") as scratch:
        file = Path(scratch, "message.json")
        file.write_text(json.dumps(request), encoding="utf-8")
        argv = [sys.executable, "-P", str(Path(__file__).with_name(f"{script}.py")), str(file)]
        if programs.run(argv, timeout_s).exit_code != 0:
            return None
        return dict(json.loads(file.read_bytes()))
