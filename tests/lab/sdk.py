"""The lab's AARs, and its stand-in for `gradle`, which is `python -m tests.lab.sdk ARGUMENT...`."""

import io
import json
import os
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

from orchestrator.platforms.android import apk
from orchestrator.platforms.android.toolchain import workshop
from tests.lab import android_tools, jvm, tools

DELEGATES = {"xnnpack": "XnnpackBackend", "vulkan": "VulkanBackend"}
MACHINES = {"arm64-v8a": 183, "x86_64": 62}


def make_aar(
    path,
    *,
    slowdown=1.0,
    profiling=False,
    backends=("xnnpack",),
    abis=apk.ABIS,
    page_bytes=16384,
    classes=None,
):
    """Write a runtime build to `path`, and return that. With the defaults it behaves as the stock one."""
    names = "".join(f"{DELEGATES.get(name, name)}\0" for name in backends if name != "qnn")
    settings = f"\nslowdown={slowdown}\nprofiling={str(profiling).lower()}\nbackends={names}\n"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            zipfile.ZipInfo("classes.jar"), classes or (jvm.stand_ins() / "aar.jar").read_bytes()
        )
        for abi in abis:
            library = elf_headers(page_bytes, abi) + settings.encode()
            archive.writestr(zipfile.ZipInfo(f"jni/{abi}/libexecutorch.so"), library)
        if "qnn" in backends:
            library = elf_headers(page_bytes) + b"QnnBackend\0"
            archive.writestr(zipfile.ZipInfo("jni/arm64-v8a/libqnn_executorch_backend.so"), library)
    return path


def elf_headers(page_bytes=16384, abi="arm64-v8a"):
    """The start of a 64-bit shared library with one loaded segment."""
    header = struct.pack(
        "<4sBBB9xHHIQQQIHHHHHH", b"\x7fELF", 2, 1, 1, 3, MACHINES[abi], 1, 0, 64, 0, 0, 64, 56, 1, 0, 0, 0
    )
    return header + struct.pack("<IIQQQQQQ", 1, 5, 0, 0, 0, 120, 120, page_bytes)


def link_as_gradle_would(manifest, stamp, settings, folder):
    """An APK of the manifest alone, with what `build.gradle` has the Android plugin add, linked by aapt2."""
    extracts = str(settings["flavours"][stamp["flavour"]].get("extract_libraries", False)).lower()
    manifest = manifest.replace("${applicationId}", stamp["application_id"])
    manifest = manifest.replace("<manifest ", f'<manifest package="{stamp["application_id"]}" ')
    manifest = manifest.replace("<application", f'<application android:extractNativeLibs="{extracts}"')
    (folder / "merged.xml").write_text(manifest, encoding="utf-8")
    levels = ("--min-sdk-version", settings["min_sdk"], "--target-sdk-version", settings["target_sdk"])
    version = ("--version-code", 1, "--version-name", stamp["build_id"])
    # Debian's aapt2 is older than some elements, such as <uses-native-library>.
    android_tools.link(
        folder / "merged.xml", folder / "linked.apk", *levels, *version, "--warn-manifest-validation"
    )
    return folder / "linked.apk"


def assemble(project, built):
    """With javac, dx and Debian's tools. It leaves out the libraries that the stand-in AAR does not call."""
    stamp, settings = (json.loads((project / name).read_bytes()) for name in ("stamp.json", "app.json"))
    manifest = (project / "src/main/AndroidManifest.xml").read_text(encoding="utf-8")
    linked, own = link_as_gradle_would(manifest, stamp, settings, project), project / "runtime.aar"
    abis = settings["flavours"][stamp["flavour"]].get("abis", apk.ABIS)
    aar = own if own.exists() else make_aar(io.BytesIO(), backends=stamp["backends"], abis=abis)
    with zipfile.ZipFile(aar) as runtime, zipfile.ZipFile(linked, "a") as archive:
        classpath = [jvm.stand_ins() / "framework.jar", runtime.extract("classes.jar", project)]
        jvm.javac(project / "src/main/java", classpath, project / "classes", "-source", "8", "-target", "8")
        [dexer] = map(tools.maven, workshop.DEXER)
        argv = [jvm.jdk() / "bin/java", *jvm.QUICK, "-cp", dexer, "com.android.dx.command.Main", "--dex"]
        subprocess.run([*argv, "--output=classes.dex", "classes"], cwd=project, check=True)
        archive.write(project / "classes.dex", "classes.dex")
        archive.writestr(apk.STAMP, json.dumps(stamp))
        for name in runtime.namelist():
            if name.startswith("jni/"):
                archive.writestr(name.replace("jni/", "lib/"), runtime.read(name))
        if "qnn_runtime" in stamp:
            from tests.lab import npu  # It imports this module.

            vendor = zipfile.ZipFile(io.BytesIO(npu.libraries(stamp["qnn_runtime"].rpartition(":")[2])))
            for name in vendor.namelist():
                archive.writestr(name.replace("jni/", "lib/"), vendor.read(name))
    built.parent.mkdir(parents=True)
    android_tools.run("zipalign", "-p", 4, linked, built)
    key = os.environ["POCKETBENCH_KEYSTORE"]
    android_tools.run("apksigner", "sign", "--ks", key, "--ks-pass", "pass:pocketbench", built)


def gradle(arguments):
    try:
        if "assembleRelease" not in arguments:
            raise ValueError(f"Task '{arguments[-1]}' not found in root project 'pocketbench'.")
        if not all(
            Path(os.environ.get(name, "?")).exists() for name in ("ANDROID_HOME", "POCKETBENCH_KEYSTORE")
        ):
            raise ValueError("SDK location or keystore not found.")
        print("> Task :compileReleaseJavaWithJavac", flush=True)
        assemble(Path.cwd(), Path.cwd() / "build/outputs/apk/release/pocketbench-release.apk")
    except (ValueError, subprocess.CalledProcessError) as error:
        print("\nFAILURE: Build failed with an exception.\n")
        print(f"* What went wrong:\n{error}\n\n* Try:\n\nBUILD FAILED")
        return 1
    print("> Task :assembleRelease\n\nBUILD SUCCESSFUL")
    return 0


if __name__ == "__main__":
    sys.exit(gradle(sys.argv[1:]))
