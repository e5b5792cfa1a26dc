"""What a virtual phone learns from an APK: its manifest, its signer, and the classes that its dex files hold.

No ART runs here, so each dex is translated back into class files, which the phone's JVM verifies and runs.
"""

import hashlib
import json
import os
import re
import struct
import subprocess
import zipfile
from functools import cache
from pathlib import Path

from tests.lab import android_tools, image, jvm, tools

TRANSLATOR = (
    *(
        f"de.femtopedia.dex2jar:{name}:2.4.38"
        for name in (
            "dex-translator",
            "dex-reader-api",
            "dex-reader",
            "dex-ir",
            "d2j-base-cmd",
            "d2j-external",
        )
    ),
    *(f"org.ow2.asm:asm{part}:9.10.1" for part in ("", "-tree", "-util", "-commons", "-analysis")),
)
SOURCES = jvm.SOURCES / "translator"


def facts(apk):
    """What `pm` needs. `failure` is Android's refusal of a file that no phone would install."""
    key = (hashlib.sha256(apk.read_bytes()).hexdigest(), Path(__file__).read_bytes())

    def make(folder):
        (folder / "facts.json").write_text(json.dumps(_read(apk)), encoding="utf-8")

    return json.loads((tools.cached("apk-facts", key, make) / "facts.json").read_bytes())


def _read(apk):
    if not (zipfile.is_zipfile(apk) and (manifest := android_tools.manifest(apk))):
        return {
            "failure": "INSTALL_PARSE_FAILED_NOT_APK: Failed to parse base.apk: Failed to load asset path"
        }
    if not (signer := android_tools.signer(apk)):
        return {
            "failure": "INSTALL_PARSE_FAILED_NO_CERTIFICATES: Failed to collect certificates from base.apk"
        }
    [application], [sdk] = manifest.find_all("application"), manifest.find_all("uses-sdk")
    offsets = library_offsets(apk)
    if application.get("extractNativeLibs") == "false" and any(
        at is None or at % 4096 for at in offsets.values()
    ):
        return {"failure": "INSTALL_FAILED_INVALID_APK: Failed to extract native libraries, res=-2"}
    return {
        "package": manifest.get("package"),
        "version": manifest.get("versionName"),
        "min_sdk": sdk.get("minSdkVersion"),
        "debuggable": int(application.get("debuggable") == "true"),
        "activities": ",".join(activity.get("name") for activity in application.find_all("activity")),
        "signer": signer,
        "extracts": int(application.get("extractNativeLibs") != "false"),
        "native_libraries": ",".join(
            each.get("name") for each in application.find_all("uses-native-library")
        ),
        "abis": ",".join({name.split("/")[1] for name in offsets}),
    }


def library_offsets(apk):
    """Where each native library's data starts in the file; None for one that is compressed."""
    offsets = {}
    with zipfile.ZipFile(apk) as archive, apk.open("rb") as file:
        for entry in archive.infolist():
            if entry.filename.startswith("lib/"):
                file.seek(entry.header_offset)
                start = entry.header_offset + 30 + sum(struct.unpack("<26xHH", file.read(30)))
                offsets[entry.filename] = start if entry.compress_type == zipfile.ZIP_STORED else None
    return offsets


def classes(apk):
    """One jar for each dex of the APK."""
    with zipfile.ZipFile(apk) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"classes\d*\.dex", name)]
        return [_translated(archive.read(name)) for name in sorted(names)]


def _translated(dex):
    def make(folder):
        (folder / "classes.dex").write_bytes(dex)
        argv = [
            jvm.jdk() / "bin/java",
            *jvm.QUICK,
            "-cp",
            translator(),
            "Translate",
            "classes.dex",
            "classes.jar",
        ]
        subprocess.run(argv, cwd=folder, check=True)

    return tools.cached("dex-classes", (hashlib.sha256(dex).hexdigest(), translator()), make) / "classes.jar"


@cache
def translator():
    jars = [tools.maven(name) for name in TRANSLATOR]
    main = tools.cached(
        "translator", (jars, image.contents(SOURCES)), lambda out: jvm.javac(SOURCES, jars, out)
    )
    return os.pathsep.join(map(str, [main, *jars]))
