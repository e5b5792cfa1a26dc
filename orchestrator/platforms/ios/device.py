"""An iPhone or a simulator, as a Device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator import push
from orchestrator.base import digests, interrupts
from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError, DeviceLostError, PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.devices import ANY_MODEL, READY, Check, Device, ModelKind, Support
from orchestrator.options import AppOptions, ConditionOptions, Options
from orchestrator.platforms.ios import (
    assumptions,
    build,
    bundles,
    failures,
    layout,
    listing,
    project,
    signing,
    xcrun,
)
from orchestrator.platforms.ios.app import IosApp
from orchestrator.platforms.ios.files import Files
from orchestrator.platforms.ios.link import Installed, Link
from orchestrator.platforms.ios.support import SUPPORT, check_llm_options


class IosDevice(Device):
    def __init__(self, link: Link) -> None:
        self.info = link.info
        self.link = link
        self._apps: dict[object, IosApp] = {}
        self._current: IosApp | None = None
        self._lent: dict[IosApp, set[str]] = {}
        """The hashes of the user's private files that each app holds."""
        self._can_have_app: set[object] = set()

    def support(self, options: Options, kind: ModelKind = ANY_MODEL) -> Support:
        return SUPPORT

    def check_can_run(self, options: Options, kind: ModelKind) -> None:
        if kind.is_llm:
            check_llm_options(options)
        if _app_key(options) not in self._can_have_app:
            # A phone that does not answer now may do so after the export, and the scheduler waits for it.
            with suppress(DeviceError):
                self._source_of_app(options)
            self._can_have_app.add(_app_key(options))

    def obtain_app(self, options: AppOptions, progress: Progress, kind: ModelKind = ANY_MODEL) -> None:
        source = self._source_of_app(options)
        if isinstance(source, signing.Settings):
            self._build(source, progress)

    @contextmanager
    def session(self, options: ConditionOptions) -> Iterator[list[Problem]]:
        self._apps.clear()  # Another run may have installed another build since the lock was last held.
        try:
            yield []
        finally:
            self._take_back()

    def _take_back(self) -> None:
        """After a failure, the next session tries again."""
        for app, hashes in list(self._lent.items()):
            with interrupts.shielded(), suppress(PocketbenchError):
                app.chore("remove", *sorted(hashes))
                del self._lent[app]

    def app(self, options: AppOptions, progress: Progress, kind: ModelKind = ANY_MODEL) -> IosApp:
        key = _app_key(options)
        if key not in self._apps:
            self._apps[key] = IosApp(self.link, self._install(options, progress))
        self._current = self._apps[key]
        return self._current

    def put(self, path: Path, progress: Progress, *, executable: bool = False) -> str:
        """Files live in the container of the app that was last asked for."""
        return push.push(Files(self._current or self.app(Options(), progress)), path, progress)

    def lend(self, path: Path, progress: Progress) -> str:
        app = self._current or self.app(Options(), progress)
        self._lent.setdefault(app, set()).add(digests.digest(path, Files.algorithm))
        return self.put(path, progress)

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
        removed = []
        for installed in self.link.installed():
            IosApp(self.link, installed).chore("clean")
            what = f"the models, inputs and Core ML cache of {installed.bundle_id}"
            sizes = self.link.sizes(installed.bundle_id)
            if left := [size for path, size in sizes.items() if path.startswith(layout.PREFIX)]:
                what += f", except for {push.amount(len(left), sum(left))}, which only deleting the app frees"
            removed.append(what)
        return removed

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

    def _source_of_app(self, options: AppOptions) -> Installed | bundles.Bundle | signing.Settings:
        """A copy that is on the device, a file to install, or how to build one. Raises if there is no way."""
        xcrun.require_xcode(self.link.oldest_xcode)
        if self.link.is_simulator:
            return signing.SIMULATOR
        if options.ipa:
            bundle = bundles.read_given(options.ipa)
            # A farm installs the app itself, signed again and perhaps under another bundle id.
            if copies := [copy for copy in self.link.installed() if copy.build_id == bundle.build_id]:
                return min(copies, key=lambda copy: copy.bundle_id != bundle.bundle_id)
            bundle.check_installs_on(self.info)
            return bundle
        if source := signing.choose(options) or self._current_copy(options):
            return source
        raise signing.team_missing(f"{self.info.name} does not have this version of the app yet")

    def _build(self, settings: signing.Settings, progress: Progress) -> bundles.Bundle:
        return build.obtain(settings, None if self.link.is_simulator else self.info.id, progress)

    def _install(self, options: AppOptions, progress: Progress) -> Installed:
        source = self._source_of_app(options)
        if isinstance(source, Installed):
            return source
        if isinstance(source, bundles.Bundle):
            return self._send(source, progress)
        bundle = self._build(source, progress)
        wanted, receipt = Installed(bundle.bundle_id, bundle.build_id), build.receipt(bundle, self.info.id)
        if not (receipt.exists() and wanted in self.link.installed()):
            self._send(bundle, progress)
            receipt.touch()
        return wanted

    def _send(self, bundle: bundles.Bundle, progress: Progress) -> Installed:
        with progress.task(f"Installing the app on {self.info.name}"):
            self.link.install(bundle.path)
        return Installed(bundle.bundle_id, bundle.build_id)

    def _current_copy(self, options: AppOptions) -> Installed | None:
        """An installed build of today's sources that the options allow."""
        current = {project.build_id(True), project.build_id(options.increased_memory)}
        copies = (copy for copy in self.link.installed() if copy.build_id in current)
        return next((copy for copy in copies if options.bundle_id in (None, copy.bundle_id)), None)

    def _check_app(self, options: AppOptions) -> Check:
        source = self._source_of_app(options)
        copy = self._current_copy(options) if isinstance(source, signing.Settings) else source
        if isinstance(copy, Installed):
            return Check("App", "ok", f"{copy.bundle_id}, build {copy.build_id}")
        state = "out of date" if self.link.installed() else "not installed"
        return Check("App", "ok", f"{state}; the next run installs it")


def _app_key(options: AppOptions) -> object:
    return (options.ipa, options.team, options.bundle_id, options.increased_memory)
