"""One private network, with the real adb server and any number of virtual phones."""

import itertools
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from functools import cached_property
from pathlib import Path

from orchestrator.base import storage
from orchestrator.platforms.android.toolchain import gradle, maven, signing
from tests.lab import apks, image, tools
from tests.lab.network import Network
from tests.lab.phone import Phone
from tests.lab.processes import HERE, Confined, wait_for
from tests.lab.repository import Repository, published

ADB_PORT, REPOSITORY_PORT = 5037, 5080
BUILDS = tools.CACHE / "builds"

# Left to itself, adb would start a server that outlives the lab and knows none of its phones.
ADB = """#!/bin/bash
if [[ $* != kill-server ]] && ! (exec 3<>/dev/tcp/127.0.0.1/{port}) 2>/dev/null; then
    ticket=$(mktemp {shared}/ticket.XXXXXX)
    echo "${{ticket##*/}} lab adb" > {shared}/requests
    while [[ -e $ticket ]]; do sleep 0.02; done
fi
LD_LIBRARY_PATH={libraries} exec {adb} "$@"
"""
GRADLE = """#!/bin/sh
[ "$1" = --version ] && exec echo Gradle {gradle}
PYTHONPATH={checkout} exec {python} -m tests.lab.sdk "$@"
"""


class Lab:
    def __init__(self):
        root = image.android_tools()
        self._adb, self._libraries = root / "usr/lib/android-sdk/platform-tools/adb", image.library_path(root)
        self.system = image.system()
        published(), apks.translator()  # Downloads come first, while this thread has the machine's network.
        self.network = Network()
        self.repository = self.network.inside(Repository, REPOSITORY_PORT)
        self.folder = Path(tempfile.mkdtemp(prefix="lab-"))
        self.shared, self.bin = self.folder / "shared", self.folder / "bin"
        self.phones = []
        self.ports = itertools.count(6001)
        self._errors = []
        self._server = self._native = None
        self._server_lock, self._native_lock = threading.RLock(), threading.Lock()
        self.shared.mkdir()
        self.bin.mkdir()
        words = {"shared": self.shared, "libraries": self._libraries, "adb": self._adb, "port": ADB_PORT}
        words |= {"gradle": gradle.GRADLE, "checkout": HERE.parents[1], "python": sys.executable}
        words = {name: shlex.quote(str(value)) for name, value in words.items()}
        self._programs = {"adb": ADB.format(**words), "gradle": GRADLE.format(**words)}
        self._restore_programs()
        (self.folder / "sdk/licenses").mkdir(parents=True)
        os.mkfifo(self.shared / "requests")
        self._requests = os.open(self.shared / "requests", os.O_RDWR)
        self.network.inside(lambda: threading.Thread(target=self._listen, daemon=True).start())
        self.start_server()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.reset()
        finally:
            os.write(self._requests, b"\n")
            for process in filter(None, (self._server, self._native)):
                process.stop()
            self.repository.close()
            self.network.close()
            shutil.rmtree(self.folder, ignore_errors=True)

    def environment(self):
        """The variables that a command in the lab needs; None removes one."""
        return {
            "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}",
            "ADBUTILS_ADB_PATH": str(self.bin / "adb"),
            "ANDROID_HOME": str(self.folder / "sdk"),
            maven.MIRROR: self.repository.url,
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
            "ADB_MDNS": "0",
            "ADB_EMU": "0",
            **dict.fromkeys(("ADB_SERVER_SOCKET", "ANDROID_ADB_SERVER_HOST", "ANDROID_ADB_SERVER_PORT")),
            **dict.fromkeys(("ANDROID_ADB_SERVER_ADDRESS", "ANDROID_SDK_ROOT")),
        }

    @cached_property
    def apk(self):
        """The build that a run with no options expects, made by the product and signed with the lab's key."""
        return self._built()

    @cached_property
    def qnn_apk(self):
        """Likewise, the build that a QNN file needs."""
        return self._built("--backend", "qnn")

    def _built(self, *flags):
        own = {"POCKETBENCH_HOME": str(BUILDS / "home"), "POCKETBENCH_CACHE": str(BUILDS / "cache")}
        variables = {name: value for name, value in (os.environ | self.environment() | own).items() if value}
        argv = [sys.executable, "-m", "orchestrator", "app", "build", *flags]
        done = self.network.inside(subprocess.run, argv, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return Path(done.stdout.strip())

    def warm_build_cache(self):
        """Give the current cache the compiled parts of `apk`, so that a build has only to pack and sign."""
        (folder := storage.cache() / "apps").mkdir(parents=True, exist_ok=True)
        for part in self.apk.parent.glob("*.jar"):
            if not (folder / part.name).exists():
                (folder / part.name).symlink_to(part)

    def cache_app(self):
        """As if this user had built `apk` before: it is in the cache, and its key is theirs."""
        self.warm_build_cache()
        shutil.copy(self.apk, storage.cache() / "apps")
        storage.home().mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILDS / "home" / signing.KEY_FILE, storage.home())

    def add_program(self, name, script):
        """Put a script on the PATH of the lab's host."""
        (self.bin / name).write_text(script, encoding="utf-8")
        (self.bin / name).chmod(0o755)

    def _restore_programs(self):
        for path in self.bin.iterdir():
            path.unlink()
        for name, script in self._programs.items():
            self.add_program(name, script)

    def add_phone(self, app=True, **settings):
        """Start a phone and plug it in. `app` installs the current build; `Phone` lists the settings."""
        phone = Phone(self, **settings)
        self.phones.append(phone)
        if app:
            phone.install(self.apk)
        phone.plug()
        return phone

    def reset(self):
        """Remove every phone and added program, and raise what went wrong in a hook, if anything did."""
        self._restore_programs()
        self.repository.restore()
        self.start_server()
        while self.phones:
            self.phones.pop().close()
        errors, self._errors = self._errors, []
        if errors:
            raise errors[0]

    def ask(self, request):
        """The adb server's answer to a `host:` request, or None if it is down."""
        with self.network.inside(socket.socket) as connection:
            connection.settimeout(60)
            try:
                connection.connect(("127.0.0.1", ADB_PORT))
                connection.sendall(b"%04x%s" % (len(request), request.encode()))
                return connection.makefile("rb").read()[8:].decode()
            except ConnectionError:
                return None

    def start_server(self):
        """Start the adb server unless it is running. The phones that are plugged in come back."""
        with self._server_lock:
            if self.ask("host:version"):
                return
            self.stop_server()
            variables = {"HOME": str(self.folder), "LD_LIBRARY_PATH": self._libraries}
            variables |= {"ADB_MDNS": "0", "ADB_EMU": "0", "ADB_USB": "0"}
            argv = ["serve", self._adb, "server", "nodaemon"]
            self._server = Confined(self.network, argv, variables, self.folder / "adb.log")
            wait_for(lambda: self.ask("host:version"), "the adb server", self._server.log)
            for phone in self.phones:
                for serial in phone.serials:
                    self.connect(serial)

    def stop_server(self):
        """Kill the adb server. As on a real host, the next adb command or adbutils call starts it again."""
        with self._server_lock:
            if self._server:
                self._server.stop()
                self._server = None

    def restart_server(self):
        with self._server_lock:
            self.stop_server()
            for phone in self.phones:
                if phone.serials:  # One that was frozen to catch a push must greet the new server.
                    phone.freeze(False)
            self.start_server()

    def connect(self, serial):
        def ready():
            if f"{serial}\tdevice" in (self.ask("host:devices") or ""):
                return True
            self.start_server()
            self.ask(f"host:connect:{serial}")
            return False

        wait_for(ready, f"the phone {serial}")

    def disconnect(self, serial):
        def gone():
            self.ask(f"host:disconnect:{serial}")
            return f"{serial}\t" not in (self.ask("host:devices") or "")

        wait_for(gone, f"the phone {serial} to go")

    def _start_native(self):
        """The real ExecuTorch runtime, which the apps' native layer asks for on its first use."""
        with self._native_lock:
            if not self._native:
                path = self.shared / "native.sock"
                argv = ["serve", sys.executable, "-m", "tests.lab.native", path]
                self._native = Confined(self.network, argv, os.environ, self.folder / "native.log")
                wait_for(path.exists, "the native server", self._native.log)

    def _listen(self):
        """A stand-in writes `TICKET WHO WHAT DETAIL...`, and waits until the file TICKET is gone."""
        with os.fdopen(self._requests, encoding="utf-8") as requests:
            while words := requests.readline().split():
                threading.Thread(target=self._answer, args=words, daemon=True).start()

    def _answer(self, ticket, who, what, *details):
        try:
            if who == "lab":
                {"adb": self.start_server, "native": self._start_native}[what]()
            for phone in [phone for phone in self.phones if phone.name == who]:
                if what == "read-apk":
                    answer = phone.read_apk((self.shared / ticket).read_text(encoding="utf-8"))
                else:
                    answer = phone.reach(what, *details)
                if answer:
                    (self.shared / f"{ticket}.answer").write_text(answer + "\n", encoding="utf-8")
        except Exception as error:  # noqa: BLE001
            self._errors.append(error)
        finally:
            (self.shared / ticket).unlink(missing_ok=True)
