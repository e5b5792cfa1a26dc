"""What sets one case apart from another: its series, and the fingerprint by which a run resumes."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator import downloads
from orchestrator.errors import UsageError
from orchestrator.options import Options, declared, given
from orchestrator.runners import arrays, inputs, prompts
from orchestrator.runners.llm_work import prompt_hash


def work(options: Options) -> dict[str, Any]:
    """The options that the user set and that change the work."""
    found = {name: value for name, value in given(options).items() if declared(Options)[name].opt.work}
    if options.input_dims:
        found["input_dims"] = "".join(options.input_dims.split()).rstrip(";")
    if options.binary:
        found["binary"] = options.binary.name
    with suppress(UsageError):  # The runner reports an unreadable file.
        if (prompt := prompts.given(options)) is not None:
            found["prompt"] = prompt_hash(prompt)
        if options.input_file and not options.input_dims:
            shapes = [array.shape for path in options.input_file for array in arrays.load(path).values()]
            found["input_dims"] = inputs.dims_text(shapes)
    return found


def stored(options: Options) -> dict[str, Any]:
    """The options that the user set, as JSON, with no secret that a URL may hold."""
    return {name: _plain(value) for name, value in given(options).items()}


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Path | str):
        return downloads.public(str(value)).encode(errors="backslashreplace").decode()
    return value
