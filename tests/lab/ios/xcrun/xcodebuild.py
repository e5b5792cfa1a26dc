"""xcodebuild: reads the generated project's settings, applies the rules of automatic signing, and writes a
bundle with no code in it. Its error texts are synthetic, worded after users' reports."""

import argparse
import plistlib
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path


def main(mac, arguments):
    if arguments == ["-version"]:
        print(f"Xcode {mac['xcode']}\nBuild version 16F6")
        return 0
    parser = argparse.ArgumentParser("xcodebuild", allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    for flag in ("project", "scheme", "configuration", "destination", "derivedDataPath"):
        parser.add_argument(f"-{flag}", required=True)
    parser.add_argument("-clonedSourcePackagesDirPath")
    for switch in ("-allowProvisioningUpdates", "-allowProvisioningDeviceRegistration"):
        parser.add_argument(switch, action="store_true")
    given = parser.parse_intermixed_args(arguments)
    project = Path(given.project)
    assert (project / "xcshareddata" / "xcschemes" / f"{given.scheme}.xcscheme").is_file()
    text = (project / "project.pbxproj").read_text(encoding="utf-8")
    settings = dict(re.findall(r'(\w+) = "?([^";{(]*)"?;', text))
    assert settings["branch"] in mac["branches"]

    sdk = "iphonesimulator" if "Simulator" in given.destination else "iphoneos"
    if sdk == "iphoneos" and (lines := signing_errors(mac, given, settings)):
        print(*lines, "** BUILD FAILED **", sep="\n")
        return 65

    app = Path(given.derivedDataPath, "Build", "Products", f"{given.configuration}-{sdk}", "Pocketbench.app")
    app.mkdir(parents=True)
    template = (project.parent / settings["INFOPLIST_FILE"]).read_text(encoding="utf-8")
    info = plistlib.loads(re.sub(r"\$\((\w+)\)", lambda found: settings[found[1]], template).encode())
    info["MinimumOSVersion"] = settings["IPHONEOS_DEPLOYMENT_TARGET"]
    (app / "Info.plist").write_bytes(plistlib.dumps(info, fmt=plistlib.FMT_BINARY))
    (app / info["CFBundleExecutable"]).write_bytes(sdk.encode())
    if sdk == "iphoneos":
        entitlements = settings.get("CODE_SIGN_ENTITLEMENTS")
        profile = {
            "Entitlements": plistlib.loads((project.parent / entitlements).read_bytes())
            if entitlements
            else {},
            "ExpirationDate": datetime.now(UTC).replace(tzinfo=None) + timedelta(days=mac["profile_days"]),
            "ProvisionedDevices": mac["registered"],
            "TeamIdentifier": [settings["DEVELOPMENT_TEAM"]],
        }
        (app / "embedded.mobileprovision").write_bytes(
            b"0\x82\x1d\x06" + plistlib.dumps(profile) + b"\xa0\x82"
        )
    print("** BUILD SUCCEEDED **")
    return 0


def signing_errors(mac, given, settings):
    team, bundle_id = settings["DEVELOPMENT_TEAM"], settings["PRODUCT_BUNDLE_IDENTIFIER"]
    no_profile = f"No profiles for '{bundle_id}' were found: Xcode couldn't find any provisioning profiles."
    if (udid := given.destination.partition("id=")[2]) and given.allowProvisioningDeviceRegistration:
        mac.set(registered=sorted({*mac["registered"], udid}))
    if not given.allowProvisioningUpdates:
        cause = "Automatic signing is disabled and unable to generate a profile."
    elif team not in mac["teams"]:
        cause = f'No Account for Team "{team}". Add a new account in Accounts settings.'
    elif bundle_id in mac["taken_bundle_ids"]:
        cause = (
            f'Failed Registering Bundle Identifier: The app identifier "{bundle_id}" cannot be registered to '
            "your development team because it is not available."
        )
    elif not mac["registered"]:
        cause = "Your team has no devices from which to generate a provisioning profile."
    elif "CODE_SIGN_ENTITLEMENTS" in settings and not mac["may_increase_memory"]:
        cause = "Profile doesn't include the com.apple.developer.kernel.increased-memory-limit entitlement."
    elif mac["keychain_locked"]:
        return [
            "Pocketbench.app: errSecInternalComponent",
            "Command CodeSign failed with a nonzero exit code",
        ]
    else:
        return []
    return [f"{given.project}: error: {line} (in target 'Pocketbench')" for line in (cause, no_profile)]
