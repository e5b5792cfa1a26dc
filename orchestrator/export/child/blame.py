"""Which line of the model, and which operator, an export failed at."""

from __future__ import annotations

import re
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

OURS = (str(Path(__file__).parents[2]), "<")
PACKAGE = re.compile(r"(?:site|dist)-packages[/\\]([^/\\]+)")
EXPORTERS = {"torch", "torchao", "executorch", "coremltools", "sympy"}
FRAME = re.compile(r'File "([^"]+)", line (\d+)')


def place(error: BaseException, program: Any) -> str:
    """Words such as " in aten::sort at model.py:12", or none. `program` is the traced model, if any yet."""
    frames = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)]
    if line := _model_line(frames):
        return f" at {line}"
    node = _node_at_hand(error) or (_node_named(str(error), program) if program else None)
    return f" in {described(node)}" if node else ""


def described(node: Any) -> str:
    frames = [(file, int(line)) for file, line in FRAME.findall(node.meta.get("stack_trace") or "")]
    line = _model_line(frames)
    return f"{_operator(node)} at {line}" if line else _operator(node)


def _model_line(frames: Iterable[tuple[str, int]]) -> str | None:
    """The innermost line of the user's own, or else of an installed library of models."""
    own, installed = [], []
    for file, line in frames:
        if file.startswith(OURS):
            continue
        if package := PACKAGE.search(file):
            installed += [] if package[1] in EXPORTERS else [f"{Path(file).name}:{line}"]
        elif not file.startswith(sysconfig.get_path("stdlib")):
            own.append(f"{Path(file).name}:{line}")
    return next(reversed(own or installed), None)


def _operator(node: Any) -> str:
    schema = getattr(node.target, "_schema", None)
    return str(getattr(schema, "name", ""))


def _node_at_hand(error: BaseException) -> Any:
    """A pass or a backend works on one node at a time, which the innermost such frame holds."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        for name in ("node", "n"):
            value = frame.f_locals.get(name)
            if type(value).__name__ == "Node" and _operator(value):
                return value
    return None


def _node_named(message: str, program: Any) -> Any:
    names = {f"{space}::{name}" for space, name in re.findall(r"(?=\b(\w+)(?:::|\.)(\w+))", message)}
    return next((node for node in program.graph.nodes if _operator(node) in names), None)
