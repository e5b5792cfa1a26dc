"""One Android phone as a Device: a handset, and our app on it.

The app's modules are imported late. They take 11 MB, which listing phones or pushing a file does not need.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from orchestrator import push
from orchestrator.base.errors import DeviceError, PocketbenchError
from orchestrator.base.power import Meter
from orchestrator.base.progress import Progress
from orchestrator.devices import ANY_MODEL, App, Check, Device, ModelKind, Support
from orchestrator.options import BinaryOptions
from orchestrator.platforms.android import packages
from orchestrator.platforms.android.handset import DROP_CACHES_SDK, FIXED_PERFORMANCE_SDK, Handset
from orchestrator.platforms.android.shell import TIMEOUT_S, quote
from orchestrator.platforms.android.store import ROOT

if TYPE_CHECKING:
    from orchestrator.options import AppOptions, Options


class AndroidDevice(Handset, Device):
    def support(self, options: Options, kind: ModelKind = ANY_MODEL) -> Support:
        from orchestrator.platforms.android import abilities

        return abilities.support(options, kind)

    def settings_lacked(self) -> Mapping[str, str]:
        lacked = {}
        if self.sdk < DROP_CACHES_SDK:
            lacked["cold"] = "dropping the page cache needs Android 12 or later"
        if self.sdk < FIXED_PERFORMANCE_SDK:
            lacked["fixed_performance"] = "the mode needs Android 11 or later"
        return lacked

    def power_meter(self, options: Options) -> Meter:
        from orchestrator.platforms.android import power

        return power.meter(self.shell, self.info.name, has_app=options.runner == "app")

    def check_can_run(self, options: Options, kind: ModelKind) -> None:
        from orchestrator.platforms.android import abilities, qualcomm
        from orchestrator.platforms.android.build import Build

        build = Build(options, Progress(), kind.backends)
        # A phone that does not answer now may do so after the export, and the scheduler waits for it.
        with suppress(DeviceError):
            abilities.check_phone(self, build)
            abilities.check_model(build, kind.is_llm)
            if kind.npu:
                qualcomm.check_chip(build.known().alignments, kind.npu, self.info)
            try:
                if not build.is_at_hand():
                    build.require_tools()
            except PocketbenchError:
                if not packages.is_installed(self, build):
                    raise

    def obtain_app(self, options: AppOptions, progress: Progress, kind: ModelKind = ANY_MODEL) -> None:
        from orchestrator.platforms.android.build import Build

        build = Build(options, progress, kind.backends)
        if not packages.is_installed(self, build):
            build.obtain()

    def app(self, options: AppOptions, progress: Progress, kind: ModelKind = ANY_MODEL) -> App:
        from orchestrator.platforms.android import abilities
        from orchestrator.platforms.android.app import AndroidApp
        from orchestrator.platforms.android.build import Build
        from orchestrator.platforms.android.shell_app import ShellApp

        build = Build(options, progress, kind.backends)
        abilities.check_phone(self, build)
        if options.runner == "shell":
            variables = options.env if isinstance(options, BinaryOptions) else ()
            return ShellApp(self, build.obtain(), progress, variables)
        package = build.expected.application_id
        if not packages.is_installed(self, build):
            if self.removes_new_apps and packages.version_name(self, package) is None:
                # Recorded first, so that no moment leaves the app on the phone with nothing to remove it.
                removal = f"pm uninstall --user {self.user()} {quote(package)} || true"
                self._record_undo(f"uninstall-{package}", removal)
            packages.install(self, build.obtain(), progress, package)
            # Otherwise Android compiles the app some night, and the cost of each call's Java changes with it.
            self.shell.run(f"cmd package compile -m speed {quote(package)}", 5 * TIMEOUT_S)
        return AndroidApp(self, package, build.expected.build_id, build.expected.provenance)

    def clean(self) -> list[str]:
        from orchestrator.platforms.android import apk
        from orchestrator.platforms.android.app import reply_folder

        with self.leased():
            replies = f"{reply_folder(self.user(), apk.APPLICATION_ID + '*')}/*"
            listing = self.shell.run(f"find {ROOT}/files {replies} -type f -exec stat -c %s {{}} +").stdout
            self.shell.must(f"rm -rf {replies} 2>/dev/null; rm -rf {ROOT}", f"remove {ROOT}", 10 * TIMEOUT_S)
        sizes = [int(word) for word in listing.split() if word.isdecimal()]
        return [f"{ROOT}: {push.amount(len(sizes), sum(sizes))}"] if sizes else []

    def checks(self, options: Options) -> list[Check]:
        from orchestrator.platforms.android import checks
        from orchestrator.platforms.android.build import Build

        return checks.phone(self, Build(options, Progress()))

    def assumptions(self, options: Options, progress: Progress) -> list[Check]:
        from orchestrator.platforms.android import assumptions

        return assumptions.verify(self, lambda: self.app(options, progress), progress)
