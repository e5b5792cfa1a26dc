"""Debian's Swift compiler, unpacked into the lab's cache, and the app compiled with it."""

import os
import shutil
import subprocess
from pathlib import Path
from unittest import mock

from tests.lab import LabUnavailable, tools

HERE = Path(__file__).parent
APP = HERE.parents[2] / "ios_app"
PACKAGES = ("swiftlang", "libc6-dev", "libstdc++-14-dev", "dash")

# The toolchain needs a newer C library than the machine may have, so it runs with its own tree as the root.
ENTER = """
root=$1; work=$2; shift 2
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
mount --bind "$work" "$root/tmp"
exec chroot "$root" /bin/sh -ec "export HOME=/tmp PATH=/usr/libexec/swift/bin:/usr/bin; cd /tmp; $*"
"""
NAMESPACES = ("unshare", "--map-root-user", "--mount", "--net", "--pid", "--fork", "--kill-child")

COMPILE = """
for module in NativeLayer ExecuTorch ExecuTorchLLM; do
  swiftc -swift-version 5 -I . -parse-as-library -module-name $module -emit-module -c lab/$module.swift
done
swiftc -swift-version 5 -O -wmo -warnings-as-errors -I . -module-name Pocketbench -use-ld=lld -o app \\
  Core/*.swift Engine/*.swift lab/main.swift NativeLayer.o ExecuTorch.o ExecuTorchLLM.o
"""


def root():
    with mock.patch.dict(os.environ, APT_CONFIG=str(HERE / "apt.conf")):
        folder = tools.debian("swift", PACKAGES, ("trixie",), with_dependencies=True)
    for name in ("proc", "dev", "tmp"):
        (folder / name).mkdir(exist_ok=True)
    for name in ("bin", "lib", "lib64"):
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"usr/{name}")
    return folder


def run(script, folder):
    """Run a shell script in `folder`, with the toolchain on its path and without a network."""
    tools.need("unshare", "util-linux, on Linux")
    if subprocess.run([*NAMESPACES, "--mount-proc", "true"], capture_output=True).returncode:
        raise LabUnavailable("the Swift toolchain needs user namespaces, which this machine refuses")
    return subprocess.run(
        [*NAMESPACES, "sh", "-ec", ENTER, "-", root(), folder, script],
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def app_command():
    """The command that starts the app's core and engine, compiled against the stand-in frameworks."""
    folders = {"Core": APP / "Core", "Engine": APP / "Engine", "lab": HERE / "swift"}

    def make(work):
        for name, folder in folders.items():
            shutil.copytree(folder, work / name)
        if (done := run(COMPILE, work)).returncode:
            raise RuntimeError(f"The iOS app does not compile:\n{done.stdout}")
        shutil.rmtree(work / ".cache", ignore_errors=True)

    sources = [path.read_bytes() for folder in folders.values() for path in sorted(folder.glob("*.swift"))]
    program = tools.cached("ios-app", (COMPILE, sources), make) / "app"
    system = next(root().glob("usr/lib/*-linux-gnu"))
    libraries = f"{system}:{root()}/usr/libexec/swift/lib/swift/linux"
    return [str(next(system.glob("ld-linux-*.so.*"))), "--library-path", libraries, str(program)]
