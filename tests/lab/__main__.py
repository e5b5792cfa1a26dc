"""python -m tests.lab [--phones N] -- COMMAND...: run a command with virtual phones attached."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from orchestrator import storage
from tests.lab import LabUnavailable

EXIT_NO_LAB, EXIT_NOT_FOUND = 125, 127


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__.partition(": ")[2])
    parser.add_argument("--phones", type=int, default=1, metavar="N", help="Android phones (default 1)")
    parser.add_argument("--no-app", action="store_true", help="do not install the app")
    parser.add_argument("--heat", action="store_true", help="the phones warm up under load, and throttle")
    parser.add_argument("--call-ms", type=float, metavar="MS", help="a call sleeps, and runs no model")
    parser.add_argument("command", nargs="+", metavar="COMMAND")
    arguments = parser.parse_args()
    if not 0 <= arguments.phones <= 64:
        parser.error("--phones must lie between 0 and 64")
    return arguments


def keep_builds_apart():
    """An APK built here holds no dex, so it must not reach the cache that a real phone is served from."""
    from tests.lab import kernel, tools

    ours, theirs = tools.CACHE / "apps", storage.cache() / "apps"
    for folder in (ours, theirs):
        folder.mkdir(parents=True, exist_ok=True)
    kernel.call("unshare", kernel.NEW_MOUNTS)
    kernel.mount("", "/", flags=kernel.RECURSIVE | kernel.PRIVATE)
    kernel.bind(ours, theirs)


def run(command, variables):
    variables = {name: value for name, value in (os.environ | variables).items() if value is not None}
    # Last, so that `pocketbench` is found even when its environment is not activated.
    variables["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    try:
        child = subprocess.Popen(command, env=variables)
    except OSError as error:
        print(f"lab: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return EXIT_NOT_FOUND

    def forward(number, _):
        if not (number == signal.SIGINT and in_foreground()):  # The terminal tells the whole group.
            child.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, forward)
    code = child.wait()
    return code if code >= 0 else 128 - code


def in_foreground():
    return any(os.isatty(stream) and os.tcgetpgrp(stream) == os.getpgrp() for stream in range(3))


def main():
    arguments = parse()
    if sys.platform != "linux":
        raise LabUnavailable("the lab needs Linux")
    from tests.lab import network
    from tests.lab.lab import Lab

    network.gain_rights()
    keep_builds_apart()
    with Lab() as lab, lab.network.entered():
        for _ in range(arguments.phones):
            phone = lab.add_phone(app=not arguments.no_app, call_ms=arguments.call_ms)
            if arguments.heat:
                phone.heat()
        return run(arguments.command, lab.environment())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabUnavailable as error:
        print(f"lab: {error}", file=sys.stderr)
        sys.exit(EXIT_NO_LAB)
