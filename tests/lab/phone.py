"""One virtual phone: adbd in its own mount and pid namespaces, and the handle that tests steer it by."""

import functools
import math
import os
import re
import shlex
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tests.lab import apks, faults, image, jvm
from tests.lab.processes import Confined
from tests.lab.sensors import Heat, Sensors, default_cpu

STAGES = ("install", "push", "launch", "round", "pull", "reading")
ALWAYS = math.inf
ADBD = "/opt/usr/lib/android-sdk/platform-tools/adbd"


@dataclass
class Hook:
    stage: str
    action: object
    times: float
    after: int
    struck: int = 0


def in_turn(method):
    """Hooks run in threads, and the host can see a fault before its hook has finished making it."""

    @functools.wraps(method)
    def waiting(phone, *arguments, **keywords):
        with phone._turn:
            return method(phone, *arguments, **keywords)

    return waiting


class Phone:
    """`cpu` is a CPU snapshot, and `sensors` are fields of `Sensors`."""

    def __init__(
        self, lab, *, model="Virtual Phone", hardware_serial=None, sdk=34, abi=None, emulated=True,
        props=None, cpu=None, **sensors,
    ):  # fmt: skip
        self.lab = lab
        self._port = next(lab.ports)
        self.name = f"phone{self._port}"
        self.serial = f"127.0.0.1:{self._port}"
        self.serials = []
        self.hardware_serial = f"LAB{self._port}" if hardware_serial is None else hardware_serial
        self.sensors = Sensors(**sensors)
        self._state = lab.folder / self.name
        self._hooks, self._props, self._closed = [], {}, False
        self._lock, self._turn, self._init_lock = threading.RLock(), threading.RLock(), threading.Lock()
        for name in ("root", "sys", "fs/run", "fs/hooks", "fs/exits", "fs/shared", "fs/denied"):
            (self._state / name).mkdir(parents=True)
        for name, text in {"name": self.name, "user": "0", "users": "0"}.items():
            self.write(f"/lab/{name}", text + "\n")
        for name in ("calls", "logcat", "adbd.log", "runtime"):
            self.write(f"/lab/{name}", "")
        self.write("/lab/jvm", jvm.launcher())
        cpu = cpu or default_cpu()
        self.set_cpu(cpu)
        release = {24: 7, 25: 7.1, 26: 8, 27: 8.1, 28: 9, 29: 10, 30: 11, 31: 12, 32: 12}.get(
            sdk, max(sdk - 20, 5)
        )
        own = {
            "ro.serialno": self.hardware_serial,
            "ro.product.model": model,
            "ro.product.manufacturer": "pocketbench",
            "ro.product.cpu.abi": abi or "arm64-v8a",
            # Its programs really run on this machine's processor.
            "ro.product.cpu.abilist": abi or "arm64-v8a" + ",x86_64" * (os.uname().machine == "x86_64"),
            "ro.build.version.sdk": sdk,
            "ro.build.version.release": release,
            "ro.build.type": "user",
            "sys.boot_completed": 1,
            **({"ro.kernel.qemu": 1, "ro.boot.qemu": 1} if emulated else {}),
        }
        self.set_props(cpu["props"] | own | (props or {}))
        variables = {"PATH": "/vendor/bin:/system/bin", "TMPDIR": "/tmp"}
        variables["LD_LIBRARY_PATH"] = image.library_path(Path("/opt"))
        argv = ["phone", self._state, lab.shared, image.android_tools(), lab.system, *jvm.folders()]
        self._init = Confined(lab.network, argv, variables, self._state / "init.log")
        self.root = Path(f"/proc/{self._init.pid}/root")
        self.write("/lab/root", f"{self.root}\n")
        self.run(": >/lab/denied.file; chmod 0 /lab/denied /lab/denied.file")

    @in_turn
    def close(self):
        self.unplug()
        self._closed = True
        self._init.stop()
        shutil.rmtree(self._state, ignore_errors=True)

    # Files and commands

    def path(self, remote):
        """Where the host finds a file of the phone. Do not resolve it: it leads through /proc."""
        first, _, rest = str(remote).lstrip("/").partition("/")
        if first in ("lab", "sys"):
            return self._state / {"lab": "fs"}.get(first, first) / rest
        return self.root / first / rest

    def write(self, remote, text):
        path = self.path(remote)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.name in ("cpuinfo", "meminfo"):  # Each is mounted over /proc, so it must keep its inode.
            path.write_text(text, encoding="utf-8")
        else:
            part = path.with_name(f".{path.name}.{threading.get_ident()}")
            part.write_text(text, encoding="utf-8")
            part.replace(path)

    def files(self, remote="/data/local/tmp"):
        """The paths of the regular files under a folder."""
        top = self.path(remote)
        return sorted(f"{remote}/{p.relative_to(top)}" for p in top.rglob("*") if p.is_file())

    def run(self, script):
        """Run shell text on the phone, not through adb, and return what it printed."""
        with self._init_lock:
            self.write("/lab/script", script)
            code = self._init.send("LAB_ITSELF=1 sh /lab/script >/lab/output 2>&1")
            output = self.path("/lab/output").read_text(encoding="utf-8", errors="replace")
        if code:
            raise RuntimeError(f"{script!r} ended with {code}: {output}")
        return output

    def add_command(self, name, script):
        """Add a shell script to the phone's PATH, ahead of /system/bin."""
        self.write(f"/vendor/bin/{name}", f"#!/system/bin/sh\n{script}\n")
        self.path(f"/vendor/bin/{name}").chmod(0o755)

    def log(self, level, tag, *lines, pid=612):
        words = [shlex.join(["record", str(pid), level, tag, line]) for line in lines]
        self.run("\n".join([". /system/lib/common", *words]))

    def fill_disk(self, free_bytes=0):
        """Leave this much of /data free; None gives the whole disk back."""
        data = self.path("/data")
        if free_bytes == 0 and not shutil.disk_usage(data).used:  # A size of 0 would mean no limit.
            self.write("/data/.filler", "x")
        for tries_left in reversed(range(100)):
            size = 110 << 30 if free_bytes is None else shutil.disk_usage(data).used + free_bytes
            try:
                self.run(f"/usr/bin/mount --options-mode ignore -no remount,size={max(size, 1)} /data")
                return
            except RuntimeError:  # tmpfs refuses a size below its use, which a write under way can raise.
                if not tries_left:
                    raise

    # What the host did

    @property
    def calls(self):
        """Each call of a stand-in, such as `am start ...`."""
        return self.path("/lab/calls").read_text(encoding="utf-8", errors="replace").splitlines()

    @property
    def loads(self):
        """What the runtime saw each time it loaded a model, such as `load mode=mmap threads=2`."""
        return self.path("/lab/runtime").read_text(encoding="utf-8").splitlines()

    @property
    def pushes(self):
        """The destination of each push, in order."""
        return self._transfers("send")

    @property
    def pulls(self):
        return self._transfers("recv")

    def _transfers(self, kind):
        trace = self.path("/lab/adbd.log").read_text(encoding="utf-8", errors="replace")
        return re.findall(rf"sync: {kind}_v\d\('(.*?)(?:,\d+)?'\)$", trace, re.MULTILINE)

    @property
    def bytes_received(self):
        """All that the host has sent since the phone was plugged in: files, and a little for each command."""
        pid = self.path("/lab/adbd.pid").read_text(encoding="ascii").strip()
        return int(re.search(r"wchar: (\d+)", self.run(f"cat /proc/{pid}/task/{pid}/io"))[1])

    @property
    def running(self):
        """The packages that have a process."""
        return sorted(path.stem for path in self.path("/lab/run").glob("*.pid"))

    # The connection

    @in_turn
    def plug(self, new_port=False):
        if self.serials:
            self.unplug()
        if new_port:
            self._port = next(self.lab.ports)
            self.serial = f"127.0.0.1:{self._port}"
        self.run(
            f"unset LAB_ITSELF; ADB_TRACE=sync ADBD_PORT={self._port} {ADBD} >>/lab/adbd.log 2>&1 &\n"
            "echo $! >/lab/adbd.pid"
        )
        self.lab.connect(self.serial)
        self.serials = [self.serial]

    @in_turn
    def unplug(self):
        """Break the connection. An app that is running goes on."""
        serials, self.serials = self.serials, []
        if serials:
            # adbd goes before its listing does, or the host could dial it again in between. A broken
            # connection hangs up the commands that came over it. The port stays open until the last of
            # adbd's threads has gone.
            self.run(
                "read pid </lab/adbd.pid; kill -STOP $pid; pkill -HUP -P $pid; kill -9 $pid\n"
                f"while grep -qs ':{self._port:04X} 0*:0000 0A' /proc/net/tcp*; do sleep 0.005; done"
            )
        for serial in serials:
            self.lab.disconnect(serial)

    def list_twice(self):
        """Connect it a second time, as over both USB and Wi-Fi, and return the new serial."""
        serial = f"127.0.0.2:{self._port}"
        self.lab.connect(serial)
        self.serials.append(serial)
        return serial

    def freeze(self, frozen=True):
        """Keep the connection open, but answer nothing."""
        self.run(f"kill -{'STOP' if frozen else 'CONT'} $(cat /lab/adbd.pid)")

    # What it is and how it feels

    def set_props(self, props):
        self._props |= props
        self.write("/lab/props", "".join(f"[{k}]: [{v}]\n" for k, v in sorted(self._props.items())))

    def set_cpu(self, snapshot):
        shutil.rmtree(self.path("/sys/devices"), ignore_errors=True)
        self.write("/lab/cpuinfo", snapshot["files"].get("/proc/cpuinfo", ""))
        for remote, text in snapshot["files"].items():
            if remote.startswith("/sys/"):
                self.write(remote, text)
        self.set()

    def set(self, **sensors):
        """Change fields of `Sensors`."""
        with self._lock:
            self.sensors = replace(self.sensors, **sensors)
            for name, text in self.sensors.files().items():
                self.write(f"/lab/{name}", text)
            for remote, text in self.sensors.zones().items():
                self.write(remote, text)
            if self.sensors.adds_memory():
                self.path("/lab/proc.status").touch()  # From now on, `sandbox` mounts it for each app.
            for highest in self.path("/sys").glob("devices/system/cpu/cpu*/cpufreq/cpuinfo_max_freq"):
                allowed = round(int(highest.read_text(encoding="ascii")) * self.sensors.clock_cap)
                self.write(
                    f"/sys/{highest.parent.relative_to(self.path('/sys'))}/scaling_max_freq", f"{allowed}\n"
                )

    def heat(self, **model):
        """From now on, warm up with each round and cool down when idle. `Heat` lists the settings."""
        heat = Heat(**model)

        def change(degrees):
            self.set(**heat.sensors(self.sensors.temperature + degrees))

        change(0)
        self.at("round", lambda: change(heat.per_round), times=ALWAYS)
        self.at("reading", lambda: self.running or change(-heat.per_reading), times=ALWAYS)

    def heat_cores(self, hot=85.0, rest=38.0, per_reading=12.0):
        """From now on, each round leaves the cores hot under status 0, and each idle reading cools them."""

        def cool():
            self.set(core_temperature=max(rest, self.sensors.core_temperature - per_reading))

        self.set(core_temperature=rest)
        self.at("round", lambda: self.set(core_temperature=hot), times=ALWAYS)
        self.at("reading", lambda: self.running or cool(), times=ALWAYS)

    def add_user(self, user=10, current=True):
        """Add a secondary user, whose storage the shell cannot read. `pm` then demands `--user`."""
        folder = f"/storage/emulated/{user}"
        self.run(f"mkdir -p /data/media/{user} {folder}; chmod 0 {folder}; echo {user} >>/lab/users")
        if current:
            self.write("/lab/user", f"{user}\n")

    # Apps

    def install(self, apk):
        shutil.copyfile(apk, self.path("/tmp/install.apk"))
        self.run("pm install -r /tmp/install.apk && rm /tmp/install.apk")

    def read_apk(self, remote):
        """For `pm` and `app_process`: shell text that sets the APK's facts, and `classes` to a class path."""
        facts, jars = apks.facts(self.path(remote)), []
        for jar in [] if "failure" in facts else apks.classes(self.path(remote)):
            jars.append(f"/lab/{jar.parent.name}.jar")
            if not self.path(jars[-1]).exists():
                shutil.copyfile(jar, self.path(jars[-1]))
        facts["classes"] = ":".join(jars)
        return " ".join(f"{name}={shlex.quote(str(value))}" for name, value in facts.items())

    def add_app(self, package, script, version="1.0", debuggable=True):
        """Install another party's app as shell text, which gets the extras of `am start` as arguments."""
        self.write(f"/data/app/{package}/main", script)
        self.write(f"/data/app/{package}/info", f"version={version} signer=other debuggable={debuggable:d}\n")
        self.write(f"/data/app/{package}/users/0", "")
        self.path(f"/data/data/{package}/files").mkdir(parents=True)

    # Faults

    def at(self, stage, action, times=1, after=0):
        """Call `action()` when the phone reaches `stage`, but for the first `after` times.

        The phone waits meanwhile. A push is only caught once under way, so a small one may have ended.
        """
        return self._arm(stage, lambda *_: (action(), None)[1], times, after)

    def fail(self, fault, times=1, after=0, at=None):
        """Arm one of `faults.FAULTS`, at its own stage unless `at` names another."""
        stage, action = faults.FAULTS[fault]
        return self._arm(at or stage, action, times, after)

    @in_turn
    def disarm(self):
        """Forget every hook and fault, and the heat model."""
        with self._lock:
            self._hooks.clear()
            for path in self.path("/lab/hooks").iterdir():
                path.unlink()

    def _arm(self, stage, action, times, after):
        assert stage in STAGES, stage
        hook = Hook(stage, action, times, after)
        with self._lock:
            if stage == "push" and not self.path("/lab/hooks/push").exists():
                self.write("/lab/hooks/push", "")
                watcher = threading.Thread(target=self._watch_pushes, args=[len(self.pushes)], daemon=True)
                self.lab.network.inside(watcher.start)
            self._hooks.append(hook)
            self.write(f"/lab/hooks/{stage}", "")
        return hook

    @in_turn
    def reach(self, stage, *details):
        """Run the hooks that are due. What one returns is printed by the stand-in, which then gives up."""
        if self._closed:
            return ""
        if stage == "native-abort":
            package, pid, *message = details
            return faults.abort(self, package, pid, " ".join(message))
        due = []
        with self._lock:
            for hook in (h for h in self._hooks if h.stage == stage and h.struck < h.times):
                hook.after -= 1
                if hook.after < 0:
                    hook.struck += 1
                    due.append(hook)
        return "".join(hook.action(self, *details) or "" for hook in due)

    def _watch_pushes(self, seen):
        trace, size = self.path("/lab/adbd.log"), 0
        with suppress(FileNotFoundError):  # The phone has been removed.
            while not self._closed and self.path("/lab/hooks/push").exists():
                if size != (size := trace.stat().st_size):
                    for _ in self.pushes[seen:]:
                        seen += 1
                        self._strike_push()
                time.sleep(0.001)

    @in_turn
    def _strike_push(self):
        if self._closed:
            return
        self.run("kill -STOP $(cat /lab/adbd.pid); true")
        try:
            self.reach("push")
        finally:
            self.run("kill -CONT $(cat /lab/adbd.pid); true")
