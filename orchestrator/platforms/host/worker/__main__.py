"""The worker's entry point, as a fork server (with its control socket's descriptor) or for one round.

A worker and its parent exchange lines:

    worker: up
    parent: {"folder": ..., "build_id": ...}     job.json is there; reply.json and log will be
    worker: warm                                 only as a calling thread
    parent: the time of the release, in ns
    server: exit CODE                            only for a forked worker

The parent may add `"program": {"module": ..., "arguments": ...}`. That module's `answer` then does the job.
"""

from __future__ import annotations

import json
import os
import queue
import socket
import sys
import threading
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import IO

from orchestrator.platforms.host.worker import runtime
from orchestrator.platforms.host.worker.round import answer


def work(read_line: Callable[[], bytes], out: IO[bytes]) -> None:
    def exchange(word: bytes) -> bytes:
        out.write(word + b"\n")
        out.flush()
        return read_line() or os._exit(0)

    order = json.loads(exchange(b"up"))
    folder = Path(order["folder"])
    log = runtime.Log(folder / "log")
    job = (folder / "job.json").read_bytes()
    if program := order.get("program"):
        reply = import_module(program["module"]).answer(job, order["build_id"], **program["arguments"])
    else:
        reply = answer(job, order["build_id"], folder, log, lambda: int(exchange(b"warm")))
    (folder / "reply.part").write_text(reply.model_dump_json(), encoding="utf-8")
    (folder / "reply.part").replace(folder / "reply.json")


def serve(control: socket.socket) -> None:
    assert sys.platform == "linux"
    from orchestrator.platforms.host.worker import forking

    def accept() -> socket.socket | None:
        descriptors = socket.recv_fds(control, 1, 1)[1]
        return socket.socket(fileno=descriptors[0]) if descriptors else None  # None: the parent has gone.

    forking.serve(
        control,
        accept,
        lambda connection: work(connection.makefile("rb").readline, connection.makefile("wb")),
        lambda connection, code: connection.sendall(b"exit %d\n" % code),
    )


def work_once() -> None:
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin.buffer:
            lines.put(line)
        os._exit(1)  # The parent has gone.

    threading.Thread(target=listen, daemon=True).start()
    work(lines.get, os.fdopen(os.dup(1), "wb"))


if __name__ == "__main__":
    if sys.argv[1:]:
        serve(socket.socket(fileno=int(sys.argv[1])))
    else:
        work_once()
    os._exit(0)  # Unloading torch takes longer than a small round.
