"""The farm's test host: runs an uploaded spec's commands from the uploaded package."""

import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import yaml
from packaging.requirements import Requirement

from tests.lab import tools

PHASES = ("install", "pre_test", "test", "post_test")
INHERITED = ("ADB", "ANDROID", "LANG", "LC_", "NO_PROXY", "no_proxy")


def wheelhouse():
    """Wheels of the base install's requirements, downloaded once, since the lab has no network."""
    every = map(Requirement, metadata.requires("pocketbench"))
    needs = sorted(str(need) for need in every if not need.marker or need.marker.evaluate({"extra": ""}))
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary", ":all:", *needs]
    return tools.cached(
        "wheelhouse", (needs, sys.version_info[:2]), lambda to: tools.fetch(*pip, "--dest", to)
    )


def script(spec):
    """As on the farm, only the test phase heeds a failure.

    The farm does not promise that a phase inherits a folder or a variable, so here none does.
    """
    lines = []
    for phase in PHASES:
        lines += [f"{phase}_phase() {{", ":"]
        for command in spec["phases"].get(phase, {}).get("commands", []):
            lines += [f"echo {shlex.quote('[DeviceFarm] ' + command)}", command]
            lines += ['CODE=$?; if [ "$CODE" != 0 ]; then return $CODE; fi'] if phase == "test" else []
        lines.append("}")
    return "\n".join(
        [*lines, "(install_phase); (pre_test_phase); (test_phase); END=$?; (post_test_phase); exit $END"]
    )


def execute(job, serial, environment=os.environ):
    package, programs = job.folder / "test package", job.folder / "bin"
    with zipfile.ZipFile(job.tests) as archive:
        archive.extractall(package)
    programs.mkdir()
    # The Python under the tests' virtual environment, so that nothing but the package brings pocketbench.
    (programs / "python3.11").symlink_to(Path(sys.executable).resolve())
    (programs / "devicefarm-cli").write_text('#!/bin/sh\n[ "$*" = "use python 3.11" ]\n', encoding="utf-8")
    (programs / "devicefarm-cli").chmod(0o755)
    platform = job.record["device"]["platform"]
    app = shutil.copy(job.app, job.folder / ("app.ipa" if platform == "IOS" else "app.apk"))
    path = [p for p in environment["PATH"].split(os.pathsep) if p != str(Path(sys.executable).parent)]
    variables = {name: value for name, value in environment.items() if name.startswith(INHERITED)} | {
        "PATH": os.pathsep.join([str(programs), *path]),
        "HOME": str(job.folder),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheelhouse()),
        "DEVICEFARM_APP_PATH": str(app),
        "DEVICEFARM_DEVICE_PLATFORM_NAME": "iOS" if platform == "IOS" else "Android",
        "DEVICEFARM_DEVICE_UDID": serial,
        "DEVICEFARM_LOG_DIR": str(job.logs),
        "DEVICEFARM_TEST_PACKAGE_PATH": str(package),
    }
    done = subprocess.run(
        ["bash", "-c", script(yaml.safe_load(job.spec.read_bytes()))],
        cwd=job.folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=job.timeout_minutes * 60,
    )
    job.console = done.stdout
    job.record["result"] = "FAILED" if done.returncode else "PASSED"
