"""For the self-test: each fact about Android that this package relies on, tried on a real phone.

A fact whose failure breaks runs or could falsify a number is an error. One whose failure only costs an
explanation, a sensor or an option is a warning.
"""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal

from orchestrator.base import interrupts
from orchestrator.base.errors import UnsupportedError
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Environment, Job, read_reply
from orchestrator.devices import App, Check
from orchestrator.options import ConditionOptions
from orchestrator.platforms import cores
from orchestrator.platforms.android import app as android_app
from orchestrator.platforms.android import conditions, memory_and_heat, postmortem, store
from orchestrator.platforms.android.handset import Handset
from orchestrator.platforms.android.shell import sections
from orchestrator.platforms.android.store import JOBS, make_folders

THERMAL_SDK, EXIT_RECORD_SDK = 29, 30
PROBE_TIMEOUT_S = 120.0
REPORT = "Attach the self-test's bundle to a bug report."


def verify(device: Handset, get_app: Callable[[], App], progress: Progress) -> list[Check]:
    with progress.task("Self-test: what we assume of Android"):
        with device.leased():
            checks = [*_shell(device), *_files(device), *_sensors(device), *_cpus(device)]
            app = get_app()
            if isinstance(app, android_app.AndroidApp):  # The shell runner has no activity and no provider.
                checks += _app(device, app)
            dropped = device.drop_page_cache([])
        fixed = False
        with suppress(UnsupportedError), device.session(ConditionOptions(fixed_performance=True)):
            fixed = True
    return [
        *checks,
        _fact("page cache", dropped, "the shell can drop it", "--cold cannot be honoured"),
        _fact("fixed performance", fixed, "the phone accepts it", "--fixed-performance cannot be honoured"),
    ]


def _fact(
    name: str, held: object, fact: str, cost: str, status: Literal["warning", "error"] = "warning"
) -> Check:
    if held:
        return Check(name, "ok", fact)
    return Check(name, status, f"not so here: {fact}. So {cost}", REPORT if status == "error" else None)


def _shell(device: Handset) -> Iterator[Check]:
    shell, text = device.shell, "a b 'c' \"d\" $(e) `f` \\n; # & 手机\n-g"
    done = shell.run("echo out; echo err >&2; exit 7")
    held = (done.exit_code, done.stdout, done.stderr) == (7, "out\n", "err\n")
    yield _fact("exit codes", held, "they and standard error arrive", "failures go unseen", "error")
    held = shell.run(["print", "-rn", "--", text]).stdout == text
    yield _fact("quoting", held, "any text reaches the shell as it is", "names may be mangled", "error")
    with shell.start("read -r -t 0.3 line; echo done") as process:
        started = time.monotonic()
        held = not process.wait(PROBE_TIMEOUT_S).stderr and time.monotonic() - started > 0.2
    yield _fact(
        "shell sleep", held, "`read -t` sleeps", "watching the app would take a core from it", "error"
    )
    held = shell.run("flock -n 0 </data/local/tmp").exit_code == 1
    yield _fact("phone's lock", held, "flock keeps a second run out", "another machine could disturb a run")


def _files(device: Handset) -> Iterator[Check]:
    data, path = bytes(range(256)) * 4, f"{JOBS}/self-test"
    stamp = f"stat -c '%s %z' {path}"
    first = device.shell.run(f"{make_folders(JOBS)} && cat >{path} && {stamp}", stdin=data).stdout
    digest = device.shell.run(f"cat {path} | md5sum").stdout
    held = digest.startswith(hashlib.md5(data, usedforsecurity=False).hexdigest())
    yield _fact("checksums", held, "bytes arrive whole and md5sum agrees", "no push can be verified", "error")
    interrupts.pause(1.1)
    second = device.shell.run(f"cat >{path} && {stamp}; rm -f {path}", stdin=data[::-1]).stdout
    held = first.startswith(f"{len(data)} ") and first != second
    yield _fact(
        "change times", held, "a write moves a file's times", "a damaged model could be trusted", "error"
    )
    held = store.parse_free_bytes(device.shell.run(store.FREE_SPACE).stdout) is not None
    yield _fact("free space", held, "`stat -f` gives it", "a full phone shows only when a push fails")


def _sensors(device: Handset) -> Iterator[Check]:
    output = device.shell.run(conditions.script(device.sdk)).stdout
    now = conditions.parse(output)
    if device.sdk >= THERMAL_SDK:
        held = now.thermal_status is not None
        yield _fact("thermal status", held, "the thermal service gives one", "throttling may go unseen")
    skin, battery = now.temperatures.get("skin"), now.temperatures.get("battery")
    held = now.temperature is not None and abs((skin or battery or 0) - (battery or skin or 0)) < 20
    yield _fact(
        "temperatures", held, "skin or battery reads in °C, and they agree", "waits for heat may be wrong"
    )
    yield from memory_and_heat.of_the_shell(output, device.sdk)
    yield _fact("power saving", now.power_saving is not None, "the setting can be read", "it may go unseen")
    clocks = sections(output).get("clocks", "").split()
    held = bool(clocks) and all(word.isdecimal() and 100_000 <= int(word) <= 10_000_000 for word in clocks)
    yield _fact(
        "clocks", held, "each core's cap and top are readable, in kHz", "a capped clock may go unseen"
    )


def _cpus(device: Handset) -> Iterator[Check]:
    layout = cores.analyze(device.cpu_snapshot())
    cost = f"the default of {layout.default_threads} threads is a guess: {'; '.join(layout.doubts)}"
    yield _fact("core designs", layout.certain, "the files name a known design for each cluster", cost)


def _app(device: Handset, app: android_app.AndroidApp) -> Iterator[Check]:
    job = Job(kind="probe")
    name, probe = f"{job.id}.json", android_app.Round(device, app.package, job)
    try:
        probe.launch()
        text = probe.await_reply(PROBE_TIMEOUT_S)
        reply = read_reply(text, job, app.build_id)
        direct = device.shell.run(f"cat {probe.folder}/{name}").stdout == text
        served = device.shell.run(probe.asking_provider(name)).stdout == text
    finally:
        probe.clean_up()
    yield Check("app's files", "ok", "the app reads the job from /data/local/tmp")
    if probe.user == 0:
        yield _fact("reply folder", direct, "the shell reads it", "each round waits for the app's provider")
    yield _fact("reply provider", served, "`content read` gives the reply", "secondary users cannot run")
    yield _fact("app's process", probe.pid, "pidof finds it", "a crash may be noticed late")
    yield from _situation(device, reply.environment)
    yield from memory_and_heat.of_the_app(reply)

    interrupts.pause(max(postmortem.RECORD_DELAYS_S))
    parts = sections(device.shell.run(postmortem.script(app.package, probe.since)).stdout)
    held = re.search(rf"Start proc \d+:{re.escape(app.package)}/", parts.get("log", "")) is not None
    yield _fact("log", held, "logcat shows the launch", "a crash may go unexplained")
    if device.sdk >= EXIT_RECORD_SDK:
        held = any(
            probe.pid in (None, record.pid) for record in postmortem.parse_exits(parts.get("exits", ""))
        )
        yield _fact("exit record", held, "`dumpsys activity exit-info` has it", "a kill may go unexplained")


def _situation(device: Handset, seen: Environment) -> Iterator[Check]:
    held = not seen.behind(device.info.emulated)
    fact = f"the app is in front (cpuset {seen.cpuset or 'unknown'}, CPUs {seen.cpus_allowed or 'unknown'})"
    yield _fact("foreground", held, fact, "it may be kept off the fast cores", "error")
    yield _fact(
        "release build", not seen.debuggable, "the app is not debuggable", "its Java runs slowly", "error"
    )
    now = device.conditions()
    levels = (now.battery_percent, seen.battery_percent)
    held = None in levels or abs((levels[0] or 0) - (levels[1] or 0)) <= 2
    held = held and (None in (now.power_saving, seen.power_saving) or now.power_saving == seen.power_saving)
    yield _fact(
        "battery readings", held, "the shell and the app agree on them", "their warnings may be wrong"
    )
