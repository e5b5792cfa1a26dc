"""This machine as a device. It can be listed without torch; only running our worker needs the extra."""

from __future__ import annotations

import os
import platform
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.base import installation, polling
from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError, UnsupportedError, UsageError, require_extra
from orchestrator.devices import (
    ANY_MODEL,
    App,
    Check,
    Completed,
    Device,
    DeviceInfo,
    ModelKind,
    Platform,
    Support,
)
from orchestrator.platforms import HOST
from orchestrator.platforms.host import machine
from orchestrator.platforms.host.processes import OWN_GROUP

if TYPE_CHECKING:
    from orchestrator.base.power import Meter
    from orchestrator.base.progress import Progress
    from orchestrator.options import AppOptions, Options

DTYPES = frozenset(
    {"bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"}
)
NO_LLM_RUNNER = "the ExecuTorch that is installed has no LLM runner, which its Windows build leaves out"
NO_FIXED_PERFORMANCE = "only a phone has a fixed-performance mode"
NO_COLD = "only a Linux host can drop one file from its page cache"
LLMS_ELSEWHERE = "Run LLMs on a phone, or on a Linux or macOS machine (WSL will do)."


class HostDevice(Device):
    def __init__(self) -> None:
        self.info = DeviceInfo(
            id=HOST, platform=HOST, name=HOST, identity=platform.node() or HOST, os=machine.system()
        )

    def support(self, options: Options, kind: ModelKind = ANY_MODEL) -> Support:
        _require_runtime()
        refused = {"aar": "only an Android phone runs an AAR"} if options.aar else {}
        if options.fixed_performance:
            refused["fixed_performance"] = NO_FIXED_PERFORMANCE
        if sys.platform != "linux":
            refused["cold"] = NO_COLD
        if sys.platform == "win32" and options.load_mode == "mlock":
            refused["load_mode"] = "Windows does not let a process lock a model in memory"
        compiled = frozenset({"coreml"} if sys.platform == "darwin" else ())
        return Support(
            delegates=compiled | {"xnnpack"},
            dtypes=DTYPES,
            refused=refused,
            compiled_on_first_load=compiled,
            one_weights_file=True,
        )

    def settings_lacked(self) -> Mapping[str, str]:
        return {"fixed_performance": NO_FIXED_PERFORMANCE} | (
            {} if sys.platform == "linux" else {"cold": NO_COLD}
        )

    def check_can_run(self, options: Options, kind: ModelKind) -> None:
        _require_runtime()
        if kind.is_llm and not _has_llm_runner():
            raise UnsupportedError(
                "llm-runner-missing", f"This machine cannot run an LLM: {NO_LLM_RUNNER}. {LLMS_ELSEWHERE}"
            )

    def app(self, options: AppOptions, progress: Progress, kind: ModelKind = ANY_MODEL) -> App:
        _require_runtime()
        from orchestrator.platforms.host.app import HostApp

        app = HostApp()
        with progress.task("Starting the ExecuTorch runtime"):
            app.warm()
        return app

    def put(self, path: Path, progress: Progress, *, executable: bool = False) -> str:
        if executable and not os.access(path, os.X_OK):
            raise UsageError("binary-not-executable", f"{path} is not executable. Mark it with `chmod +x`.")
        return str(path.absolute())  # Used in place, where an executable also finds its libraries.

    def conditions(self) -> Conditions:
        from orchestrator.platforms.host import memory

        return Conditions(available_memory_bytes=memory.available())

    def power_meter(self, options: Options) -> Meter:
        from orchestrator.platforms.host import power

        return power.meter()

    def cpu_snapshot(self) -> dict[str, Any] | None:
        from orchestrator.platforms import cores

        return cores.local_snapshot()

    def default_threads(self) -> int:
        return machine.default_threads(machine.usable_cpus())

    def drop_page_cache(self, paths: Sequence[str]) -> bool:
        evicted = [machine.evict(Path(path)) for path in paths]
        return all(evicted)

    def command(self, argv: Sequence[str], timeout_s: float) -> Completed:
        pipe, deadline = subprocess.PIPE, time.monotonic() + timeout_s
        try:
            process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, **OWN_GROUP)
        except OSError as error:
            raise DeviceError(
                "binary-not-executable",
                f"{argv[0]} could not be started: {error.strerror}. Was it built for this machine?",
            ) from None
        with process:
            try:
                printed = polling.wait(process.communicate, deadline)
            finally:
                _end_group(process)
        if printed is not None:
            code = (
                process.returncode if process.returncode >= 0 else 128 - process.returncode
            )  # As in a shell.
            return Completed(code, *(data.decode("utf-8", "replace") for data in printed))
        raise DeviceError(
            "app-hung",
            f"{Path(argv[0]).name} did not end within {timeout_s:.3g} s, so it was stopped. If it is this "
            "slow, raise --round-timeout.",
        )

    def checks(self, options: Options) -> list[Check]:
        name, pinned = "host runtime", installation.executorch_version()
        obstacle = installation.obstacle("export")
        remedy = obstacle[1] if obstacle else installation.install_command("export")
        try:
            found = metadata.version("executorch").partition("+")[0]
        except metadata.PackageNotFoundError:
            return [Check(name, "warning", "not installed, so models cannot run on this machine", remedy)]
        if found != pinned:
            runtime = Check(name, "warning", f"ExecuTorch {found}, but the apps use {pinned}", remedy)
        else:
            runtime = Check(name, "ok", f"ExecuTorch {found}; --threads defaults to {self.default_threads()}")
        if _has_llm_runner():
            return [runtime]
        return [runtime, Check("LLM runner", "error", NO_LLM_RUNNER, LLMS_ELSEWHERE)]


def _has_llm_runner() -> bool:
    names = (f"extension/llm/runner/_llm_runner{suffix}" for suffix in EXTENSION_SUFFIXES)
    return any(map(installation.executorch_file, names))


def _require_runtime() -> None:
    for module in ("executorch", "torch"):
        require_extra("export", module, "Running a model on the host")


def _end_group(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        if sys.platform == "win32":
            process.kill()
        else:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)


class HostPlatform(Platform):
    name = HOST

    def discover(self) -> list[Device]:
        return [HostDevice()]
