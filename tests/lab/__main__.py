"""python -m tests.lab [--phones N] -- COMMAND...: run a command with virtual phones attached."""

import argparse
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.lab import LabUnavailable

EXIT_NO_LAB, EXIT_NOT_FOUND = 125, 127


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__.partition(": ")[2])
    parser.add_argument("--phones", type=int, default=1, metavar="N", help="Android phones (default 1)")
    parser.add_argument("--iphones", type=int, default=0, metavar="N", help="iPhones (default 0)")
    parser.add_argument("--no-app", action="store_true", help="do not install the app")
    parser.add_argument("--heat", action="store_true", help="the phones warm up under load, and throttle")
    parser.add_argument("--hot-cores", action="store_true", help="each round leaves only the cores hot")
    parser.add_argument("--swapped-mb", type=int, default=0, metavar="MB", help="the app has this in swap")
    parser.add_argument("--gpu-mb", type=int, default=0, metavar="MB", help="the app has this on the GPU")
    parser.add_argument(
        "--launch-boost", action="store_true", help="the phones claim to be real, and speed up after a launch"
    )
    parser.add_argument("--power", choices=("rails", "gauge"), help="where the phones show what they draw")
    parser.add_argument(
        "--soc", metavar="MODEL", help="the phones' chip, such as SM8650, with a stand-in NPU"
    )
    parser.add_argument("--call-ms", type=float, metavar="MS", help="a call sleeps, and runs no model")
    parser.add_argument("command", nargs="+", metavar="COMMAND")
    arguments = parser.parse_args()
    if not (0 <= arguments.phones <= 64 and 0 <= arguments.iphones <= 64):
        parser.error("--phones and --iphones must lie between 0 and 64")
    return arguments


def run(command):
    # Last, so that `pocketbench` is found even when its environment is not activated.
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    try:
        child = subprocess.Popen(command)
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
    for stream in range(3):
        with suppress(OSError):  # Not a terminal, or not ours.
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False


def main():
    arguments = parse()
    if sys.platform != "linux":
        raise LabUnavailable("the lab needs Linux")
    from tests.lab import network, npu
    from tests.lab.lab import Lab

    network.gain_rights()
    with Lab() as lab, lab.network.entered(), ExitStack() as stack:
        for _ in range(arguments.phones):
            boost = {"emulated": False, "launch_boost": True} if arguments.launch_boost else {}
            chip = npu.soc(arguments.soc) if arguments.soc else {}
            phone = lab.add_phone(app=not arguments.no_app, call_ms=arguments.call_ms, **boost, **chip)
            if arguments.power:
                phone.set(power=arguments.power, charging=arguments.power != "gauge")
            if arguments.heat:
                phone.heat()
            if arguments.hot_cores:
                phone.heat_cores()
            phone.set(swapped_mb=arguments.swapped_mb, gpu_mb=arguments.gpu_mb)
        for name, value in lab.environment().items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if arguments.iphones:
            from tests.lab import ios

            (lab.folder / "mac").mkdir()
            os.environ |= stack.enter_context(ios.attached(arguments.iphones, lab.folder / "mac")).environment
        return run(arguments.command)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabUnavailable as error:
        print(f"lab: {error}", file=sys.stderr)
        sys.exit(EXIT_NO_LAB)
