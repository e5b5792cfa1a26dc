"""The Linux calls that confine the lab. Standard library only, since `boot` runs without site-packages."""

import ctypes
import errno
import os
import struct

NEW_MOUNTS, NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x20000, 0x10000000, 0x20000000, 0x40000000
NEW_CGROUPS = 0x2000000
READ_ONLY, NO_SUID, NO_DEVICES, NO_EXEC, REMOUNT = 1, 2, 4, 8, 32
BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000
CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_NET_ADMIN, CAP_SYS_ADMIN = 1, 2, 12, 21

# For each machine: its audit architecture, and the numbers of socket and pivot_root.
MACHINES = {"x86_64": (0xC000003E, 41, 155), "aarch64": (0xC00000B7, 198, 41)}


def call(name, *arguments):
    converted = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*converted) < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}{arguments}: {os.strerror(number)}")


def mount(source, target, kind="", flags=0, data=""):
    call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, data.encode())


def bind(source, target, read_only=False):
    mount(source, target, flags=BIND | RECURSIVE)
    if read_only:
        # A user namespace may not clear the flags that the mount already has.
        kept = os.statvfs(target).f_flag & (NO_SUID | NO_DEVICES | NO_EXEC)
        mount("", target, flags=REMOUNT | BIND | READ_ONLY | kept)


def pivot_root():
    """Make the working folder the root, and let go of the old one."""
    call("syscall", MACHINES[os.uname().machine][2], b".", b".")
    call("umount2", b".", 2)  # MNT_DETACH
    os.chdir("/")


def _capabilities():
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    call("capget", header, sets)
    return header, sets


def is_admin():
    effective = _capabilities()[1][0]
    return all(effective >> capability & 1 for capability in (CAP_SYS_ADMIN, CAP_NET_ADMIN))


def new_users(uid, gid):
    """Move into a new user namespace, under these ids. The process must have one thread."""
    maps = {"setgroups": "deny", "uid_map": f"{uid} {os.geteuid()} 1", "gid_map": f"{gid} {os.getegid()} 1"}
    call("unshare", NEW_USERS)
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w", encoding="ascii") as file:  # noqa: PTH123
            file.write(text)


def become_admin():
    """Keep the user's ids, and gain for this process and its children just the right to make namespaces."""
    new_users(os.geteuid(), os.getegid())
    header, sets = _capabilities()
    sets[:] = [1 << CAP_SYS_ADMIN | 1 << CAP_NET_ADMIN] * 3 + [0] * 3
    call("capset", header, sets)
    for capability in (CAP_SYS_ADMIN, CAP_NET_ADMIN):
        call("prctl", 47, 2, capability, 0, 0)  # PR_CAP_AMBIENT_RAISE


def obey_file_modes():
    """The programs that this process starts are refused by file modes, although they are root."""
    for capability in (CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH):
        call("prctl", 24, capability, 0, 0, 0)  # PR_CAPBSET_DROP


def deny_vsock():
    """adbd also listens on vsock, which a network namespace does not contain."""
    architecture, socket, _ = MACHINES[os.uname().machine]
    load, jump_if_equal, answer, vsock = 0x20, 0x15, 0x06, 40
    steps = [
        (load, 0, 0, 4),
        (jump_if_equal, 0, 4, architecture),
        (load, 0, 0, 0),
        (jump_if_equal, 0, 3, socket),
        (load, 0, 0, 16),
        (jump_if_equal, 0, 1, vsock),
        (answer, 0, 0, 0x50000 | errno.EAFNOSUPPORT),
        (answer, 0, 0, 0x7FFF0000),
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    call("prctl", 38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
    call("prctl", 22, 2, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0)  # PR_SET_SECCOMP
