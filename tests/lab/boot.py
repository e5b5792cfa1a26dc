"""The first process of a phone or a server, in a pid namespace of its own.

    boot.py serve COMMAND...
    boot.py phone STATE SHARED TOOLS SYSTEM [FOLDER...]

Either ends, with every process in it, when its standard input closes. So nothing outlives the lab.
"""

import os
import socket
import sys
from pathlib import Path

import kernel

# Runs each line that `Phone` sends, and answers with its exit code.
INIT = 'while IFS= read -r line; do (eval "$line") </dev/null >&2; echo $?; done'


def make_root(state, shared, tools, system, *folders):
    root = Path(state, "root")
    kernel.mount("phone", root, "tmpfs")
    os.chdir(root)

    def attach(source, target, read_only=True):
        target = Path(str(target).lstrip("/"))
        target.parent.mkdir(parents=True, exist_ok=True)
        target.mkdir(exist_ok=True) if Path(source).is_dir() else target.touch()
        kernel.bind(source, target, read_only)

    for name in ("proc", "dev/pts", "data", "etc", "tmp", "vendor/bin"):
        Path(name).mkdir(parents=True)
    kernel.mount("/dev/block/dm-46", "data", "tmpfs", data="size=110g,mode=771")
    for name in ("local/tmp", "app", "data", "media/0"):
        Path("data", name).mkdir(parents=True)
    Path("data/local/tmp").chmod(0o771)
    attach("data/media/0", "storage/emulated/0", read_only=False)
    for name in ("fs", "sys"):
        attach(Path(state, name), "lab" if name == "fs" else name, read_only=False)
    attach(shared, "lab/shared", read_only=False)
    attach(tools, "opt")
    attach(system, "system")
    for folder in ("/usr", *folders):
        attach(folder, folder)
    for name in ("null", "zero", "random", "urandom"):
        attach(f"/dev/{name}", f"dev/{name}", read_only=False)
    kernel.mount("devpts", "dev/pts", "devpts", data="newinstance,ptmxmode=666")
    kernel.mount("proc", "proc", "proc")
    for name in ("cpuinfo", "meminfo"):
        kernel.bind(Path(state, "fs", name), f"proc/{name}")
    links = {"bin": "system/bin", "lib": "usr/lib", "lib64": "usr/lib64", "sdcard": "storage/emulated/0"}
    for name, target in {**links, "dev/ptmx": "pts/ptmx", "dev/fd": "../proc/self/fd"}.items():
        Path(name).symlink_to(target)
    Path("etc/passwd").write_text("shell:x:0:0::/:/system/bin/sh\n", encoding="ascii")
    Path("etc/group").write_text("shell:x:0:\n", encoding="ascii")
    kernel.pivot_root()


def main(kind, *arguments):
    if [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))]:
        sys.exit("refusing to start outside the lab's private network")
    # A server stays in the lab's user namespace, from which it may look into each phone's.
    if kind == "phone" and os.geteuid() != 0:
        kernel.new_users(0, 0)
    kernel.deny_vsock()
    # With cgroups of its own, a phone shows no cpuset of this machine.
    kernel.call("unshare", kernel.NEW_MOUNTS | kernel.NEW_PIDS | kernel.NEW_CGROUPS)
    kernel.mount("", "/", flags=kernel.RECURSIVE | kernel.PRIVATE)
    if first := os.fork():
        os.close(0)
        os.write(1, b"%d\n" % first)
        os.close(1)
        os.waitpid(first, 0)
    elif kind == "serve":
        if Path("/dev/bus/usb").is_dir():  # A contributor's own phone is not the lab's.
            kernel.mount("none", "/dev/bus/usb", "tmpfs")
        os.execv("/bin/sh", ["sh", "-c", '"$@" >&2 & read -r _', "sh", *arguments])
    else:
        make_root(*arguments)
        kernel.obey_file_modes()
        os.execv("/system/bin/sh", ["init", "-c", INIT])


if __name__ == "__main__":
    main(*sys.argv[1:])
