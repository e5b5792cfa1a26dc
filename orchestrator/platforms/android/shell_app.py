"""`--runner shell`: the app's dex under `app_process`, with no install, screen or launch boost."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.base import digests, interrupts, qnn_log, storage
from orchestrator.base.errors import DeviceError, PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job, Reply, read_reply
from orchestrator.devices import App, Completed
from orchestrator.platforms.android import abilities, apk, postmortem
from orchestrator.platforms.android.handset import Handset
from orchestrator.platforms.android.shell import quote
from orchestrator.platforms.android.store import CLEAN_UP_TIMEOUT_S, JOBS, make_folders

MAIN = f"{apk.APPLICATION_ID}.ShellMain"
PROCESS_NAME = "pocketbench-shell"

_NO_LEASE = 70

# It is called with the APK, the round's folder, the job's file and the user's variables. It first says which
# process it becomes. A Snapdragon's NPU loads its own code from the one folder in ADSP_LIBRARY_PATH.
_START = f"""echo "started $$ ${{EPOCHREALTIME:-$(date +%s)}}"
set_variables() {{ shift 3; while [ $# != 0 ]; do export "$1"; shift; done; }}
export ADSP_LIBRARY_PATH="$2/lib"
set_variables "$@"
export CLASSPATH="$1" LD_LIBRARY_PATH="$2/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
exec app_process -Djava.library.path="$2/lib" /system/bin --nice-name={PROCESS_NAME} {MAIN} \\
    "$1" "$3" "$2/replies" "$2"
"""


class ShellApp(App):
    def __init__(
        self, device: Handset, path: Path, progress: Progress, variables: Sequence[str] = ()
    ) -> None:
        self._variables = variables
        app = apk.read(path)
        libraries = _unpacked_libraries(path, abilities.abi_for(device, app) or app.abis[0])
        self._device, self.build_id, self.provenance = device, app.build_id, app.provenance
        self._apk = device.put(path, progress)
        self._libraries = [device.put(library, progress) for library in libraries]

    def execute(self, job: Job, timeout_s: float, folder: Path) -> Reply:
        device, shell, place = self._device, self._device.shell, f"{JOBS}/{job.id}"
        job_file = f"{place}/{job.id}.json"
        try:
            self._prepare(job, place, job_file)
            done = self._run(place, job_file, timeout_s)
            # The reply counts, and not the exit code: the runtime may still crash while the process ends.
            answer = shell.run(["cat", f"{place}/replies/{job.id}.json"])
            if answer.exit_code:
                raise self._explain(done)
            reply = read_reply(answer.stdout, job, self.build_id)
            postmortem.check_library_loaded(reply, device.info.name)
            of_npu = qnn_log.failure(done.stderr, device.info.name)
            if of_npu and postmortem.may_be_the_npus(reply):
                raise of_npu
            for name in reply.files():
                shell.pull(f"{place}/replies/{name}", folder / name)
            return reply
        finally:
            with interrupts.shielded(), suppress(PocketbenchError):
                shell.run(["rm", "-rf", place], CLEAN_UP_TIMEOUT_S)

    def _prepare(self, job: Job, place: str, job_file: str) -> None:
        """Each pushed library is in a folder of its own, and the linker wants them in one."""
        shell, libraries = self._device.shell, quote(f"{place}/lib")
        links = "".join(f" && ln -s {quote(library)} {libraries}/" for library in self._libraries)
        script = f"""{self._device.lease_test()} || exit {_NO_LEASE}
            {make_folders(JOBS)} && mkdir -p {libraries} {quote(place)}/replies &&
                cat >{quote(job_file)}{links}"""
        done = shell.run(script, stdin=job.model_dump_json().encode())
        if done.exit_code == _NO_LEASE:
            raise shell.lost("its lock lapsed")
        if done.exit_code:
            raise shell.failure("write the job", done.stderr)

    def _run(self, place: str, job_file: str, timeout_s: float) -> Completed:
        try:
            argv = ["sh", "-c", _START, "sh", self._apk, place, job_file, *self._variables]
            return self._device.command(argv, timeout_s)
        except DeviceError as error:
            if error.id != "app-hung":
                raise
            raise DeviceError(
                error.id,
                f"The shell runner gave no reply on {self._device.info.name} within {timeout_s:.0f} s, and "
                "was stopped. If a round can really take longer, raise --round-timeout.",
            ) from None

    def _explain(self, done: Completed) -> DeviceError:
        """Android keeps no exit record of a shell's process, so its exit code and standard error stand in."""
        device, started = self._device, re.match(r"started (\d+) (\d+(?:\.\d+)?)", done.stdout)
        pid, since = (int(started[1]), started[2]) if started else (None, "0")
        interrupts.pause(postmortem.RECORD_DELAYS_S[-1])
        evidence = postmortem.gather(device, PROCESS_NAME, pid, since)
        printed = [*done.stderr.splitlines()[-postmortem.SHOWN_LINES :], f"exit code {done.exit_code}"]
        evidence = replace(evidence, lines=(*evidence.lines, *(f"app_process: {line}" for line in printed)))
        return postmortem.verdict(evidence, device.info.name, device.info.id)


def _unpacked_libraries(path: Path, abi: str) -> list[Path]:
    """They stay in the cache, so that a later run knows their hashes and does not push them again."""
    folder = storage.cache() / "apps" / f"libraries-{digests.digest(path)[:16]}" / abi
    with apk.opened(path) as archive:
        dex = archive.read("classes.dex")
        entries = {folder / Path(entry.filename).name: entry for entry in apk.libraries(archive, "lib", abi)}
        for library, entry in entries.items():
            if not library.is_file() or zlib.crc32(library.read_bytes()) != entry.CRC:
                with storage.replacing(library) as part:
                    part.write_bytes(archive.read(entry))
    if f"L{MAIN.replace('.', '/')};".encode() not in dex:
        raise UsageError(
            "bad-apk", f"{path} is from before --runner shell. Build it again with `pocketbench app build`."
        )
    return list(entries)
