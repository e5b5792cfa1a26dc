"""The lab's Gradle, APKs and AARs. `python -m tests.lab.sdk ARGUMENT...` is the stand-in for `gradle`.

It compiles the app's real sources. Its APK holds class files where a real one holds a dex.
"""

import io
import json
import os
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

from orchestrator import installation, storage
from orchestrator.options import Options
from orchestrator.platforms.android import apk, build
from orchestrator.progress import Progress
from tests.lab import image, jvm, tools

DELEGATES = {"xnnpack": "XnnpackBackend", "vulkan": "VulkanBackend"}


def make_aar(path, *, slowdown=1.0, profiling=False, backends=("xnnpack",), abis=apk.ABIS):
    """Write a runtime build to `path`, and return that. With the defaults it behaves as the stock one."""
    names = "".join(f"{DELEGATES[name]}\0" for name in backends)
    library = f"slowdown={slowdown}\nprofiling={str(profiling).lower()}\nbackends={names}\n"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("classes.jar"), (jvm.stand_ins() / "aar.jar").read_bytes())
        for abi in abis:
            archive.writestr(zipfile.ZipInfo(f"jni/{abi}/libexecutorch.so"), library)
    return path


def make_apk(path, stamp, aar=None, *, project=None, signer="lab"):
    """Write the app to `path`, and return that. `stamp` is the JSON text of an `AppId`."""
    sources = (project or installation.resource("android_app")) / "src/main/java"
    about = json.loads(stamp)
    with zipfile.ZipFile(aar or make_aar(io.BytesIO(), backends=about["backends"])) as runtime:
        runtime_jar = runtime.read("classes.jar")
        libraries = {name: runtime.read(name) for name in runtime.namelist() if name.startswith("jni/")}

    def compile_app(folder):
        (folder / "runtime.jar").write_bytes(runtime_jar)
        jvm.javac(sources, [jvm.stand_ins() / "framework.jar", folder / "runtime.jar"], folder / "classes")
        jvm.pack(folder / "app.jar", folder / "classes", folder / "runtime.jar")

    classes = tools.cached("app", (jvm.stand_ins(), runtime_jar, image.contents(sources)), compile_app)
    with storage.replacing(path) as part, zipfile.ZipFile(part, "w") as archive:
        jvm.copy_classes(classes / "app.jar", archive)
        archive.writestr(apk.STAMP, stamp)
        for name, content in libraries.items():
            archive.writestr(name.replace("jni/", "lib/"), content)
        abis = ",".join(name.split("/")[1] for name in libraries)
        facts = f"package={about['application_id']} version={about['build_id']} signer={signer} abis={abis}"
        archive.comment = f"\nlab-apk {facts}\n".encode()
    return path


@cache
def current_apk():
    """The build that a run with no options expects."""
    stamp = build.expected(Options(), Progress()).stamp()
    key = (stamp, jvm.stand_ins(), Path(__file__).read_bytes())
    return tools.cached("apk", key, lambda folder: make_apk(folder / "app.apk", stamp)) / "app.apk"


def gradle(arguments):
    project, aar = Path.cwd(), Path("runtime.aar")
    try:
        if "assembleRelease" not in arguments:
            raise ValueError(f"Task '{arguments[-1]}' not found in root project 'pocketbench'.")
        if not all(
            Path(os.environ.get(name, "?")).exists() for name in ("ANDROID_HOME", "POCKETBENCH_KEYSTORE")
        ):
            raise ValueError("SDK location or keystore not found.")
        print("> Task :compileReleaseJavaWithJavac", flush=True)
        stamp = (project / "stamp.json").read_text(encoding="utf-8")
        built = project / "build/outputs/apk/release/pocketbench-release.apk"
        make_apk(built, stamp, aar if aar.exists() else None, project=project)
    except (ValueError, subprocess.CalledProcessError) as error:
        print("\nFAILURE: Build failed with an exception.\n")
        print(f"* What went wrong:\n{error}\n\n* Try:\n\nBUILD FAILED")
        return 1
    print("> Task :assembleRelease\n\nBUILD SUCCESSFUL")
    return 0


if __name__ == "__main__":
    sys.exit(gradle(sys.argv[1:]))
