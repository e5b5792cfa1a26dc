"""The Mac and its devices, each a folder with a state.json."""

import json
import os
import plistlib
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

ROOTS_FOLDER = 0o555
"""What a folder of root's with mode 0755 allows the app. The lab may have only one user id to give out, so
the mode stands for the owner."""
WITHOUT_PRIVILEGES = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
"""Makes file modes bind a process of root's too."""


class State:
    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "state.json"

    def __getitem__(self, name):
        return json.loads(self.file.read_bytes())[name]

    def create(self, **values):
        self.folder.mkdir(parents=True, exist_ok=True)
        pending = self.folder / f"state.{os.getpid()}"
        pending.write_text(json.dumps(values), encoding="utf-8")
        pending.replace(self.file)

    def set(self, **values):
        known = json.loads(self.file.read_bytes())
        assert values.keys() <= known.keys(), values.keys() - known.keys()
        self.create(**known | values)

    def strikes(self, fault):
        """Whether a counted fault strikes this time."""
        if left := self[fault]:
            self.set(**{fault: left - 1})
        return left > 0

    def devices(self):
        return [Device(folder) for folder in sorted(self.folder.glob("devices/*"))]

    def device(self, udid):
        return next((device for device in self.devices() if device.udid == udid), None)


class Device(State):
    @property
    def udid(self):
        return self.folder.name

    def bundle(self, bundle_id):
        return self.folder / "apps" / bundle_id / "Pocketbench.app"

    def container(self, bundle_id):
        return self.folder / "containers" / bundle_id

    def apps(self):
        return [plistlib.loads(path.read_bytes()) for path in sorted(self.folder.glob("apps/*/*/Info.plist"))]

    def files(self):
        """The names of the files in every app's container."""
        return sorted(path.name for path in self.folder.glob("containers/**/*") if path.is_file())

    def install(self, members):
        bundle_id = plistlib.loads(members["Info.plist"])["CFBundleIdentifier"]
        for folder in (self.bundle(bundle_id), self.container(bundle_id) / "Documents"):
            folder.mkdir(parents=True, exist_ok=True)
        for name, content in members.items():
            (self.bundle(bundle_id) / name).write_bytes(content)
        return bundle_id

    def copy_as_root(self, source, target):
        """Copy as the phone's file service does: each folder that it has to make belongs to root."""
        folders = [folder for folder in reversed(target.parents) if self.folder in folder.parents]
        roots = [f for f in folders if not f.exists() or f.stat().st_mode & 0o777 == ROOTS_FOLDER]
        for folder in roots:
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
        shutil.copyfile(source, target)
        for folder in roots:
            folder.chmod(ROOTS_FOLDER)

    @property
    def running(self):
        """The pid of the app, if it runs."""
        with suppress(OSError, ValueError):
            pid = int((self.folder / "pid").read_bytes())
            if os.fsencode(self.file) in Path(f"/proc/{pid}/environ").read_bytes():
                return pid
        return None

    def terminate(self):
        if pid := self.running:
            os.kill(pid, signal.SIGKILL)

    def run(self, mac, bundle_id, arguments, announce):
        """Run the app as iOS would. Returns its exit code, minus its signal, or None if it was unplugged."""
        runtime = mac["runtime"]
        variables = {
            "PATH": os.defpath,
            "LAB_NATIVE_SOCKET": runtime["socket"],
            "LAB_INFO_PLIST": self.bundle(bundle_id) / "Info.plist",
            "LAB_PHONE_STATE": self.file,
            "LAB_CONTAINER": self.container(bundle_id),
        }
        unprivileged = WITHOUT_PRIVILEGES if os.geteuid() == 0 else ()
        app = subprocess.Popen([*unprivileged, *runtime["command"], *arguments], env=variables, cwd="/")
        signal.signal(signal.SIGTERM, lambda number, _: app.send_signal(number))
        if arguments[0] == "job" and self["job_signal"]:
            app.send_signal(self["job_signal"])
        try:
            (self.folder / "pid").write_text(str(app.pid), encoding="ascii")
            announce(app.pid)
            while self["plugged"]:
                with suppress(subprocess.TimeoutExpired):
                    return app.wait(0.02)
                if _resident(app.pid) > self["memory_limit"]:
                    app.kill()
            return None
        finally:
            app.kill()


def _resident(pid):
    return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")
