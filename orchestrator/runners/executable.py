"""The user's --binary on one device: pushing it with its libraries, starting it, and explaining a failure."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator.base import qnn_log
from orchestrator.base.errors import DeviceError, UnsupportedError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.base.redaction import redact_variable
from orchestrator.devices import Completed, Device
from orchestrator.options import BinaryOptions
from orchestrator.runners import elf

MAX_LIBRARIES = 200
MAX_VARIABLES, MAX_VARIABLE_BYTES = 50, 1000
SHOWN_LINES = 8
HELP_TIMEOUT_S = 60.0

_LIBRARY = re.compile(r".+\.so(\.\d+)*")
_VARIABLE = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=[^\0]*")
_UNLINKED = re.compile(r"CANNOT LINK EXECUTABLE|error while loading shared libraries|Library not loaded")
_FOREIGN = re.compile(
    r"\bsh: .*(not executable: |Exec format error|No such file or directory|not found|Permission denied)"
)

_EXPORTS = 'while [ "$1" != -- ]; do export "$1"; shift; done; shift\n'
# On a phone each pushed file has a folder of its own, but programs look for their plug-ins beside themselves.
# The links are made for each round, since cases that take turns may give one program different libraries.
# A Snapdragon's NPU loads its own code from the one folder in ADSP_LIBRARY_PATH.
_ON_A_PHONE = f"""folder=${{1%/*}}; shift
for link in "$folder"/*; do [ -L "$link" ] && rm "$link"; done
[ "$1" = -- ] || export ADSP_LIBRARY_PATH="$folder"
while [ "$1" != -- ]; do ln -s "$1" "$folder/" || exit; shift; done; shift
{_EXPORTS}LD_LIBRARY_PATH=${{1%/*}}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}} exec "$@"
"""
# Linux counts a parent's memory in its child's peak. So the parent is a small shell, which must not exec.
_ON_THE_HOST = f'{_EXPORTS}"$@"; exit $?'


class Executable:
    """Its constructor refuses what cannot run on the device, and sends nothing to it."""

    def __init__(self, options: BinaryOptions, device: Device) -> None:
        assert options.binary is not None
        self._path, self._variables, self._device = options.binary, options.env, device
        self._on_phone = device.info.platform == "android"
        self.name = self._path.name
        if device.info.platform == "ios":
            raise UnsupportedError(
                "option-unsupported", "iOS cannot run a plain executable. Use a .pte with --runner app."
            )
        check(options)
        if options.library and not self._on_phone:
            raise UnsupportedError(
                "option-unsupported",
                "--library is for a phone. On the host the program runs in place: leave it out, and give "
                "--env LD_LIBRARY_PATH=FOLDER, or its like.",
            )
        if options.env and not self._on_phone and sys.platform == "win32":
            raise UnsupportedError(
                "option-unsupported", "--env does not apply on Windows. Set the variable in your shell."
            )
        elf.check_processor(self._path, device)
        self._libraries = _libraries(options.library)
        self.files = [self._path, *self._libraries]
        self._argv: list[str] = []

    def push(self, progress: Progress) -> None:
        program = self._device.put(self._path, progress, executable=True)
        start = [*self._variables, "--", program]
        if self._on_phone:
            libraries = [self._device.put(path, progress) for path in self._libraries]
            self._argv = ["sh", "-c", _ON_A_PHONE, "sh", program, *libraries, "--", *start]
        elif self._variables or sys.platform == "linux":
            self._argv = ["/bin/sh", "-c", _ON_THE_HOST, "sh", *start]
        else:
            self._argv = [program]

    def check_starts(self) -> None:
        """For a program that takes --help. Only the device's own loader knows which libraries it has."""
        done = self._command(["--help"], HELP_TIMEOUT_S)
        if error := done.exit_code and self._cannot_start(done):
            raise error
        if signal := _signal(done):
            raise DeviceError(
                "binary-not-executable",
                f"{self.name} --help was ended by signal {signal} on {self._device.info.name}. It may be "
                f"built for a newer processor, or for another size of memory page.{tail(done)}",
            )

    def run(self, arguments: Sequence[str], timeout_s: float) -> Completed:
        """Raises unless it ends with the code 0."""
        done = self._command(arguments, timeout_s)
        if not done.exit_code:
            return done
        signal = _signal(done)
        how = f"was ended by signal {signal}" if signal else f"ended with code {done.exit_code}"
        remedy = (
            "It may have run out of memory"
            if signal == 9
            else "Check that it can read this model, and any --args"
        )
        of_npu = (
            None if signal == 9 else qnn_log.failure(done.stderr, self._device.info.name, own_program=True)
        )
        raise (
            self._cannot_start(done)
            or of_npu
            or DeviceError(
                "binary-failed", f"{self.name} {how} on {self._device.info.name}. {remedy}.{tail(done)}"
            )
        )

    def _command(self, arguments: Sequence[str], timeout_s: float) -> Completed:
        try:
            return self._device.command([*self._argv, *arguments], timeout_s)
        except DeviceError as error:
            if error.id != "app-hung":
                raise
            raise DeviceError(  # The device would name the shell that starts it.
                error.id,
                f"{self.name} was killed after {timeout_s:.0f} s on {self._device.info.name}. Give it less "
                "work, or raise --round-timeout.",
            ) from None

    def _cannot_start(self, done: Completed) -> DeviceError | None:
        where = self._device.info.name
        if _UNLINKED.search(done.stderr):
            remedy = "Give it with --library" if self._on_phone else "Install it"
            if self._on_phone and (own := elf.left_behind(self._path, self._libraries)):
                remedy = f"Add these of its own: {shlex.join(f'--library={path}' for path in own)}"
            return DeviceError(
                "library-missing", f"{self.name} needs a library that {where} lacks. {remedy}{tail(done)}"
            )
        if _FOREIGN.search(done.stderr.partition("\n")[0]):
            return DeviceError(
                "binary-not-executable",
                f"{where} cannot run {self.name}. Give an executable file that was built for its system and "
                f"its processor.{tail(done)}",
            )
        return None


def check(options: BinaryOptions) -> None:
    """Raise if the program, its libraries or its variables could run on no device."""
    if not (options.binary and options.binary.is_file()):
        raise UsageError(
            "bad-option", f"--binary {options.binary} is not a file. Give the executable's path."
        )
    _libraries(options.library)
    check_variables(options.env)


def check_variables(variables: Sequence[str], reserved: Sequence[str] = ()) -> None:
    """Raise unless each is NAME=VALUE, and has a name of its own that the runner does not need."""
    if len(variables) > MAX_VARIABLES:
        raise UsageError("bad-option", f"--env takes at most {MAX_VARIABLES} variables. Give fewer.")
    names = set()
    for text in variables:
        found = _VARIABLE.fullmatch(text)
        if not found or len(text.encode()) > MAX_VARIABLE_BYTES:
            raise UsageError(
                "bad-option",
                f"--env cannot be {redact_variable(text)!r:.80}. Write NAME=VALUE, in at most "
                f"{MAX_VARIABLE_BYTES:,} bytes.",
            )
        if found[1] in reserved:
            raise UsageError(
                "bad-option", f"--env cannot set {found[1]}, which the runner needs. Leave it out."
            )
        if found[1] in names:
            raise UsageError("bad-option", f"--env sets {found[1]} twice. Give it one value.")
        names.add(found[1])


def tail(done: Completed) -> str:
    """The last lines that it printed, to end a message with."""
    lines = [line for line in (done.stderr.strip() or done.stdout)[-8000:].splitlines() if line.strip()]
    return "".join(f"\n  {line[:300]}" for line in lines[-SHOWN_LINES:])


def _signal(done: Completed) -> int | None:
    signal = -done.exit_code if done.exit_code < 0 else done.exit_code - 128
    return signal if 0 < signal < 32 else None


def _libraries(paths: tuple[Path, ...]) -> list[Path]:
    found: dict[str, Path] = {}
    for path in paths:
        inside = sorted(p for p in path.iterdir() if _LIBRARY.fullmatch(p.name)) if path.is_dir() else [path]
        if not any(library.is_file() for library in inside):
            raise UsageError(
                "bad-option", f"--library {path} is neither a file nor a folder of .so files. Check it."
            )
        found |= {library.name: library for library in inside if library.is_file()}
    if len(found) > MAX_LIBRARIES:
        raise UsageError(
            "bad-option", f"--library names more than {MAX_LIBRARIES} files. Give only those needed."
        )
    return list(found.values())
