"""The real FBGEMM, fetched into a folder of its own so that it changes nothing else in the environment."""

import platform
import sys
from importlib.util import find_spec

from tests.lab import LabUnavailable, tools

PACKAGE = "fbgemm-gpu-cpu==1.9.0"
"""The release that is built against the pinned torch."""


def folder():
    """To put on the module path."""
    if sys.platform != "linux":
        raise LabUnavailable("FBGEMM has wheels only for Linux")

    def make(target):
        client = ("uv", "pip", "install", "-p", sys.executable) if find_spec("uv") else ("pip", "install")
        tools.fetch(sys.executable, "-m", *client, "--no-deps", "--target", str(target), PACKAGE)

    return tools.cached("fbgemm", (PACKAGE, sys.version_info[:2], platform.machine()), make)
