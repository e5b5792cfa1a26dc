"""ExecuTorch's own benchmark app on a phone: one launch, and the file that it then writes."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base.errors import DeviceError, TransientError
from orchestrator.base.progress import Progress
from orchestrator.platforms.android import packages, postmortem
from orchestrator.platforms.android.handset import Handset
from orchestrator.platforms.android.shell import ShellTimeout, quote

PACKAGE = "org.pytorch.minibench"
RESULTS = "files/benchmark_results.json"

_EXTRA_FLAGS = {str: "--es", int: "--ei", float: "--ef"}
_GONE = 3

# The process outlives its activity, and the file is written in place: so wait for the list's last bracket.
# Each look starts a process, and so is rare enough not to disturb the work.
_WAIT = f"""
    while :; do
        [ -d /proc/$pid ]; gone=$?
        text=$($as_app cat {RESULTS} 2>/dev/null)
        case $text in *\\]) print -r -- "$text"; exit 0;; esac
        [ $gone = 0 ] || exit {_GONE}
        sleep 0.5
    done"""


@dataclass(frozen=True)
class Finished:
    results: str
    cpuset: str
    """Just after the launch."""


class Minibench:
    def __init__(self, device: Handset) -> None:
        self._device = device

    @property
    def _as_app(self) -> str:
        user = self._device.user()
        return f"run-as {PACKAGE}" + (f" --user {user}" if user else "")

    def get_ready(self, apk: Path | None, progress: Progress) -> str:
        """Install `apk`, if there is one, and return the installed app's version."""
        device = self._device
        if apk:
            packages.install(device, apk, progress, PACKAGE)
        version = packages.version_name(device, PACKAGE)
        if version is None:
            raise DeviceError(
                "minibench-missing",
                f"{PACKAGE} is not installed on {device.info.name}. Build the debug app in ExecuTorch's "
                "extension/benchmark/android/benchmark and give it with --apk, or leave out --runner.",
            )
        return version

    def run(self, extras: Mapping[str, str | int | float], timeout_s: float) -> Finished:
        device = self._device
        stop = f"am force-stop --user {device.user()} {PACKAGE}"
        with device.undoing("minibench", stop):
            self._forget_results(stop)
            since, pid, cpuset = self._launch(extras)
            try:
                script = f"pid={pid or 'none'} as_app={quote(self._as_app)}{_WAIT}"
                done = device.shell.run(script, timeout_s)
            except ShellTimeout:
                device.shell.run("true")  # Raises if it is the phone, and not the app, that is stuck.
                raise DeviceError(
                    "app-hung",
                    f"minibench wrote no result on {device.info.name} within {timeout_s:.0f} s, and was "
                    "stopped. "
                    "If it can really take longer, raise --round-timeout.",
                ) from None
            if done.exit_code:
                raise postmortem.explain(device, PACKAGE, pid, since)
        return Finished(done.stdout, cpuset)

    def _forget_results(self, stop: str) -> None:
        """Its file names no run, so the only proof that it is new is that it was absent before."""
        check = f"rm -f {RESULTS}; [ -e {RESULTS} ] || echo absent"
        done = self._device.shell.run(f"{stop}; {self._as_app} sh -c {quote(check)}")
        if done.stdout.split()[-1:] != ["absent"]:
            cause = " ".join((done.stderr + done.stdout).split())[:200]
            raise DeviceError(
                "minibench-unreadable",
                f"Cannot reach minibench's files on {self._device.info.name} ({cause}). Its results can be "
                "read only from a debug build: install one with --apk, or leave out --runner.",
            )

    def _launch(self, extras: Mapping[str, str | int | float]) -> tuple[str, int | None, str]:
        argv = [
            "am",
            "start",
            "-W",
            "--user",
            str(self._device.user()),
            "-n",
            f"{PACKAGE}/.BenchmarkActivity",
        ]
        for name, value in extras.items():
            argv += [_EXTRA_FLAGS[type(value)], name, str(value)]
        # The app does not wake the screen itself, and behind a dark one it is kept off the fast cores.
        script = f"""input keyevent KEYCODE_WAKEUP >/dev/null 2>&1
            echo $EPOCHREALTIME; {shlex.join(argv)} >&2
            set -- $(pidof {PACKAGE}); echo "$1"; echo "$(cat /proc/${{1:-none}}/cpuset 2>/dev/null)" """
        done = self._device.shell.run(script, 120)
        # `am` ends with 0 even when it fails.
        refusals = [
            line for line in done.stderr.splitlines() if line.startswith(("Error", "Warning: Activity"))
        ]
        lines = done.stdout.splitlines()
        if refusals or len(lines) != 3:
            raise TransientError(
                "app-launch-failed",
                f"minibench did not start on {self._device.info.name}: "
                f"{(refusals or [done.stderr])[-1][:300]} "
                "Unlock the phone and run again.",
            )
        since, pid, cpuset = lines
        return since or "0", int(pid) if pid.isdecimal() else None, cpuset
