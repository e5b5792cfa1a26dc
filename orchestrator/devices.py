"""The Device interface: files, launching and conditions. A device knows nothing of models."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import UnsupportedError
from orchestrator.base.power import Meter, unavailable
from orchestrator.base.problems import Problem

if TYPE_CHECKING:
    from orchestrator.base.progress import Progress
    from orchestrator.base.protocol import Job, Reply
    from orchestrator.options import AppOptions, ConditionOptions, Options

READY = "ready"


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    id: str
    """What `-d` takes: `host`, an adb serial or a UDID."""
    platform: str
    name: str
    """The phone's model, as people know it; for the host, `host`."""
    identity: str
    """What its series and its lock are named for: the hardware serial, or the machine's name."""
    state: str = READY
    remedy: str | None = None
    os: str | None = None
    emulated: bool = False
    """An emulator, a simulator or a virtual phone, whose figures are not a phone's."""
    only_when_named: bool = False
    """Never chosen, and never in the way, unless its id is given."""
    aliases: tuple[str, ...] = ()
    """Other ids of the same phone."""
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class ModelKind:
    """As much of a model as a device needs in order to choose its app. It is known before the export."""

    backends: frozenset[str] = frozenset()
    is_llm: bool = False


ANY_MODEL = ModelKind()


@dataclass(frozen=True, kw_only=True)
class Support:
    """What our runner can do on a device."""

    delegates: frozenset[str]
    """Backends, by their `--backend` names, that it can run. Portable kernels always run."""
    dtypes: frozenset[str]
    refused: Mapping[str, str] = field(default_factory=dict)
    """Options that cannot be honoured, each with the reason."""
    one_call_at_a_time: frozenset[str] = frozenset()
    """Backends that hold a lock of the whole process during a call."""
    compiled_on_first_load: frozenset[str] = frozenset()
    """Backends whose first load compiles the model, and so may take minutes."""
    one_weights_file: bool = False
    """Its runtime takes only one .ptd, so several are joined for it."""


@dataclass(frozen=True)
class Completed:
    exit_code: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Check:
    """One line of `doctor`. A `warning` is a gap that only some uses meet."""

    name: str
    status: Literal["ok", "skipped", "warning", "error"]
    detail: str
    remedy: str | None = None


class App(ABC):
    """Our runner on one device, installed and ready."""

    build_id: str
    provenance: Mapping[str, str] = {}
    """Stamps of this build, such as `aar_sha256` and `runtime_commit`."""

    @abstractmethod
    def execute(self, job: Job, timeout_s: float, folder: Path) -> Reply:
        """Do one round in a fresh process, and bring the reply's files into the local `folder`.

        Returns the reply, whatever its status, once `protocol.read_reply` has accepted it. A crash, a
        kill or a hang raises `DeviceError`. However it ends, the process and the job's files are gone.
        """


class Device(ABC):
    """Used by one thread at a time, except that `conditions` may be called during a round.

    Every method ends within a deadline, heeds `interrupts`, and fails with a `PocketbenchError`.
    """

    info: DeviceInfo
    removes_new_apps = False
    """If set, an app that the device did not have before is removed again when the session ends."""

    @abstractmethod
    def support(self, options: Options, kind: ModelKind = ANY_MODEL) -> Support:
        """What the app that `options` selects can do. Installs and sends nothing."""

    def settings_lacked(self) -> Mapping[str, str]:
        """Which of `cold` and `fixed_performance` it is known to refuse under any runner, and why."""
        return {}

    def check_can_run(self, options: Options, kind: ModelKind) -> None:
        """Raise if our runner is already known to fail here. It is quick, because --dry-run calls it too."""
        return

    def obtain_app(self, options: AppOptions, progress: Progress, kind: ModelKind = ANY_MODEL) -> None:
        """Download or build our app on this machine, if the device needs it. Called before any export."""
        return

    @abstractmethod
    def app(self, options: AppOptions, progress: Progress, kind: ModelKind = ANY_MODEL) -> App:
        """Install our app if it is missing or stale."""

    @abstractmethod
    def put(self, path: Path, progress: Progress, *, executable: bool = False) -> str:
        """Make a local file readable on the device, under its own name, and return its path there."""

    def lend(self, path: Path, progress: Progress) -> str:
        """`put` a file that is private to the user. A copy on the device goes when the session ends."""
        return self.put(path, progress)

    def conditions(self) -> Conditions:
        return Conditions()

    def power_meter(self, options: Options) -> Meter:
        """Its source of power readings, or `energy-unavailable`. It is quick, and installs nothing."""
        raise unavailable(f"{self.info.name} shows an app neither its power nor its current")

    def cpu_snapshot(self) -> dict[str, Any] | None:
        """`{"files": {path: text}, "props": {name: value}}`, or None where the CPU cannot be read."""
        return None

    def default_threads(self) -> int | None:
        """The thread count to use when the user names none; None leaves it to the runtime."""
        return None

    @contextmanager
    def session(self, options: ConditionOptions) -> Iterator[list[Problem]]:
        """Apply the settings that `options` asks for, and restore them after the block.

        Entered with the lock held. It first undoes whatever a killed run left, and yields any warnings
        for its cases. A setting that the device refuses raises `UnsupportedError`.
        """
        yield []

    def drop_page_cache(self, paths: Sequence[str]) -> bool:
        """Evict these files from the page cache; False if the device refuses."""
        return False

    @property
    def abis(self) -> str:
        """The kinds of machine code that an Android phone runs, between commas."""
        return ""

    def command(self, argv: Sequence[str], timeout_s: float) -> Completed:
        """Run an executable on the device. Each argument arrives as it is."""
        raise UnsupportedError(
            "option-unsupported", f"{self.info.name} cannot run a plain executable. Leave out --runner."
        )

    def reconnect(self) -> bool:
        """After `DeviceLostError`, look once for the device, under any connection; True if it is back."""
        return True

    def clean(self) -> list[str]:
        """Remove the files that we put there, and say what was removed."""
        return []

    def checks(self, options: Options) -> list[Check]:
        """What `doctor` says of this device and of the app on it."""
        return []

    def assumptions(self, options: Options, progress: Progress) -> list[Check]:
        """For the self-test: try on this device each unverified fact that its platform's code relies on."""
        return []


class Platform(ABC):
    """One kind of device. `orchestrator.platforms` lists them."""

    name: str
    blocks_when_not_ready = False
    """Whether an attached device that is not ready stops a run that names none from using the host."""
    how_to_attach = "Plug the phone in, unlock it, and let it trust this computer."
    """What `doctor` advises when it finds none."""

    @abstractmethod
    def discover(self) -> list[Device]:
        """Every device, usable or not, each once. Raises `UsageError` if the platform's tools are missing."""

    def named_by_environment(self) -> str | None:
        """The device that an environment variable names."""
        return None

    def checks(self, options: Options) -> list[Check]:
        """What `doctor` says of this platform's tools."""
        return []

    def build_app(self, options: Options, progress: Progress, kind: ModelKind = ANY_MODEL) -> Path:
        """Build the app, or find the build in the cache."""
        raise UnsupportedError("option-unsupported", f"There is no app to build for '{self.name}'.")
