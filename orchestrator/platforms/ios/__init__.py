"""iPhones and iPads through `xcrun devicectl`, and simulators through `xcrun simctl`."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.devices import ANY_MODEL, READY, Check, Device, ModelKind, Platform
from orchestrator.options import Options
from orchestrator.platforms.ios import build, failures, listing, signing, xcrun
from orchestrator.platforms.ios.device import IosDevice
from orchestrator.platforms.ios.link import Link
from orchestrator.platforms.ios.phone import Phone
from orchestrator.platforms.ios.simulator import Simulator


class Ios(Platform):
    name = "ios"
    how_to_attach = f"{failures.PAIR} {failures.DEVELOPER_MODE}"

    def discover(self) -> list[Device]:
        return [IosDevice(link) for link in _links()]

    def checks(self, options: Options) -> list[Check]:
        try:
            version = xcrun.require_xcode(xcrun.OLDEST_XCODE)
            listing.phones()
        except UsageError as error:
            # If an iPhone is attached, its own check makes this an error.
            fault = "too old" if error.id == "xcode-too-old" else "not found"
            return [Check("Xcode", "warning", f"{fault}; only iPhones need it", error.message)]
        except PocketbenchError as error:
            return [Check("Xcode", "error", "cannot list iPhones", error.message)]
        return [Check("Xcode", "ok", version)]

    def build_app(self, options: Options, progress: Progress, kind: ModelKind = ANY_MODEL) -> Path:
        """An .ipa; or, for a simulator, an .app folder."""
        links = _links()
        named = [link for link in links if options.device in (link.info.id, *link.info.aliases)]
        if options.device not in (None, self.name) and not named:
            raise UsageError(
                "device-not-found",
                f"No iPhone or simulator is named {options.device!r}. `pocketbench devices` lists them.",
            )
        if named and named[0].is_simulator:
            return build.obtain(signing.SIMULATOR, None, progress).path
        settings = signing.choose(options)
        if settings is None:
            raise signing.team_missing("An app for an iPhone must be signed")
        # Xcode adds a phone to the team's profile only when it builds for that phone.
        phones = named or [
            link for link in links if link.info.state == READY and not link.info.only_when_named
        ]
        return build.obtain(settings, phones[0].info.id if len(phones) == 1 else None, progress).path


def _links() -> list[Link]:
    xcrun.locate()
    with ThreadPoolExecutor(1) as pool:
        simulators = pool.submit(listing.simulators)
        return [*map(Phone, listing.phones()), *map(Simulator, simulators.result())]


PLATFORM = Ios()
