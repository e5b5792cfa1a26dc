"""The tools that build the app: the Android SDK, a JDK, Gradle, and this user's signing key."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from orchestrator import downloads, interrupts, storage
from orchestrator.devices import Check
from orchestrator.errors import PocketbenchError
from orchestrator.progress import Progress

# The Android plugin in android_app/build.gradle needs this Gradle or a later 8.x, which runs on these JDKs.
GRADLE = "8.11.1"
GRADLE_URL = (
    f"https://services.gradle.org/distributions/gradle-{GRADLE}-bin.zip"
    "#sha256=f397b287023acdba1e9f6fc5ea72d22dd63669d59ed4a289a29b1a76eee151c6"
)
JDKS = range(17, 24)

KEY_FILE = "android-signing.p12"
KEY_NAME = "pocketbench"
"""The key's alias, and its password too: the file's mode is what protects it."""

_HINTS = {
    r"licen[cs]es? (have|has) not been accepted": "Accept the SDK's licences with: sdkmanager --licenses",
    r"Could not find org\.pytorch:": "That runtime is not published. Build its AAR, and pass it with --aar.",
    r"Could not (resolve|GET|HEAD)|UnknownHost": "Gradle could not download its parts. Check the network.",
    r"\.java:\d+: error": "The app does not compile against this runtime. Use ExecuTorch 1.4 or later.",
    r"No space left|not enough space": "Free some space on this machine.",
}


@dataclass(frozen=True)
class Toolchain:
    sdk: Path
    jdk: Path
    gradle: Path

    def assemble(self, project: Path, log: Path, progress: Progress) -> None:
        environment = _environment(self.jdk) | {"ANDROID_HOME": str(self.sdk)}
        environment["POCKETBENCH_KEYSTORE"] = str(signing_key(self.jdk))
        environment.pop("ANDROID_SDK_ROOT", None)  # The plugin refuses two that differ.
        argv = [str(self.gradle), "--no-daemon", "--console=plain", "assembleRelease"]
        with (
            progress.task("Building the Android app") as task,
            log.open("wb") as output,
            log.open(encoding="utf-8", errors="replace") as lines,
            subprocess.Popen(
                argv, cwd=project, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            ) as gradle,
        ):
            try:
                while gradle.poll() is None:
                    interrupts.pause(0.05)
                    for line in lines:
                        progress.detail(line.rstrip())
                        if step := re.match(r"> Task :(\w+)", line):
                            task.describe(f"Building the Android app: {step[1]}")
            finally:
                gradle.terminate()
        if gradle.returncode:
            raise PocketbenchError("app-build-failed", _explain(log))


def find(progress: Progress) -> Toolchain:
    sdk, jdk = find_sdk(), find_jdk()
    if sdk is None or jdk is None:
        lack, remedy = ("Android SDK", _sdk_remedy()) if sdk is None else (_JDK_NAME, _jdk_remedy())
        raise PocketbenchError(
            "android-sdk-missing" if sdk is None else "jdk-missing",
            f"The Android app has to be built, and this machine has no {lack}. Either pass a built one with "
            "--apk FILE (from `pocketbench app build -o FILE` on another machine, or from the project's "
            f"`android` workflow), or {remedy}",
        )
    return Toolchain(sdk, jdk, _gradle_on_path(jdk) or _fetch_gradle(progress))


def checks() -> list[Check]:
    def check(name: str, path: Path | None, remedy: str) -> Check:
        if path:
            return Check(name, "ok", str(path))
        return Check(
            name, "warning", "not found; needed only to build the app", f"Pass --apk FILE, or {remedy}"
        )

    return [check("Android SDK", find_sdk(), _sdk_remedy()), check(_JDK_NAME, find_jdk(), _jdk_remedy())]


def find_sdk() -> Path | None:
    """The one that the environment names, else Android Studio's."""
    named = [os.environ[name] for name in ("ANDROID_HOME", "ANDROID_SDK_ROOT") if os.environ.get(name)]
    usual = (
        Path.home() / name for name in ("Android/Sdk", "Library/Android/sdk", "AppData/Local/Android/Sdk")
    )
    # With its licences accepted, Gradle downloads the parts that an SDK lacks.
    folders = [Path(name).absolute() for name in named] or usual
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


def signing_key(jdk: Path) -> Path:
    """Made once. Android updates an app only from a build with the same key."""
    path = storage.home() / KEY_FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=path.parent) as private:
                made = Path(private) / KEY_FILE
                argv = [
                    str(jdk / "bin" / "keytool"), "-genkeypair", "-keystore", str(made),
                    "-storetype", "pkcs12", "-alias", KEY_NAME, "-storepass", KEY_NAME,
                    "-dname", f"CN={KEY_NAME}", "-keyalg", "RSA", "-keysize", "2048", "-validity", "36500",
                ]  # fmt: skip
                done = subprocess.run(argv, capture_output=True, encoding="utf-8", errors="replace")
                if done.returncode:
                    said = (done.stdout + done.stderr).strip()
                    raise PocketbenchError(
                        "app-build-failed", f"keytool made no signing key: {said} Check the JDK at {jdk}."
                    )
                made.chmod(0o600)
                made.replace(path)
    return path


def _environment(jdk: Path) -> dict[str, str]:
    return {**os.environ, "JAVA_HOME": str(jdk)}


def _gradle_on_path(jdk: Path) -> Path | None:
    """Only one that the Android plugin works with."""
    if program := shutil.which("gradle"):
        with suppress(OSError, subprocess.TimeoutExpired):
            said = subprocess.run(
                [program, "--version"], capture_output=True, env=_environment(jdk), timeout=120
            )
            found = re.search(rb"^Gradle (\d+)\.(\d+)(?:\.(\d+))?", said.stdout, re.MULTILINE)
            if found and [*map(int, GRADLE.split("."))] <= [int(n or 0) for n in found.groups()] < [9]:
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


def _explain(log: Path) -> str:
    text = log.read_text("utf-8", "replace")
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
