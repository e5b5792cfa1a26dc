"""What an executable of Android or Linux says about itself: its processor, and the libraries it needs."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orchestrator.base.errors import UsageError
from orchestrator.devices import Device

MAGIC = b"\x7fELF"

# By the name in an ELF header: Android's name for the processor, then the names of computers that run it.
_PROCESSORS = {
    "EM_AARCH64": ("arm64-v8a", "aarch64", "arm64"),
    "EM_ARM": ("armeabi-v7a", "armv7l", "armv8l", "aarch64"),
    "EM_X86_64": ("x86_64", "amd64"),
    "EM_386": ("x86", "i686", "x86_64"),
    "EM_RISCV": ("riscv64",),
}


def check_processor(path: Path, device: Device) -> None:
    """Raise if this is an ELF file for another processor. Of a script, only the device can tell."""
    with _opened(path) as elf:
        machine = str(elf["e_machine"]) if elf else None
    has = (device.abis or platform.machine().lower()).split(",")
    if machine in _PROCESSORS and not set(_PROCESSORS[machine][: 1 if device.abis else None]) & set(has):
        raise UsageError(
            "binary-not-executable",
            f"{path.name} is built for {_PROCESSORS[machine][0]}, but {device.info.name} runs "
            f"{' and '.join(has)}. Give --binary a build for that device, or name another device with -d.",
        )


def left_behind(binary: Path, given: Sequence[Path]) -> list[Path]:
    """The libraries of its own build that it needs, directly or not, and that are not among the given."""
    folders = (binary.parent, binary.parent.parent / "lib")
    files, names = [binary, *given], {path.name for path in given}
    for file in files:  # The list grows as libraries are found.
        for name in sorted(_needed(file) - names):
            names.add(name)
            files += [folder / name for folder in folders if (folder / name).is_file()][:1]
    return files[1 + len(given) :]


def _needed(path: Path) -> set[str]:
    with _opened(path) as elf:
        segments = elf.iter_segments("PT_DYNAMIC") if elf else ()
        return {tag.needed for segment in segments for tag in segment.iter_tags("DT_NEEDED")}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Yields None for a file of another kind."""
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            yield None
            return
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile

        try:
            yield ELFFile(file)
        except (ELFError, ValueError, OverflowError, OSError):  # Its offsets may point anywhere.
            raise UsageError(
                "binary-not-executable", f"{path} is damaged or cut short. Download or build it again."
            ) from None
