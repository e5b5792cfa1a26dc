"""The faults that `Phone.fail` arms. Each is a stage, and what happens to the phone there."""

import json
import uuid

INSTALL_FAILURES = {
    "signature": "INSTALL_FAILED_UPDATE_INCOMPATIBLE: Existing package {package} signatures do not match "
    "newer version; ignoring!",
    "verification": "INSTALL_FAILED_VERIFICATION_FAILURE: Install not allowed for file:///data/app/vmdl1.tmp",
    "vendor": "INSTALL_FAILED_USER_RESTRICTED: Install canceled by user",
    "space": "INSTALL_FAILED_INSUFFICIENT_STORAGE: Failed to override installation location",
    "abi": "INSTALL_FAILED_NO_MATCHING_ABIS: Failed to extract native libraries, res=-113",
    "sdk": "INSTALL_FAILED_OLDER_SDK: Requires newer sdk version #26 (current version is #23)",
}


def _refuse_install(message):
    return lambda phone, package, *_: f"Failure [{message.format(package=package)}]"


def _end(phone, package, pid, record):
    """`record` is the exit record's reason, subreason, status and description."""
    phone.write(f"/lab/run/{package}.why", "|".join(record) + "\n")
    phone.run(f"kill -9 {pid}; while [ -e /proc/{pid} ]; do sleep 0.01; done")


def _crash(phone, package, pid, *_):
    lines = [
        "FATAL EXCEPTION: main",
        f"Process: {package}, PID: {pid}",
        "java.lang.IllegalStateException: injected by the lab",
        "\tat android.os.Looper.loop(Looper.java:294)",
    ]
    phone.log("E", "AndroidRuntime", *lines, pid=pid)
    _end(phone, package, pid, ("4 (APP CRASH(EXCEPTION))", "0 (UNKNOWN)", "0", "crash"))


def abort(phone, package, pid, message="assert failed (index < size): injected by the lab"):
    signal = "signal 6 (SIGABRT), code -1 (SI_QUEUE)"
    phone.log("F", "libc", f"Fatal {signal} in tid {pid} (round), pid {pid} ({package[-15:]})", pid=pid)
    tombstone = [
        "*** " * 15 + "***",
        f"Cmdline: {package}",
        f"pid: {pid}, tid: {pid}, name: round  >>> {package} <<<",
        f"{signal}, fault addr --------",
        f"Abort message: '{message}'",
        "backtrace:",
        "      #00 pc 000000000005b730  /apex/com.android.runtime/lib64/bionic/libc.so (abort+168)",
        f"      #01 pc 00000000004d1f0c  /data/app/{package}/base.apk!libexecutorch.so (et_pal_abort+8)",
    ]
    phone.log("F", "DEBUG", *tombstone, pid=int(pid) + 30000)
    _end(phone, package, pid, ("5 (APP CRASH(NATIVE))", "0 (UNKNOWN)", "6", "crash"))


def _out_of_memory(phone, package, pid, *_):
    kill = f"Kill '{package}' ({pid}), uid 10234, oom_score_adj 0 to free 4812340kB rss, 90124kB swap; "
    phone.log("I", "lowmemorykiller", kill + "reason: min watermark is breached even after kill")
    _end(phone, package, pid, ("3 (LOW_MEMORY)", "0 (UNKNOWN)", "0", "null"))


def _memory_limiter(phone, package, pid, *_):
    _end(phone, package, pid, ("13 (OTHER KILLS BY SYSTEM)", "0 (UNKNOWN)", "0", "MemoryLimiter:AnonSwap"))


def _edit_reply(edit):
    def strike(phone, package, pid, folder):
        for reply in phone.path(folder).glob("*.json"):
            reply.write_bytes(edit(reply.read_bytes()))

    return strike


def _with(**fields):
    return _edit_reply(lambda data: json.dumps(json.loads(data) | fields).encode())


def _not_found(phone, package, *_):
    return (
        f"Error type 3\nError: Activity class {{{package}/dev.pocketbench.app.BenchActivity}} does not exist."
    )


FAULTS = {
    **{f"install-{name}": ("install", _refuse_install(text)) for name, text in INSTALL_FAILURES.items()},
    "launch-error": ("launch", _not_found),
    "launch-blocked": ("launch", lambda *_: " "),  # Some vendors drop the launch without a word.
    "crash": ("round", _crash),
    "abort": ("round", lambda phone, package, pid, *_: abort(phone, package, pid)),
    "oom": ("round", _out_of_memory),
    "memory-limiter": ("round", _memory_limiter),
    "hang": ("round", lambda phone, package, pid, *_: phone.run(f"kill -STOP {pid}")),
    "cut-reply": ("pull", _edit_reply(lambda data: data[: len(data) // 2])),
    "stale-reply": ("pull", _with(job_id=uuid.UUID(int=1).hex)),
    "stale-build": ("pull", _with(build_id="another-build")),
    # These can strike at any stage.
    "unplug": ("round", lambda phone, *_: phone.unplug()),
    "server-restart": ("round", lambda phone, *_: phone.lab.restart_server()),
    "disk-full": ("push", lambda phone, *_: phone.fill_disk()),
}
