"""Our folder on a phone, and the store of pushed files in it."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from orchestrator import push
from orchestrator.platforms.android.shell import TIMEOUT_S, Process, Shell, quote

ROOT = "/data/local/tmp/pocketbench"
FILES = f"{ROOT}/files"
INCOMING = f"{ROOT}/incoming"
STAMPS = f"{ROOT}/stamps"
"""For each stored file, what `stat` said when it was verified. While that holds, it is not hashed again."""
JOBS = f"{ROOT}/jobs"
UNDO = f"{ROOT}/undo"
"""One small script for each change that has yet to be put back."""

FREE_SPACE = "stat -f -c '%a %S' /data/local/tmp/"
SLOWEST_HASH_BYTES_PER_S = 5_000_000
CLEAN_UP_TIMEOUT_S = 10.0
FOLLOW_EVERY_BYTES = 16 << 20

# Hashes a file while it arrives: each line of input makes it read on to the file's present end.
_FOLLOW = """
while read -r line; do
    [ -z "$opened" ] && [ -e $part ] && exec 3<$part && opened=yes
    [ -z "$opened" ] || cat <&3
done | md5sum
"""


def make_folders(*folders: str) -> str:
    """The app is "other" to the shell's files, so every folder on the way has to let it through."""
    return f"mkdir -p {' '.join(folders)} && chmod 755 {ROOT} {' '.join(folders)}"


def removal(key: str) -> str:
    """A command that removes a stored file, under all its names."""
    return f"rm -rf {quote(f'{FILES}/{key}')} {quote(f'{STAMPS}/{key}')}"


def parse_free_bytes(output: str) -> int | None:
    # Multiplied here, because the phone's shell counts in 32 bits.
    found = re.fullmatch(r"(\d{1,20}) (\d{1,20})", output.strip())
    return int(found[1]) * int(found[2]) if found else None


class PhoneStore(push.Store):
    hashes_on_arrival = True

    def __init__(self, shell: Shell) -> None:
        self._shell, self.label, self.device_id = shell, shell.label, shell.device_id
        self._follower: Process | None = None

    def locate(self, key: str, name: str) -> str:
        return f"{FILES}/{key}/{name}"

    def holds(self, key: str, name: str, size: int, executable: bool) -> bool:
        script = f"""{self._prelude(key, name)}
            [ -f "$file" ] || exit 1
            {make_folders(FILES, f"{FILES}/{key}")}
            now=$(stamp) && [ "$now" = "$(cat "$record")" ] {'&& [ -x "$file" ]' * executable} && exit 0
            if [ "${{now%% *}}" = {size} ] && sum=$(md5sum <"$file") && [ "${{sum%% *}}" = {key} ]; then
                {self._publish(key, executable)}
            else
                rm -f "$file" "$record"; exit 1
            fi"""
        return self._shell.run(script, self._hash_timeout_s(size)).exit_code == 0

    def may_hold(self, name: str, size: int) -> bool:
        return str(size) in self._shell.run(f"stat -c %s {FILES}/*/{quote(name)}").stdout.split()

    def make_room(self) -> int | None:
        script = f"rm -rf {INCOMING}; {make_folders(INCOMING)} && {{ {FREE_SPACE} || true; }}"
        return parse_free_bytes(self._shell.must(script, f"make the folder {ROOT}"))

    def send(self, path: Path, temporary: str, advance: Callable[[int], None]) -> None:
        part, unread = f"{INCOMING}/{temporary}", 0
        if path.stat().st_size <= FOLLOW_EVERY_BYTES:
            self._shell.send(path, part, advance)
            return
        follower = self._shell.start(f"part={part}{_FOLLOW}")

        def advance_both(count: int) -> None:
            nonlocal unread
            advance(count)
            if (unread := unread + count) >= FOLLOW_EVERY_BYTES:
                follower.write(b"\n")
                unread = 0

        try:
            self._shell.send(path, part, advance_both)
        except BaseException:
            follower.close()
            raise
        self._follower = follower

    def checksum(self, temporary: str, size: int) -> str:
        if follower := self._follower:
            self._follower = None
            with follower:
                follower.write(b"\n")
                follower.close_stdin()
                return follower.wait(self._hash_timeout_s(size)).stdout.partition(" ")[0]
        script = f"md5sum {INCOMING}/{temporary}"
        return self._shell.must(script, "verify a pushed file", self._hash_timeout_s(size)).partition(" ")[0]

    def commit(self, temporary: str, key: str, name: str, executable: bool) -> None:
        script = f"""{self._prelude(key, name)}
            {make_folders(FILES, f"{FILES}/{key}")} && rm -rf "$file" &&
            mv {INCOMING}/{temporary} "$file" && {self._publish(key, executable)}"""
        self._shell.must(script, f"store {name}")

    def discard(self, temporary: str) -> None:
        self._shell.run(f"rm -f {INCOMING}/{temporary}", CLEAN_UP_TIMEOUT_S)

    def remove(self, stored_path: str) -> None:
        key = stored_path.removeprefix(f"{FILES}/").partition("/")[0]
        self._shell.run(removal(key), CLEAN_UP_TIMEOUT_S)

    def _prelude(self, key: str, name: str) -> str:
        # Any write moves the change time. A power cut may not, so a stamp lasts only until a reboot.
        return f"""file={quote(self.locate(key, name))} record={quote(f"{STAMPS}/{key}/{name}")}
            read -r boot </proc/sys/kernel/random/boot_id
            stamp() {{ stat -c "%s %i %a %y %z $boot" "$file"; }}"""

    def _publish(self, key: str, executable: bool) -> str:
        # Without its stamp a file is still good: it is only hashed again.
        return (
            f'chmod {"755" if executable else "a+r,go-w"} "$file" && '
            f'{{ mkdir -p {STAMPS}/{key} && stamp >"$record"; true; }}'
        )

    def _hash_timeout_s(self, size: int) -> float:
        return TIMEOUT_S + size / SLOWEST_HASH_BYTES_PER_S
