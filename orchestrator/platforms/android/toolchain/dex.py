"""From Java sources and libraries' class files to the app's dex. Each result is cached by its inputs."""

from __future__ import annotations

import hashlib
import os
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base import storage
from orchestrator.base.errors import UsageError
from orchestrator.platforms.android import apk, project
from orchestrator.platforms.android.toolchain import workshop
from orchestrator.platforms.android.toolchain.workshop import Workshop

APP_PACKAGE, RUNTIME_PACKAGE = "dev/pocketbench/app/", "org/pytorch/"
REINSTALL = "Install pocketbench again."
_USE_GRADLE = "Check that the AAR is whole and made for Java 11 or lower, or build with --gradle."

# For Java 7, ProGuard replaces lambdas and the joining of strings, which Android cannot run as javac and
# Kotlin write them. It removes and renames nothing, because native code finds classes by their names.
_PROGUARD_OPTIONS = (
    "-target", "1.7", "-dontshrink", "-dontoptimize", "-dontobfuscate", "-dontpreverify", "-dontwarn",
    "-dontnote",
)  # fmt: skip
_CLASSES_ONLY = "(!META-INF/**,!module-info.class,**.class)"
# Android optimizes the code itself when it installs the app.
_DEXER_OPTIONS = ("--dex", "--no-optimize", "--no-locals")


@dataclass(frozen=True)
class Code:
    dex_files: dict[str, bytes]
    """By their names in the APK."""
    missing: list[str]
    """What the app uses and the runtime lacks, each as `class` or `class.member:descriptor`."""


def glue_classpath(shop: Workshop) -> list[str]:
    """The compiled programs of `android_app/tools`, and their libraries."""
    libraries = shop.classpath(workshop.GLUE_LIBRARIES)
    return [_compiled(shop, "tools", "17", libraries), *libraries]


def make(shop: Workshop, runtime_jars: Sequence[bytes], common_jars: Sequence[bytes]) -> Code:
    """The common jars get a dex of their own, because they take longest and are the same for every AAR."""
    declared = _compiled(shop, "declarations", "8", [])
    app = shop.folder / _compiled(shop, "src", "8", [declared, *shop.classpath(workshop.ANDROID_JSON)])
    parts = {"classes": [app.read_bytes(), *runtime_jars], "classes2": common_jars}
    dex_files = {}
    for name, jars in parts.items():
        with zipfile.ZipFile(_converted(shop, name, jars)) as archive:
            archive.extract(f"{name}.jar", shop.folder)
            dex_files[f"{name}.dex"] = archive.read(f"{name}.dex")
    return Code(dex_files, _check_links(shop, [f"{name}.jar" for name in parts]))


def _converted(shop: Workshop, name: str, jars: Sequence[bytes]) -> Path:
    """An archive with these jars' classes in bytecode that Android runs, as `NAME.jar` and as `NAME.dex`."""
    dexer_options = (*_DEXER_OPTIONS, f"--min-sdk-version={project.settings().min_sdk}")
    hashes = [hashlib.sha256(jar).hexdigest() for jar in jars]
    entry = _cache_entry(name, hashes, _PROGUARD_OPTIONS, dexer_options)
    if _is_whole(entry):
        return entry
    inputs = {f"{name}-input{number}.jar": jar for number, jar in enumerate(jars)}
    project.write(shop.folder, inputs)
    files = [*(f"-injars {each}{_CLASSES_ONLY}" for each in inputs), f"-outjars {name}.jar"]
    proguard, dexer = shop.classpath(workshop.PROGUARD), shop.classpath(workshop.DEXER)
    shop.run("converting bytecode", _USE_GRADLE, proguard, "proguard.ProGuard", *files, *_PROGUARD_OPTIONS)
    files = [f"--output={name}.dex", f"{name}.jar"]
    shop.run("making a dex", _USE_GRADLE, dexer, "com.android.dx.command.Main", *dexer_options, *files)
    with storage.replacing(entry) as part, zipfile.ZipFile(part, "w") as archive:
        for made in (f"{name}.jar", f"{name}.dex"):
            archive.write(shop.folder / made, made)
    return entry


def _check_links(shop: Workshop, jars: list[str]) -> list[str]:
    """Refuse bytecode that Android cannot run, and return what the app uses and the jars lack."""
    report = shop.run("checking the classes", _USE_GRADLE, glue_classpath(shop), "Links", *jars)
    missing, unmet = set(), []
    for line in report.splitlines():
        match line.split(" ", 2):
            case ["unrunnable", user, what]:
                raise UsageError(
                    "bad-aar",
                    f"The runtime's class {user.replace('/', '.')} has bytecode that Android cannot run and "
                    f"that this build cannot convert: {what}. Build with --gradle.",
                )
            case ["missing", user, member] if user.startswith(APP_PACKAGE):
                missing.add(member)
            case ["missing", user, member] if user.startswith(RUNTIME_PACKAGE):
                unmet.append(f"{user} uses {member.partition(':')[0]}".replace("/", "."))
    if unmet:  # The app may never reach that code, so this refuses nothing.
        shop.progress.note(
            f"The runtime's class {unmet[0]}, which neither its AAR nor the app's libraries have. If a run "
            "fails on that, the AAR needs a library, or a Kotlin, that android_app/app.json does not list."
        )
    return sorted(missing)


def _compiled(shop: Workshop, folder: str, java_version: str, classpath: list[str]) -> str:
    """Compile one folder of the project, and return its jar's name in the workshop."""
    files = {name: text for name, text in project.sources().items() if name.startswith(f"{folder}/")}
    entry = _cache_entry(folder, files, java_version, classpath)
    if not _is_whole(entry):
        project.write(shop.folder, files)
        classes = f"{folder}-classes"
        options = ("-source", java_version, "-target", java_version, "-encoding", "UTF-8", "-proc:none")
        arguments = (*options, "-nowarn", "-cp", os.pathsep.join([*classpath, folder]), "-d", classes, folder)
        compiler = shop.classpath(workshop.COMPILER)
        shop.run("compiling", REINSTALL, compiler, "org.eclipse.jdt.internal.compiler.batch.Main", *arguments)
        with storage.replacing(entry) as part:
            shutil.move(shutil.make_archive(str(shop.folder / classes), "zip", shop.folder / classes), part)
    return shop.take(entry)


def _cache_entry(name: str, *inputs: object) -> Path:
    key = hashlib.sha256(repr((workshop.TOOLS, inputs)).encode())
    return storage.cache() / "apps" / f"{name}-{key.hexdigest()[:16]}.jar"


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, *apk.DAMAGED):
        return False
