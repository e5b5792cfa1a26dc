"""The Runner interface and its kinds."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from orchestrator.options.runner_choice import for_model

if TYPE_CHECKING:
    from orchestrator.runners.base import Runner

__all__ = ["KINDS", "for_model", "kind"]

# By name, so that a run imports only its own runner: minibench's brings in all of Android.
KINDS = {
    "app": "orchestrator.runners.app:AppRunner",
    "shell": "orchestrator.runners.app:ShellRunner",
    "minibench": "orchestrator.runners.minibench:MinibenchRunner",
    "binary": "orchestrator.runners.binary:BinaryRunner",
    "llama-bench": "orchestrator.runners.tools.llama_bench:LlamaBench",
    "litert-lm": "orchestrator.runners.tools.litert_lm:LitertLm",
    "litert": "orchestrator.runners.tools.litert:Litert",
    "onnxruntime": "orchestrator.runners.tools.onnxruntime:OnnxRuntime",
}


def kind(name: str) -> type[Runner]:
    """The class for a --runner value."""
    found: type[Runner] = resolve_name(KINDS[name])
    return found
