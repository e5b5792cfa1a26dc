"""The build's tools, and a temporary folder in which they run."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base import storage
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.progress import Progress
from orchestrator.platforms.android.toolchain import java, maven

Jars = Mapping[str, str]
"""The SHA-256 of each file, by its Maven coordinates."""

# fmt: off
COMPILER: Jars = {
    "org.eclipse.jdt:ecj:3.43.0":
        "c786468c65e906498e7e36ece4e0d04c6d3dd34c9a61b34a3a5b512801911a82",
}
ANDROID_JSON: Jars = {
    "com.vaadin.external.google:android-json:0.0.20131108.vaadin1":
        "dfb7bae2f404cfe0b72b4d23944698cb716b7665171812a0a4d0f5926c0fac79",
}
PROGUARD: Jars = {
    "com.guardsquare:proguard-base:7.7.0":
        "42dff9da534825a5e694752358e02b7b8d5da939be9b9d07f9987448492e6e79",
    "com.guardsquare:proguard-core:9.1.10":
        "e6ff572124e0af2b23d2433c5b72557f1f905e680cb61979342cb915ee938198",
    "org.jetbrains.kotlin:kotlin-stdlib:2.1.0":
        "d6f91b7b0f306cca299fec74fb7c34e4874d6f5ec5b925a0b4de21901e119c3f",
    "org.jetbrains.kotlin:kotlin-metadata-jvm:2.1.0":
        "b8d3a92574ba1dfc49bdf205256d1ede0664148cb150ab62faa872b5e1bb4632",
    "org.apache.logging.log4j:log4j-api:2.24.2":
        "0ca3ecbd4c315bdd5f2ef6af127712df718c78334cce5bf6fb7b4aa17fdab126",
    "org.apache.logging.log4j:log4j-core:2.24.2":
        "7a7b90db866c86a1093b3fde758ca28398ebb2a533da0d79a30cc0a78506b9df",
}
DEXER: Jars = {
    "com.jakewharton.android.repackaged:dalvik-dx:16.0.1":
        "1e4b645628e3bdb097b5331d669e177ef235a551582a8c646dbe36865e541907",
}
GLUE_LIBRARIES: Jars = {
    "org.ow2.asm:asm:9.8":
        "876eab6a83daecad5ca67eb9fcabb063c97b5aeb8cf1fca7a989ecde17522051",
    "org.ow2.asm:asm-tree:9.8":
        "14b7880cb7c85eed101e2710432fc3ffb83275532a6a894dc4c4095d49ad59f1",
    "io.github.reandroid:ARSCLib:1.4.0":
        "0cc95b160ba4c731a5cadb455f32b79f4e64b4160bc5ec3e5183ea3676b385ce",
    "com.android.tools.build:apksig:2.3.0":
        "9637078c0016244e4be0941836295365a7e2e5b164c59cb7885783c40460bfee",
}
"""What the programs in `android_app/tools` call."""
# fmt: on
TOOLS: Jars = {**COMPILER, **ANDROID_JSON, **PROGUARD, **DEXER, **GLUE_LIBRARIES}


@dataclass(frozen=True)
class Workshop:
    folder: Path
    log: Path
    """Where a failed step's output is kept."""
    progress: Progress

    def take(self, path: Path) -> str:
        """Copy a file into the folder, and return its name there."""
        shutil.copyfile(path, self.folder / path.name)
        return path.name

    def classpath(self, jars: Jars) -> list[str]:
        return [self.take(maven.pinned(name, sha256, self.progress)) for name, sha256 in jars.items()]

    def run(self, doing: str, remedy: str, classpath: list[str], main: str, *arguments: str) -> str:
        """Run one step and return what it printed. `doing` names it, as in "signing"."""
        with self.progress.task(f"Building the Android app: {doing}"):
            done = java.run(main, classpath, arguments, self.folder)
        for line in done.output.splitlines():
            self.progress.detail(line)
        if done.exit_code == 0:
            return done.output
        if re.search("No space left|not enough space", done.output):
            remedy = "Free some space on this machine."
        storage.write_text(self.log, done.output)
        lines = [line.strip() for line in done.output.splitlines() if line.strip()] or ["no reason given"]
        cause = next((line for line in lines if re.search("error|exception", line, re.IGNORECASE)), lines[-1])
        raise PocketbenchError(
            "app-build-failed",
            f"The Android app's build failed while {doing}: {cause[:300].rstrip('.')}. {remedy} The whole "
            f"log is at {self.log}",
        )
