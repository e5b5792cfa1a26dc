"""Taking what identifies a person, a machine or a phone out of text that will be shared."""

from __future__ import annotations

import getpass
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.base import storage

_REST = r"""[^\s'"`,;)]*"""
# A phone's own folders say nothing of its owner, and a report needs them.
_PHONE_ROOTS = "apex|data/(?:app|data|local|user)|dev|proc|sdcard|storage/emulated|sys|system|vendor"
_COMMON_NAMES = {"root", "user", "host", "localhost", "runner", "android", "shell"}
_PATTERNS = (
    (rf"file://{_REST}", "<path>"),
    (rf"(?<![\w/>.])(?:[A-Za-z]:[\\/]|\\\\|~/|/(?!(?:{_PHONE_ROOTS})\b)[\w.-]+/){_REST}", "<path>"),
    (r"\b[\w.+-]{1,64}@[a-z][\w-]*(?:\.[\w-]+)+", "<email>"),
    (r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?(?!\.?\w)", "<address>"),
    (r"\b[0-9a-f]{8}(?:-[0-9a-f]{16}|(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b", "<id>"),
    (r"^(Serial\s*:).*", r"\1 <device>"),  # In some phones' /proc/cpuinfo.
)


class Redactor:
    def __init__(self, device_ids: Iterable[str]) -> None:
        readers: tuple[Callable[[], object], ...] = (
            Path.home, Path.cwd, tempfile.gettempdir, storage.home, storage.cache, lambda: sys.prefix,
        )  # fmt: skip
        # These may hold spaces, so the general pattern would take only their start.
        folders = [folder for folder in _read(readers) if len(Path(folder).parts) > 1]
        machines = {platform.node(), platform.node().partition(".")[0]}
        rules = [(rf"(?<![\w/]){re.escape(folder)}(?!\w){_REST}", "<path>") for folder in _longest(folders)]
        rules += _PATTERNS
        for names, label in (
            (device_ids, "<device>"),
            (machines, "<host>"),
            (_read([getpass.getuser]), "<user>"),
        ):
            rules += [
                (rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", label)
                for name in _longest(names)
                if name and name.lower() not in _COMMON_NAMES
            ]
        self._rules = [(re.compile(rule, re.IGNORECASE | re.MULTILINE), label) for rule, label in rules]

    def text(self, text: str) -> str:
        for pattern, label in self._rules:
            text = pattern.sub(label, text)
        return text

    def data(self, value: Any) -> Any:
        """A copy of JSON-like data with its strings redacted. Keys are ours, and stay."""
        if isinstance(value, dict):
            return {key: "<device>" if "serial" in key else self.data(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(each) for each in value]
        return self.text(value) if isinstance(value, str) else value


def _read(readers: Iterable[Callable[[], object]]) -> list[str]:
    found = []
    for reader in readers:
        with suppress(KeyError, OSError, RuntimeError):  # A container's user may have no name and no home.
            found.append(str(reader()))
    return found


def _longest(texts: Iterable[str]) -> list[str]:
    return sorted(set(texts), key=len, reverse=True)
