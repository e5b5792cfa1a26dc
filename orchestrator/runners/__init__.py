"""The Runner interface and its kinds."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.runners.base import Runner

# By name, so that a run imports only its own runner: minibench's brings in all of Android.
KINDS = {
    "app": "orchestrator.runners.app:AppRunner",
    "shell": "orchestrator.runners.app:ShellRunner",
    "minibench": "orchestrator.runners.minibench:MinibenchRunner",
    "binary": "orchestrator.runners.binary:BinaryRunner",
}


def kind(name: str) -> type[Runner]:
    """The class for a --runner value."""
    found: type[Runner] = resolve_name(KINDS[name])
    return found
