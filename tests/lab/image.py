"""A phone's /system: Android's own shell and toybox, and the stand-ins of `system/`."""

import shutil
import subprocess
from pathlib import Path

from tests.lab import tools

PACKAGES = (
    "adb", "adbd", "android-libbase", "android-libboringssl", "android-libcutils", "android-liblog",
    "android-libziparchive", "libprotobuf32", "libusb-1.0-0", "mksh", "toybox",
)  # fmt: skip
STAND_INS = Path(__file__).parent / "system"


def android_tools():
    return tools.debian("adb", PACKAGES)


def library_path(root):
    """Where adb's libraries are, when the unpacked packages are at `root`."""
    folder = next((android_tools() / "usr/lib").glob("*/android")).relative_to(android_tools())
    return f"{root / folder}:{root / folder.parent}"


def contents(folder):
    return [(str(p.relative_to(folder)), p.read_bytes()) for p in sorted(folder.rglob("*")) if p.is_file()]


def system():
    def make(folder):
        shutil.copytree(STAND_INS, folder, dirs_exist_ok=True)
        for script in folder.glob("*/*"):
            script.chmod(0o755)
        for name, source in (("toybox", "toybox"), ("sh", "mksh")):
            shutil.copy(next(android_tools().glob(f"**/bin/{source}")), folder / "bin" / name)
        for name in subprocess.check_output([folder / "bin/toybox"], encoding="ascii").split():
            if not (folder / "bin" / name).exists():
                (folder / "bin" / name).symlink_to("toybox")

    return tools.cached("system", (PACKAGES, contents(STAND_INS)), make)
