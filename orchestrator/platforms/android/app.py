"""One round in the app: launch it, watch it from the phone, read its reply, and leave nothing behind.

The activity gets its job's path as the extra `job`. It empties its external files folder, writes `<job
id>.json` there, and ends its process. A secondary user's folder is closed to the shell, so there the reply is
read from `content://APPLICATION_ID.replies/`. The APK's `versionName` is its build id.

The app is a release build, because a debuggable one runs its Java more slowly. It makes its inputs once,
because a runtime that is given none fills its own inside every call.
"""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.base import interrupts
from orchestrator.base.errors import DeviceError, PocketbenchError, TransientError
from orchestrator.base.protocol import Job, Reply, read_reply
from orchestrator.devices import App
from orchestrator.platforms.android import postmortem
from orchestrator.platforms.android.apk import ACTIVITY
from orchestrator.platforms.android.handset import Handset
from orchestrator.platforms.android.lease import EXPIRY_S
from orchestrator.platforms.android.shell import ShellTimeout, quote
from orchestrator.platforms.android.store import CLEAN_UP_TIMEOUT_S, JOBS, UNDO, make_folders

APPEAR_TIMEOUT_S = 15.0
TICKS_PER_S = 20
IDLE_S = 3
"""An app that has used no CPU for this long, beyond its job's own pauses, is looked into."""

_NO_LEASE, _NO_JOB_FILE, _NO_FILE = 70, 71, 72

# While the app is being timed, this starts no process: `read -t` is the shell's own sleep, and each tick is
# one `stat` of /proc. The reply's folder, which may be served by a daemon, is asked only four times a second,
# in case the app lingers. A line on standard error tells the host that the phone is still there.
_WATCH = f"""
nap() {{ read -r -t {1 / TICKS_PER_S} line; ticks=$((ticks + 1)); }}
end() {{ [ -e "$reply" ] && echo "reply $pid" && exec cat "$reply"; echo "$1 $pid"; exit; }}
ticks=0 used=-9 still=0
while [ -z "$pid" ]; do
    pid=$(pidof $package); pid=${{pid%% *}}
    [ -n "$pid" ] && break
    [ -e "$reply" ] || [ $ticks -ge {2 * TICKS_PER_S} ] && end absent
    nap
done
while [ -d /proc/$pid ]; do
    nap
    [ $((ticks % 5)) = 0 ] && [ -e "$reply" ] && break
    [ $((ticks % {TICKS_PER_S})) = 0 ] || continue
    echo >&2
    read -r stat </proc/$pid/stat || break
    set -- ${{stat##*\\) }}
    [ "$1" = Z ] && break
    now=$((${{12}} + ${{13}}))
    [ $((now - used)) -gt 1 ] && still=0 || still=$((still + 1))
    used=$now
    [ $still -ge $patience ] && end idle
done
end gone
"""


def reply_folder(user: int, package: str) -> str:
    return f"/storage/emulated/{user}/Android/data/{package}/files"


class AndroidApp(App):
    def __init__(self, device: Handset, package: str, build_id: str, stamps: Mapping[str, str]) -> None:
        self.device, self.package, self.build_id = device, package, build_id
        self.provenance = {"application_id": package, **stamps}

    def execute(self, job: Job, timeout_s: float, folder: Path) -> Reply:
        attempt = Round(self.device, self.package, job)
        try:
            attempt.launch()
            reply = read_reply(attempt.await_reply(timeout_s), job, self.build_id)
            postmortem.check_library_loaded(reply, self.device.info.name)
            postmortem.check_npu(reply, self.device, attempt.since)
            for name in reply.files():
                self.device.shell.save(attempt.reading(name), folder / name, f"read {name}")
        finally:
            attempt.clean_up()
        return reply


class Round:
    def __init__(self, device: Handset, package: str, job: Job) -> None:
        self.device, self.shell, self.package, self.job = device, device.shell, package, job
        self.user = device.user()
        self.folder = reply_folder(self.user, package)
        self.job_file = quote(f"{JOBS}/{job.id}.json")
        self.stop = f"am force-stop --user {self.user} {package}"
        # A reply holds the model's outputs, or what it made of the prompt.
        self.undo = f"{self.stop}; rm -f {self.folder}/{quote(job.id)}* || true"
        self.pid: int | None = None
        self.since = "0"

    def launch(self) -> None:
        script = f"""
            {self.device.lease_test()} || exit {_NO_LEASE}
            {make_folders(JOBS, UNDO)} && cat >{self.job_file} && chmod 644 {self.job_file} &&
                echo {quote(self.undo)} >{UNDO}/app || exit {_NO_JOB_FILE}
            pidof {self.package} >/dev/null && {self.stop}
            echo "since ${{EPOCHREALTIME:-$(date +%s)}}"
            am start --user {self.user} -n {self.package}/{ACTIVITY} --es job {self.job_file} 2>&1"""
        done = self.shell.run(script, stdin=self.job.model_dump_json().encode())
        if done.exit_code == _NO_LEASE:
            raise self.shell.lost("its lock lapsed")
        if done.exit_code == _NO_JOB_FILE:
            raise self.shell.failure("write the job", done.stderr)
        if found := re.search(r"^since (\d+(?:\.\d+)?)$", done.stdout, re.MULTILINE):
            self.since = found[1]
        # `am` reports most failures only in its text.
        refusal = re.search(
            r"^(Error(?! type)|.*Exception|Warning: Activity not started).*", done.stdout, re.M
        )
        if refusal or done.exit_code:
            raise TransientError(
                "app-launch-failed",
                f"{self.shell.label} did not start the app: {refusal[0] if refusal else done.stdout[-300:]} "
                f"Unlock the phone once if it has just restarted, and check it with: pocketbench doctor -d "
                f"{quote(self.shell.device_id)}",
            )

    def await_reply(self, timeout_s: float) -> str:
        started, job = time.monotonic(), self.job
        pauses_ns = job.sleep_before_run_ns + job.sleep_between_iterations_ns + job.sleep_before_profile_ns
        pauses_ns += sum(window.duration_ns for window in job.windows if window.kind == "idle")
        patience_s = IDLE_S + round((job.launch_hold_ns + pauses_ns) / 1e9)
        while True:
            state, text = self._watch(started + timeout_s - time.monotonic(), patience_s)
            if state == "reply" or (text := self._ask_for_reply(state)):
                return text
            if state == "gone":
                raise postmortem.explain(self.device, self.package, self.pid, self.since)
            evidence = postmortem.gather(self.device, self.package, self.pid, self.since)
            # After a Java crash the process may live on behind the system's dialog.
            if evidence.crashed or evidence.exit or evidence.killed_for_memory:
                if text := self._ask_for_reply("gone"):
                    return text
                raise postmortem.verdict(evidence, self.shell.label, self.shell.device_id)
            waited_s = time.monotonic() - started
            if self.pid is None and waited_s >= min(APPEAR_TIMEOUT_S, timeout_s):
                raise self._never_appeared()
            if state == "idle" and self._activity_is_missing():
                raise self._never_appeared()
            if state == "late":
                raise DeviceError(
                    "app-hung",
                    f"The app gave no reply on {self.shell.label} within {timeout_s:.0f} s, and was "
                    "stopped. If a round can really take longer, raise --round-timeout."
                    + postmortem.excerpt(evidence),
                )
            patience_s *= 1 if state == "absent" else 4

    def reading(self, name: str) -> str:
        """A script that prints a file of the app's. Its provider serves what the shell cannot read."""
        path = quote(f"{self.folder}/{name}")
        return f"""[ -r {path} ] && exec cat {path}
            [ ! -e {path} ] && ls {self.folder}/ >/dev/null 2>&1 && exit {_NO_FILE}
            {self.asking_provider(name)}"""

    def asking_provider(self, name: str) -> str:
        return f"content read --user {self.user} --uri {quote(f'content://{self.package}.replies/{name}')}"

    def clean_up(self) -> None:
        """Never raises: a whole reply stands even if the phone is unplugged now, and its lease tidies up."""
        # Without the lease, the app that is running may be someone else's.
        script = f"""{self.device.lease_test()} || exit
            {self.undo}; rm -f {UNDO}/app {self.job_file}"""
        with interrupts.shielded(), suppress(PocketbenchError):
            self.shell.run(script, CLEAN_UP_TIMEOUT_S)

    def _watch(self, timeout_s: float, patience_s: int) -> tuple[str, str]:
        """`reply` and its text; or `gone`, `idle`, `absent` (no process yet) or `late`."""
        reply = quote(f"{self.folder}/{self.job.id}.json")
        script = f"package={self.package} reply={reply} pid={self.pid or ''} patience={patience_s}{_WATCH}"
        deadline = time.monotonic() + timeout_s
        with self.shell.start(script) as process:
            try:
                done = process.wait(timeout_s, silence_s=EXPIRY_S)
            except ShellTimeout:
                if time.monotonic() < deadline:
                    raise
                self.pid = self.pid or _number(self.shell.run(["pidof", self.package]).stdout)
                return "late", ""
        head, _, text = done.stdout.partition("\n")
        state, _, pid = head.partition(" ")
        if state not in ("reply", "gone", "idle", "absent"):
            raise self.shell.lost("the shell that watched the app was killed")
        self.pid = _number(pid)
        return ("gone" if done.exit_code else state), text

    def _ask_for_reply(self, state: str) -> str:
        # Asking the provider starts the app's process, which would then pass for the launch.
        if state == "absent" and self.user == 0:
            return ""
        done = self.shell.run(self.reading(f"{self.job.id}.json"))
        return done.stdout if done.exit_code == 0 and done.stdout.startswith("{") else ""

    def _activity_is_missing(self) -> bool:
        dump = self.shell.run("dumpsys activity activities").stdout
        return "ActivityRecord{" in dump and f" {self.package}/" not in dump

    def _never_appeared(self) -> DeviceError:
        return DeviceError(
            "app-not-shown",
            f"{self.shell.label} accepted the launch, but the app never appeared. Unlock the phone. On a "
            'Xiaomi phone, allow the app "Show on Lock screen" and "Display pop-up windows while running in '
            'the background", and turn on "USB debugging (Security settings)". Or pass --runner shell, which '
            "needs no screen.",
        )


def _number(text: str) -> int | None:
    found = re.match(r"[0-9]+", text)
    return int(found[0]) if found else None
