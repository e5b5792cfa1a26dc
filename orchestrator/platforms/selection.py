"""Finding devices, and choosing those that the user means."""

from __future__ import annotations

from collections.abc import Sequence

from orchestrator import platforms
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.devices import READY, Device

ALL = "all"


class Finder:
    """Asks each platform at most once, so that two names for one phone give one Device."""

    def __init__(self) -> None:
        self._found: dict[str, list[Device]] = {}
        self._errors: dict[str, PocketbenchError] = {}
        self.problems: list[Problem] = []

    def of(self, names: Sequence[str]) -> list[Device]:
        """The devices of these platforms; none for a platform whose tools are missing."""
        for name in names:
            if name not in self._found:
                try:
                    self._found[name] = platforms.load(name).discover()
                except PocketbenchError as error:
                    self._found[name], self._errors[name] = [], error
        return [device for name in names for device in self._found[name]]

    def platform_problems(self) -> list[Problem]:
        return [Problem(error.id, "warning", error.message) for error in self._errors.values()]

    def why_no_phone(self, names: Sequence[str] = platforms.PHONES) -> str:
        """The ordinary causes, on the platform that this machine is most likely to be used with."""
        error = self._errors.get(names[0])
        return error.message if error else platforms.load(names[0]).how_to_attach

    def choose(self, name: str | None, fallback: bool = True) -> list[Device]:
        """The ready devices that one `-d` value means. With `fallback`, no name and no phone is the host."""
        name = name or _named_by_environment(platforms.PHONES)
        if name is None:
            return [self._unnamed(fallback)]
        if name == platforms.HOST:
            return self.of([platforms.HOST])
        if name == ALL:
            return self._all()
        if name in platforms.PHONES:
            exact = _named_by_environment([name])
            return [self._by_id(exact) if exact else self._only_of(name)]
        return [self._by_id(name)]

    def _attached(self, names: Sequence[str]) -> list[Device]:
        return [device for device in self.of(names) if not device.info.only_when_named]

    def _unnamed(self, fallback: bool) -> Device:
        phones = [
            device
            for device in self._attached(platforms.PHONES)
            if device.info.state == READY or platforms.load(device.info.platform).blocks_when_not_ready
        ]
        if phones:
            return _the_one(phones)
        for error in self._errors.values():
            if not isinstance(error, UsageError):  # The tools are there but broken: a phone may be too.
                raise error
        if not fallback:
            raise self._none("No phone is attached")
        self.problems.append(
            Problem(
                "host-fallback",
                "warning",
                "No phone is attached, so the results are this computer's, not a phone's. Attach one, or "
                f"pass -d host to drop this notice. {self.why_no_phone()}",
            )
        )
        return self.of([platforms.HOST])[0]

    def _all(self) -> list[Device]:
        phones = self._attached(platforms.PHONES)
        ready = [device for device in phones if device.info.state == READY]
        if not ready:
            raise _not_ready(phones[0]) if phones else self._none("No phone is attached")
        self.problems += [
            Problem("device-not-ready", "warning", _not_ready(device).message, device=device.info.id)
            for device in phones
            if device not in ready
        ]
        return ready

    def _only_of(self, platform: str) -> Device:
        phones = self._attached([platform])
        if platform in self._errors:
            raise self._errors[platform]
        if not phones:
            raise self._none(f"No {platform} phone is attached", [platform])
        return _the_one(phones)

    def _by_id(self, name: str) -> Device:
        for platform in platforms.PHONES:
            for device in self.of([platform]):
                if name in (device.info.id, device.info.identity, *device.info.aliases):
                    return _the_one([device])
        raise self._none(f"No device is named {name!r}")

    def _none(self, fact: str, names: Sequence[str] = platforms.PHONES) -> UsageError:
        others = ", ".join(device.info.id for device in self.of(names))
        advice = f"Name one of these with -d: {others}, host."
        if not others:
            advice = f"Attach a phone, or pass -d host. {self.why_no_phone(names)}"
        return UsageError("device-not-found", f"{fact}. {advice} `pocketbench doctor` checks the set-up.")


def discover(platform_names: Sequence[str] | None = None) -> tuple[list[Device], list[Problem]]:
    """Every device, usable or not, and a warning for each platform that could not be asked."""
    finder = Finder()
    devices = finder.of(platform_names or (*platforms.PHONES, platforms.HOST))
    return devices, finder.platform_problems()


def select(named: Sequence[str], progress: Progress) -> list[Device]:
    """The ready devices that these `-d` values mean, each once."""
    finder = Finder()
    names: Sequence[str | None] = named or [None]
    devices = list(dict.fromkeys(device for name in names for device in finder.choose(name)))
    for problem in finder.problems:
        progress.note(problem.message)
    return devices


def _named_by_environment(names: Sequence[str]) -> str | None:
    return next(filter(None, (platforms.load(name).named_by_environment() for name in names)), None)


def _the_one(phones: Sequence[Device]) -> Device:
    if len(phones) > 1:
        listed = ", ".join(
            f"{d.info.id} ({d.info.name if d.info.state == READY else d.info.state})" for d in phones
        )
        raise UsageError(
            "several-devices", f"Several phones are attached: {listed}. Name one with -d, or pass -d all."
        )
    if phones[0].info.state != READY:
        raise _not_ready(phones[0])
    return phones[0]


def _not_ready(device: Device) -> UsageError:
    info = device.info
    remedy = info.remedy or "`pocketbench doctor` checks the set-up."
    return UsageError("device-not-ready", f"{info.id} is not ready ({info.state}). {remedy}")
