"""devicectl. The envelope, the device list, and the install, launch and locked results follow real captures.
The progress lines, the failed listing, the missing file and the owner of new folders follow what other
projects saw on real devices. The other results and error texts are synthetic, worded after users' reports."""

import argparse
import json
import plistlib
import re
import sys
import zipfile
from datetime import UTC, datetime
from pathlib import Path

CONTAINER = ("--device", "--domain-type", "--domain-identifier")
PROGRESS = (
    "Acquired tunnel connection to device.",
    "Enabling developer disk image services.",
    "Acquired usage assertion.",
)


class Failure(Exception):
    """Takes the code, then the descriptions from the outermost error inwards."""

    def document(self):
        code, *descriptions = self.args
        error = None
        for depth, description in reversed(list(enumerate(descriptions))):
            key = "NSLocalizedFailureReason" if depth else "NSLocalizedDescription"
            details = {key: {"string": description}} | (
                {"NSUnderlyingError": {"error": error}} if error else {}
            )
            error = {
                "code": 1 if depth else code,
                "domain": "com.apple.dt.CoreDeviceError",
                "userInfo": details,
            }
        return error

    def console(self):
        code, description = self.args[:2]
        return f"ERROR: {description} (com.apple.dt.CoreDeviceError error {code}.)"


class ListingFailure(Failure):
    """The same for a missing folder, for a locked phone, and now and then for no reason."""

    TEXT = (
        "This operation could not be performed due to an error in StreamingAction: The system failed to get "
        "a list of files on the remote device."
    )

    def document(self):
        details = {"NSDebugDescription": {"string": self.TEXT}}
        return {"code": 3, "domain": "CoreDevice.ActionError", "userInfo": details}

    def console(self):
        return (
            "ERROR: The operation couldn’t be completed. (CoreDevice.ActionError error 3.)\n"
            f"       NSDebugDescription = {self.TEXT}"
        )


def main(mac, arguments):
    command = next(name for name in COMMANDS if arguments[: len(name.split())] == name.split())
    action, flags, switches = COMMANDS[command]
    if major(mac["xcode"]) < 16 and "--console" in arguments:
        print("Error: Unknown option '--console'", file=sys.stderr)
        return 64
    parser = argparse.ArgumentParser(f"devicectl {command}", allow_abbrev=False)
    for flag in (*flags, "--json-output"):
        parser.add_argument(flag, required=True)
    for switch in switches:
        parser.add_argument(switch, action="store_true")
    parser.add_argument("operands", nargs=argparse.REMAINDER)
    given = parser.parse_args(arguments[len(command.split()) :])
    info = {
        "arguments": ["devicectl", *arguments],
        "commandType": "devicectl." + command.replace(" ", "."),
        "jsonVersion": mac["json_version"],
        "version": "443.24",
    }
    try:
        result = action(mac, connect(mac, given.device) if "--device" in flags else None, given)
        document = {"info": info | {"outcome": "success"}, "result": result}
    except Failure as failure:
        print(failure.console(), file=sys.stderr)
        document = {"info": info | {"outcome": "failed"}, "error": failure.document()}
    Path(given.json_output).write_text(json.dumps(document, indent=2), encoding="utf-8")
    return int("error" in document)


def connect(mac, udid):
    phone = mac.device(udid)
    if not phone or not phone["plugged"] or major(phone["os"]) < 17:
        raise Failure(
            1011, "CoreDeviceService was unable to locate a device matching the requested identifier."
        )
    if not phone["paired"]:
        raise Failure(2, "The device must be paired before it can be connected.")
    if not phone["developer_mode"]:
        raise Failure(10005, "The operation failed because Developer Mode is disabled.")
    for line in PROGRESS:
        print(f"{datetime.now():%H:%M:%S}  {line}", flush=True)
    return phone


def major(version):
    return int(version.partition(".")[0])


def entry(phone, json_version):
    hardware = {
        "deviceType": "iPhone", "marketingName": phone["model"], "platform": "iOS", "udid": phone.udid,
        "productType": "iPhone16,1", "reality": "simulated" if phone["simulated"] else "virtual",
    }  # fmt: skip
    pairing = "unsupported" if major(phone["os"]) < 17 else "paired" if phone["paired"] else "unpaired"
    tunnel = "disconnected" if phone["plugged"] else "unavailable"
    mode = "enabled" if phone["developer_mode"] else "disabled"
    name = "Tester’s iPhone"
    if json_version < 5:
        layout = {
            "connectionProperties": {
                "pairingState": pairing,
                "transportType": "wired",
                "tunnelState": tunnel,
            },
            "deviceProperties": {"name": name, "osVersionNumber": phone["os"], "developerModeStatus": mode},
            "hardwareProperties": hardware,
        }
    else:
        properties = {
            "connection": {"pairingState": pairing, "transportType": "wired", "state": tunnel},
            "hardware": hardware,
            "software": {"osVersionNumber": {"stringValue": phone["os"]}},
            "state": {"name": name, "bootState": "booted", "developerModeStatus": {mode: {"mode": 1}}},
        }
        layout = {"properties": properties}
    return layout | {
        "identifier": f"C0DE0000-0000-4000-8000-{phone.udid[-12:]}",
        "visibilityClass": "default",
    }


def list_devices(mac, _, given):
    if mac["listing_fails"] or int(given.timeout) < 5:
        raise Failure(10002, "Failed to list devices")
    version = mac["json_version"]
    return {"devices": [entry(d, version) for d in mac.devices() if version >= 5 or not d["simulated"]]}


def list_apps(mac, phone, given):
    keys = {
        "bundleIdentifier": "CFBundleIdentifier",
        "bundleVersion": "CFBundleVersion",
        "name": "CFBundleName",
    }
    return {"apps": [{ours: app[theirs] for ours, theirs in keys.items()} for app in phone.apps()]}


def lock_state(mac, phone, given):
    return {"passcodeRequired": phone["locked"], "unlockedSinceBoot": True}


def install(mac, phone, given):
    with zipfile.ZipFile(*given.operands) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"Payload/[^/]+\.app/[^/]+", name)]
        members = {Path(name).name: archive.read(name) for name in names}
    needed = plistlib.loads(members["Info.plist"])["MinimumOSVersion"]
    failed = "Failed to install the app on the device."
    if major(phone["os"]) < major(needed):
        too_low = (
            f"The system version is lower than the minimum OS version. Have {phone['os']}; need {needed}"
        )
        raise Failure(3002, failed, too_low)
    profile = plistlib.loads(re.search(rb"<\?xml.*</plist>", members["embedded.mobileprovision"], re.S)[0])
    if profile["ExpirationDate"].replace(tzinfo=UTC) < datetime.now(UTC):
        raise Failure(3002, failed, "0xe8008011 (This provisioning profile has expired.)")
    if phone.udid not in profile["ProvisionedDevices"]:
        raise Failure(
            3002, failed, "0xe8008012 (This provisioning profile cannot be installed on this device.)"
        )
    return {"installedApplications": [{"bundleID": phone.install(members)}]}


def inside(phone, given, path, must_exist=True):
    assert given.domain_type == "appDataContainer" and not Path(path).is_absolute()
    container = phone.container(given.domain_identifier)
    if not (container / path if must_exist else container).exists():
        raise Failure(7000, f"Failed to retrieve the file node for {path}")
    return container / path


def list_files(mac, phone, given):
    folder = phone.container(given.domain_identifier) / given.subdirectory
    if phone["locked"] or phone.strikes("failed_listings") or not folder.is_dir():
        raise ListingFailure
    files = [
        {
            "name": path.name,
            "relativePath": str(path.relative_to(folder)),
            "metadata": {"size": path.stat().st_size},
            "resources": {"isDirectory": path.is_dir()},
        }
        for path in folder.rglob("*")
    ]
    return {"domain": given.domain_type, "domainIdentifier": given.domain_identifier, "files": files}


def copy_to(mac, phone, given):
    target = inside(phone, given, given.destination, must_exist=False)
    phone.copy_as_root(Path(given.source), target)
    with target.open("r+b") as file:
        if target.stat().st_size > phone["free_bytes"]:
            file.truncate(phone["free_bytes"])
            raise Failure(7000, "The specified file could not be transferred.", "No space left on device")
        if Path(given.source).name != "job.json" and phone.strikes("damaged_copies"):
            file.write(b"?")
    return {"destination": target.as_uri()}


def copy_from(mac, phone, given):
    if phone.strikes("failed_fetches"):
        raise Failure(7000, "The specified file could not be transferred.")
    content = inside(phone, given, given.source).read_bytes()
    Path(given.destination).write_bytes(
        content[: len(content) // 2] if phone.strikes("cut_replies") else content
    )
    return {"destination": Path(given.destination).as_uri()}


def launch(mac, phone, given):
    bundle_id, *arguments = given.operands
    failed = "The application failed to launch."
    denied = "The request was denied by service delegate (SBMainWorkspace) for reason: "
    if not phone.bundle(bundle_id).exists():
        raise Failure(10002, failed, f"The requested application {bundle_id} is not installed.")
    if phone["locked"]:
        cause = f"Unable to launch {bundle_id} because the device was not, or could not be, unlocked"
        raise Failure(10002, failed, f'{denied}Locked ("{cause}").', cause)
    if not phone["trusted"]:
        cause = (
            f"Unable to launch {bundle_id} because it has an invalid code signature, inadequate entitlements "
            "or its profile has not been explicitly trusted by the user"
        )
        raise Failure(10002, failed, f'{denied}Security ("{cause}").', cause)
    assert given.console and (given.terminate_existing or not phone.running)
    phone.terminate()

    def announce(_):
        print(f"Launched application with {bundle_id} bundle identifier.")
        print("Waiting for the application to terminate…", flush=True)

    code = phone.run(mac, bundle_id, arguments, announce)
    if code is None:
        raise Failure(1, "Internal logic error: Connection was invalidated", "Transport error")
    print(
        f"App terminated due to signal {-code}."
        if code < 0
        else f"The app terminated with the exit code {code}."
    )
    return {"launchOptions": {"arguments": arguments}}


COMMANDS = {
    "list devices": (list_devices, ["--timeout"], []),
    "device info apps": (list_apps, ["--device"], []),
    "device info lockState": (lock_state, ["--device"], []),
    "device info files": (list_files, [*CONTAINER, "--subdirectory"], []),
    "device install app": (install, ["--device"], []),
    "device copy to": (copy_to, [*CONTAINER, "--source", "--destination"], []),
    "device copy from": (copy_from, [*CONTAINER, "--source", "--destination"], []),
    "device process launch": (launch, ["--device"], ["--terminate-existing", "--console"]),
}
