"""One Android phone, apart from our app: what it is, its shell, its lock, and its connection."""

from __future__ import annotations

import re
import shlex
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator import push
from orchestrator.base import digests, interrupts
from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError, PocketbenchError, UnsupportedError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.devices import READY, Completed
from orchestrator.platforms import cores
from orchestrator.platforms.android import adb, conditions, discovery
from orchestrator.platforms.android.lease import Lease
from orchestrator.platforms.android.shell import ShellTimeout, quote
from orchestrator.platforms.android.store import (
    CLEAN_UP_TIMEOUT_S,
    JOBS,
    UNDO,
    PhoneStore,
    make_folders,
    removal,
)

if TYPE_CHECKING:
    from orchestrator.options import ConditionOptions

FIXED_PERFORMANCE = "cmd power set-fixed-performance-mode-enabled"
FIXED_PERFORMANCE_SDK = 30
DROP_CACHES_SDK = 31
DROP_CACHES_TIMEOUT_S = 10.0
SNAPSHOT_PROPS = re.compile(r"ro\.(soc\.|board\.platform|hardware$|product\.(model|manufacturer|cpu\.))")
"""What describes the chip. Nothing that identifies one phone goes into a snapshot."""


class Handset:
    def __init__(self, server: adb.Server, phone: discovery.Phone) -> None:
        self.info, self.props, self.shell = phone.info, phone.props, phone.shell(server)
        self._server, self._phone = server, phone
        self._owner = uuid.uuid4().hex
        self._lease: Lease | None = None
        self._user: int | None = None
        self._layout: cores.Layout | None = None

    @property
    def sdk(self) -> int:
        return int(self.props.get("ro.build.version.sdk", "0"))

    @property
    def abis(self) -> str:
        return self.props.get("ro.product.cpu.abilist") or self.props.get("ro.product.cpu.abi", "")

    @cached_property
    def page_bytes(self) -> int:
        """The size of the phone's memory pages. Only older phones, which all have 4 KB, lack `getconf`."""
        answer = self.shell.run("getconf PAGE_SIZE").stdout.strip()
        return int(answer) if answer.isdecimal() else 4096

    def user(self) -> int:
        """The Android user in front. The app is installed for, and runs as, this one."""
        if self._user is None:
            found = re.search(r"^\d+$", self.shell.run("am get-current-user").stdout, re.MULTILINE)
            self._user = int(found[0]) if found else 0
        return self._user

    def put(self, path: Path, progress: Progress, *, executable: bool = False) -> str:
        return push.push(PhoneStore(self.shell), path, progress, executable)

    def lend(self, path: Path, progress: Progress) -> str:
        # Recorded first, so that no moment leaves the file on the phone with nothing to remove it.
        key = digests.digest(path, PhoneStore.algorithm)
        self._record_undo(f"input-{key}", removal(key))
        return self.put(path, progress)

    def conditions(self) -> Conditions:
        return conditions.parse(self.shell.run(conditions.script(self.sdk)).stdout)

    def cpu_snapshot(self) -> dict[str, Any]:
        # Builtins only: there are about sixty files, and a `cat` for each would take a second.
        script = f"""for file in {" ".join(cores.SNAPSHOT_GLOBS)}; do
            [ -r $file ] || continue
            echo "@@ $file"; while IFS= read -r line; do print -r -- "$line"; done <$file; done"""
        parts = re.split(r"^@@ (\S+)\n", self.shell.run(script).stdout, flags=re.MULTILINE)
        return {
            "files": {path: text for path, text in zip(parts[1::2], parts[2::2], strict=True) if text},
            "props": {name: value for name, value in self.props.items() if SNAPSHOT_PROPS.match(name)},
        }

    def default_threads(self) -> int:
        self._layout = self._layout or cores.analyze(self.cpu_snapshot())
        return self._layout.default_threads

    @contextmanager
    def session(self, options: ConditionOptions) -> Iterator[list[Problem]]:
        with self.leased():
            if options.fixed_performance:
                self._fix_performance()
            yield []

    @contextmanager
    def leased(self) -> Iterator[None]:
        """Hold the phone's own lock. Taking it and freeing it each run the pending undo scripts."""
        if self._lease:
            self._lease.release()
        lease = self._lease = Lease(self.shell, self._owner)
        try:
            yield
        finally:
            lease.release()
            if self._lease is lease:
                self._lease = None

    def lease_test(self) -> str:
        """A shell command that fails if this run has lost its hold on the phone."""
        return f"[ -d /proc/{self._lease.pid} ]" if self._lease else "true"

    @contextmanager
    def undoing(self, name: str, command: str) -> Iterator[None]:
        """Run a shell command after the block; or, if this process dies first, when its lease ends."""
        self._record_undo(name, command)
        try:
            yield
        finally:
            self._undo(name)

    def drop_page_cache(self, paths: Sequence[str]) -> bool:
        """The shell can only ask for the whole cache to go. The property reads 0 again when it has."""
        if self.sdk < DROP_CACHES_SDK or self.shell.run("sync; setprop perf.drop_caches 3").exit_code:
            return False
        deadline = time.monotonic() + DROP_CACHES_TIMEOUT_S
        while (value := self.shell.run("getprop perf.drop_caches").stdout.strip()) == "3":
            if time.monotonic() > deadline:
                break
            interrupts.pause(0.05)
        return value == "0"

    def command(self, argv: Sequence[str], timeout_s: float) -> Completed:
        # adbd makes the shell a process group, so killing the group takes the command's children too. The
        # token keeps a late undo from killing whatever has that pid by then.
        token = uuid.uuid4().hex
        script = f"""trap 'kill -9 -$$' HUP
            undo="case \\$(cat /proc/$$/cmdline) in *{token}*) kill -9 -$$;; esac"
            {{ {make_folders(JOBS, UNDO)} && cd {JOBS} && echo "$undo" >{UNDO}/command; }} 2>/dev/null
            set -- {shlex.join(argv)}
            (exec "$@") </dev/null &
            wait $!"""
        with self.shell.start(script) as process:
            try:
                return process.wait(timeout_s)
            except ShellTimeout:
                self.shell.run("true")  # Raises if it is the phone, and not the command, that is stuck.
                raise DeviceError(
                    "app-hung",
                    f"{argv[0].rpartition('/')[2]} did not end on {self.info.name} within "
                    f"{timeout_s:.0f} s, and was killed. If it can really take longer, raise "
                    "--round-timeout.",
                ) from None
            finally:
                self._undo("command")

    def reconnect(self) -> bool:
        with suppress(PocketbenchError, *adb.BROKEN):
            return self._find_again() or (self._redial() and self._find_again())
        return False

    def _fix_performance(self) -> None:
        # Recorded first, so that no moment leaves the phone changed with nothing to change it back.
        self._record_undo("fixed-performance", f"{FIXED_PERFORMANCE} false")
        done = self.shell.run(f"{FIXED_PERFORMANCE} true")
        words = (done.stdout + done.stderr).strip()
        if not done.exit_code and not re.search("Unknown command|Error|Exception|No shell command", words):
            return
        self.shell.run(f"rm -f {UNDO}/fixed-performance")
        raise UnsupportedError(
            "fixed-performance-refused",
            f"{self.info.name} refused fixed performance mode ({' '.join(words.split())[:120]}).",
            "Leave out --fixed-performance.",
        )

    def _record_undo(self, name: str, command: str) -> None:
        script = f"{make_folders(UNDO)} && print -r -- {quote(command)} >{UNDO}/{quote(name)}"
        self.shell.must(script, f"write to {UNDO}")

    def _undo(self, name: str) -> None:
        step = f"{UNDO}/{quote(name)}"
        with interrupts.shielded(), suppress(PocketbenchError):
            self.shell.run(f"{self.lease_test()} && {{ sh {step}; rm -f {step}; }}", CLEAN_UP_TIMEOUT_S)

    def _find_again(self) -> bool:
        """By identity, which is the hardware serial: the old address may by now be another phone's."""
        for phone in discovery.find(self._server):
            if phone.info.state == READY and self._is(phone):
                self._phone, self.shell.transport, self._user = phone, phone.transport, None
                return True
        return False

    def _is(self, phone: discovery.Phone) -> bool:
        # A phone that shared its serial is still itself, on the same connection, once its twin has left.
        in_place = phone.transport == self._phone.transport and not phone.transport.startswith(
            "host:transport-"
        )
        alike = (phone.serial, phone.info.name) == (self._phone.serial, self.info.name)
        return phone.info.identity == self.info.identity or (in_place and alike)

    def _redial(self) -> bool:
        """A restarted server forgets the phones that `adb connect` gave it."""
        addresses = [listing.address for listing in self._phone.listings if listing.address]
        return any(self._server.ask(f"host:connect:{place}").startswith("connected") for place in addresses)
