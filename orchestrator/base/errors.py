"""Expected failures. The type decides the exit code and whether a retry can help."""

from __future__ import annotations

import errno
from importlib.util import find_spec

from orchestrator.base.problems import Problem, Severity
from orchestrator.base.redaction import redact


class PocketbenchError(Exception):
    """A failure whose message names the cause and the next step; `id` is its problem id."""

    exit_code = 1
    severity: Severity = "error"

    def __init__(self, id: str, message: str, remedy: str | None = None) -> None:
        """Give the next step apart, as `remedy`, where a caller shows it apart or knows a better one."""
        message, remedy = redact(message), remedy and redact(remedy)
        super().__init__(id, message, remedy)
        self.id, self.cause, self.remedy = id, message, remedy
        self.message = f"{message} {remedy}" if remedy else message

    def __str__(self) -> str:
        return self.message

    def problem(
        self, *, model: str | None = None, device: str | None = None, file: str | None = None
    ) -> Problem:
        return Problem(self.id, self.severity, self.message, model=model, device=device, file=file)


class UsageError(PocketbenchError):
    """Bad usage or input, found before anything ran."""

    exit_code = 2


class UnsupportedError(UsageError):
    """A sound request that this device or runner cannot honour. Among other cases, it is skipped."""

    severity = "skipped"


class DeviceError(PocketbenchError):
    """A failure on a device that would happen again: a model that does not load, a full disk."""


class TransientError(DeviceError):
    """A failure that another try may not meet: a cut reply, a launch that did not happen."""


class DeviceLostError(TransientError):
    """The connection to a device broke."""


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Unless `module` is installed, raise with the install command, or with why none can work."""
    if find_spec(module) is not None:
        return
    from orchestrator.base import installation

    need = f"{purpose} needs the '{extra}' extra"
    if obstacle := installation.obstacle(extra):
        cause, remedy = obstacle
        raise UsageError("extra-unsupported", f"{need}, but {cause}. {remedy}")
    raise UsageError("extra-missing", f"{need}. Install it with: {installation.install_command(extra)}")


def from_os_error(error: OSError) -> PocketbenchError:
    """Word a failure of this machine's file system."""
    name = error.filename2 or error.filename  # Of a rename, the target.
    place = f" at {name}" if name else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return PocketbenchError(
            "host-disk-full",
            f"This machine's disk is full{place}. Free some space (`pocketbench clean -d host` empties the "
            "cache), or move POCKETBENCH_HOME and POCKETBENCH_CACHE.",
        )
    return PocketbenchError(
        "host-io", f"{error.strerror or error}{place}. Check the path and its permissions, then run again."
    )
