"""Builds the APK with the Android SDK, a JDK and Gradle. Only --gradle asks for this."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from orchestrator.base import downloads, programs, storage
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.progress import Progress
from orchestrator.platforms.android import adb_program, project
from orchestrator.platforms.android.apk import AppId
from orchestrator.platforms.android.toolchain import signing
from orchestrator.platforms.android.toolchain.workshop import Workshop

# This is the first Gradle that runs on JDK 25, which Android Studio brings.
GRADLE = "9.1.0"
GRADLE_URL = (
    f"https://services.gradle.org/distributions/gradle-{GRADLE}-bin.zip"
    "#sha256=a17ddd85a26b6a7f5ddb71ff8b05fc5104c0202c6e64782429790c933686c806"
)
JDKS = range(17, 26)

_HINTS = {
    r"licen[cs]es? (have|has) not been accepted": "Accept the SDK's licences with: sdkmanager --licenses",
    r"Could not find org\.pytorch:": "That runtime is not published. Build its AAR, and pass it with --aar.",
    r"Could not (resolve|GET|HEAD)|UnknownHost": "Gradle could not download its parts. Check the network.",
    r"\.java:\d+: error": "The app does not compile against this runtime. Use ExecuTorch 1.4 or later.",
    r"No space left|not enough space": "Free some space on this machine.",
}


def assemble(app: AppId, own_aar: Path | None, shop: Workshop) -> Path:
    """Build the signed APK inside the workshop's folder."""
    sdk, jdk = require_tools()
    gradle = _gradle_on_path(jdk) or _fetch_gradle(shop.progress)
    flavour = project.settings().flavours[app.flavour]
    manifest = ElementTree.tostring(project.manifest(flavour, app.backends), "utf-8")
    project.write(shop.folder, {**project.sources(), project.MANIFEST: manifest})
    (shop.folder / "stamp.json").write_text(app.stamp(), "utf-8")
    if own_aar:
        shutil.copyfile(own_aar, shop.folder / "runtime.aar")
    environment = _environment(jdk) | {"ANDROID_HOME": str(sdk), "POCKETBENCH_KEYSTORE": str(signing.key())}
    environment.pop("ANDROID_SDK_ROOT", None)  # The plugin refuses two that differ.
    with shop.progress.task("Building the Android app") as task:

        def show(line: str) -> None:
            shop.progress.detail(line)
            if step := re.match(r"> Task :(\w+)", line):
                task.describe(f"Building the Android app: {step[1]}")

        argv = [str(gradle), "--no-daemon", "--console=plain", "assembleRelease"]
        done = programs.run(argv, folder=shop.folder, environment=environment, on_line=show)
    built = next(shop.folder.glob("build/outputs/apk/release/*.apk"), None)
    if done.exit_code or built is None:
        storage.write_text(shop.log, done.output)
        raise PocketbenchError("app-build-failed", _explain(done.output, shop.log))
    return built


def require_tools() -> tuple[Path, Path]:
    """The folders of the Android SDK and of a JDK."""
    sdk, jdk = find_sdk(), find_jdk()
    if sdk is None or jdk is None:
        lack, remedy = ("Android SDK", _sdk_remedy()) if sdk is None else (_JDK_NAME, _jdk_remedy())
        raise PocketbenchError(
            "android-sdk-missing" if sdk is None else "jdk-missing",
            f"This machine has no {lack}, which --gradle needs.",
            f"Leave that flag out, or {remedy}",
        )
    return sdk, jdk


def find_sdk() -> Path | None:
    """With its licences accepted, Gradle downloads the parts that an SDK lacks."""
    folders = adb_program.sdk_folders()
    return next((f for f in folders if (f / "licenses").is_dir() or (f / "platforms").is_dir()), None)


def find_jdk() -> Path | None:
    for home in _jdk_homes():
        with suppress(OSError):
            release = re.search(r'JAVA_VERSION="(\d+)', (home / "release").read_text("utf-8", "replace"))
            if release and int(release[1]) in JDKS and shutil.which("javac", path=home / "bin"):
                return home
    return None


def _jdk_homes() -> Iterator[Path]:
    if named := os.environ.get("JAVA_HOME"):
        yield Path(named).absolute()
    if javac := shutil.which("javac"):
        yield Path(javac).resolve().parents[1]
    for folder, pattern in (
        ("/usr/lib/jvm", "*"),
        ("/Library/Java/JavaVirtualMachines", "*/Contents/Home"),
        ("/Applications", "Android Studio*.app/Contents/jbr/Contents/Home"),
        ("/opt", "android-studio/jbr"),
        ("C:/Program Files", "Android/Android Studio*/jbr"),
        ("C:/Program Files", "Eclipse Adoptium/jdk-*"),
    ):
        yield from sorted(Path(folder).glob(pattern))


def _environment(jdk: Path) -> dict[str, str]:
    return {**os.environ, "JAVA_HOME": str(jdk)}


def _gradle_on_path(jdk: Path) -> Path | None:
    """Only the release that we pin, because the Android plugin does not work with every Gradle."""
    if program := shutil.which("gradle"):
        with suppress(OSError):
            said = programs.run([program, "--version"], 120, environment=_environment(jdk))
            if f"Gradle {GRADLE}" in said.output.splitlines():
                return Path(program).absolute()
    return None


def _fetch_gradle(progress: Progress) -> Path:
    archive = downloads.local_path(GRADLE_URL, progress)
    home = archive.with_name(f"gradle-{GRADLE}")
    if not home.is_dir():
        with tempfile.TemporaryDirectory(dir=archive.parent) as folder, zipfile.ZipFile(archive) as packed:
            packed.extractall(folder)
            Path(folder, home.name, "bin", "gradle").chmod(0o755)
            with suppress(OSError):  # Another build got there first.
                Path(folder, home.name).rename(home)
    return home / "bin" / ("gradle.bat" if os.name == "nt" else "gradle")


def _explain(text: str, log: Path) -> str:
    wrong = re.search(r"\* What went wrong:\n(.*?)\n\* Try:", text, re.DOTALL)
    errors = re.findall(r"\w+\.java:\d+: error.*", text)
    cause = " ".join((errors[0] if errors else wrong[1] if wrong else text[-400:]).split())[:400]
    hint = next((f"{hint} " for sign, hint in _HINTS.items() if re.search(sign, text)), "")
    return f"Gradle could not build the app: {cause.rstrip('.')}. {hint}The whole log is at {log}"


_JDK_NAME = f"JDK {JDKS[0]} to {JDKS[-1]}"


def _sdk_remedy() -> str:
    commands = {
        "darwin": "brew install --cask android-studio",
        "win32": "winget install Google.AndroidStudio",
    }
    command = commands.get(sys.platform, "sudo snap install android-studio --classic")
    return f"install Android Studio and open it once ({command}), or set ANDROID_HOME to an SDK."


def _jdk_remedy() -> str:
    commands = {
        "darwin": "brew install --cask temurin@21",
        "win32": "winget install EclipseAdoptium.Temurin.21.JDK",
    }
    return f"install one ({commands.get(sys.platform, 'sudo apt install default-jdk')}), or set JAVA_HOME."
