"""simctl. The device list follows a real capture; the rest is synthetic."""

import json
import sys
from pathlib import Path


def main(mac, arguments):
    if arguments == ["list", "devices", "--json"]:
        print(json.dumps({"devices": runtimes(mac)}, indent=2))
        return 0
    command, udid, *operands = [word for word in arguments if not word.startswith("-")]
    simulator = mac.device(udid)
    if command == "bootstatus":
        simulator.set(booted="-b" in arguments)
    elif not simulator["booted"]:
        return fail("com.apple.CoreSimulator.SimError", 405, "Unable to lookup in current state: Shutdown")
    elif command == "install":
        members = {path.name: path.read_bytes() for path in Path(*operands).iterdir()}
        assert members["Pocketbench"] == b"iphonesimulator"
        simulator.install(members)
    elif not simulator.bundle(operands[0]).exists():
        return fail("NSPOSIXErrorDomain", 2, "No such file or directory")
    elif command == "get_app_container":
        print({"app": simulator.bundle, "data": simulator.container}[operands[1]](operands[0]))
    elif command == "terminate":
        simulator.terminate()
    else:
        assert arguments[:3] == ["launch", "--console", "--terminate-running-process"], arguments
        simulator.terminate()
        simulator.run(mac, operands[0], operands[1:], lambda pid: print(f"{operands[0]}: {pid}", flush=True))
    return 0


def runtimes(mac):
    found = {}
    for device in mac.devices():
        if device["simulated"]:
            runtime = "com.apple.CoreSimulator.SimRuntime.iOS-" + device["os"].replace(".", "-")
            state = "Booted" if device["booted"] else "Shutdown"
            entry = {"udid": device.udid, "name": device["model"], "state": state, "isAvailable": True}
            found.setdefault(runtime, []).append(entry)
    return found


def fail(domain, code, text):
    print(f"An error was encountered processing the command (domain={domain}, code={code}):", file=sys.stderr)
    print(text, file=sys.stderr)
    return code % 256
