"""An iPhone or a simulator, as a Device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator import push
from orchestrator.devices import READY, Check, Conditions, Device, Support
from orchestrator.errors import DeviceError, DeviceLostError, PocketbenchError
from orchestrator.options import Options
from orchestrator.platforms.ios import assumptions, build, bundles, failures, listing, project, signing
from orchestrator.platforms.ios.app import Files, IosApp
from orchestrator.platforms.ios.link import Installed, Link
from orchestrator.problems import Problem
from orchestrator.progress import Progress

SUPPORT = Support(
    delegates=frozenset({"xnnpack", "coreml"}),
    dtypes=frozenset(
        {"bool", "float16", "bfloat16", "float32", "float64"}
        | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
    ),
    refused={
        "threads": "ExecuTorch's Swift API cannot set the number of threads",
        "run_individual": "ExecuTorch's Apple frameworks are built without the profiler",
        "trace": "ExecuTorch's Apple frameworks are built without the profiler",
        "cold": "iOS does not let an app drop the page cache",
        "fixed_performance": "iOS has no fixed-performance mode",
        "aar": "an AAR is a build of the runtime for Android",
    },
    compiled_on_first_load=frozenset({"coreml"}),
)


class IosDevice(Device):
    def __init__(self, link: Link) -> None:
        self.info = link.info
        self.link = link
        self._apps: dict[object, IosApp] = {}
        self._current: IosApp | None = None

    def support(self, options: Options) -> Support:
        return SUPPORT

    @contextmanager
    def session(self, options: Options) -> Iterator[list[Problem]]:
        self._apps.clear()  # Another run may have installed another build since the lock was last held.
        yield []

    def app(self, options: Options, progress: Progress) -> IosApp:
        key = (options.ipa, options.team, options.bundle_id, options.increased_memory)
        if key not in self._apps:
            self._apps[key] = IosApp(self.link, self._install(options, progress))
        self._current = self._apps[key]
        return self._current

    def put(self, path: Path, progress: Progress, *, executable: bool = False) -> str:
        """Files live in the container of the app that was last asked for."""
        return push.push(Files(self._current or self.app(Options(), progress)), path, progress)

    def conditions(self) -> Conditions:
        try:
            return self._current.conditions() if self._current else Conditions()
        except DeviceLostError:
            raise
        except DeviceError:
            return Conditions()  # The round that follows meets the same fault, and reports it.

    def reconnect(self) -> bool:
        with suppress(DeviceError):
            found = listing.simulators() if self.link.is_simulator else listing.phones()
            return any(info.id == self.info.id and info.state == READY for info in found)
        return False

    def clean(self) -> list[str]:
        copies = self.link.installed()
        for installed in copies:
            IosApp(self.link, installed).chore("clean")
        return [f"the models, inputs and Core ML cache of {installed.bundle_id}" for installed in copies]

    def checks(self, options: Options) -> list[Check]:
        """Launches nothing: `doctor` does not hold the lock, and a launch would end another run's round."""
        checks = []
        if self.link.locked():
            checks.append(Check("Screen", "error", "locked", failures.UNLOCK))
        try:
            checks.append(self._check_app(options))
        except PocketbenchError as error:
            checks.append(Check("App", "error", error.id, error.message))
        return checks

    def assumptions(self, options: Options, progress: Progress) -> list[Check]:
        return assumptions.try_all(self.app(options, progress), progress)

    def _install(self, options: Options, progress: Progress) -> Installed:
        if options.ipa and not self.link.is_simulator:
            bundle = bundles.read(options.ipa)
            # A farm installs the app itself, signed again and perhaps under another bundle id.
            copies = [copy for copy in self.link.installed() if copy.build_id == bundle.build_id]
            return min(copies, key=lambda c: c.bundle_id != bundle.bundle_id, default=None) or self._send(
                bundle, progress
            )
        settings = signing.SIMULATOR if self.link.is_simulator else signing.choose(options)
        if settings is None:
            if current := self._current_copy(options):
                return current
            raise signing.team_missing(f"{self.info.name} does not have this version of the app yet")
        bundle = build.obtain(settings, None if self.link.is_simulator else self.info.id, progress)
        wanted, receipt = Installed(bundle.bundle_id, bundle.build_id), build.receipt(bundle, self.info.id)
        if not (receipt.exists() and wanted in self.link.installed()):
            self._send(bundle, progress)
            receipt.touch()
        return wanted

    def _send(self, bundle: bundles.Bundle, progress: Progress) -> Installed:
        with progress.task(f"Installing the app on {self.info.name}"):
            self.link.install(bundle.path)
        return Installed(bundle.bundle_id, bundle.build_id)

    def _current_copy(self, options: Options) -> Installed | None:
        """An installed build of today's sources that the options allow."""
        current = {project.build_id(True), project.build_id(options.increased_memory)}
        copies = (copy for copy in self.link.installed() if copy.build_id in current)
        return next((copy for copy in copies if options.bundle_id in (None, copy.bundle_id)), None)

    def _check_app(self, options: Options) -> Check:
        copy = self._current_copy(options)
        if copy is None:
            state = "out of date" if self.link.installed() else "not installed"
            if self.link.is_simulator or options.ipa or signing.choose(options):
                return Check("App", "ok", f"{state}; the next run installs it")
            return Check("App", "warning", state, signing.team_missing("It must be signed").message)
        return Check("App", "ok", f"{copy.bundle_id}, build {copy.build_id}")
