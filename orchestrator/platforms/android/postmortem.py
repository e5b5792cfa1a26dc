"""Why an app's process ended without a reply, from logcat and from the system's record of its exit."""

from __future__ import annotations

import re
from dataclasses import dataclass

from orchestrator import push
from orchestrator.base import interrupts, qnn_log
from orchestrator.base.errors import DeviceError, TransientError
from orchestrator.base.protocol import Reply
from orchestrator.platforms.android import apk, store
from orchestrator.platforms.android.handset import Handset
from orchestrator.platforms.android.shell import in_sections, quote, sections

RECORD_DELAYS_S = (0.3, 1.0)
"""The system writes the exit record, and a native crash's report, a moment after the process has gone."""
LOG_LINES = 4000
SHOWN_LINES = 8

# `03-14 09:26:53.589  4242  4260 F libc    : Fatal signal 6 (SIGABRT), code -1 (SI_QUEUE) in tid 4260`
_LOG_LINE = re.compile(r"\S+ +\S+ +(\d{1,9}) +\d+ +([VDIWEFA]) ([^:]*): (.*)")
_MEMORY = re.compile(r"LOW[_ ]MEMORY|MemoryLimiter|OutOfMemoryError|bad_alloc|out of memory", re.IGNORECASE)
_INTERNAL_ERROR = 0x1
_KILLER_TAGS = ("lowmemorykiller", "lmkd")
_REASON_LOW_MEMORY, _REASON_CRASH, _REASON_NATIVE_CRASH, _REASON_ANR = 3, 4, 5, 6
_REASONS_ORDINARY = (0, 1)
"""Unknown, and a call of `exit`."""
_CANNOT_REPLY = re.compile(r"Cannot write the reply: (.*)")
"""What the app logs before it ends itself, which it does by SIGKILL, as if it had been stopped."""
_PAGE_SIZE = re.compile(r"alignment \((\d+)\) cannot be smaller than system page size \((\d+)\)")


@dataclass(frozen=True)
class Exit:
    """One record of `dumpsys activity exit-info`, which Android has had since 11."""

    pid: int
    reason: int
    text: str


@dataclass(frozen=True)
class Evidence:
    pid: int | None = None
    exit: Exit | None = None
    lines: tuple[str, ...] = ()
    """The log's errors that are from this process or about it."""
    killed_for_memory: bool = False
    free_bytes: int | None = None

    @property
    def crashed(self) -> bool:
        reported = any(re.search("FATAL EXCEPTION|Fatal signal|Abort message", line) for line in self.lines)
        return reported or (
            self.exit is not None and self.exit.reason in (_REASON_CRASH, _REASON_NATIVE_CRASH)
        )


def explain(device: Handset, package: str, pid: int | None, since: str) -> DeviceError:
    """The error for a process that has ended. `since` is its launch, in the phone's epoch seconds."""
    evidence = gather(device, package, pid, since)
    for delay_s in RECORD_DELAYS_S:
        if evidence.exit:
            break
        interrupts.pause(delay_s)
        evidence = gather(device, package, pid, since)
    return verdict(evidence, device.info.name, device.info.id)


def gather(device: Handset, package: str, pid: int | None, since: str) -> Evidence:
    return read(device.shell.run(script(package, since)).stdout, package, pid)


def script(package: str, since: str) -> str:
    return in_sections(
        log=f"{_logcat(since)} | tail -n {LOG_LINES}",
        exits=f"dumpsys activity exit-info {package}",
        space=store.FREE_SPACE,
    )


def _logcat(since: str) -> str:
    seconds, _, fraction = since.partition(".")
    return f"logcat -d -b main,system,crash -v threadtime -T {int(seconds)}.{fraction[:3]:0<3}"


def read(output: str, package: str, pid: int | None) -> Evidence:
    parts = sections(output)
    log, name = parts.get("log", ""), re.escape(package)
    # A process that was too brief to be seen is named in the log.
    if pid is None and (
        found := re.search(
            rf"Start proc (\d{{1,9}}):{name}/|Process: {name}, PID: (\d{{1,9}})"
            rf"|pid: (\d{{1,9}}),.*>>> {name} <<<",
            log,
        )
    ):
        pid = int(next(filter(None, found.groups())))
    lines, killed, reporter = [], False, None
    for entry in filter(None, map(_LOG_LINE.fullmatch, log.splitlines())):
        source, level, tag, message = int(entry[1]), entry[2], entry[3].strip(), entry[4].strip()
        about_it = pid is not None and re.search(rf"\b{pid}\b", message) and package in message
        if about_it and tag in _KILLER_TAGS:
            killed = True
            lines.append(f"{tag}: {message}")
        elif about_it and tag == "DEBUG":
            reporter = source  # A native crash is reported by another process.
        elif message and level in "EFA" and (source == pid or (source == reporter and "Abort m" in message)):
            lines.append(f"{tag}: {message}")
    record = next((one for one in parse_exits(parts.get("exits", "")) if one.pid == pid), None)
    return Evidence(pid, record, tuple(lines), killed, store.parse_free_bytes(parts.get("space", "")))


def parse_exits(dump: str) -> list[Exit]:
    """`timestamp=... pid=4242 ... reason=3 (LOW_MEMORY) ... description=null`"""
    exits = []
    for block in dump.split("ApplicationExitInfo #")[1:]:
        pid, reason = re.search(r"\bpid=(\d{1,9})", block), re.search(r"\breason=(\d{1,9}).*", block)
        if pid and reason:
            description = re.search(r"\bdescription=(?!null)(.+?)(?: state=|$)", block, re.MULTILINE)
            rss = re.search(r"\brss=(?!0\.00)\S+", block)
            details = (reason[0].strip(), rss and rss[0], description and description[1].strip())
            exits.append(Exit(int(pid[1]), int(reason[1]), ", ".join(filter(None, details))))
    return exits


def verdict(evidence: Evidence, label: str, device_id: str) -> DeviceError:
    record, details = evidence.exit, excerpt(evidence)
    reason = record.reason if record else None
    if evidence.killed_for_memory or reason == _REASON_LOW_MEMORY or _MEMORY.search(details):
        return DeviceError(
            "app-out-of-memory",
            f"The app ran out of memory on {label}. Try a quantized model, a shorter --context-length or "
            f"memory-mapped loading, and close other apps.{details}",
        )
    full = evidence.free_bytes is not None and evidence.free_bytes < push.HEADROOM_BYTES
    if any("No space left" in line for line in evidence.lines) or (full and not evidence.crashed):
        return push.device_full(label, device_id, "the app could not write its reply")
    if error := _misaligned("\n".join(evidence.lines), label):
        return error
    if said := _CANNOT_REPLY.search("\n".join(evidence.lines)):
        return DeviceError(
            "reply-unwritable",
            f"The app could not write its reply on {label}: {said[1][:300].rstrip('.')}. Unlock the phone "
            "once if it has just restarted, because its storage stays closed until then.",
        )
    if evidence.crashed:
        return DeviceError(
            "app-crashed",
            f"The app crashed on {label}. Check that the model runs with -d host, and was exported for this "
            f"runtime; `adb logcat -d -b crash` has the whole trace.{details}",
        )
    if reason == _REASON_ANR:
        return DeviceError(
            "app-hung", f"Android closed the app on {label} for not responding. Try fewer --threads.{details}"
        )
    if record and reason not in _REASONS_ORDINARY:
        return TransientError(
            "app-killed",
            f"The app was stopped from outside on {label}. Leave the phone alone during a run, and exempt "
            f"the app from any battery manager.{details}",
        )
    return TransientError(
        "reply-missing",
        f"The app ended on {label} without a reply to this job, and Android does not say why. Run again; "
        f"if it recurs, see `adb logcat`.{details}",
    )


def check_library_loaded(reply: Reply, label: str) -> None:
    """The app survives a library that does not load, and then reports it in its reply."""
    if reply.error and (error := _misaligned(reply.error.message, label)):
        raise error


def may_be_the_npus(reply: Reply) -> bool:
    """A sound start can log errors too, and they must not hide why a later call was refused."""
    error = reply.error
    return bool(error and (error.stage == "load" or (error.stage == "run" and error.code == _INTERNAL_ERROR)))


def check_npu(reply: Reply, device: Handset, since: str) -> None:
    """Where Qualcomm's delegate fails, the reply has only error 0x1, and the phone's log has the cause."""
    if may_be_the_npus(reply):
        lines = device.shell.run(f"{_logcat(since)} | grep -F {quote(qnn_log.TAG)} | tail -n {LOG_LINES}")
        if error := qnn_log.failure(lines.stdout, device.info.name):
            raise error


def _misaligned(text: str, label: str) -> DeviceError | None:
    if not (found := _PAGE_SIZE.search(text)):
        return None
    return DeviceError(
        "aar-misaligned",
        f"The runtime's library is aligned for memory pages of {int(found[1]) >> 10} KB, so it cannot load "
        f"on {label}, whose pages have {int(found[2]) >> 10} KB. {apk.ALIGNMENT_REMEDY}",
    )


def excerpt(evidence: Evidence) -> str:
    """Indented lines to follow a message. The cause of a crash lies around its first report."""
    lines = [line for line in evidence.lines if not re.search(r": (at |\.\.\. \d+ more|Process: )", line)]
    report = next(
        (n for n, line in enumerate(lines) if re.search("FATAL EXC|Fatal signal", line)), len(lines)
    )
    first = max(0, min(report - 3, len(lines) - SHOWN_LINES))
    shown = [*([f"exit record: {evidence.exit.text}"] if evidence.exit else []), *lines[first:][:SHOWN_LINES]]
    return "".join(f"\n  {line[:300]}" for line in shown)
