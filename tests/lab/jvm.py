"""The JVM that runs the app on a virtual phone, and the stand-ins of `java/` compiled for it."""

import os
import shlex
import subprocess
import zipfile
from functools import cache
from pathlib import Path

from orchestrator.platforms.android.toolchain import gradle, workshop
from tests.lab import LabUnavailable, image, tools

SOURCES = Path(__file__).parent / "java"
[ANDROID_JSON] = workshop.ANDROID_JSON
"""Android's own org.json, which differs from the original in how lenient it is."""

# Every round pays for the JVM's start, so: one quick compiler, no threads for the collector, no extra files.
QUICK = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")
HEAP = ("-Xms16m", "-Xmx512m", "-XX:MaxDirectMemorySize=16g")  # Android's large heap is about this size.


@cache
def jdk():
    if not (home := gradle.find_jdk()):
        raise LabUnavailable("the lab needs a JDK between 17 and 25")
    return home.resolve()


def javac(sources, classpath, classes, *options):
    """Raises CalledProcessError, after printing javac's messages, if they do not compile."""
    argv = [jdk() / "bin/javac", *(f"-J{flag}" for flag in QUICK), "-encoding", "UTF-8", "-d", classes]
    argv += ["-proc:none", "-Xlint:-options", "-cp", os.pathsep.join(map(str, classpath)), *options]
    subprocess.run([*argv, *sorted(sources.rglob("*.java"))], check=True)


def pack(jar, classes, *other_jars):
    with zipfile.ZipFile(jar, "w") as archive:
        for name, content in image.contents(classes):
            archive.writestr(zipfile.ZipInfo(name), content)
        for other in other_jars:
            copy_classes(other, archive)


def copy_classes(jar, archive):
    with zipfile.ZipFile(jar) as source:
        for name in source.namelist():
            if name.endswith(".class"):
                archive.writestr(zipfile.ZipInfo(name), source.read(name))


@cache
def stand_ins():
    """A folder with framework.jar (android.* and org.json) and aar.jar (org.pytorch.*)."""

    def make(folder):
        json = tools.maven(ANDROID_JSON)
        # Joining strings through invokedynamic would double the start-up of each round.
        javac(SOURCES / "framework", [json], folder / "framework", "-XDstringConcat=inline")
        pack(folder / "framework.jar", folder / "framework", json)
        # Java 11, as in the real AAR, whose bytecode the build has to convert.
        javac(SOURCES / "aar", [folder / "framework.jar"], folder / "aar", "-source", "11", "-target", "11")
        pack(folder / "aar.jar", folder / "aar")

    return tools.cached("java", (jdk(), ANDROID_JSON, image.contents(SOURCES)), make)


def folders():
    """What a phone must see of this machine, beyond /usr. Debian keeps a JDK's settings in /etc."""
    wanted = [jdk(), stand_ins(), *Path("/etc").glob("java-*")]
    return [folder for folder in wanted if not folder.is_relative_to("/usr")]


def launcher():
    """The shell text that `system/lib/sandbox` reads."""
    argv = shlex.join([str(jdk() / "bin/java"), *QUICK, *HEAP, "-Xshare:auto", "-XX:+DisableAttachMechanism"])
    framework = shlex.quote(str(stand_ins() / "framework.jar"))
    return f"export LC_ALL=C.UTF-8\nframework={framework}\nset -A jvm -- {argv}\n"
